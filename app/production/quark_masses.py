"""Masses for the c and b quarks that another generator treats as massless, as POWHEG does."""

import numpy as np

from tagbed.core.schema.collision import OUTGOING
from tagbed.core.tables import Table
from tagbed.sim.couplings import BOTTOM_MASS, CHARM_MASS

# The shower needs some momentum left once the masses are paid for. This margin is far above a file's rounding.
_MARGIN = 1.01


def with_room_for_masses(partons: Table) -> Table:
    """The partons, with enough energy in each scattering for the shower's quark masses.

    The shower takes the masses out of the momenta at fixed s-hat, which it cannot do if sqrt(s-hat) is below their
    sum. In such events alone each quark keeps its momentum and gains the energy of its mass, and the incoming pair,
    with the energies (E + pz) / 2 and (E - pz) / 2 of the new final state, takes that from the beams.
    """
    rows, event = partons.rows.copy(), partons.event_index
    is_product = (rows["status"] > 0) & (rows["parent"] < 0)
    flavour = np.where(is_product & (rows["status"] == OUTGOING), np.abs(rows["pdg_id"]), 0)
    mass = np.maximum(rows["mass"], np.select([flavour == 4, flavour == 5], [CHARM_MASS, BOTTOM_MASS]))
    forward, backward = partons.offsets[:-1], partons.offsets[:-1] + 1
    available = 2.0 * np.sqrt(rows["energy"][forward] * rows["energy"][backward])
    is_short = available < _MARGIN * np.bincount(event, mass * is_product)
    raised = is_short[event] & (mass > rows["mass"])
    if not raised.any():
        return partons

    rows["mass"][raised] = mass[raised]
    rows["energy"][raised] = np.sqrt(sum(rows[name][raised] ** 2 for name in ("px", "py", "pz", "mass")))
    changed = np.unique(event[raised])
    energy, pz = (np.bincount(event, rows[name] * is_product)[changed] for name in ("energy", "pz"))
    for incoming, direction in ((forward[changed], 1.0), (backward[changed], -1.0)):
        rows["energy"][incoming] = 0.5 * (energy + direction * pz)
        rows["pz"][incoming], rows["mass"][incoming] = direction * rows["energy"][incoming], 0.0
    return Table(rows, partons.offsets)
