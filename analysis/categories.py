"""The eight categories of table 1, and which jets each takes for which quarks."""

from itertools import combinations

import numpy as np

from tagbed.analysis.mem.blocks import N_B_JETS, N_JETS
from tagbed.analysis.selection import LEAST_JETS, MOST_JETS, VARIATIONS, Selected
from tagbed.analysis.tagging import Draws, ScoreRatio, heavy_over_light
from tagbed.calib.selections import four_vectors
from tagbed.core.tables import Array
from tagbed.sim.couplings import W_MASS

# The least F at high and at low purity.
THRESHOLDS = {"SL Cat-1": (0.995, 0.96), "SL Cat-2": (0.993, 0.96), "SL Cat-3": (0.995, 0.97), "DL": (0.925, 0.85)}
CATEGORIES = tuple(f"{name} ({purity})" for purity in "HL" for name in THRESHOLDS)
WHOLE_W, LOST_QUARK, FIVE_JETS, DILEPTON = range(4)

_CONSIDERED = {"SL": 6, "DL": 4}  # the jets with the highest scores, which enter F
_W_WINDOWS = ((60.0, 100.0), (72.0, 94.0))  # GeV, with six jets and with more; the paper does not state the second
_BITS = 1 << np.arange(MOST_JETS)
_PAIRS = np.array(list(combinations(range(MOST_JETS), 2)))

# A draw that passes, in one variation. Its tagged and its light jets are sets of bits.
ENTRY = np.dtype(
    [
        *((name, "i8") for name in ("draw", "event", "variation", "category", "tagged", "light")),
        ("heavy_over_light", "f8"),
    ]
)


def members(bits: Array) -> Array:
    """A mask [..., jet]."""
    return np.asarray(bits[..., None] & _BITS > 0)


def _w_pairs(selected: Selected, event: Array, variation: int, untagged: Array, jets: Array) -> Array:
    """The bits of the untagged pair whose mass is nearest to the W boson's, if it is in the window, else 0."""
    varied = selected.jets.copy()
    varied["mass"] *= selected.pt[:, variation] / varied["pt"]
    varied["pt"] = selected.pt[:, variation]
    vectors = four_vectors(varied)
    masses = np.where(
        untagged[:, _PAIRS].all(axis=2), (vectors[:, _PAIRS[:, 0]] + vectors[:, _PAIRS[:, 1]]).mass[event], np.inf
    )
    best, (low, high) = np.abs(masses - W_MASS).argmin(axis=1), np.array(_W_WINDOWS)[1 * (jets > 6)].T
    mass = masses[np.arange(len(best)), best]
    return np.asarray(_BITS[_PAIRS[best]].sum(axis=1) * ((mass > low) & (mass < high)))


def _entries(selected: Selected, draws: Draws, ratios: Array, variation: int) -> Array:
    counted, considered = selected.counted[draws.event, variation], _CONSIDERED[selected.channel]
    jets, order = counted.sum(axis=1), np.argsort(np.where(counted, -draws.score, np.inf), axis=1, kind="stable")
    leading = np.take_along_axis(ratios * counted, order[:, :considered], axis=1)
    odds = heavy_over_light(leading, np.minimum(jets, considered))
    f = odds / (1 + odds)
    draw = np.flatnonzero((jets >= LEAST_JETS[selected.channel]) & (f >= min(low for _, low in THRESHOLDS.values())))

    entries, jets, f = np.zeros(len(draw), ENTRY), jets[draw], f[draw]
    entries["draw"], entries["event"], entries["variation"] = draw, draws.event[draw], variation
    entries["tagged"] = _BITS[order[draw, :N_B_JETS]].sum(axis=1)
    entries["heavy_over_light"] = heavy_over_light(leading[draw, :N_B_JETS], N_B_JETS)
    kind = np.full(len(draw), DILEPTON)
    if selected.channel == "SL":
        untagged = counted[draw] & ~members(entries["tagged"])
        pair = _w_pairs(selected, entries["event"], variation, untagged, jets)
        kind = np.select([jets == 5, pair > 0], [FIVE_JETS, WHOLE_W], LOST_QUARK)
        hardest = untagged & (untagged.cumsum(axis=1) <= N_JETS - N_B_JETS)
        entries["light"] = np.where(pair > 0, pair, hardest @ _BITS)
    high, low = np.array(list(THRESHOLDS.values()))[kind].T
    entries["category"] = kind + len(THRESHOLDS) * (f < high)
    return np.asarray(entries[f >= low])


def categorised(selected: Selected, draws: Draws, ratio: ScoreRatio) -> Array:
    """Records of ENTRY for all variations."""
    ratios = ratio(draws.score)
    return np.concatenate([_entries(selected, draws, ratios, variation) for variation in range(len(VARIATIONS))])
