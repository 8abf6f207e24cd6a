"""Whether two runs of another generator are jobs of one sample, by their cross sections and what their events hold.

Neither HepMC nor Les Houches files name their sample. The cross section alone does not tell either: every job
estimates it anew, and Z -> ee has that of Z -> mu mu.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.schema.collision import FINAL, INCOMING
from tagbed.core.tables import Table
from tagbed.core.units import GeV

# The tension up to which two runs are of one sample. Chance exceeds it in about 1 of a million pairs, over all counts.
ONE_SAMPLE = 5.5
# Our allowance for the relative error of a cross section: generators state none, or that of an integration alone.
_LEAST_ERROR = 0.01

_RESONANCES = (6, -6, 24, -24, 23, 25)
_HARD_SPECIES = (4, -4, 5, -5, 11, -11, 13, -13, 15, -15, 22)
_HARD_PT = 20 * GeV
_HT_STEPS = np.rint(25 * GeV * 2 ** np.arange(0, 9, 0.5)).astype(int)


@dataclass(frozen=True)
class Census:
    """Of some events of one run. `counts` says how many have each resonance, each hard particle and a least HT."""

    cross_section: float | None = None  # pb
    relative_error: float = 0.0
    events: int = 0
    counts: Mapping[str, int] = field(default_factory=dict)

    def with_events(self, particles: Table) -> "Census":
        """With further events counted, given as their "particles" or "partons"."""
        event, pdg_id, pt = particles.event_index, particles["pdg_id"], np.hypot(particles["px"], particles["py"])
        is_seen = (particles["status"] != INCOMING) & np.isin(pdg_id, _RESONANCES)
        is_seen |= (pt > _HARD_PT) & np.isin(pdg_id, _HARD_SPECIES)
        event, pdg_id = event[is_seen], pdg_id[is_seen]
        counts = Counter({f"pdg {code}": len(np.unique(event[pdg_id == code])) for code in np.unique(pdg_id)})
        ht = np.bincount(particles.event_index, pt * (particles["status"] == FINAL), particles.n_events)
        counts.update({f"ht {step}": int(np.count_nonzero(ht > step)) for step in _HT_STEPS})
        return replace(self, events=self.events + particles.n_events, counts=dict(counts + Counter(self.counts)))

    def tension(self, other: "Census") -> float:
        """The largest difference between the two, of the cross section or of any count, in standard deviations."""
        pulls = [_cross_section_pull(self, other)]
        for name in {*self.counts, *other.counts} if self.events and other.events else ():
            pulls.append(_share_pull(self.counts.get(name, 0), self.events, other.counts.get(name, 0), other.events))
        return max(pulls)


def _cross_section_pull(one: Census, other: Census) -> float:
    """The errors are taken on the smaller value, so that a poor estimate does not agree with everything below it."""
    if one.cross_section == other.cross_section:
        return 0.0
    if not one.cross_section or not other.cross_section:
        return math.inf
    error = math.hypot(max(one.relative_error, _LEAST_ERROR), max(other.relative_error, _LEAST_ERROR))
    smaller = min(abs(one.cross_section), abs(other.cross_section))
    return abs(one.cross_section - other.cross_section) / (error * smaller)


def _share_pull(count: int, events: int, other_count: int, other_events: int) -> float:
    """sqrt(2 sum O ln(O / E)) over the 2 x 2 table: the likelihood-ratio test that two binomial shares are equal."""
    observed = np.array([[count, events - count], [other_count, other_events - other_count]], float)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    filled = observed > 0
    return math.sqrt(max(2.0 * float(observed[filled] @ np.log(observed[filled] / expected[filled])), 0.0))


def joined(path: Path, parts: Sequence[Census]) -> Census:
    """The census of a file from those of its concatenated parts, which must be jobs of one sample.

    The cross section is the mean of the parts', weighted by their events.
    """
    parts = [part for part in parts if part.events]
    if len(parts) < 2:
        return parts[0] if parts else Census()
    largest = max(parts, key=lambda part: part.events)
    for part in parts:
        if part.tension(largest) > ONE_SAMPLE:
            stated = [f"{run.cross_section:.4g} pb" if run.cross_section else "none" for run in (largest, part)]
            raise InputError(
                f"{path} joins different samples, by their particles or their cross sections "
                f"({stated[0]} and {stated[1]}): simulate each part as a file of its own"
            )
    events = sum(part.events for part in parts)
    return Census(
        sum((part.cross_section or 0.0) * part.events / events for part in parts) or None,
        math.hypot(*(part.relative_error * part.events / events for part in parts)),
        events,
        dict(sum((Counter(part.counts) for part in parts), Counter[str]())),
    )
