"""Makes the coefficients of `tagbed.sim.pdf` from a table of densities:

    python -m tagbed.sim.pdf_fit TABLE.csv

The table has comment lines, then the columns x, Q and x f for each of `pdf.SLOT_NAMES`.
"""

import json
import sys
from pathlib import Path

import numpy as np

from tagbed.core.tables import Array
from tagbed.sim.pdf import COEFFICIENTS, SLOT_NAMES, prefactor, q_basis, x_basis

_X_TERMS, _Q_TERMS = 14, 4


def read_densities(path: Path) -> Array:
    """The table as a structured array."""
    lines = [line for line in path.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
    return np.genfromtxt(lines, delimiter=",", names=True)


def fit(table: Array, parton: str) -> Array:
    """Least squares in ln(x f). Points below x = 1e-5 and above 0.7, which the LHC hardly probes, count less."""
    known = prefactor(parton, table["x"], table["Q"])
    used = known > 0.0
    x, q = table["x"][used], table["Q"][used]
    design = (x_basis(x, _X_TERMS)[:, :, None] * q_basis(q, _Q_TERMS)[:, None, :]).reshape(len(x), -1)
    weight = np.where((x < 1e-5) | (x > 0.7), 0.2, 1.0)
    target = np.log(table[parton][used] / known[used])
    solution: Array = np.linalg.lstsq(design * weight[:, None], target * weight)[0]
    return solution.reshape(_X_TERMS, _Q_TERMS)


if __name__ == "__main__":
    densities = read_densities(Path(sys.argv[1]))
    entries = (f'"{parton}": {json.dumps(fit(densities, parton).round(5).tolist())}' for parton in SLOT_NAMES)
    COEFFICIENTS.write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")
