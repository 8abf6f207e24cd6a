"""DeepCSV's efficiency against pT in ttbar events, for studies that need no simulation (CMS appendix).

The paper joins polynomials in pT and includes scale factors. Here logit(efficiency) is one polynomial in
ln(pT / 100 GeV), which stays within [0, 1] and has no kinks, and it describes the simulation alone.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike
from scipy.special import expit

from tagbed.core.errors import InputError, choose
from tagbed.core.tables import Array
from tagbed.taggers.registry import shipped_model

PT_RANGE, PT_SCALE = (20.0, 1000.0), 100.0


def deepcsv_efficiency(pt: ArrayLike, flavour: str = "b", working_point: str = "M") -> Array:
    """For b, c or light jets with |eta| < 2.4 and pT in GeV."""
    pt, fitted = np.asarray(pt, float), shipped_model("deepcsv", "cms2016").training["parametrisation"]
    if not np.all((pt >= PT_RANGE[0]) & (pt <= PT_RANGE[1])):
        raise InputError(f"the parametrisation holds for pT from {PT_RANGE[0]:g} to {PT_RANGE[1]:g} GeV only")
    of_flavour = fitted[choose("flavour", flavour, fitted)]
    coefficients = of_flavour[choose("working point", working_point, of_flavour)]
    return np.asarray(expit(polyval(np.log(pt / PT_SCALE), coefficients)))
