"""Online tracking and b tagging against CMS-BTV-16-002, section 7."""

import time
from collections.abc import Iterator

import numpy as np

from tagbed.core.pairs import pairs
from tagbed.core.schema.trigger import TRIGGER_WORK
from tagbed.core.tables import Array, Table
from tagbed.core.units import um
from tagbed.plots.trigger import STEPS, residual_plots
from tagbed.production.tasks import Sample, simulated
from tagbed.reco.overlap import nearest_jets
from tagbed.reco.tracking.hit_grid import hit_grid
from tagbed.reco.tracking.regions import whole_tracker
from tagbed.result import Check, Result
from tagbed.study import Study
from tagbed.study import trigger as trigger_study
from tagbed.study.trigger import BothScores
from tagbed.taggers.base import UNTAGGABLE
from tagbed.taggers.performance import central_width, efficiency, efficiency_at
from tagbed.trigger import tracking
from tagbed.trigger.calorimeter import JET_RADIUS, calorimeter_jets
from tagbed.trigger.fast_vertex import fast_vertex
from tagbed.trigger.objects import in_events

TAGGER = DISTORTION = None
FIXED_SETTINGS = trigger_study.FIXED_SETTINGS
EVENTS = {"quick": 3000, "standard": 30_000, "full": 300_000}
TIMED_EVENTS = 300

# For each step: the paper's resolution and our limit, in um; then a distance in mm and the two shares within it.
VERTICES = {
    "fast_z": ((3000, 5000), (15.0, 99, 97)),
    "pixel_z": ((60, 90), (0.2, 98.5, 95)),
    "full_z": ((30, 45), None),
}


def vertex_checks(residuals: dict[str, Array]) -> Iterator[Check]:
    for step, ((published, limit), within) in VERTICES.items():
        name, own = STEPS[step].lower(), residuals[step]
        value, error = central_width(own / um)
        yield Check.between(f"vertex from {name}: resolution [um] (CMS {published})", value, error, 0, limit)
        if within:
            share = efficiency(np.abs(own) < within[0], np.ones(len(own)))
            title = f"vertex from {name}: within {within[0]:g} mm [%] (CMS {within[1]})"
            yield Check.between(title, 100 * share.value, 100 * share.error, within[2], 100)


def has_match(wanted: Table, found: Table) -> Array:
    own, other = pairs(wanted, found)
    near = np.ones(len(own), bool)
    for name, tolerance in (("eta", 0.02), ("phi", 0.02), ("z0", 2.0)):
        near &= np.abs(wanted[name][own] - found[name][other]) < tolerance
    return np.bincount(own[near], minlength=len(wanted)) > 0


def regional_tracking(study: Study) -> Iterator[Check | tuple[str, float]]:
    """The same code in the jets' regions and everywhere, on ttbar with HT > 250 GeV. Sorting hits is common to both."""
    sample = Sample("ttbar", study.seed, "mc", study.settings("mc", trigger_study.PAPER))
    study.log.add("ttbar", sample, TIMED_EVENTS)
    batch, card = simulated(sample, ["hits", "tracks"], (), range(TIMED_EVENTS)), sample.settings.detector
    work, hits, chosen = np.zeros(TIMED_EVENTS, TRIGGER_WORK.dtype), batch["hits"], batch["trigger"]["ht250"]
    jets = in_events(tracking.jets_to_tag(calorimeter_jets(batch["cells"], card, work)), chosen)
    grid = hit_grid(hits, chosen, card, work, strips=False)
    in_jets = nearest_jets(
        batch["tracks"], tracking.seen_from(batch["crossing_labels"]["true_z"], jets, card), JET_RADIUS
    )
    wanted = batch["tracks"].where((in_jets >= 0) & (batch["tracks"]["vertex"] == 0) & (batch["tracks"]["pt"] > 1))

    def timed(regions: Table) -> tuple[float, Array]:
        seconds = []
        for _ in range(3):
            start = time.thread_time()
            found, _ = tracking.pixel_tracks(regions, grid, hits, card, work)
            seconds.append(time.thread_time() - start)
        return min(seconds), has_match(wanted, found)

    regional, in_regions = timed(tracking.jet_regions(jets, fast_vertex(jets, grid, card, work), card))
    whole, everywhere = timed(in_events(whole_tracker(TIMED_EVENTS, card), chosen))
    yield Check.between("time of regional over full pixel tracking (CMS 1/40)", regional / whole, 0.0, 0.0, 0.1)
    one, other = (efficiency(found, np.ones(len(found))) for found in (in_regions, everywhere))
    error = 100 * float(np.hypot(one.error, other.error))
    yield Check("pixel track efficiency in jets, regional [%]", 100 * one.value, error, 100 * other.value, 3 * error)
    yield "regional_speed_up", whole / regional


def tagging(both: BothScores) -> Iterator[Check]:
    b, light, weight = both.jets.having("b"), both.jets.having("light"), both.jets.weight
    for rate in (0.1, 0.01):
        online, offline = (efficiency_at(score, weight, b, light, rate) for score in (both.online, both.offline))
        yield Check.below(f"b efficiency at {rate:.0%} light, online over offline", online, offline, errors=0)
    plateau = efficiency(both.online[b] > UNTAGGABLE, weight[b])
    yield Check.between("highest online b efficiency [%] (CMS 95)", 100 * plateau.value, 100 * plateau.error, 90, 98)


def run(study: Study) -> Result:
    residuals = trigger_study.vertex_residuals(study, EVENTS[study.size])
    both = BothScores.of(study, EVENTS[study.size])
    return Result.of(
        [
            *vertex_checks(residuals),
            *residual_plots(residuals),
            *regional_tracking(study),
            *tagging(both),
            both.roc(),
        ]
    )
