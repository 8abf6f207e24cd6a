"""What a generator, or a file of another generator, gives."""

from tagbed.core.schema.declare import Column, Layout

EVENTS = Layout(
    "events",
    "One row a collision.",
    (
        Column("number", "i8", "", "event number, which keys its random streams"),
        Column("weight", "f8", "pb", "stored raw: sum(weight) / sum(trials) is the cross section"),
        Column("trials", "i8", "", "collisions tried for this one, itself and those that a filter rejected"),
    ),
    per_event=True,
)

VARIATIONS = Layout(
    "variations",
    "One float32 column for each systematic variation: the factor on the event's weight.",
    per_event=True,
    truth=True,
)

_MOMENTUM = (
    Column("px", "f8", "GeV", "momentum"),
    Column("py", "f8", "GeV", "momentum"),
    Column("pz", "f8", "GeV", "momentum along the beam"),
    Column("energy", "f8", "GeV", "energy"),
)

INCOMING, OUTGOING, RESONANCE = -1, 1, 2

PARTONS = Layout(
    "partons",
    "The hard process before any shower, as in a Les Houches file. The incoming pair comes first, +z before -z.",
    (
        *_MOMENTUM,
        Column("mass", "f8", "GeV", "mass"),
        Column("scale", "f8", "GeV", "the event's scale, at which its showers start"),
        Column("pdg_id", "i4", "", "PDG code"),
        Column("status", "i4", "", "-1 incoming, 1 outgoing, 2 resonance whose decay follows"),
        Column("parent", "i4", "", "the resonance that it came from, always an earlier row"),
        Column("colour", "i4", "", "colour line, 0 for none"),
        Column("anticolour", "i4", "", "anticolour line, 0 for none"),
    ),
    truth=True,
)

FINAL, DECAYED = 1, 2

PARTICLES = Layout(
    "particles",
    "The hard collision, with its vertex at the origin. A particle decays where its children are produced.",
    (
        *_MOMENTUM,
        Column("x", "f4", "mm", "production vertex"),
        Column("y", "f4", "mm", "production vertex"),
        Column("z", "f4", "mm", "production vertex"),
        Column("pdg_id", "i4", "", "PDG code"),
        Column("parent", "i4", "", "the particle that it came from"),
        Column("status", "i2", "", "1 final, 2 decayed hadron or tau, other values for partons and resonances"),
        Column("charge", "i1", "e", "charge; 0 for partons"),
    ),
    truth=True,
)
