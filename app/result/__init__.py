"""What a scenario returns, and the folder that it is saved to."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure

import tagbed
from tagbed.calib import export
from tagbed.calib.judge import Closure
from tagbed.calib.measurement import Measurement
from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError
from tagbed.formats.output import check_output
from tagbed.formats.scale_factors import Correction, correctionlib_json, legacy_csv
from tagbed.plots import Plot, file_name
from tagbed.result.folder import REPORT, RESULTS, SCALE_FACTORS, checksums, csv_name, origin, write_folder
from tagbed.result.report import render

FORMAT = 1


@dataclass(frozen=True)
class Check:
    """A number beside its reference. The tolerance is absolute, and includes whatever error is allowed."""

    name: str
    value: float
    error: float
    reference: float
    tolerance: float

    @property
    def ok(self) -> bool:
        return bool(abs(self.value - self.reference) <= self.tolerance)

    @classmethod
    def between(cls, name: str, value: float, error: float, low: float, high: float) -> Self:
        return cls(name, value, error, 0.5 * (low + high), 0.5 * (high - low))

    @classmethod
    def below(cls, name: str, small: Iterable[float], large: Iterable[float], errors: float = 3.0) -> Self:
        """That the ratio of two values, each with its error, lies between 0 and so many standard errors below 1."""
        (value, error), (other, other_error) = small, large
        ratio_error = float(np.hypot(error, value / other * other_error) / other)
        return cls.between(name, value / other, ratio_error, 0.0, 1 - errors * ratio_error)


@dataclass(frozen=True)
class Sheet:
    """A table of the report: for each row's name, a text or a number under each column."""

    title: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[str | float]]


@dataclass(frozen=True)
class Result:
    """`tagbed.run` adds the scenario, description, seed and settings to what a scenario gives."""

    closures: Sequence[Closure] = ()
    checks: Sequence[Check] = ()
    figures: Mapping[str, float] = field(default_factory=dict)
    plots: Sequence[Plot] = ()
    corrections: Sequence[Correction] = ()  # for scale_factors.json, beside those of the closures
    sheets: Sequence[Sheet] = ()
    documents: Mapping[str, Any] = field(default_factory=dict)  # each is written as NAME.json
    headline: str = ""  # a finding to state above the verdicts
    scenario: str = ""
    description: str = ""
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    nominal: str | Sequence[str] = ()  # the methods to deliver as TAGGER_comb or _incl, where a flavour has several
    inputs: Sequence[str | PathLike[str]] = ()  # files that were read, beside those that the settings name

    def __post_init__(self) -> None:
        names = [plot.name.lower() for plot in self.plots]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two plots are named {repeated[0]!r}, so one file would replace the other")
        if unfit := [
            name for name in self.documents if name != file_name(name) or name in ("results", "scale_factors")
        ]:
            raise InputError(f"a document cannot be named {unfit[0]!r}")
        export.nominal_methods(*self._delivered)

    @property
    def _delivered(self) -> tuple[list[Measurement], Sequence[str], Sequence[Correction]]:
        """What goes into the files of scale factors: the results, the names of the nominal ones, and the rest."""
        nominal = [self.nominal] if isinstance(self.nominal, str) else self.nominal
        return [closure.measurement for closure in self.closures], nominal, self.corrections

    @classmethod
    def of(cls, findings: Iterable[Closure | Check | Plot | Sheet | tuple[str, float]]) -> Self:
        """From closures, checks, plots, sheets and named figures in any order."""
        found = list(findings)
        return cls(
            closures=[item for item in found if isinstance(item, Closure)],
            checks=[item for item in found if isinstance(item, Check)],
            figures=dict(item for item in found if isinstance(item, tuple)),
            plots=[item for item in found if isinstance(item, Plot)],
            sheets=[item for item in found if isinstance(item, Sheet)],
        )

    def __repr__(self) -> str:
        return self.summary()

    @property
    def measurements(self) -> list[dict[str, Any]]:
        """One record for each method, working point and bin, as in results.json."""
        return [record for closure in self.closures for record in export.records(closure)]

    @property
    def closes(self) -> bool:
        """Whether every method measured something, and agrees with the truth within statistics."""
        return bool(self.closures) and all(closure.closes for closure in self.closures)

    @property
    def covered(self) -> bool:
        """The same, with the systematic errors."""
        return bool(self.closures) and all(closure.covered for closure in self.closures)

    @property
    def passed(self) -> bool:
        """Whether every method is covered and every check holds."""
        return all(closure.covered for closure in self.closures) and all(check.ok for check in self.checks)

    def verdicts(self) -> list[tuple[str, str]]:
        """For the headline, for each method, and for the checks: "good", "fair" or "bad", and a sentence."""
        verdicts = [("fair", self.headline)] if self.headline else []
        verdicts += [_verdict(closure) for closure in self.closures]
        if failed := sum(not check.ok for check in self.checks):
            verdicts.append(("bad", f"{failed} of {len(self.checks)} checks fail."))
        elif self.checks:
            verdicts.append(("good", f"{len(self.checks)} of {len(self.checks)} checks hold."))
        return verdicts

    def summary(self) -> str:
        """The verdicts, the inclusive results and the failed checks, as text."""
        inclusive = [
            f"  {row['method']} {row['tagger']} {row['working_point']}, {row['flavour']} jets: "
            + (
                f"{row['value']:.3f} +- {row['stat']:.3f} (stat) +- {row['syst']:.3f} (syst)"
                + (f", truth {row['truth']:.3f}" if row["truth"] is not None else "")
                if row["status"] == "ok"
                else row["status"]
            )
            for row in self.measurements
            if not row["bin"]
        ]
        failed = [
            f"  {check.name}: {check.value:.4g}, expected {check.reference:.4g} +- {check.tolerance:.2g}"
            for check in self.checks
            if not check.ok
        ]
        return "\n".join([*(sentence for _, sentence in self.verdicts()), *inclusive, *failed])

    def plot(self, name: str | None = None) -> Figure:
        """One of the plots, by default the first."""
        figures = {plot.name: plot.figure for plot in self.plots}
        if not figures or name not in (None, *figures):
            raise InputError(f"the result's plots are: {', '.join(figures) or 'none'}")
        return figures[name or next(iter(figures))]

    def to_dict(self) -> dict[str, Any]:
        """The contents of results.json, but for the list of files that `save` adds."""
        contents = {
            "format": FORMAT,
            "scenario": self.scenario,
            "version": tagbed.__version__,
            "seed": self.seed,
            "settings": self.settings,
            "measurements": self.measurements,
            "methods": [export.joint_record(closure) for closure in self.closures],
            "scale_factors": export.delivery_records(*self._delivered),
            "figures": self.figures,
            "checks": [{**asdict(check), "ok": check.ok} for check in self.checks],
            "sheets": [asdict(sheet) for sheet in self.sheets],
        }
        return {key: _plain(value) for key, value in contents.items()}

    def save(self, out: str | PathLike[str], force: bool = False) -> Path:
        """Write results.json, the scale factors, the plots and report.html, whose path is returned.

        Parameters
        ----------
        out
            The folder.
        force
            Write into a folder that is not empty. The files of an earlier run are removed, and any other file stays
            unless this result writes one of its name. A file that the run read is never removed or replaced.
        """
        folder = as_path(out, "out")
        check_output(folder, force)
        contents = self.to_dict()
        files = _scale_factor_files(export.corrections(*self._delivered), origin(contents))
        images = [(plot, plot.png()) for plot in self.plots]
        files |= {f"{plot.name}.png": image for plot, image in images}
        files |= {f"{name}.json": json.dumps(_plain(document)).encode() for name, document in self.documents.items()}
        files[RESULTS] = json.dumps(contents | {"files": checksums(files)}, indent=1).encode()
        files[REPORT] = render(contents, self.description, self.verdicts(), images).encode()
        write_folder(folder, files, [*map(Path, self.inputs), *_files_named_in(contents["settings"])])
        return folder / REPORT


def _scale_factor_files(corrections: Sequence[Correction], description: str) -> dict[str, bytes]:
    files = {SCALE_FACTORS: correctionlib_json(corrections, description).encode()} if corrections else {}
    for tagger in dict.fromkeys(correction.tagger for correction in corrections):
        if text := legacy_csv(tagger, corrections):
            if csv_name(tagger).lower() in map(str.lower, files):
                raise InputError(f"two taggers would share the file {csv_name(tagger)}: rename {tagger!r}")
            files[csv_name(tagger)] = text.encode()
    return files


def _files_named_in(setting: Any) -> Iterator[Path]:
    """The existing files among the keys and values of settings in JSON's types, such as a card or samples."""
    if isinstance(setting, dict | list):
        for inner in [*setting, *setting.values()] if isinstance(setting, dict) else setting:
            yield from _files_named_in(inner)
    elif isinstance(setting, str) and os.path.isfile(setting):  # noqa: PTH113 - Path.is_file raises for a long text
        yield Path(setting)


def _verdict(closure: Closure) -> tuple[str, str]:
    subject = f"{closure.measurement.method} with {closure.measurement.tagger}"
    if closure.measurement.flavour != "b":
        subject += f" for {closure.measurement.flavour} jets"
    if not closure.measurement.ok[:, -1].any():
        reason = closure.measurement.status[0, -1].replace("failed", "the estimate failed").replace("_", " ")
        return "bad", f"{subject} has no result: {reason}."
    if not closure.judged:
        return "fair", f"{subject} is measured. The data have no labels, so there is no truth to compare with."
    if closure.closes:
        errors = closure.difference_error[:, -1][closure.measurement.ok[:, -1]]
        best, worst = (f"{error:.3f}" if error < 0.1 else f"{error:.2f}" for error in (errors.min(), errors.max()))
        reach = best if best == worst else f"{best} to {worst}"
        return "good", f"{subject} closes: it agrees with the truth, and the error of their difference is {reach}."
    if closure.covered:
        return "fair", f"{subject} does not close, but its systematic error covers the bias."
    return "bad", f"{subject} does not close, and its errors do not cover the bias."


def _plain(value: Any) -> Any:
    """In JSON's own types, with null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
