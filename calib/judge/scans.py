"""Scans of one physical setting: a method's bias at each value, and the value at which it stops covering."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.judge import MAX_PULL
from tagbed.calib.measurement import Setup
from tagbed.calib.method import medium, share
from tagbed.calib.samples import Simulation
from tagbed.calib.weak_points import bias
from tagbed.core.tables import Array

_REPLICAS = 25
_SIGNIFICANT = 2.5  # errors; a smaller bias may be noise
_FARTHEST = 3.0  # how far beyond the scan a straight line is trusted, in its own lengths


class Knob(NamedTuple):
    nominal: float
    values: tuple[float, ...]
    setting: str = ""  # the key with which the detector is simulated again
    turn: Callable[[Simulation, float], Simulation] | None = None  # or else what gives other weights or columns


def _raised(sample: Simulation, columns: tuple[str, ...], power: float) -> Simulation:
    """With a power of these variations' weights, upward or downward, at the same cross sections."""
    side, weights = "up" if power > 0 else "down", sample.tables["variations"]
    factor = np.prod([np.abs(weights[f"{name}_{side}"].astype(float)) ** abs(power) for name in columns], axis=0)
    means = share(np.bincount(sample.process, sample.weight * factor), np.bincount(sample.process, sample.weight), 1.0)
    return sample.reweighted(factor / means[sample.process])


def _rate(shift: float, *columns: str) -> Callable[[Simulation, float], Simulation]:
    """For weights that multiply a rate by 1 + shift and 1 - shift. Their power multiplies it by the value."""
    return lambda own, value: _raised(own, columns, np.log(value) / abs(np.log1p(np.sign(value - 1) * shift)))


def _sigmas(*columns: str) -> Callable[[Simulation, float], Simulation]:
    return lambda own, value: _raised(own, columns, value)


KNOBS: Mapping[str, Knob] = {
    "hit resolution": Knob(1.0, (1.5, 1.25), "conditions.hit_resolution"),
    "dead modules": Knob(0.0, (0.1, 0.05), "conditions.dead_modules"),
    "material": Knob(1.0, (1.5, 1.25), "conditions.material"),
    "K0S rate": Knob(1.0, (0.75, 1.15, 1.3), turn=_rate(0.3, "k0s")),
    "gluon splitting": Knob(1.0, (0.6, 1.25, 1.6, 2.0), turn=_rate(0.25, "gluon_splitting_b", "gluon_splitting_c")),
    "b fragmentation [sigma]": Knob(0.0, (-2.0, -1.0, 1.0, 2.0), turn=_sigmas("b_fragmentation")),
    "ISR [sigma]": Knob(0.0, (-2.0, -1.0, 1.0, 2.0), turn=_sigmas("isr")),
    "jet energy scale": Knob(
        1.0,
        (0.9, 0.95, 1.05, 1.1),
        turn=lambda own, value: systematics.with_jet_pt(own, value * own.tables["jets"]["pt"]),
    ),
    "pileup": Knob(
        1.0,
        (0.85, 0.92, 1.08, 1.15),
        turn=lambda own, value: systematics.Pileup(value - 1).variations(own, {})[0].simulation,
    ),
}


@dataclass(frozen=True)
class Scan:
    """The inclusive result at the medium point. Arrays are over the values."""

    nominal: float
    values: Array
    bias: Array
    error: Array
    quoted: float  # the method's own uncertainty

    @classmethod
    def of(cls, setup: Setup, nominal: float, varied: Mapping[float, Simulation], quoted: float, seed: int) -> "Scan":
        found = np.array([bias(setup, own, seed, _REPLICAS) for own in varied.values()])[..., medium(setup.tagger), -1]
        return cls(nominal, np.array(list(varied)), found[:, 0], found[:, 1], quoted)

    @property
    def line(self) -> tuple[float, float]:
        """The bias per unit of the setting, and its error. The values share their noise, so it does not average."""
        steps, known = self.values - self.nominal, np.isfinite(self.bias + self.error)
        if not known.any():
            return np.nan, np.nan
        weights = steps[known] / np.sum(steps[known] ** 2)
        return float(weights @ self.bias[known]), float(np.abs(weights) @ self.error[known])

    @property
    def significant(self) -> bool:
        return bool(abs(self.line[0]) > _SIGNIFICANT * self.line[1])

    @property
    def reach(self) -> float:
        """The largest step of the scan."""
        return float(max(self.values - self.nominal, key=lambda step: (round(abs(step), 9), step)))

    @property
    def pull(self) -> float:
        """The bias at that step, over the quoted uncertainty."""
        return self.line[0] * self.reach / self.quoted

    @property
    def breaking_point(self) -> float:
        """The value at which the bias is 3.5 quoted uncertainties; NaN if the scan shows none."""
        lengths = MAX_PULL / abs(self.pull) if self.significant else np.inf
        return self.nominal + lengths * self.reach if lengths < _FARTHEST else np.nan
