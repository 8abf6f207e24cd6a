"""The search for the lowest of several minima.

A source whose two variations move a bin the same way can give a minimum on each side of zero. So can a product of free
factors, a bound or a clipped bin. No search is sure to find the lowest, and each further start costs a fit, so this one
starts again only where the first minimum leaves a doubt.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from tagbed.calib.fit.likelihood import Likelihood
from tagbed.calib.fit.minimise import Minimum, minimise
from tagbed.core.tables import Array

_TRIALS = np.array([-3.0, -2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0])  # values of a nuisance parameter
_WORTH_A_FIT = 1e-3  # the possible gain in -ln L for which a fit starts again
_RESOLVED = 1e-6  # the least difference in -ln L that tells two minima apart
_AT_BOUND = 1e-8  # the distance from a bound within which a parameter is on it
NO_EVENTS = 1e-6  # an expectation that counts as zero


def is_lower(candidate: Minimum, found: Minimum) -> bool:
    """Whether a minimum should replace the one found before."""
    if candidate.converged != found.converged:
        return candidate.nll < found.nll + (_RESOLVED if candidate.converged else -np.inf)
    return candidate.nll < found.nll - _RESOLVED


def at_bound(likelihood: Likelihood, x: Array) -> Array:
    """Whether each parameter is free to move but lies on a bound."""
    rows = likelihood.parameters
    return np.asarray((np.minimum(x - rows["lower"], rows["upper"] - x) < _AT_BOUND) & ~rows["fixed"])


def possible_minimum(likelihood: Likelihood) -> Minimum:
    """The minimum next to the start. Its -ln L is infinite if the data of some bin cannot be expected at all.

    The parameters are then those that fit the other bins.
    """
    found = minimise(likelihood)
    impossible = likelihood.impossible(found.values)
    if not impossible.any():
        return found
    others = possible_minimum(replace(likelihood, observed=np.where(impossible, 0.0, likelihood.observed)))
    return others._replace(nll=np.inf)


def released(likelihood: Likelihood, parameter: int, value: float, start: Array) -> Array:
    """A start in the valley where a parameter has this value: the others have followed it."""
    return minimise(likelihood.fixing(parameter, value, start)).values


def promising(likelihood: Likelihood, x: Array) -> Iterator[tuple[int, float]]:
    """For each nuisance parameter, the trial value on each side of it that could lower -ln L most, if any could."""
    changes = likelihood.least_changes(x, _TRIALS)
    for side in (x[:, None] > _TRIALS, x[:, None] < _TRIALS):
        on_side = np.where(side, changes, np.inf)
        for parameter in np.flatnonzero(on_side.min(axis=1) < -_WORTH_A_FIT):
            yield int(parameter), float(_TRIALS[on_side[parameter].argmin()])


def in_doubt(likelihood: Likelihood, found: Minimum) -> bool:
    """Whether there is any sign that another minimum may be lower."""
    x = found.values
    if not found.converged or at_bound(likelihood, x).any() or np.any(likelihood.expected(x) < NO_EVENTS):
        return True
    return np.isinf(found.nll) or any(promising(likelihood, x))


def lower_minimum(likelihood: Likelihood, found: Minimum, other_starts: Iterable[Array]) -> Minimum:
    """The lowest of `found` and the minima next to `other_starts` and to promising values of nuisance parameters."""
    fixed = likelihood.parameters["fixed"]
    for start in other_starts:
        again = possible_minimum(likelihood.starting(np.where(fixed, found.values, start)))
        if is_lower(again, found):
            found = again
    while True:
        for parameter, value in promising(likelihood, found.values):
            again = possible_minimum(likelihood.starting(released(likelihood, parameter, value, found.values)))
            if is_lower(again, found):
                found = again
                break
        else:
            return found


def lowest_minimum(likelihood: Likelihood, other_starts: Iterable[Array] = ()) -> Minimum:
    """Minimise, and search on if in doubt."""
    found = possible_minimum(likelihood)
    return lower_minimum(likelihood, found, other_starts) if in_doubt(likelihood, found) else found
