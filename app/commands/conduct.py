"""What every study goes through, from the checks of its options to its saved report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import cast

from tagbed import plots
from tagbed.calib.method import SIZES, Size
from tagbed.calib.registry import find_method
from tagbed.core.errors import InputError, choose
from tagbed.formats.output import FilePath, check_output
from tagbed.result import Result
from tagbed.study import Study


def conduct(
    name: str,
    description: str,
    work: Callable[[Study], Result],
    study: Study,
    out: FilePath | None,
    force: bool,
    inputs: Sequence[Path] = (),
) -> Result:
    """Refuse what can be refused before any event is made, then run, stamp and save."""
    study = replace(study, size=cast(Size, choose("size", str(study.size), SIZES)))
    _ = study.executor, study.record(), [find_method(method) for method in study.methods]
    if out is not None:
        check_output(Path(out), force)
        try:
            Path(out).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {out}: {error.strerror}") from None
    if isinstance(study.tagger, str | PathLike) and Path(study.tagger).suffix.lower() == ".py":
        study = replace(study, tagger=study.find_tagger())  # once, since each run of a script may train another model
    with plots.style():
        result = work(study)
    if not isinstance(result, Result):
        raise InputError(f"run(study) of {name} must return a tagbed.Result, not {type(result).__name__}")
    result = replace(result, scenario=name, description=description, seed=study.seed, settings=study.record())
    if out is not None:
        replace(result, inputs=[*result.inputs, *inputs]).save(out, force=True)
    return result
