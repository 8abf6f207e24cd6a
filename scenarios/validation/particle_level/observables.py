"""The observables, by the names and definitions of pythia_8312.json. Each sample's function yields all of its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tagbed.core.tables import Array
from tagbed.scenarios.validation.particle_level.event import (
    HADRON_PT_MIN,
    Jets,
    Particles,
    Vectors,
    best_of,
    delta_phi,
    delta_r,
    pairs,
)
from tagbed.sim.record import DIFFRACTIVE, GLUON, HARD_INCOMING, HARD_OUTGOING

FLAVOURS = {"b": 5, "c": 4, "light": 0}
QUARK_GLUON_VARIABLES = ("n_charged", "track_width", "c1_beta02", "jet_mass")

_SPECIES = {"b": {"B0": 511, "B+": 521, "Bs": 531}, "c": {"D0": 421, "D+": 411, "Ds": 431}}
_MUON, _K0S, _LAMBDA = 13, 310, 3122
_TRANSVERSE_AREA = 5.0 * 2.0 * np.pi / 3.0


class Entries(NamedTuple):
    """The observable is the mean of the values. Those of one event may be correlated."""

    values: Array
    event: Array


Observables = Iterator[tuple[str, Entries]]
Window = tuple[int, int]  # in jet pT


def _select(prefix: str, mask: Array, event: Array, **columns: Array) -> Observables:
    """The masked entries of each column, but for those that are NaN."""
    for name, column in columns.items():
        values = column[mask].astype(float)
        yield prefix + name, Entries(values[~np.isnan(values)], event[mask][~np.isnan(values)])


def _per_event(p: Particles, mask: Array | None = None, **columns: Array) -> Observables:
    return _select("", np.ones(p.n_events, bool) if mask is None else mask, np.arange(p.n_events), **columns)


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def _tracks(p: Particles, pt_min: float = 0.5) -> Array:
    return np.asarray(p.charged & (p.pt > pt_min))


def _underlying_event(p: Particles, phi: Array, chosen: Array) -> Observables:
    """Densities at right angles to the direction `phi` of each chosen event."""
    across = _tracks(p) & p.central & (np.abs(delta_phi(p.phi, phi[p.event]) - np.pi / 2.0) < np.pi / 6.0)
    count, pt = p.per_event(across), p.per_event(across, p.pt)
    return _per_event(p, chosen, ue_charged_density=count / _TRANSVERSE_AREA, ue_ptsum_density=pt / _TRANSVERSE_AREA)


def minimum_bias(p: Particles) -> Observables:
    charged, tracks = p.charged & p.central, _tracks(p) & p.central
    non_diffractive, n_tracks = p.per_event(p.status == DIFFRACTIVE) == 0, p.per_event(tracks)
    plateau = p.per_event(p.charged & (np.abs(p.eta) < 0.5))
    yield from _per_event(
        p,
        non_diffractive_fraction=non_diffractive,
        dnch_deta_eta05=plateau,
        dnch_deta_eta05_non_diffractive=np.where(non_diffractive, plateau, np.nan),
        nch_pt05_eta25=n_tracks,
        nch_pt05_eta25_nonempty=np.where(n_tracks > 0, n_tracks, np.nan),
        nch_eta25=p.per_event(charged),
        sum_et_eta5=p.per_event(p.visible & (np.abs(p.eta) < 5.0), p.p[:, 0] / np.cosh(p.eta)),
    )
    v0s = {
        f"{name}_per_charged": _ratio(p.per_event(p.final & p.central & (p.code == code)), p.per_event(charged))[
            p.event
        ]
        for name, code in (("k0s", _K0S), ("lambda", _LAMBDA))
    }
    yield from _select("", charged, p.event, charged_pt=p.pt, **v0s)
    species = {"pion": 211, "kaon": 321, "proton": 2212}
    fractions = {f"{name}_fraction_pt05": p.code == code for name, code in species.items()}
    yield from _select("", tracks, p.event, charged_pt_pt05=p.pt, charged_abs_eta_pt05=np.abs(p.eta), **fractions)
    hard = np.flatnonzero(tracks & (p.pt > 5.0))
    leading = best_of(p.event[hard], hard, p.pt[hard], p.n_events)
    yield from _underlying_event(p, p.phi[leading], leading >= 0)


def _heavy_hadrons(p: Particles) -> Observables:
    for name, ancestor in (("b", p.b), ("c", p.c)):
        chosen = (p.weak == FLAVOURS[name]) & (p.b < 0) & (p.pt > HADRON_PT_MIN) & p.central
        charged, muons, direct = (
            np.bincount(ancestor[mask & (ancestor >= 0)], minlength=len(ancestor))
            for mask in (p.charged, p.final & (p.code == _MUON), p.charged & ~p.cascade)
        )
        species = {key: p.code == code for key, code in _SPECIES[name].items()}
        yield from _select(f"{name}_hadron_species/", chosen, p.event, **species, baryon=p.code > 1000)
        yield from _select(
            f"{name}_hadron_",
            chosen,
            p.event,
            pt=p.pt,
            lxy=np.hypot(p.flight[:, 0], p.flight[:, 1]),
            ctau=_ratio(np.hypot(p.flight[:, 0], p.flight[:, 1]) * p.mass, p.pt),
            decay_n_charged=charged,
            muon_fraction=muons > 0,
            **({"decay_n_charged_direct": direct} if name == "b" else {}),
        )


def _track_width(p: Particles, jets: Jets) -> Array:
    distance, rows = np.zeros(len(p.pt)), np.flatnonzero(jets.of >= 0)
    distance[rows] = delta_r(p, rows, jets, jets.of[rows])
    return _ratio(jets.count(_tracks(p), p.pt * distance), jets.count(_tracks(p), p.pt))


def _c1(p: Particles, jets: Jets) -> Array:
    rows = np.flatnonzero(_tracks(p) & (jets.of >= 0))
    rows = rows[np.argsort(jets.of[rows])]
    i, j = (rows[index] for index in pairs(jets.of[rows], jets.of[rows]))
    total = np.bincount(jets.of[i], p.pt[i] * p.pt[j] * delta_r(p, i, p, j) ** 0.2, len(jets.pt))
    return _ratio(0.5 * total, jets.count(_tracks(p), p.pt) ** 2)


def jets_by_flavour(p: Particles, *windows: Window, jets: Jets | None = None) -> Observables:
    jets = jets or Jets(p)
    tracks, heavy, v0s = _tracks(p, 1.0), (p.b >= 0) | (p.c >= 0), p.final & np.isin(p.code, (_K0S, _LAMBDA))
    muon = jets.leading(p.final & (p.code == _MUON) & (p.pt > 5.0))
    hadron = jets.leading((p.weak > 0) & (p.weak == np.append(jets.flavour, 0)[jets.of]))
    every_flavour = {
        "jet_pt": jets.pt,
        "n_charged_pt1": jets.count(tracks),
        "n_charged_pt1_from_heavy": jets.count(tracks & heavy),
        "n_charged_pt1_other": jets.count(tracks & ~heavy),
        "track_width": _track_width(p, jets),
        "jet_mass": jets.mass,
        "charged_pt_fraction": jets.count(_tracks(p), p.pt) / jets.pt,
        "k0s_lambda_per_jet": jets.count(v0s),
        "k0s_lambda_pt1_per_jet": jets.count(v0s & (p.pt > 1.0)),
        "muon_fraction": muon >= 0,
    }
    axis = jets.p[:, 1:] / np.linalg.norm(jets.p[:, 1:], axis=1, keepdims=True)
    c_jets = every_flavour | {
        "hadron_pt_over_jet_pt": p.pt[hadron] / jets.pt,
        "hadron_lxy": np.hypot(p.flight[hadron, 0], p.flight[hadron, 1]),
        "hadron_jet_dr": delta_r(p, hadron, jets, np.arange(len(hadron))),
        "muon_ptrel": np.where(muon >= 0, np.linalg.norm(np.cross(p.p[muon, 1:], axis), axis=1), np.nan),
    }
    b_jets = c_jets | {"muon_direct_fraction": np.where(muon >= 0, (p.b[muon] >= 0) & ~p.cascade[muon], np.nan)}
    for low, high in windows:
        for (name, flavour), columns in zip(FLAVOURS.items(), (b_jets, c_jets, every_flavour), strict=True):
            chosen = jets.good & (jets.pt > low) & (jets.pt < high) & (jets.flavour == flavour)
            yield from _select(f"jets_{low}_{high}/{name}/", chosen, jets.event, **columns)


def _count_jets(jets: Jets, mask: Array) -> Array:
    return np.bincount(jets.event[jets.good & mask], minlength=jets.particles.n_events)


def ttbar(p: Particles) -> Observables:
    jets, last_top = Jets(p), p.code == 6
    last_top[p.parent[last_top]] = False
    tops = p.p[last_top]
    pair = Vectors(tops[::2] + tops[1::2], np.arange(p.n_events))
    yield from _per_event(
        p,
        gg_fraction=p.per_event((p.status == HARD_INCOMING) & (p.code == GLUON)) == 2,
        m_ttbar=pair.mass,
        pt_ttbar=pair.pt,
        n_jets_pt30=_count_jets(jets, jets.pt > 30.0),
    )
    yield "top_pt", Entries(p.pt[last_top], p.event[last_top])
    yield "top_abs_rapidity", Entries(np.abs(np.arctanh(tops[:, 3] / tops[:, 0])), p.event[last_top])
    fractions = {f"{name}_jet_fraction": jets.flavour == flavour for name, flavour in FLAVOURS.items()}
    yield from _select("", jets.good, jets.event, b_jet_pt=np.where(jets.flavour == 5, jets.pt, np.nan), **fractions)
    yield from _heavy_hadrons(p)
    yield from jets_by_flavour(p, (20, 100), (20, 50), (50, 100), jets=jets)


def ttbar_dilepton(p: Particles) -> Observables:
    jets = Jets(p)
    two, n_b = _count_jets(jets, jets.good) == 2, _count_jets(jets, jets.flavour == 5)
    fiducial = p.per_event(p.w_lepton & p.central & (p.pt > 25.0)) == 2
    columns = {"n_jets_pt30": _count_jets(jets, jets.pt > 30.0), "two_jet_fraction": two}
    for count, name in enumerate(("ll", "bl", "bb")):
        columns[f"two_jet_{name}_fraction"] = np.where(two, n_b == count, np.nan)
    yield from _per_event(p, None, lepton_acceptance=fiducial, **columns)
    yield from _per_event(p, fiducial, **{f"{name}_fiducial": column for name, column in columns.items()})
    yield from _select("", jets.good & (jets.flavour == 5), jets.event, b_jet_pt=jets.pt)


def dijet(p: Particles, window: Window) -> Observables:
    jets, is_parton = Jets(p), (p.code <= 5) | (p.code == GLUON)
    in_window = jets.central & (jets.pt > window[0]) & (jets.pt < window[1])
    chosen, first = in_window & (jets.rank < 2), jets.rank == 0
    yield from _select("", first, jets.event, leading_jet_pt=jets.pt)
    yield from _per_event(p, n_jets_pt30=_count_jets(jets, jets.pt > 30.0))
    for suffix, mask in (("", chosen), ("_all_jets", jets.central)):
        for name in ("b", "c"):
            own = jets.flavour == FLAVOURS[name]
            two = np.where(own, jets.hadrons[FLAVOURS[name]] > 1, np.nan)
            columns = {f"{name}_jet_fraction{suffix}": own, f"{name}_jets_with_two_{name}_hadrons{suffix}": two}
            yield from _select("", mask, jets.event, **columns)

    parton, hard = jets.matched(is_parton), jets.matched(is_parton & (p.status == HARD_OUTGOING), nearest=True)
    label = np.where(parton >= 0, p.code[parton], 0)
    quark, hard_quark, n_charged = (label > 0) & (label != GLUON), p.code[hard] != GLUON, jets.count(_tracks(p))
    yield from _select("", chosen, jets.event, quark_fraction=quark)
    columns = {"quark_fraction_hard_process_label": hard_quark, "label_agreement": quark == hard_quark}
    yield from _select("", chosen & (hard >= 0), jets.event, **columns)
    other = np.clip(np.arange(len(first)) + np.where(first, 1, -1), 0, len(first) - 1)
    paired = chosen & (jets.event[other] == jets.event) & (jets.rank[other] != jets.rank) & jets.central[other]
    forward = np.abs(jets.eta) > np.abs(jets.eta[other])
    for name, mask in (("forward", forward), ("central", ~forward)):
        columns = {f"quark_fraction_{name}": quark, f"n_charged_{name}": n_charged}
        yield from _select("", paired & mask, jets.event, **columns)
    shapes = dict(zip(QUARK_GLUON_VARIABLES, (n_charged, _track_width(p, jets), _c1(p, jets), jets.mass), strict=True))
    yield from _select("quark/", chosen & quark & (label <= 3), jets.event, jet_pt=jets.pt, **shapes)
    yield from _select("gluon/", chosen & (label == GLUON), jets.event, jet_pt=jets.pt, **shapes)

    phi, has_leader = np.zeros(p.n_events), np.zeros(p.n_events, bool)
    phi[jets.event[first]], has_leader[jets.event[first]] = jets.phi[first], in_window[first]
    yield from _underlying_event(p, phi, has_leader)
