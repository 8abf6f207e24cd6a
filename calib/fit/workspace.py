"""Writing a pyhf workspace from templates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tagbed.calib.fit.inference import Fit, fit
from tagbed.calib.fit.model import read_workspace
from tagbed.calib.fit.search import promising

_PYHF_BOUNDS = (0.0, 10.0)  # its default for a normfactor
_HEADROOM = 1.5  # the upper bound over the largest limit


@dataclass(frozen=True)
class Template:
    """One process in one channel. Nuisance parameters of the same name are one, and are given as (down, up)."""

    counts: ArrayLike
    errors: ArrayLike | None = None  # from the simulation's size; one parameter a bin for the channel's templates
    free: Sequence[str] = ()  # unconstrained factors
    normalisations: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # factors
    shapes: Mapping[str, tuple[ArrayLike, ArrayLike]] = field(default_factory=dict)  # counts


def _floats(values: ArrayLike) -> Any:
    return np.asarray(values, float).tolist()


def _sample(channel: str, name: str, template: Template) -> dict[str, Any]:
    modifiers: list[tuple[str, str, Any]] = [(factor, "normfactor", None) for factor in template.free]
    for source, (down, up) in template.normalisations.items():
        modifiers.append((source, "normsys", {"lo": float(down), "hi": float(up)}))
    for source, (low, high) in template.shapes.items():
        modifiers.append((source, "histosys", {"lo_data": _floats(low), "hi_data": _floats(high)}))
    if template.errors is not None:
        modifiers.append((f"staterror_{channel}", "staterror", _floats(template.errors)))
    listed = [dict(zip(("name", "type", "data"), modifier, strict=True)) for modifier in modifiers]
    return {"name": name, "data": _floats(template.counts), "modifiers": listed}


def _bounds_for_limits(fitted: Fit) -> tuple[float, float]:
    """pyhf's q~ holds only with the lower bound 0, and it finds no limit above the upper bound."""
    limits = [limit for limit in (fitted.limit_observed, *fitted.limit_expected) if np.isfinite(limit)]
    lower, upper = _PYHF_BOUNDS
    return lower, max(upper, float(np.ceil(_HEADROOM * max(limits, default=0.0))))


def _starts_in_the_lowest_valley(fitted: Fit) -> list[dict[str, Any]]:
    """Settings that start a nuisance parameter at its best fit if pyhf could stop in another minimum of it."""
    model, tests = fitted.model, fitted.asymptotics
    minima = [tests.best, *(tests.observed(mu) for mu in (0.0, fitted.limit_observed) if np.isfinite(mu))]
    doubtful = {p for minimum in minima for p, _ in promising(model.likelihood, minimum.values)} - {model.poi}
    return [{"name": model.names[p], "inits": [float(tests.best.values[p])]} for p in sorted(doubtful)]


def write_workspace(
    channels: Mapping[str, Mapping[str, Template]],
    observed: Mapping[str, ArrayLike],
    poi: str = "mu",
    bounds: tuple[float, float] | None = None,
) -> dict[str, Any]:
    """Make a pyhf workspace, as a dict that is ready for JSON.

    Parameters
    ----------
    channels
        The templates, by channel and then by process.
    observed
        Each channel's counts.
    poi
        The parameter of interest, which is one of the templates' `free` factors.
    bounds
        Its range. By default the workspace is fitted and set up so that pyhf gives the same limits: the range runs
        from 0 to beyond all of them, and a nuisance parameter that may have two minima starts at the lower one.
        With a negative lower bound, a deficit gives a negative best fit, but pyhf gives another CLs.
    """

    def bounded(lower: float, upper: float) -> dict[str, Any]:
        setting: dict[str, Any] = {"name": poi, "bounds": [[float(lower), float(upper)]]}
        if not lower <= 1 <= upper:  # pyhf starts a normfactor at 1
            setting["inits"] = [(lower + upper) / 2]
        return {
            "channels": [
                {"name": channel, "samples": [_sample(channel, *named) for named in templates.items()]}
                for channel, templates in channels.items()
            ],
            "observations": [{"name": channel, "data": _floats(counts)} for channel, counts in observed.items()],
            "measurements": [{"name": poi, "config": {"poi": poi, "parameters": [setting]}}],
            "version": "1.0.0",
        }

    if bounds is not None:
        return bounded(*bounds)
    fitted = fit(read_workspace(bounded(*_PYHF_BOUNDS)))
    workspace = bounded(*_bounds_for_limits(fitted))
    workspace["measurements"][0]["config"]["parameters"] += _starts_in_the_lowest_valley(fitted)
    return workspace
