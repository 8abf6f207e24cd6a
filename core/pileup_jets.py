"""Which jets the jet vertex tagger takes for pileup."""

import numpy as np

from tagbed.core.tables import Array, Table

# ATLAS's medium point, which PERF-2016-05, section 2, applies below this pT.
JVT_CUT, JVT_PT_MAX = 0.59, 60.0


def passes_jvt(jets: Table | Array) -> Array:
    """Jets outside the tracker pass too, since their `jvt` is 1."""
    return np.asarray((jets["pt"] > JVT_PT_MAX) | (jets["jvt"] > JVT_CUT))
