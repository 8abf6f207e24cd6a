"""Species, decay channels, flavour rules and fragmentation functions as arrays for the kernels."""

import math
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from particle.converters import EvtGenName2PDGIDBiMap

from tagbed.core.pdg import particle_of
from tagbed.core.tables import Array
from tagbed.core.units import MeV, mm, um
from tagbed.sim.couplings import BOTTOM_MASS, CHARM_MASS
from tagbed.sim.hadrons.channels import CHANNELS, MIXING
from tagbed.sim.hadrons.decays import DALITZ, FLAT, V_MINUS_A
from tagbed.sim.hadrons.flavour import FLAVOURS, LAMBDAS, breaks, hadrons, is_diquark
from tagbed.sim.hadrons.strings import MASS_NODES, QUANTILE_NODES
from tagbed.sim.record import B_SEMILEPTONIC, C_SEMILEPTONIC, K0S
from tagbed.sim.tune import Tune

# Longer-lived species are left to the detector, and shorter-lived ones decay on the spot.
STABLE_CTAU, _PROMPT_CTAU = 10.0 * mm, 0.1 * um
_BROAD = 20.0 * MeV
# The tables have a fixed length, so that editing a decay compiles nothing anew.
_MAX_SPECIES, _MAX_CHANNELS = 192, 1024

# The relative change in an "up" variation; "down" is its mirror image. From CMS-BTV-16-002, sections 8.2 and 8.3, but
# for the b hadrons, where it is twice the error of the world average.
_CHARM_SPECIES_SHIFTS = {411: 0.37, 421: -0.09, 431: -0.33}
_C_SEMILEPTONIC_SHIFTS = {411: -0.02, 421: 0.13, 431: 0.16}
_B_SEMILEPTONIC_SHIFT, _K0S_SHIFT = 0.04, 0.3

_ELEMENTARY = (22, *(sign * code for code in range(11, 17) for sign in (1, -1)))
_TAU, _K0, _K0S = 15, 311, 310

_SPECIES = np.dtype(
    [
        *((name, "f8") for name in ("mass", "width", "lowest_phase", "phase_range", "ctau", "mixing", "prompt_shift")),
        *((name, "i4") for name in ("pdg_id", "conjugate", "first_channel")),
        ("charge", "i1"),
        ("heavy", "?"),  # a tau, or a hadron with a c or b quark
        ("is_lambda", "?"),
    ],
    align=True,
)
_CHANNEL = np.dtype(
    [
        *((name, "f8") for name in ("running_sum", "extra_hadrons", "analysing_power", "shift")),
        *((name, "i8") for name in ("count", "shape", "variation")),
        ("pair", "i8", (2,)),
        ("products", "i2", (6,)),
    ],
    align=True,
)
_OUTCOME = np.dtype([("running_sum", "f4"), ("species", "i2"), ("flavour", "i2")])
_FLAVOUR = np.dtype(
    [
        ("lightest", "f8"),  # the mass of the lightest hadron that it can end in
        ("lambda_share", "f8"),
        *((name, "i8") for name in ("pdg_id", "heavy", "is_diquark", "z_table")),
    ]
)


class DecayChannel(NamedTuple):
    fraction: float
    products: tuple[int, ...]
    pair: tuple[int, ...] = ()
    extra_hadrons: float = 0.0


def _code(name: str) -> int:
    return int(EvtGenName2PDGIDBiMap[name])


def _mass(pdg_id: int) -> float:
    return (particle_of(abs(pdg_id)).mass or 0.0) * MeV


def _conjugate(pdg_id: int) -> int:
    return pdg_id if particle_of(abs(pdg_id)).is_self_conjugate else -pdg_id


def _heaviest_quark(pdg_id: int) -> int:
    return max(abs(pdg_id) // 1000 % 10, abs(pdg_id) // 100 % 10)


def _parse(entry: str) -> list[DecayChannel]:
    pair = re.search(r"\[(\S+) (\S+) (\S+)\]", entry)
    percent, *names = re.sub(r"\[.*\]", "", entry).split()
    quarks = ((_code(pair[1]), _code(pair[2])), float(pair[3])) if pair else ((), 0.0)
    spellings = {tuple(re.sub(r"(^|(?<=_))l(?=[+-]?$)", lepton, name) for name in names) for lepton in ("e", "mu")}
    return [DecayChannel(float(percent) / 100.0, tuple(map(_code, names)), *quarks) for names in sorted(spellings)]


@cache
def decay_channels() -> dict[int, list[DecayChannel]]:
    """The listed channels of each unstable particle and antiparticle."""
    table = {_code(name): [c for entry in text.split(",") for c in _parse(entry)] for name, text in CHANNELS.items()}
    conjugates = {
        _conjugate(pdg_id): [
            c._replace(products=tuple(map(_conjugate, c.products)), pair=tuple(-code for code in c.pair))
            for c in listed
        ]
        for pdg_id, listed in table.items()
    }
    return conjugates | table


def _branching(pdg_id: int, tune: Tune) -> tuple[Array, Array, int]:
    """A particle's branching fractions, their relative shifts in an "up" variation, and that variation."""
    listed = decay_channels()[pdg_id]
    fractions = np.array([channel.fraction for channel in listed])
    quark = _heaviest_quark(pdg_id)
    special = np.array([any(abs(code) in (12, 14) for code in channel.products) for channel in listed])
    if abs(pdg_id) == _K0:
        special = np.array([channel.products == (_K0S,) for channel in listed])
        factor, shift, variation = tune.k0s_rate, _K0S_SHIFT, K0S
    elif quark == 5 and special.any():
        factor, shift, variation = tune.b_semileptonic, _B_SEMILEPTONIC_SHIFT, B_SEMILEPTONIC
    elif quark == 4 and special.any():
        factor, shift, variation = tune.c_semileptonic, _C_SEMILEPTONIC_SHIFTS.get(abs(pdg_id), 0.0), C_SEMILEPTONIC
    else:
        return fractions / fractions.sum(), np.zeros(len(listed)), -1
    share = factor * fractions[special].sum()
    fractions *= np.where(special, factor, (1.0 - share) / fractions[~special].sum())
    return fractions, np.where(special, shift, -shift * share / (1.0 - share)), variation


def _shape(channel: DecayChannel) -> int:
    if channel.products == (22, -11, 11):
        return DALITZ
    leptons = [abs(code) in range(11, 17) for code in channel.products]
    return V_MINUS_A if len(leptons) == 3 and leptons[0] and leptons[1] else FLAT


def _analysing_power(channel: DecayChannel) -> float:
    """alpha in 1 + alpha cos(theta), for the first neutrino of a tau of natural helicity (Tsai, PRD 4, 2821)."""
    if _shape(channel) == V_MINUS_A:
        return -1.0
    if len(channel.products) > 2:
        return 0.0
    hadron = channel.products[1]
    ratio = 2.0 * (_mass(hadron) / _mass(_TAU)) ** 2 if abs(hadron) % 10 == 3 else 0.0
    return (1.0 - ratio) / (1.0 + ratio)


def _width(pdg_id: int) -> float:
    width = (particle_of(abs(pdg_id)).width or 0.0) * MeV
    return width if width > _BROAD else 0.0


def _species_row(pdg_id: int, index: Mapping[int, int], first_channel: int, prompt_shift: float) -> tuple[Any, ...]:
    particle, mass, width = particle_of(abs(pdg_id)), _mass(pdg_id), _width(pdg_id)
    lowest_phase = highest_phase = 0.0
    if width:
        threshold = sum(map(_mass, decay_channels()[pdg_id][0].products))
        lowest_phase = math.atan(2.0 * max(threshold + 0.01 - mass, -3.0 * width) / width)
        highest_phase = math.atan(2.0 * min(3.0, 0.5 / width))
    ctau = particle.ctau or 0.0
    return (
        *(mass, width, lowest_phase, highest_phase - lowest_phase),
        ctau if _PROMPT_CTAU < ctau < STABLE_CTAU else 0.0,
        MIXING.get(abs(pdg_id), 0.0),
        prompt_shift,
        *(pdg_id, index[_conjugate(pdg_id)], first_channel),
        round(particle.charge or 0) * (1 if pdg_id > 0 else -1),
        abs(pdg_id) == _TAU or _heaviest_quark(pdg_id) >= 4,
        abs(pdg_id) in LAMBDAS,
    )


def _charm_species_shifts(tune: Tune) -> dict[int, float]:
    """The shifts of the weakly decaying charm hadrons' shares, with their sum kept at 1."""
    shares = dict.fromkeys((411, 421, 431, 4122, 4132, 4232), 0.0)
    for (hadron, _), weight in breaks(4, tune).items():
        if hadron in shares:
            shares[hadron] += weight
        else:
            for channel in decay_channels()[hadron]:
                shares[channel.products[0]] += weight * channel.fraction
    mean = sum(shares[code] * shift for code, shift in _CHARM_SPECIES_SHIFTS.items()) / sum(shares.values())
    return {code: (1.0 + _CHARM_SPECIES_SHIFTS.get(code, 0.0)) / (1.0 + mean) - 1.0 for code in shares}


def _fill_outcomes(rows: Array, weights: Mapping[tuple[int, int], float]) -> None:
    """Write (species, flavour) outcomes with the running sum of their probabilities, the likeliest first."""
    total, running = sum(weights.values()), 0.0
    rows[:] = (1.0, -1, -1)
    for i, outcome in enumerate(sorted(weights, key=lambda key: -weights[key])):
        running += weights[outcome] / (total or 1.0)  # without Lambdas, the only outcome can have no weight
        rows[i] = (1.0 if i == len(weights) - 1 else running, *outcome)


def _padded(rows: Array, length: int) -> Array:
    return np.concatenate([rows, np.zeros(length - len(rows), rows.dtype)], dtype=rows.dtype)


def z_quantiles(a_old: float, a_new: float, b: float, bowler: float, pivot: float) -> Array:
    """Quantiles of f(z) = z^(a_old - a_new - 1 - bowler) (1 - z)^a_new exp(-b mT^2 / z), for each node in mT^2."""
    place = np.clip(np.linspace(0.0, 1.0, MASS_NODES), 0.002, 0.998)[:, None]
    edges = np.sin(np.linspace(0.0, 0.5 * np.pi, 601)) ** 2
    z = 0.5 * (edges[1:] + edges[:-1])
    log_f = (a_old - a_new - 1.0 - bowler) * np.log(z) + a_new * np.log1p(-z) - b * pivot * place / (1.0 - place) / z
    running = np.cumsum(np.exp(log_f - log_f.max(axis=1, keepdims=True)) * np.diff(edges), axis=1)
    quantiles = np.clip(np.linspace(0.0, 1.0, QUANTILE_NODES), 2e-4, 1.0 - 2e-4)
    return np.array([np.interp(quantiles * row[-1], row, edges[1:]) for row in running], np.float32)


def hadron_tables(tune: Tune) -> dict[str, Any]:
    """The model's fields for hadronisation and decays."""
    formed = {(first, second): hadrons(first, second, tune) for first in FLAVOURS for second in FLAVOURS}
    codes = {*_ELEMENTARY, *decay_channels(), *(code for weights in formed.values() for code in weights)}
    codes |= {code for listed in decay_channels().values() for channel in listed for code in channel.products}
    index = {code: i for i, code in enumerate(sorted(codes))}

    channels: list[tuple[Any, ...]] = []
    species, charm_shifts = [], _charm_species_shifts(tune)
    for pdg_id in index:
        unstable = pdg_id in decay_channels()
        species.append(
            _species_row(pdg_id, index, len(channels) if unstable else -1, charm_shifts.get(abs(pdg_id), 0.0))
        )
        if unstable:
            fractions, shifts, variation = _branching(pdg_id, tune)
            sums = [*np.cumsum(fractions)[:-1], 1.0]
            for channel, running_sum, shift in zip(decay_channels()[pdg_id], sums, shifts, strict=True):
                power = _analysing_power(channel) if abs(pdg_id) == _TAU else 0.0
                pair = [FLAVOURS.index(code) for code in channel.pair] or [-1, -1]
                products = [index[code] for code in channel.products] + [-1] * (6 - len(channel.products))
                numbers = (running_sum, channel.extra_hadrons, power, shift)
                channels.append((*numbers, len(channel.products), _shape(channel), variation, pair, products))

    flavours = np.zeros(len(FLAVOURS), _FLAVOUR)
    break_rows = np.zeros((len(FLAVOURS), 32), _OUTCOME)
    hadron_rows = np.zeros((len(FLAVOURS), len(FLAVOURS), 5), _OUTCOME)
    for i, end in enumerate(FLAVOURS):
        outcomes = breaks(end, tune)
        _fill_outcomes(break_rows[i], {(index[code], FLAVOURS.index(new)): w for (code, new), w in outcomes.items()})
        for j, other in enumerate(FLAVOURS):
            _fill_outcomes(hadron_rows[i, j], {(index[code], -1): w for code, w in formed[end, other].items()})
        heavy = abs(end) if abs(end) in (4, 5) else 0
        flavours[i] = (
            min(_mass(code) for code, _ in outcomes),
            sum(w for (code, _), w in outcomes.items() if abs(code) in LAMBDAS) / sum(outcomes.values()),
            *(end, heavy, is_diquark(end), 2 * (heavy - 2 if heavy else is_diquark(end))),
        )

    # A light quark, a diquark, c and b at the end, each with a new quark and with a new diquark.
    a, b = tune.lund_a, tune.lund_b
    ends = (
        (a, 0.0, 1.0),
        (a + tune.diquark_a, 0.0, 1.0),
        (a, tune.bowler_charm * b * CHARM_MASS**2, 4.0),
        (a, tune.bowler_bottom * b * BOTTOM_MASS**2, 30.0),
    )
    functions = [(old, new, b, bowler, pivot) for old, bowler, pivot in ends for new in (a, a + tune.diquark_a)]
    return {
        "species": _padded(np.array(species, _SPECIES), _MAX_SPECIES),
        "channels": _padded(np.array(channels, _CHANNEL), _MAX_CHANNELS),
        "flavours": flavours,
        "breaks": break_rows,
        "hadrons": hadron_rows,
        "z_quantiles": np.array([z_quantiles(*function) for function in functions]),
        "z_pivots": np.array([function[-1] for function in functions]),
        "elementary": np.array([index.get(code, -1) for code in range(-22, 23)]),
        "proton": index[2212],
    }
