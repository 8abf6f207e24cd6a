"""The event while it is being made: its colour-connected partons, its particle rows and its variation weights."""

import numpy as np

from tagbed.core.compile import inline, int64, step
from tagbed.core.kinematics import Momentum, momentum_of, set_momentum
from tagbed.core.schema.collision import FINAL, PARTICLES
from tagbed.core.tables import Row

GLUON = 21

# The status of rows other than final particles and decayed hadrons or taus. The numbers are close to Pythia's.
BEAM = 12  # only in Pythia's events
DIFFRACTIVE = 15  # an excited proton
HARD_INCOMING = 21
HARD_RESONANCE = 22  # t, W, Z, H or heavier, as produced
HARD_OUTGOING = 23  # a quark or gluon of the hard process or of a resonance's decay, before it showers
SECONDARY = 33  # a parton out of a further parton-parton interaction
INITIAL_STATE = 43  # radiated by an incoming parton
BRANCHING = 51  # a parton as it was just before a final-state branching
DECAYING = 62  # a resonance after all recoils: the parent of its products
REMNANT = 63
STRING = 71  # a parton at the end of the shower: the parent of hadrons

# Each has a column NAME_up and a column NAME_down.
VARIATIONS = (
    "isr",
    "fsr",
    "gluon_splitting_c",
    "gluon_splitting_b",
    "b_fragmentation",
    "charm_species",
    "c_semileptonic",
    "b_semileptonic",
    "k0s",
    "lambda",
)
ISR, FSR, SPLITTING_C, SPLITTING_B, B_FRAGMENTATION, CHARM_SPECIES, C_SEMILEPTONIC, B_SEMILEPTONIC, K0S, LAMBDA = range(
    len(VARIATIONS)
)

# A 13 TeV collision has about 100 partons and 1200 rows.
MAX_PARTONS, MAX_ROWS, MAX_PRODUCTS = 2048, 32768, 12

# Why an event could not be made.
TOO_LARGE, BAD_COLOUR, UNKNOWN_PARTICLE, BAD_KINEMATICS = 1, 2, 3, 4

_MOMENTUM = [("energy", "f8"), ("px", "f8"), ("py", "f8"), ("pz", "f8"), ("mass", "f8")]

PARTON = np.dtype(
    [
        *_MOMENTUM,
        ("rate", "f8", (2,)),  # the shower's overestimates, for each dipole end or each kind of backward step
        ("reach", "f8", (2,)),  # and the range of z that goes with them
        ("last_t", "f8"),  # an incoming parton's latest branching, 0 before the first
        ("last_z", "f8"),
        ("pdg_id", "i8"),
        # link[0] takes this parton's colour and link[1] its anticolour; -1 for none. An incoming parton counts as its
        # outgoing antiparticle, so a string is a walk along link[0] from a quark to an antiquark.
        ("link", "i8", (2,)),
        ("row", "i8"),  # its latest ancestor among the particle rows
        ("system", "i8"),  # the first parton of the scattering or decay that it showers with
        ("source", "i8"),  # the row of the hard process that it stands for
        ("incoming", "?"),
        ("from_decay", "?"),
        ("active", "?"),  # not yet decayed, removed or fragmented
    ],
    align=True,
)

_PRODUCT = np.dtype([*_MOMENTUM, ("species", "i8"), ("subsystem_mass", "f8")], align=True)

# One end of a string that is breaking up. Its four-vector is the part of the string passed, less the hadrons made.
_STRING_END = np.dtype(
    [*_MOMENTUM, ("kick", "f8", (2,)), ("left", "f8"), ("flavour", "i8"), ("place", "i8"), ("row", "i8")], align=True
)

# Kernels get this record as one pointer.
EVENT = np.dtype(
    [
        ("n_partons", "i8"),
        ("n_rows", "i8"),
        ("error", "i8"),
        ("beam_used", "f8", (2,)),  # energy taken from the +z and the -z proton by finished scatterings
        ("weights", "f8", (len(VARIATIONS), 2)),
        ("kept_weights", "f8", (len(VARIATIONS), 2)),
        ("partons", PARTON, (MAX_PARTONS,)),
        ("trials", "f8", (2 * MAX_PARTONS,)),  # the next trial of each dipole end
        ("chain", "i8", (MAX_PARTONS,)),  # the partons of one string
        ("ends", _STRING_END, (3,)),  # the two ends, and a step being tried
        ("products", _PRODUCT, (MAX_PRODUCTS,)),  # of one decay
        ("rows", PARTICLES.dtype, (MAX_ROWS,)),
        ("species", "i4", (MAX_ROWS,)),  # of each row, as an index into the model's table; -1 for partons
        ("masses", "f8", (MAX_ROWS,)),
    ],
    align=True,
)


@step
def add_row(event: Row, pdg_id: int, status: int, parent: int, p: Momentum) -> int:
    """Append a row at the origin, and give its index."""
    index: int = event.n_rows
    if index < MAX_ROWS - 1:
        event.n_rows += 1
    else:
        event.error = TOO_LARGE
    row = event.rows[index]
    set_momentum(row, p)
    row.x = row.y = row.z = 0.0
    row.pdg_id, row.parent, row.status, row.charge = pdg_id, parent, status, 0
    event.species[index] = -1
    return index


@step
def add_particle(event: Row, model: Row, species: int, parent: int, p: Momentum, mass: float) -> int:
    """Append a hadron, lepton or photon, as yet undecayed."""
    kind = model.species[species]
    index = add_row(event, int64(kind.pdg_id), int64(FINAL), parent, p)
    event.rows[index].charge = kind.charge
    event.species[index] = species
    event.masses[index] = mass
    return index


@step
def add_parton(event: Row, pdg_id: int, p: Momentum, mass: float, row: int, system: int) -> int:
    """Append an outgoing parton without colour connections, and give its index."""
    index: int = event.n_partons
    if index < MAX_PARTONS - 1:
        event.n_partons += 1
    else:
        event.error = TOO_LARGE
    parton = event.partons[index]
    set_momentum(parton, p)
    parton.pdg_id, parton.mass, parton.row, parton.system = pdg_id, mass, row, system
    parton.link[0] = parton.link[1] = parton.source = -1
    parton.last_t = 0.0
    parton.incoming, parton.active = False, True
    parton.from_decay = index != system and event.partons[system].from_decay
    return index


@inline
def give_row(event: Row, parton: Row, status: int) -> None:
    """Give a parton a row, which its descendants then point to."""
    parton.row = add_row(event, parton.pdg_id, int64(status), parton.row, momentum_of(parton))


@inline
def connect(event: Row, parton: int, side: int, other: int) -> None:
    """Tie a parton's colour (side 0) or anticolour (side 1) to another parton."""
    event.partons[parton].link[side] = other
    event.partons[other].link[1 - side] = parton


@inline
def insert(event: Row, gluon: int, parton: int, side: int) -> None:
    """Put a gluon into the dipole on one side of a parton."""
    connect(event, gluon, side, event.partons[parton].link[side])
    connect(event, parton, side, gluon)


@inline
def reweight(event: Row, variation: int, happened: bool, probability: float, up: float, down: float) -> None:
    """Weight a yes-or-no draw as if its probability had been `up` or `down` times larger. The mean weight is 1."""
    if happened:
        event.weights[variation, 0] *= up
        event.weights[variation, 1] *= down
    else:
        event.weights[variation, 0] *= (1.0 - up * probability) / (1.0 - probability)
        event.weights[variation, 1] *= (1.0 - down * probability) / (1.0 - probability)
