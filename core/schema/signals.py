"""What the detector records, and the truth behind it."""

from tagbed.core.schema.declare import Column, Layout

POSITION = (
    Column("x", "f4", "mm", "position"),
    Column("y", "f4", "mm", "position"),
    Column("z", "f4", "mm", "position"),
)

HITS = Layout(
    "hits",
    "Tracker clusters. On each surface u runs along r-phi, and v along z in a barrel or r in a disk.",
    (
        *POSITION,
        Column("error_u", "f4", "mm", "nominal resolution"),
        Column("error_v", "f4", "mm", "nominal resolution"),
        Column("surface", "i1", "", "the card's barrels, then its disks, counted from 0"),
        Column("size_u", "i1", "", "pixels; 0 in strips"),
        Column("size_v", "i1", "", "pixels; 0 in strips"),
        Column("split", "?", "", "one part of a merged cluster that was split"),
    ),
)

CELLS = Layout(
    "cells",
    "Calorimeter cells above threshold.",
    (
        Column("eta", "f4", "", "centre, seen from the detector's centre"),
        Column("phi", "f4", "rad", "centre"),
        Column("energy", "f4", "GeV", "measured energy"),
        Column("cell", "i4", "", "identifier; electromagnetic cells come before hadronic towers"),
    ),
)

MUON_STUBS = Layout(
    "muon_stubs",
    "Segments in the muon chambers, traced back to the calorimeter's face.",
    (
        Column("eta", "f4", "", "position"),
        Column("phi", "f4", "rad", "position"),
        Column("pt", "f4", "GeV", "pT from the chambers alone"),
    ),
)

COLLISION, DECAY_IN_FLIGHT, CONVERSION, INTERACTION = range(4)

TRAJECTORIES = Layout(
    "trajectories",
    "Charged particles that crossed the tracker, those of pileup and secondaries included.",
    (
        Column("key", "u8", "", "key of its random streams"),
        *(column._replace(meaning="where it was produced") for column in POSITION),
        Column("px", "f4", "GeV", "momentum there"),
        Column("py", "f4", "GeV", "momentum there"),
        Column("pz", "f4", "GeV", "momentum there"),
        Column("pdg_id", "i4", "", "PDG code"),
        Column("particle", "i4", "", "the generated particle that it is or comes from; -1 for pileup"),
        Column("first_crossing", "i4", "", "where its crossings start"),
        Column("n_crossings", "i2", "", "surfaces crossed"),
        Column("charge", "i1", "e", "charge"),
        Column("made_by", "i1", "", "0 the generator, 1 decay in flight, 2 conversion, 3 nuclear interaction"),
    ),
    truth=True,
)

CROSSINGS = Layout(
    "crossings",
    "Where each trajectory crossed a surface, in its order.",
    (
        *POSITION,
        Column("slope_u", "f4", "", "du over the distance along the surface's normal"),
        Column("slope_v", "f4", "", "dv over the distance along the surface's normal"),
        Column("trajectory", "i4", "", "its trajectory"),
        Column("hit", "i4", "", "the hit that it made or shares"),
        Column("surface", "i1", "", "as for hits"),
    ),
    truth=True,
)
