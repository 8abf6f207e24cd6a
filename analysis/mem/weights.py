"""The weights w(y | ttH) and w(y | ttbb) of equation 3, each with its error.

A few rounds show how much an event's estimate varies. They decide how many fresh rounds give the weight, so that
neither it nor its error is biased by when the integration stops.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tagbed.analysis.mem import blocks
from tagbed.analysis.mem.blocks import HADRONIC, LEPTONIC, LOST_QUARK, N_B_JETS, N_JETS
from tagbed.analysis.mem.rounds import draw_rounds
from tagbed.analysis.mem.transfer import TransferFunctions
from tagbed.core.errors import InputError
from tagbed.core.executor import Executor
from tagbed.core.random import keys_below, named_key
from tagbed.core.tables import Array, offsets_of, ranges
from tagbed.sim.amplitudes.program import Parameters, amplitude
from tagbed.sim.couplings import HIGGS_MASS, TOP_MASS
from tagbed.sim.pdf import density_table

_PILOT_ROUNDS, _LEAST_ROUNDS, _MOST_ROUNDS = 6, 8, 1.0  # the last is divided by the squared precision
_CAUTION = 2.2  # on the rounds, since so few mostly miss the tail; tuned so that the median error is the precision
_EVENTS_AT_A_TIME = 32
_LEAST_SEPARATION = 0.05  # in Delta R, between two objects of an event


class Weights(NamedTuple):
    """Arrays [event], or [event, variation] if variations were given."""

    tth: Array
    ttbb: Array
    tth_error: Array
    ttbb_error: Array

    def discriminant(self, k: float | Array) -> Array:
        """P_s/b of equation 4; 0 where both weights are."""
        return np.asarray(self.tth / np.maximum(self.tth + k * self.ttbb, np.finfo(float).tiny))


@cache
def _assignments(kind: int, n_light: int, higgs: bool) -> tuple[Array, Array]:
    """The blocks, and the four of each assignment. `kind` is that of the second top quark's decay."""
    lights = range(N_B_JETS, N_B_JETS + n_light)
    others: dict[int, list[tuple[int, ...]]] = {
        LEPTONIC: [(N_JETS + 1, -1)],
        HADRONIC: [tuple(lights)],
        LOST_QUARK: [(jet, -1) for jet in lights],
    }
    known: dict[tuple[int, tuple[int, ...]], int] = {}
    rows = []
    for first, second in permutations(range(N_B_JETS), 2):
        i, k = (jet for jet in range(N_B_JETS) if jet not in (first, second))
        pair = [(blocks.QUARK, (i, -1, -1)), (blocks.QUARK, (k, -1, -1))]
        pair = [(blocks.HIGGS, (i, k, -1)), (blocks.NOTHING, (-1, -1, -1))] if higgs else pair
        for products in others[kind]:
            own = [(LEPTONIC, (first, N_JETS, -1)), (kind, (second, *products)), *pair]
            rows.append([known.setdefault(block, len(known)) for block in own])
    return np.array(list(known), blocks.BLOCK), np.array(rows)


class Task(NamedTuple):
    """Events of one interpretation."""

    kind: int
    n_light: int
    keys: Array
    objects: Array  # [event, object] of OBJECT
    jet_pt: Array  # [event, variation, jet]
    met: Array  # [event, variation, (x, y)]


@dataclass(frozen=True)
class _Integrator:
    transfer: TransferFunctions
    sqrt_s: float
    higgs_mass: float
    precision: float

    def _rounds(self, task: Task, higgs: bool, first: int, counts: Array) -> tuple[Array, Array]:
        """The mean of so many rounds of each event, and their standard deviation, as [event, variation]."""
        events, most, transfer = np.repeat(np.arange(len(counts)), counts), int(counts.max()), self.transfer
        keys = keys_below(task.keys, first, most)[ranges(most * np.arange(len(counts)), counts)]
        momenta, factors = draw_rounds(
            events, keys, task.objects, task.jet_pt, task.met, *_assignments(task.kind, task.n_light, higgs),
            transfer.response, transfer.loss, transfer.recoil, density_table(), self.sqrt_s, higgs * self.higgs_mass,
        )  # fmt: skip
        legs, drawn = (21, 21, 6, -6, *((25,) if higgs else (5, -5))), factors[..., 0] > 0
        if drawn.any():
            factors[drawn] *= amplitude(legs, Parameters(TOP_MASS, 0.0, self.higgs_mass)).sums(momenta[drawn])[
                0, :, None
            ]
        values, starts = factors.sum(axis=1), offsets_of(counts)[:-1]
        mean = np.add.reduceat(values, starts) / counts[:, None]
        relative = np.divide(
            values, mean[events], out=np.ones(values.shape), where=mean[events] > 0
        )  # squares underflow
        return mean, mean * np.sqrt(np.add.reduceat((relative - 1) ** 2, starts) / (counts[:, None] - 1))

    def __call__(self, task: Task) -> Array:
        """[field of Weights, event, variation]"""
        found = []
        for higgs in (True, False):
            first = higgs * 2**40
            mean, spread = self._rounds(task, higgs, first, np.full(len(task.keys), _PILOT_ROUNDS))
            wanted = _CAUTION * (spread[:, 0] / np.maximum(self.precision * mean[:, 0], np.finfo(float).tiny)) ** 2
            counts = np.clip(wanted, _LEAST_ROUNDS, _LEAST_ROUNDS + _MOST_ROUNDS / self.precision**2).astype(np.int64)
            mean, spread = self._rounds(task, higgs, first + _PILOT_ROUNDS, counts)
            found.append([mean, spread / np.sqrt(counts[:, None])])
        return np.concatenate(np.swapaxes(found, 0, 1))


def _checked(name: str, values: ArrayLike, events: int | None, counts: range) -> Array:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of numbers; pad it with a pT of 0") from None
    if array.ndim != 3 or array.shape[2] != 3 or array.shape[1] not in counts or events not in (None, len(array)):
        many = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        raise InputError(f"{name} must have the shape (events, {many}, 3) with pT, eta and phi, not {array.shape}")
    if not (np.isfinite(array).all() and (array[..., 0] >= 0).all() and (np.abs(array[..., 1]) < 10).all()):
        raise InputError(f"{name} must be finite, with no negative pT and with |eta| below 10")
    return array


def _objects(b_jets: Array, light_jets: Array, leptons: Array) -> Array:
    given = np.zeros((len(b_jets), N_JETS + 2, 3))
    for start, own in ((0, b_jets), (N_B_JETS, light_jets), (N_JETS, leptons)):
        given[:, start : start + own.shape[1]] = own
    pt, eta, phi = np.moveaxis(given, -1, 0)
    if len(lacking := np.flatnonzero((pt[:, [*range(N_B_JETS), N_JETS]] == 0).any(axis=1))):
        raise InputError(f"event {lacking[0]} lacks one of its four b jets or its first lepton")
    i, k = np.array(list(combinations(range(N_JETS + 2), 2))).T
    apart = np.hypot(eta[:, i] - eta[:, k], (phi[:, i] - phi[:, k] + np.pi) % (2 * np.pi) - np.pi) > _LEAST_SEPARATION
    if len(doubled := np.flatnonzero((~apart & (pt[:, i] * pt[:, k] > 0) & (k < N_JETS)).any(axis=1))):
        raise InputError(f"two jets of event {doubled[0]} have the same direction")
    objects = np.empty(pt.shape, blocks.OBJECT)
    objects["pt"], objects["eta"] = pt, eta
    objects["axis"] = np.stack([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)], axis=-1)
    return objects


def _interpretations(objects: Array, lost_quark: ArrayLike) -> tuple[Array, Array]:
    present = objects["pt"][:, N_B_JETS:N_JETS] > 0
    n_light, dilepton = present.sum(axis=1), objects["pt"][:, -1] > 0
    kind = np.where(dilepton, LEPTONIC, np.where(np.asarray(lost_quark) | (n_light == 1), LOST_QUARK, HADRONIC))
    wrong = ~dilepton & (
        (n_light == 0) | ((kind == HADRONIC) & (n_light != 2)) | (present[:, 1:] > present[:, :-1]).any(axis=1)
    )
    if wrong.any():
        raise InputError(
            f"event {wrong.argmax()} has one lepton, so it needs the W boson's two light jets, or with lost_quark one "
            "or more, before any padding"
        )
    return kind, n_light * ~dilepton


def matrix_element_weights(
    b_jets: ArrayLike,
    light_jets: ArrayLike | None,
    leptons: ArrayLike,
    met: ArrayLike,
    *,
    lost_quark: ArrayLike = False,
    variations: tuple[Array, Array] | None = None,
    transfer: TransferFunctions | None = None,
    sqrt_s: float = 8000.0,
    higgs_mass: float = HIGGS_MASS,
    precision: float = 0.05,
    seed: int = 1,
    executor: Executor | None = None,
) -> Weights:
    """Both weights of each event, summed over all assignments of its jets.

    Jets and leptons are [event, object, (pT, eta, phi)] in GeV, padded with a pT of 0, and `met` is [event, (x, y)].
    An event has four b jets, and one lepton or two. With one, two light jets are the W boson's; or, with
    `lost_quark` or a single light jet, each of up to four is tried as its only jet. `precision` is the relative error
    to aim for. `variations` are other jet pT [event, variation, b jets then light jets] and other missing momenta
    [event, variation, 2], whose weights come from the same points and follow the nominal ones.
    """
    tagged = _checked("b_jets", b_jets, None, range(N_B_JETS, N_B_JETS + 1))
    n = len(tagged)
    lights = np.zeros((n, 0, 3)) if light_jets is None else _checked("light_jets", light_jets, n, range(N_JETS - 3))
    objects, missing = _objects(tagged, lights, _checked("leptons", leptons, n, range(1, 3))), np.asarray(met, float)
    if missing.shape != (n, 2) or not np.isfinite(missing).all():
        raise InputError(f"met must be finite and have the shape ({n}, 2), with x and y")
    if not (0.003 <= precision <= 1 and 20 <= higgs_mass <= 1000 and 2000 <= sqrt_s <= 14_000):
        raise InputError("precision must be from 0.003 to 1, higgs_mass 20 to 1000 GeV, and sqrt_s 2000 to 14000 GeV")
    kind, n_light = _interpretations(objects, lost_quark)
    jet_pt, missing = objects["pt"][:, None, :N_JETS], missing[:, None]
    if variations is not None:
        varied = np.pad(variations[0], ((0, 0), (0, 0), (0, N_JETS - variations[0].shape[2])))
        jet_pt, missing = np.concatenate([jet_pt, varied], axis=1), np.concatenate([missing, variations[1]], axis=1)

    keys, groups = keys_below(np.array([named_key(seed, "matrix elements")]), 0, n), []
    for own in np.unique(code := kind * N_JETS + n_light):
        rows = np.flatnonzero(code == own)
        groups += np.split(rows, range(_EVENTS_AT_A_TIME, len(rows), _EVENTS_AT_A_TIME))

    def tasks() -> Iterator[Task]:
        for rows in groups:
            yield Task(
                int(kind[rows[0]]), int(n_light[rows[0]]), keys[rows], objects[rows], jet_pt[rows], missing[rows]
            )

    integrator = _Integrator(transfer or TransferFunctions.shipped(), float(sqrt_s), float(higgs_mass), precision)
    found = np.zeros((len(Weights._fields), n, jet_pt.shape[1]))
    parts = executor.map(integrator, tasks()) if executor else map(integrator, tasks())
    for rows, part in zip(groups, parts, strict=True):
        found[:, rows] = part
    return Weights(*(found[..., 0] if variations is None else found))
