"""Tracks and vertices."""

from itertools import combinations

from tagbed.core.schema.declare import FOUR_VECTOR, Column, Layout
from tagbed.core.schema.signals import POSITION

# The helix where it is nearest to the z axis, which is at d0 (-sin phi, cos phi).
PARAMETERS = ("d0", "phi", "curvature", "z0", "cot_theta")

HIT_COUNTS = (
    Column("n_pixel_hits", "i1", "", "pixel hits"),
    Column("n_strip_hits", "i1", "", "strip hits"),
    Column("n_innermost_hits", "i1", "", "hits in the first pixel barrel"),
    Column("n_next_innermost_hits", "i1", "", "hits in the second pixel barrel"),
    Column("n_pixel_holes", "i1", "", "pixel layers without a hit, between its first hit and its last"),
    Column("n_strip_holes", "i1", "", "the same for strips"),
    Column("n_shared_hits", "i1", "", "pixel hits that another track has too"),
    Column("n_split_hits", "i1", "", "pixel hits that are part of a split cluster"),
    Column("n_innermost_shared_hits", "i1", "", "shared hits in the first pixel barrel"),
    Column("n_innermost_split_hits", "i1", "", "split hits in the first pixel barrel"),
    Column("n_shared_strip_hits", "i1", "", "strip hits that another track has too"),
)

TRACKS = Layout(
    "tracks",
    "Fitted helices where they are nearest to the z axis, at the point d0 (-sin phi, cos phi).",
    (
        *FOUR_VECTOR[:3],
        Column("d0", "f4", "mm", "transverse impact parameter"),
        Column("z0", "f4", "mm", "z of that point"),
        Column("curvature", "f4", "1/mm", "positive when it turns anticlockwise"),
        Column("cot_theta", "f4", "", "pz / pT"),
        Column("d0_error", "f4", "mm", "standard error"),
        Column("phi_error", "f4", "rad", "standard error"),
        Column("curvature_error", "f4", "1/mm", "standard error"),
        Column("z0_error", "f4", "mm", "standard error"),
        Column("cot_theta_error", "f4", "", "standard error"),
        *(Column(f"cov_{a}_{b}", "f4", "", f"covariance of {a} and {b}") for a, b in combinations(PARAMETERS, 2)),
        Column("chi2", "f4", "", "of the fit, over its degrees of freedom"),
        Column("vertex", "i2", "", "the vertex in whose fit it has a weight above 0.5"),
        Column("charge", "i1", "e", "charge"),
        Column("radiated", "?", "", "fitted with bremsstrahlung allowed, because it failed as a pion"),
        *HIT_COUNTS,
    ),
)

PILEUP, FAKE, PRIMARY, FROM_B, FROM_B_VIA_C, FROM_C, FROM_TAU, OTHER_SECONDARY = range(8)
ORIGIN_LABELS = (
    Column("origin", "i1", "", "0 pileup, 1 fake, 2 primary, 3 B, 4 B then C, 5 C, 6 tau, 7 other secondary"),
    Column(
        "secondary_source",
        "i1",
        "",
        "0 no truth, 1 none, 2 interaction, 3 strange meson, 4 hyperon, 5 conversion, 6 other",
    ),
    Column("true_vertex", "i2", "", "equal for tracks made within 0.1 mm; 0 primary, -2 pileup or fake"),
    Column("true_pdg_id", "i4", "", "PDG code; 0 for a fake"),
)

TRACK_LABELS = Layout(
    "track_labels",
    "The truth of each track. A track is fake if under 75% of its hits are one particle's; its true values are NaN.",
    (
        *ORIGIN_LABELS,
        Column("particle", "i4", "", "the generated particle that it is or comes from"),
        Column("true_d0", "f4", "mm", "of the helix on which the particle was produced"),
        Column("true_z0", "f4", "mm", "of that helix"),
        Column("true_pt", "f4", "GeV", "of that helix"),
        Column("true_eta", "f4", "", "of that helix"),
        Column("true_phi", "f4", "rad", "of that helix"),
        *(Column(f"true_{axis}", "f4", "mm", "where the particle was produced") for axis in "xyz"),
    ),
    truth=True,
    extends="tracks",
)

POSITION_COVARIANCE = (
    *(Column(f"{axis}_error", "f4", "mm", "standard error") for axis in "xyz"),
    *(Column(f"cov_{a}{b}", "f4", "mm^2", f"covariance of {a} and {b}") for a, b in combinations("xyz", 2)),
)

VERTICES = Layout(
    "vertices",
    "Collision vertices in falling sum_pt2; the first is the primary vertex. Without any, the beam spot stands in.",
    (
        *POSITION,
        *POSITION_COVARIANCE,
        Column("sum_pt2", "f4", "GeV^2", "of its tracks, each pT less its error"),
        Column("n_tracks", "i2", "", "tracks with a weight above 0.5"),
    ),
)
