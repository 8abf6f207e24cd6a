"""The objects that an analysis uses, and their labels."""

from tagbed.core.schema.declare import FOUR_VECTOR, Column, Layout

CROSSING = Layout(
    "crossing",
    "What is known of the bunch crossing without truth.",
    (
        Column("mean_pileup", "f4", "", "expected number of pileup collisions"),
        Column("rho", "f4", "GeV", "median pT per unit area, without charged pileup"),
    ),
    per_event=True,
    extends="events",
)

CROSSING_LABELS = Layout(
    "crossing_labels",
    "The truth of the bunch crossing.",
    (
        Column("n_pileup", "i4", "", "pileup collisions"),
        Column("true_x", "f4", "mm", "hard collision's vertex"),
        Column("true_y", "f4", "mm", "hard collision's vertex"),
        Column("true_z", "f4", "mm", "hard collision's vertex"),
    ),
    per_event=True,
    truth=True,
    extends="events",
)

JET_COLUMNS = (
    *FOUR_VECTOR,
    Column("raw_pt", "f4", "GeV", "pT before the pileup and response corrections"),
    Column("vertex_fraction", "f4", "", "pT of its tracks from the primary vertex over the jet's pT (ATLAS's RpT)"),
    Column("jvt", "f4", "", "jet vertex tagger, from 0 (pileup) to 1; 1 outside the tracker"),
    Column("track_width", "f4", "", "pT-weighted mean distance to the axis of the tracks in n_track; -1 without any"),
    Column("c1", "f4", "", "their two-point correlation with beta = 0.2; -1 without any"),
    Column("n_track", "i2", "", "its tracks above 0.5 GeV from the primary vertex"),
    Column("n_constituents", "i2", "", "inputs clustered into it, without ghosts"),
    Column("n_selected_tracks", "i2", "", "tracks that pass the selection for tagging"),
    Column("n_sv", "i1", "", "secondary vertices from the inclusive vertex finder"),
    Column("n_sv_avr", "i1", "", "secondary vertices from adaptive vertex reconstruction"),
    Column("taggable", "?", "", "inside the tracker, with a selected track"),
)

JETS = Layout(
    "jets",
    "Corrected anti-kt jets above 20 GeV, in falling pT: by default R = 0.4, from particle flow without charged pileup "
    "or isolated leptons for CMS, and from calorimeter cells after overlap removal for ATLAS.",
    JET_COLUMNS,
)

_HADRON_LABELS = (
    Column("flavour", "i1", "", "5 with a ghost b hadron, else 4 with a ghost c hadron, else 0"),
    Column("n_b_hadrons", "i1", "", "ghost b hadrons"),
    Column("n_c_hadrons", "i1", "", "ghost c hadrons"),
)

JET_LABEL_COLUMNS = (
    Column("true_pt", "f4", "GeV", "pT of the nearest particle jet above 8 GeV within 0.25; 0 if none"),
    *_HADRON_LABELS,
    Column("cone_flavour", "i1", "", "ATLAS's label: 5, else 4, else 15 for a hadron or tau above 5 GeV within 0.3"),
    Column("parton_flavour", "i1", "", "|PDG code| of the hardest parton within 0.4: 1 to 5, 21, or 0 for none"),
    Column("is_pileup", "?", "", "has no particle jet"),
)

JET_LABELS = Layout("jet_labels", "The truth of each jet.", JET_LABEL_COLUMNS, truth=True, extends="jets")

SCORES = Layout("scores", "One float32 column for each tagger's score.", extends="jets")

TRUTH_JETS = Layout(
    "truth_jets",
    "Anti-kt R = 0.4 jets of the hard collision without neutrinos, pT > 20 GeV, any eta, in falling pT.",
    (*FOUR_VECTOR, Column("n_constituents", "i2", "", "particles, without ghosts"), *_HADRON_LABELS),
    truth=True,
)

_LEPTON = (
    *FOUR_VECTOR,
    Column("isolation", "f4", "", "pT of other candidates within 0.3, less pileup, over its own"),
    Column("d0_significance", "f4", "", "transverse impact parameter to the primary vertex over its error"),
    Column("z0_sin_theta", "f4", "mm", "longitudinal impact parameter to the primary vertex"),
    Column("track", "i4", "", "its track"),
    Column("charge", "i1", "e", "charge"),
    Column("isolated", "?", "", "pT > 7 GeV, from the primary vertex, isolation below 0.15, and not in a jet"),
)

MUONS = Layout("muons", "Tracks matched to the muon chambers, in falling pT.", _LEPTON)
ELECTRONS = Layout("electrons", "Tracks matched to an electromagnetic shower, in falling pT.", _LEPTON)

MET = Layout(
    "met",
    "Missing transverse momentum, from jets, isolated leptons and the primary vertex's other tracks.",
    (Column("pt", "f4", "GeV", "magnitude"), Column("phi", "f4", "rad", "azimuth")),
    per_event=True,
)
