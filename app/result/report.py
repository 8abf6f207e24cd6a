"""The self-contained HTML page of a result. It shows results.json, so that the two cannot disagree."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2

from tagbed.calib.axes import VARIABLES
from tagbed.calib.judge import MAX_PULL, MIN_P_VALUE
from tagbed.calib.labels import REJECTED
from tagbed.core.settings import flatten
from tagbed.plots import Plot


def _number(value: float | None, form: str = ".3f") -> str:
    if value is None:
        return "\N{EN DASH}"
    text = format(value, form)
    return text.lstrip("+-") if float(text) == 0 else text.replace("-", "\N{MINUS SIGN}")


def render(
    results: Mapping[str, Any],
    description: str,
    verdicts: Sequence[tuple[str, str]],
    plots: Sequence[tuple[Plot, bytes]],
) -> str:
    """The page, from the contents of results.json and each plot with its PNG."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "flatten": flatten}
    rows = iter(results["measurements"])  # method by method; a method may be there twice, so its name does not tell
    return environment.get_template("report.html").render(
        results,
        method_rows=[(method, list(islice(rows, len(method["covariances"]["stat"])))) for method in results["methods"]],
        description=description,
        verdicts=verdicts,
        plots=[(plot, b64encode(image).decode()) for plot, image in plots],
        variables=VARIABLES,
        rejected=REJECTED,
        max_pull=MAX_PULL,
        min_p_value=MIN_P_VALUE,
    )
