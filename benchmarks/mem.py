"""Both matrix element weights to 5%, on reconstructed ttH and ttbb events of each category, on one core.

python benchmarks/mem.py
"""

import time

import numpy as np
from table import Row, show

from tagbed.analysis import samples
from tagbed.analysis.categories import THRESHOLDS, categorised
from tagbed.analysis.discriminants import integrated
from tagbed.analysis.mem import matrix_element_weights
from tagbed.analysis.selection import Selected
from tagbed.analysis.tagging import ScorePool, ScoreRatio
from tagbed.calib.samples import Simulation
from tagbed.study import Study

PUBLISHED = 65.0  # s an event, the least that a CMS implementation reports; its machine was another
EVENTS = 60  # of each process and category


def selected(process: str, channel: str) -> Selected:
    name, changes = samples.sample(process, channel)
    batch = Study().events(name, 270, samples.TABLES, ["csv"], changes=changes)
    return Selected.of(Simulation.mix({name: batch}, 1, "mc"), channel, "csv")


def timed(part: Selected, entries: np.ndarray) -> tuple[float, np.ndarray]:
    """Seconds an event, and the relative errors [hypothesis, event] of the weights that are not 0."""
    start = time.process_time()
    weights = integrated(part, entries, matrix_element_weights)
    with np.errstate(invalid="ignore"):
        errors = np.array([weights.tth_error / weights.tth, weights.ttbb_error / weights.ttbb])[..., 0]
    return (time.process_time() - start) / len(entries), errors


def rows():
    parts = [selected(process, channel) for process in ("ttH", "tt+bb") for channel in samples.CHANNELS]
    ratio, pool, rng = ScoreRatio.of(parts), ScorePool.of(parts), np.random.default_rng(1)
    entries = [categorised(part, pool.draws(part, 20, ratio, rng), ratio) for part in parts]
    timed(parts[0], entries[0][:1])  # compiles
    means = []
    for kind, name in enumerate(THRESHOLDS):
        wanted = [own[(own["category"] % len(THRESHOLDS) == kind) & (own["variation"] == 0)] for own in entries]
        chosen = [own[np.unique(own["event"], return_index=True)[1]][:EVENTS] for own in wanted]
        seconds, errors = zip(*(timed(*own) for own in zip(parts, chosen, strict=True) if len(own[1])), strict=True)
        signal, background = np.nanmedian(np.hstack(errors), axis=1)
        means.append(np.mean(seconds))
        yield Row(f"ttH weights: {name}, errors {signal:.1%} and {background:.1%}", 1e3 * means[-1], "ms")
    yield Row("ttH weights: mean", 1e3 * np.mean(means), "ms", 1e3 * PUBLISHED, "published, on other machines")


if __name__ == "__main__":
    show(rows())
