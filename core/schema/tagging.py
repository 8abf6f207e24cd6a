"""What taggers read: each jet's tracks and secondary vertices."""

from tagbed.core.schema.declare import FOUR_VECTOR, Column, Layout
from tagbed.core.schema.signals import POSITION
from tagbed.core.schema.tracking import HIT_COUNTS, ORIGIN_LABELS, POSITION_COVARIANCE

FINDERS = ("ivf", "ivf_charm", "avr", "single", "chain")

JET_TRACKS = Layout(
    "jet_tracks",
    "Tracks above 0.5 GeV in each jet, by jet and then by falling ip2d_significance. Impact parameters are to the "
    "primary vertex, and positive where the track crosses the jet's axis ahead of it.",
    (
        *FOUR_VECTOR[:3],
        Column("ip2d", "f4", "mm", "transverse impact parameter"),
        Column("ip2d_significance", "f4", "", "over its error, the vertex's included"),
        Column("ip3d", "f4", "mm", "impact parameter in space"),
        Column("ip3d_significance", "f4", "", "over its error"),
        Column("ipz", "f4", "mm", "longitudinal impact parameter times sin(theta)"),
        Column("ipz_significance", "f4", "", "over its error"),
        Column("d0", "f4", "mm", "ip2d, signed as in `tracks`"),
        Column("z0_sin_theta", "f4", "mm", "ipz with the sign of z"),
        Column("axis_distance", "f4", "mm", "least distance to the jet's axis"),
        Column("decay_length", "f4", "mm", "from the primary vertex to where the track is nearest to the axis"),
        Column("delta_r", "f4", "", "to the jet's axis"),
        Column("pt_error", "f4", "GeV", "standard error"),
        Column("phi_error", "f4", "rad", "standard error"),
        Column("theta_error", "f4", "rad", "standard error"),
        Column("chi2", "f4", "", "of the fit, over its degrees of freedom"),
        Column("track", "i4", "", "its row in `tracks`"),
        Column("jet", "i2", "", "its jet"),
        *(
            Column(f"vertex_{finder}", "i2", "", "its row among the jets' vertices, for that finder")
            for finder in FINDERS
        ),
        Column("charge", "i1", "e", "charge"),
        Column("lepton", "i1", "", "11 if identified as an electron, 13 as a muon, else 0"),
        Column("selected", "?", "", "passes the selection of CMS section 4.2"),
        *HIT_COUNTS,
    ),
)

JET_TRACK_LABELS = Layout(
    "jet_track_labels", "The truth of each jet's tracks.", ORIGIN_LABELS, truth=True, extends="jet_tracks"
)

_VERTEX = (
    *(column._replace(meaning=f"{column.meaning} of its tracks, as pions") for column in FOUR_VECTOR),
    Column("corrected_mass", "f4", "GeV", "sqrt(m^2 + p^2 sin^2 theta) + p sin theta, theta from the flight direction"),
    Column("flight2d", "f4", "mm", "transverse distance from the primary vertex"),
    Column("flight2d_significance", "f4", "", "over its error"),
    Column("flight3d", "f4", "mm", "distance from the primary vertex"),
    Column("flight3d_significance", "f4", "", "over its error"),
    Column("chi2", "f4", "", "of the fit, over its degrees of freedom"),
    *POSITION,
)
_N_TRACKS = Column("n_tracks", "i2", "", "tracks with a weight above 0.5")

SECONDARY_VERTICES = Layout(
    "secondary_vertices",
    "Vertices of the inclusive vertex finder that pass the selection for b tagging, in a jet or not.",
    (*_VERTEX, *POSITION_COVARIANCE, _N_TRACKS),
)

JET_VERTICES = Layout(
    "jet_vertices",
    "Each jet's secondary vertices, by finder, then by jet, then by rising error of the flight distance. Flight "
    "distances and their significances are negative for a vertex behind the primary one.",
    (
        *_VERTEX,
        Column("delta_r", "f4", "", "between the jet's axis and the line of flight"),
        _N_TRACKS,
        Column("n_pairs", "i2", "", "two-track vertices behind it, for the single-vertex finder"),
        Column("jet", "i2", "", "its jet"),
        Column("finder", "i1", "", "0 IVF, 1 IVF for charm (CMS), 2 AVR, 3 single vertex and 4 decay chain (ATLAS)"),
    ),
)
