"""Decays of the top quarks and the W, Z and Higgs bosons that a hard process leaves.

A top quark decays by the V-A matrix element, |M|^2 ~ (p_t . p_l)(p_b . p_nu) with the W's Breit-Wigner, which gives
the W its helicity fractions. Top quarks have their spin correlation in t tbar and their polarisation in the t channel.
Other top quarks, and bosons that do not come from one, are unpolarised.
"""

import math

import numpy as np

from tagbed.core.compile import inline, kernel, step
from tagbed.core.errors import InputError
from tagbed.core.kinematics import Momentum, dot, momentum_of, set_momentum
from tagbed.core.phase_space import breakup_momentum, two_body
from tagbed.core.random import Stream, stream, subkey, uniform, uniforms_below
from tagbed.core.schema.collision import OUTGOING, PARTONS, RESONANCE
from tagbed.core.tables import Array, Batch, Table
from tagbed.sim.couplings import BOTTOM_MASS, CABIBBO, W_MASS, W_WIDTH, Z_MASS, Z_WIDTH, light_mass
from tagbed.sim.hard.forced import HIGGS_DECAYS, OTHER, W_TO_LEPTON, Z_TO_LEPTONS, allowed_modes, allowed_share
from tagbed.sim.hard.phase_space import peaked_mass
from tagbed.sim.hard.settings import HardSettings
from tagbed.sim.hard.spin import UNPOLARISED, pair_analyser, projection, single_top_analyser

# The least mass of a W or Z: above the threshold of all their decays here.
_LIGHTEST_BOSON = 10.0

# A file's resonances may be far off shell, but not so far that they cannot decay.
_LEAST_MASSES = {6: 20.0, 23: _LIGHTEST_BOSON, 24: _LIGHTEST_BOSON, 25: 25.0}
_MOST_BOSONS = 8

# Z decays without charged leptons (PDG 2022): the PDG codes, and their cumulative shares.
_Z_PRODUCTS = (1, 2, 3, 4, 5, 12, 14, 16)
_Z_FRACTIONS = np.array([0.156, 0.116, 0.156, 0.1203, 0.1512, 0.2 / 3.0, 0.2 / 3.0, 0.2 / 3.0])
_Z_CUMULATIVE = np.cumsum(_Z_FRACTIONS) / _Z_FRACTIONS.sum()

_HIGGS_PRODUCTS = tuple(HIGGS_DECAYS)
_HIGGS_CUMULATIVE = np.cumsum(list(HIGGS_DECAYS.values())) / sum(HIGGS_DECAYS.values())


@inline
def _pick(rng: Stream, cumulative: Array) -> int:
    u, index = uniform(rng), 0
    for k in range(len(cumulative) - 1):
        index += cumulative[k] < u
    return index


@step
def _products(rng: Stream, boson: int, mode: int) -> tuple[int, int]:
    """The fermion and the antifermion of a W or Z decay."""
    if boson == 23:
        fermion = _Z_PRODUCTS[_pick(rng, _Z_CUMULATIVE)] if mode == OTHER else 11 + 2 * mode
        return fermion, -fermion
    up, down = 12 + 2 * mode, 11 + 2 * mode
    if mode == OTHER:
        up = 2 if uniform(rng) < 0.5 else 4
        down = 5 - up if uniform(rng) < CABIBBO else up - 1
    return (up, -down) if boson > 0 else (down, -up)


@step
def _append(rows: Array, n: int, parent: int, pdg_id: int, p: Momentum, mass: float) -> None:
    row = rows[n]
    set_momentum(row, p)
    row.mass, row.scale, row.pdg_id, row.parent = mass, rows[parent].scale, pdg_id, parent
    row.status, row.colour, row.anticolour = OUTGOING, 0, 0
    rows[parent].status = RESONANCE


@step
def _append_pair(rows: Array, n: int, parent: int, pdg_ids: tuple[int, int], momenta: tuple[Momentum, Momentum]) -> int:
    """Add the light products of a colourless parent, the one with colour first, and return the new row count."""
    for k in range(2):
        _append(rows, n + k, parent, pdg_ids[k], momenta[k], light_mass(pdg_ids[k]))
    if pdg_ids[0] <= 5 or pdg_ids[0] == 21:
        line = 1
        for k in range(n):
            line = max(line, rows[k].colour + 1, rows[k].anticolour + 1)
        rows[n].colour = rows[n + 1].anticolour = line
        if pdg_ids[0] == 21:
            rows[n].anticolour = rows[n + 1].colour = line + 1
    return n + 2


@step
def _decay_to_pair(rng: Stream, rows: Array, n: int, parent: int, pdg_ids: tuple[int, int]) -> int:
    row = rows[parent]
    momenta = two_body(rng, momentum_of(row), row.mass, light_mass(pdg_ids[0]), light_mass(pdg_ids[1]))
    return _append_pair(rows, n, parent, pdg_ids, momenta)


@step
def _analyser(rows: Array, given: int, n: int, top: int) -> Momentum:
    """What is known of the spin of a top quark among the `given` legs of an event that now has n rows."""
    if given != 4:
        return UNPOLARISED
    if top == 3 and rows[2].pdg_id == -rows[3].pdg_id:
        return pair_analyser(rows, momentum_of(rows[n - 1 if rows[2].pdg_id > 0 else n - 2]))
    return single_top_analyser(rows, top)


@step
def _decay_top(rng: Stream, rows: Array, n: int, parent: int, mode: int, analyser: Momentum) -> int:
    top = rows[parent]
    p, sign = momentum_of(top), 1 if top.pdg_id > 0 else -1
    pdg_ids = _products(rng, 24 * sign, mode)
    most = (1.0 + math.sqrt(max(-dot(analyser, analyser), 0.0))) * top.mass**5 / 32.0
    while True:
        w_mass, _ = peaked_mass(uniform(rng), _LIGHTEST_BOSON, top.mass - BOTTOM_MASS, W_MASS, W_WIDTH)
        bottom, w = two_body(rng, p, top.mass, BOTTOM_MASS, w_mass)
        pair = two_body(rng, w, w_mass, light_mass(pdg_ids[0]), light_mass(pdg_ids[1]))
        lepton, neutrino = (pair[1], pair[0]) if sign > 0 else pair
        # The two products of momenta add up to at most m_t^2 / 2, and the b quark's momentum is below m_t / 2.
        weight = dot(p, lepton) * dot(bottom, neutrino) * breakup_momentum(top.mass, BOTTOM_MASS, w_mass)
        if weight * (1.0 + projection(analyser, p, top.mass, lepton)) > uniform(rng) * most:
            break
    _append(rows, n, parent, 5 * sign, bottom, BOTTOM_MASS)
    rows[n].colour, rows[n].anticolour = top.colour, top.anticolour
    _append(rows, n + 1, parent, 24 * sign, w, w_mass)
    return _append_pair(rows, n + 2, n + 1, pdg_ids, pair)


@step
def _decay_higgs(rng: Stream, rows: Array, n: int, parent: int, only_bottom: bool) -> int:
    product = 5 if only_bottom else _HIGGS_PRODUCTS[_pick(rng, _HIGGS_CUMULATIVE)]
    if product != 23 and product != 24:
        return _decay_to_pair(rng, rows, n, parent, (product, product if product > 20 else -product))

    # d Gamma ~ BW(m1) BW(m2) sqrt(lambda) (lambda + 12 x1 x2) with x = m^2 / m_H^2, and the last two factors
    # are at most 1. It is symmetric in the bosons, so the lighter one can be drawn below m_H / 2.
    mass = rows[parent].mass
    pole, width, fraction = (Z_MASS, Z_WIDTH, Z_TO_LEPTONS) if product == 23 else (W_MASS, W_WIDTH, W_TO_LEPTON)
    while True:
        heavy, _ = peaked_mass(uniform(rng), _LIGHTEST_BOSON, mass - _LIGHTEST_BOSON, pole, width)
        light, _ = peaked_mass(uniform(rng), _LIGHTEST_BOSON, 0.5 * mass, pole, width)
        root = 2.0 * breakup_momentum(mass, heavy, light) / mass
        if light < heavy and root * (root * root + 12.0 * (heavy * light / mass**2) ** 2) > uniform(rng):
            break
    masses, momenta = (heavy, light), two_body(rng, momentum_of(rows[parent]), mass, heavy, light)
    sign = 1 if uniform(rng) < 0.5 else -1
    for k in range(2):
        boson = 23 if product == 23 else 24 * sign * (1 - 2 * k)
        _append(rows, n, parent, boson, momenta[k], masses[k])
        mode = min(int(uniform(rng) / fraction), OTHER)
        n = _decay_to_pair(rng, rows, n + 1, n, _products(rng, boson, mode))
    return n


@kernel
def _decay_all(
    partons: Array, offsets: Array, keys: Array, modes: Array, only_bottom: bool, out: Array, out_offsets: Array
) -> None:
    for event in range(len(keys)):
        rng = stream(subkey(keys[event], 1))
        rows, given = out[out_offsets[event] :], offsets[event + 1] - offsets[event]
        for k in range(given):
            rows[k] = partons[offsets[event] + k]
        n, boson = given, 0
        for k in range(given):
            pdg_id = rows[k].pdg_id if rows[k].status == OUTGOING else 0
            if pdg_id == 25:
                n = _decay_higgs(rng, rows, n, k, only_bottom)
            elif abs(pdg_id) == 6:
                n = _decay_top(rng, rows, n, k, modes[event, boson], _analyser(rows, given, n, k))
                boson += 1
            elif pdg_id == 23 or abs(pdg_id) == 24:
                n = _decay_to_pair(rng, rows, n, k, _products(rng, pdg_id, modes[event, boson]))
                boson += 1
        out_offsets[event + 1] = out_offsets[event] + n


def decay_legs(partons: Table, keys: Array, kinds: list[tuple[int, ...]], kind: Array, settings: HardSettings) -> Table:
    """The partons with their resonances decayed. Event i has the outgoing legs `kinds[kind[i]]`."""
    modes, numbers = np.empty((len(keys), _MOST_BOSONS), np.int64), uniforms_below(keys, 0)
    room = np.array([sum({6: 4, 23: 2, 24: 2, 25: 6}.get(abs(pdg_id), 0) for pdg_id in legs) for legs in kinds])
    if not room.any():
        return partons
    for index in np.unique(kind):
        events = np.flatnonzero(kind == index)
        combinations, probabilities = allowed_modes(kinds[index], settings.decays, settings.forced_taus)
        cumulative = np.cumsum(probabilities)
        picked = np.searchsorted(cumulative, numbers[events] * cumulative[-1])
        modes[events, : combinations.shape[1]] = combinations[picked]
    out, offsets = np.zeros(len(partons) + room[kind].sum(), PARTONS.dtype), np.zeros(len(keys) + 1, np.int64)
    _decay_all(partons.rows, partons.offsets, keys, modes, settings.higgs_decays == "bb", out, offsets)
    return Table(out[: offsets[-1]], offsets)


def decay_resonances(batch: Batch, keys: Array, settings: HardSettings) -> Batch:
    """Another generator's events with their stable t, W, Z and H decayed, at the masses that they have.

    Forced decays scale each weight by their branching fraction.
    """
    partons = batch["partons"]
    codes = np.abs(partons["pdg_id"]) * (partons["status"] == OUTGOING)
    for code, least in _LEAST_MASSES.items():
        if np.any(partons["mass"][codes == code] < least):
            raise InputError(f"cannot decay a particle of PDG code {code} whose mass is below {least:g} GeV")
    legs = partons.where(np.isin(codes, (6, 11, 13, 15, 23, 24, 25)))
    padded = np.zeros((len(keys), legs.counts.max(initial=1)), np.int64)
    padded[legs.event_index, np.arange(len(legs)) - legs.offsets[legs.event_index]] = np.abs(legs["pdg_id"])
    if np.any(np.isin(padded, (6, 23, 24)).sum(axis=1) > _MOST_BOSONS):
        raise InputError(f"cannot decay more than {_MOST_BOSONS} top quarks, W and Z bosons in one event")
    distinct, kind = np.unique(padded, axis=0, return_inverse=True)
    kinds = [tuple(row) for row in distinct.tolist()]
    shares = np.array([allowed_share(legs, settings) for legs in kinds])
    if not shares.all():
        raise InputError(f"some of these events cannot decay as decays = {settings.decays!r} asks")
    events = batch["events"].rows.copy()
    events["weight"] *= shares[kind]
    return batch | {"events": Table.per_event(events), "partons": decay_legs(partons, keys, kinds, kind, settings)}
