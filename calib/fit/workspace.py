"""Writing a pyhf workspace from templates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tagbed.calib.fit.inference import fit
from tagbed.calib.fit.model import read_workspace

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


def _bounds_for_limits(workspace: Mapping[str, Any]) -> tuple[float, float]:
    """pyhf's q~ holds only with the lower bound 0, and it finds no limit above the upper bound."""
    fitted = fit(read_workspace(workspace))
    limits = [limit for limit in (fitted.limit_observed, *fitted.limit_expected) if np.isfinite(limit)]
    lower, upper = _PYHF_BOUNDS
    return lower, max(upper, float(np.ceil(_HEADROOM * max(limits, default=0.0))))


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
        Its range. By default that runs from 0 to beyond all the limits, which a fit finds, so that pyhf gives the
        same limits. With a negative lower bound a deficit gives a negative best fit, but pyhf another CLs.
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

    return bounded(*(_bounds_for_limits(bounded(*_PYHF_BOUNDS)) if bounds is None else bounds))
