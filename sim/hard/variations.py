"""The systematic variations of the hard process, as factors on the event weight."""

import numpy as np

from tagbed.core.compile import kernel
from tagbed.core.tables import Array, Table
from tagbed.sim.couplings import ALPHA_S_MZ, alpha_s
from tagbed.sim.hard.sampler import Scatters
from tagbed.sim.pdf import density_shifts, density_table, xf

# mu_R and mu_F are doubled ("up") and halved ("down").
_SCALE_COLUMNS = ("mu_r_up", "mu_r_down", "mu_f_up", "mu_f_down")


@kernel
def _scale_factors(table: Array, points: Array, pdg_ids: Array, power: int) -> Array:
    factors = np.empty((4, len(points)), np.float32)
    for i in range(len(points)):
        point, first, second = points[i], pdg_ids[i, 0], pdg_ids[i, 1]
        coupling = alpha_s(point.mu_r2, ALPHA_S_MZ)
        densities = xf(table, first, point.x1, point.mu_f2) * xf(table, second, point.x2, point.mu_f2)
        for k, change in enumerate((4.0, 0.25)):
            q2 = change * point.mu_f2
            factors[k, i] = (alpha_s(change * point.mu_r2, ALPHA_S_MZ) / coupling) ** power
            factors[2 + k, i] = xf(table, first, point.x1, q2) * xf(table, second, point.x2, q2) / densities
    return factors


def _top_pt_shift(momenta: Array) -> Array:
    """ln of the geometric mean of exp(0.0615 - 0.0005 pT) over both top quarks, constant above 500 GeV.

    That is CMS's ratio of the measured top pT spectrum to POWHEG's at 13 TeV.
    """
    pt = np.minimum(np.sqrt(momenta[:, 2:4, 1] ** 2 + momenta[:, 2:4, 2] ** 2), 500.0)
    return np.asarray(0.0615 - 0.0005 * 0.5 * (pt[:, 0] + pt[:, 1]))


def variations(scatters: Scatters, pdg_ids: Array, alpha_s_power: int, top_pt: bool) -> Table:
    """The factors for scatters whose legs are `pdg_ids` [event, leg]. `top_pt` says that they are plain t tbar."""
    points = scatters.points
    columns = dict(zip(_SCALE_COLUMNS, _scale_factors(density_table(), points, pdg_ids, alpha_s_power), strict=True))
    first, second = density_shifts(pdg_ids[:, 0], points["x1"]), density_shifts(pdg_ids[:, 1], points["x2"])
    shifts = {name: first[name] + second[name] for name in first}
    shifts["top_pt"] = _top_pt_shift(scatters.momenta) if top_pt else np.zeros(len(points))
    for name, shift in shifts.items():
        columns[f"{name}_up"] = np.exp(shift).astype(np.float32)
        columns[f"{name}_down"] = np.exp(-shift).astype(np.float32)
    return Table.from_columns(columns)
