"""A pyhf workspace as a likelihood, with pyhf's parameters, constraints and default interpolations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagbed.calib.fit.likelihood import (
    FREE,
    GAUSSIAN,
    LINEAR,
    MODIFIER,
    NORMALISATION,
    PARAMETER,
    POISSON,
    SHAPE,
    Likelihood,
)
from tagbed.calib.fit.schema import Channel, Errors, HistoSys, Modifier, NormSys, Sample, Setting, Source, parse
from tagbed.core.errors import InputError, unknown
from tagbed.core.tables import Array, offsets_of

# pyhf's defaults for each type of modifier, as rows of PARAMETER.
_DEFAULTS = {
    "normfactor": (1.0, 0.0, 10.0, False, FREE, 0.0, 1.0),
    "shapefactor": (1.0, 0.0, 10.0, False, FREE, 0.0, 1.0),
    "lumi": (1.0, 0.0, 10.0, False, GAUSSIAN, 1.0, np.nan),
    "normsys": (0.0, -5.0, 5.0, False, GAUSSIAN, 0.0, 1.0),
    "histosys": (0.0, -5.0, 5.0, False, GAUSSIAN, 0.0, 1.0),
    "staterror": (1.0, 1e-10, 10.0, False, GAUSSIAN, 1.0, 1.0),
    "shapesys": (1.0, 1e-10, 10.0, False, POISSON, 1.0, 1.0),
}
_FOR_EACH_BIN = ("shapefactor", "staterror", "shapesys")


@dataclass(frozen=True)
class Model:
    """A workspace as a likelihood."""

    likelihood: Likelihood
    names: tuple[str, ...]  # of the parameters; one of a set for each bin is NAME[BIN]
    poi: int
    bins: tuple[str, ...]  # as messages name them
    notes: tuple[str, ...]  # on the templates' negative bins


class _Use(NamedTuple):
    channel: str
    sample: Sample
    modifier: Modifier


def _finite_template_parameters(kind: str, uses: Sequence[_Use]) -> Array:
    """The factors on the summed bins of one channel's samples. One without error or without a positive sum is fixed."""
    total = np.sum([use.sample.data for use in uses], axis=0)
    error = np.linalg.norm([use.modifier.data for use in uses if isinstance(use.modifier, Errors)], axis=0)
    rows = np.array([_DEFAULTS[kind]] * len(total), PARAMETER)
    rows["fixed"] = (total <= 0) | (error == 0)
    relative = np.divide(error, total, out=np.ones(len(rows)), where=~rows["fixed"])
    rows["scale"] = relative if kind == "staterror" else relative**-2
    rows["auxiliary"] = 1.0 if kind == "staterror" else rows["scale"]
    return rows


def _parameter_sets(channels: Sequence[Channel]) -> tuple[dict[str, Array], dict[tuple[str, str], int]]:
    """The rows of PARAMETER that each modifier's name stands for, and its first parameter by name and channel.

    A staterror has other parameters in each channel. They are numbered in the order of the channels' names, as in pyhf.
    """
    users: dict[str, list[_Use]] = {}
    for channel in channels:
        for sample in channel.samples:
            for modifier in sample.modifiers:
                users.setdefault(modifier.name, []).append(_Use(channel.name, sample, modifier))
    sets, first, count = {}, {}, 0
    for name, uses in users.items():
        kinds = {"normsys" if use.modifier.type == "histosys" else use.modifier.type for use in uses}
        kind = min(kinds)
        sizes = {len(use.sample.data) if kind == "shapefactor" else 1 for use in uses}
        if len(kinds) > 1 or len(sizes) > 1 or (kind == "shapesys" and len(uses) > 1):
            raise InputError(f"the modifiers named {name!r} cannot share a parameter: give them different names")
        used_in = sorted({use.channel for use in uses})
        if kind in ("staterror", "shapesys"):
            parts = []
            for where in used_in:
                parts.append(_finite_template_parameters(kind, [use for use in uses if use.channel == where]))
                first[name, where] = count
                count += len(parts[-1])
            sets[name] = np.concatenate(parts, dtype=PARAMETER)
        else:
            sets[name] = np.array([_DEFAULTS[kind]] * sizes.pop(), PARAMETER)
            first |= {(name, where): count for where in used_in}
            count += len(sets[name])
    return sets, first


def _configure(sets: Mapping[str, Array], settings: Sequence[Setting]) -> None:
    """Apply a measurement's settings. As in pyhf, those of a parameter that no sample uses are passed over."""
    for setting in (setting for setting in settings if setting.name in sets):
        rows = sets[setting.name]
        for key, constraints in (("auxdata", (GAUSSIAN, POISSON)), ("sigmas", (GAUSSIAN,)), ("factors", (POISSON,))):
            if getattr(setting, key) and rows["constraint"][0] not in constraints:
                raise InputError(f"the parameter {setting.name!r} has no constraint that takes {key}")
        lower, upper = zip(*setting.bounds, strict=True) if setting.bounds else (None, None)
        given = {"start": setting.inits, "lower": lower, "upper": upper, "fixed": setting.fixed}
        given |= {"auxiliary": setting.auxdata, "scale": setting.sigmas or setting.factors}
        for column, values in given.items():
            if values is not None and np.size(values) not in (1, len(rows)):
                raise InputError(f"the settings of {setting.name!r} need {len(rows)} values each")
            if values is not None:
                rows[column] = values
    for name, rows in sets.items():
        if np.isnan(rows["scale"]).any():
            raise InputError(f"the measurement gives no sigmas for the luminosity parameter {name!r}")
        if np.any(((rows["start"] < rows["lower"]) | (rows["start"] > rows["upper"])) & ~rows["fixed"]):
            raise InputError(f"the parameter {name!r} starts outside its bounds: give it inits inside them")
        if np.any((rows["constraint"] == POISSON) & (rows["auxiliary"] < 0)):
            raise InputError(f"the auxdata of {name!r} are counts, and cannot be negative")
        rows["fixed"] |= rows["lower"] == rows["upper"]


def _modifiers(channel: str, sample: Sample, first: Mapping[tuple[str, str], int]) -> Array:
    """Rows of MODIFIER [bin, modifier], the shape shifts first."""
    nominal = np.array(sample.data)
    rows = np.zeros((len(nominal), len(sample.modifiers)), MODIFIER)
    for column, modifier in zip(rows.T, sorted(sample.modifiers, key=lambda m: m.type != "histosys"), strict=True):
        column["parameter"] = first[modifier.name, channel]
        if modifier.type in _FOR_EACH_BIN:
            column["parameter"] += np.arange(len(nominal))
        if isinstance(modifier, HistoSys):
            column["kind"] = SHAPE
            column["a"], column["b"] = nominal - modifier.data.lo_data, modifier.data.hi_data - nominal
        elif isinstance(modifier, NormSys):
            column["kind"], column["a"], column["b"] = NORMALISATION, modifier.data.lo, modifier.data.hi
        else:
            column["kind"], column["b"] = LINEAR, 1.0
    return rows


def _likelihood(
    channels: Sequence[Channel], parameters: Array, first: Mapping[tuple[str, str], int], observed: Array
) -> Likelihood:
    nominal, modifiers, term_sizes, bin_sizes = [], [], [], []
    for channel in channels:
        bins = len(channel.samples[0].data)
        nominal.append(np.transpose([sample.data for sample in channel.samples]).ravel())
        modifiers.append(np.hstack([_modifiers(channel.name, sample, first) for sample in channel.samples]).ravel())
        term_sizes += [len(sample.modifiers) for sample in channel.samples] * bins
        bin_sizes += [len(channel.samples)] * bins
    # Equal modifiers in successive bins, as a normalisation's are, are stored and evaluated once.
    listed = np.concatenate(modifiers)
    distinct, uses = np.unique(listed.view(f"V{listed.itemsize}"), return_inverse=True)
    return Likelihood(
        parameters,
        distinct.view(MODIFIER),
        offsets_of(np.array(bin_sizes)),
        np.concatenate(nominal),
        offsets_of(np.array(term_sizes)),
        uses,
        observed,
        clipped=True,
    )


def read_workspace(workspace: Source, measurement: str | None = None) -> Model:
    """The model of a workspace's measurement, by default the first. The parameters are those of `fit_workspace`."""
    parsed = parse(workspace)
    configs = {entry.name: entry.config for entry in parsed.measurements}
    if not isinstance(measurement, str | None):
        raise InputError(f"give the measurement by its name, such as {next(iter(configs))!r}")
    if measurement is not None and measurement not in configs:
        raise unknown("measurement", measurement, configs)
    config = configs[next(iter(configs)) if measurement is None else measurement]

    sets, first = _parameter_sets(parsed.channels)
    _configure(sets, config.parameters)
    if len(sets.get(config.poi, ())) != 1:
        raise unknown("parameter of interest", config.poi, (name for name, rows in sets.items() if len(rows) == 1))
    samples = [(channel.name, sample) for channel in parsed.channels for sample in channel.samples]
    binned = {m.name for _, sample in samples for m in sample.modifiers if m.type in _FOR_EACH_BIN}
    names = [f"{name}[{i}]" if name in binned else name for name, rows in sets.items() for i in range(len(rows))]
    poi = next(parameter for (name, _), parameter in first.items() if name == config.poi)

    observations = {entry.name: entry.data for entry in parsed.observations}
    observed = np.concatenate([observations[channel.name] for channel in parsed.channels])
    bins = [f"bin {b} of {channel.name}" for channel in parsed.channels for b in range(len(observations[channel.name]))]
    notes = [
        f"{sample.name} is negative in bin {b} of {channel}"
        for channel, sample in samples
        for b in np.flatnonzero(np.less(sample.data, 0))
    ]
    likelihood = _likelihood(parsed.channels, np.concatenate(list(sets.values()), dtype=PARAMETER), first, observed)
    return Model(likelihood, tuple(names), poi, tuple(bins), tuple(notes))
