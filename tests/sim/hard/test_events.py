from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from particle import pdgid

from tagbed.core.errors import InputError
from tagbed.core.random import event_keys
from tagbed.core.schema.collision import INCOMING, OUTGOING, RESONANCE
from tagbed.core.tables import concatenate
from tagbed.sim.amplitudes.program import Parameters, amplitude
from tagbed.sim.hard import exact, qcd, sampler
from tagbed.sim.hard.events import HARD_PROCESSES, _prepared, hard_events
from tagbed.sim.hard.sampler import Sampler
from tagbed.sim.hard.settings import HardSettings

KEYS = event_keys(1, "mc", "any", np.arange(40_000), "hard")


def cross_section(process, settings):
    """In pb, with the K factor and the branching fraction of forced decays, before the lepton filter."""
    unbiased = settings.changed({"pt_hat_sampling": "natural", "bottom_bias": 1.0, "charm_bias": 1.0})
    return sum(source.sampler.integral for source in _prepared(process, unbiased))


def pt_hat(batch):
    legs = batch["partons"].rows[batch["partons"].offsets[:-1] + 2]
    return np.hypot(legs["px"], legs["py"])


def count(batch, *codes, pt_min=0.0, eta_max=np.inf):
    partons = batch["partons"].where(batch["partons"]["status"] == OUTGOING)
    pt = np.hypot(partons["px"], partons["py"])
    seen = (pt > pt_min) & (np.abs(np.arcsinh(partons["pz"] / pt)) < eta_max)
    return partons.where(np.isin(np.abs(partons["pdg_id"]), codes) & seen).counts


# MadGraph5_aMC@NLO 3.5.7 with NNPDF2.3 LO. Its alpha_s runs at two loops, and is 0.5% below ours.
@pytest.mark.parametrize(
    ("process", "scale", "sqrt_s", "expected"),
    [
        ("ttbar", 172.5, 13000, 560.4),
        ("ttbar", 172.5, 8000, 173.6),
        ("tth", 235.0, 13000, 0.4458),
        ("tth", 235.0, 8000, 0.1219),
        ("ttbb", 172.5, 13000, 2.061),
        ("ttbb", 172.5, 8000, 0.5008),
    ],
)
def test_cross_sections_equal_madgraphs(process, scale, sqrt_s, expected):
    settings = HardSettings(k_factor=1, fixed_scale=scale, sqrt_s=sqrt_s)
    assert cross_section(process, settings) == pytest.approx(expected, rel=0.05)


# Pythia 8.312 and 8.317 at 13 TeV with their own scales and our electroweak couplings; good to 0.5%.
@pytest.mark.parametrize(
    ("process", "settings", "expected"),
    [
        ("ttbar", {"top_mass": 173}, 509.2),
        ("dijet", {"pt_hat_min": 80}, 3.382e6),
        ("dijet", {"pt_hat_min": 500}, 630.8),
        ("w_jets", {}, 11427.0),
        ("z_jets", {}, 1226.7),
        ("zprime_tt", {}, 0.1089),
        # Pythia's total, times the shares of H H (with beta^5) and of two decays to b quarks.
        ("graviton_hh", {}, 0.4013 * 0.961 / 283 * 0.5824**2),
    ],
)
def test_cross_sections_equal_pythias(process, settings, expected):
    assert cross_section(process, HardSettings(k_factor=1, **settings)) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("reaction", "expected"),
    [(lambda: exact.t_channel(172.5), 202.4), (exact.w_pair, 65.63), (exact.w_z, 24.27), (exact.z_pair, 9.34)],
)
def test_electroweak_reactions_equal_pythias(reaction, expected):
    assert Sampler(reaction(), 1.0, HardSettings()).integral == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("process", "expected"),
    [("ttbar", 831.8), ("single_top", 288.7), ("diboson", 182.3), ("tth", 0.507), ("ttv", 1.440)],
)
def test_k_factors_give_the_documented_cross_sections(process, expected):
    assert cross_section(process, HardSettings()) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("reaction", [qcd.dijet(), qcd.top_pair(172.5)], ids=["dijet", "ttbar"])
def test_the_closed_formulas_equal_the_recursion_flow_by_flow(reaction):
    momenta = Sampler(reaction, 1.0, HardSettings()).draw(KEYS[:20]).momenta
    terms, by_legs = reaction.terms(momenta), defaultdict(dict)
    for legs, flow, term, factor in reaction.channels:
        flows, identical = by_legs[legs], 2.0 if legs[2] == legs[3] else 1.0
        flows[tuple(sorted(flow))] = flows.get(tuple(sorted(flow)), 0.0) + identical * factor * terms[term]
    for legs, flows in by_legs.items():
        recursion = amplitude(legs, Parameters())
        assert sorted(flows) == sorted(recursion.flows)
        np.testing.assert_allclose([flows[flow] for flow in recursion.flows], recursion.by_flow(momenta), rtol=1e-8)


@pytest.mark.parametrize("sqrt_s", [8000, 13600])
@pytest.mark.parametrize("process", HARD_PROCESSES)
def test_records_conserve_momentum_charge_and_colour(draw, vectors, process, sqrt_s):
    batch = draw(process, 2000, sqrt_s=sqrt_s)
    partons = batch["partons"]
    p, event, first = vectors(partons.rows), partons.event_index, partons.offsets[:-1]
    codes, which = np.unique(partons["pdg_id"], return_inverse=True)
    conserved = np.column_stack([p, np.array([pdgid.three_charge(code) for code in codes])[which]])
    sign = (partons["status"] == OUTGOING) * 1.0 - (partons["status"] == INCOMING)

    assert np.abs(np.add.reduceat(sign[:, None] * conserved, first)).max() < 1e-6
    np.testing.assert_allclose(np.sqrt(np.sum(p[:, 1:] ** 2, axis=1) + partons["mass"] ** 2), p[:, 0], rtol=1e-8)
    assert np.all((partons["pz"][first] > 0.0) & (partons["pz"][first + 1] < 0.0))
    assert np.all(partons["energy"][sign < 0] < sqrt_s / 2.0)

    children = np.flatnonzero(partons["parent"] >= 0)
    parents, sums = first[event[children]] + partons["parent"][children], np.zeros_like(conserved)
    np.add.at(sums, parents, conserved[children])
    decayed = partons["status"] == RESONANCE
    assert np.all(parents < children) and np.all(decayed == np.isin(np.abs(partons["pdg_id"]), (6, 23, 24, 25)))
    np.testing.assert_allclose(sums[decayed], conserved[decayed], atol=1e-6)

    is_gluon, is_quark = partons["pdg_id"] == 21, np.abs(partons["pdg_id"]) <= 6
    assert np.all((partons["colour"] > 0) == (is_gluon | is_quark & (partons["pdg_id"] > 0)))
    assert np.all((partons["anticolour"] > 0) == (is_gluon | is_quark & (partons["pdg_id"] < 0)))
    tags = np.stack([partons["colour"], partons["anticolour"]])
    starts, ends = (np.sort((100 * event + t)[(t > 0) & (sign != 0)]) for t in np.where(sign < 0, tags[::-1], tags))
    assert starts.tolist() == ends.tolist() == np.unique(starts).tolist()

    weight = batch["events"]["weight"]
    assert np.mean(weight == weight.min()) > (0.97 if process == "ttbb" else 0.995)
    assert weight.mean() == pytest.approx(cross_section(process, HardSettings(sqrt_s=sqrt_s)), rel=0.01)
    assert all(np.all(batch["variations"][name] >= 0.0) for name in batch["variations"].columns)


@hypothesis_settings(max_examples=15)
@given(
    st.sampled_from(
        [
            ("dijet", {"pt_hat_sampling": "log", "bottom_bias": 5}),
            ("ttbar", {"decays": "e_mu", "parton_leptons": 2, "parton_lepton_pt_min": 60}),
            ("single_top", {}),
            ("tth", {}),
        ]
    ),
    st.lists(st.integers(0, 150), max_size=3),
)
def test_an_event_depends_on_its_key_alone(same_bits, case, cuts):
    process, settings = case[0], HardSettings(**case[1])
    parts = [hard_events(process, keys, settings) for keys in np.split(KEYS[:150], sorted(cuts))]
    same_bits(concatenate(parts), hard_events(process, KEYS[:150], settings))


@pytest.mark.parametrize("sampling", ["flat", "log"])
def test_biased_pt_spectra_are_even_and_weigh_up_to_each_slice(draw, sampling):
    batch = draw("dijet", 60_000, pt_hat_min=15, pt_hat_max=3000, pt_hat_sampling=sampling)
    pt = pt_hat(batch)
    even = np.histogram(pt, (np.linspace if sampling == "flat" else np.geomspace)(15, 3000, 9))[0]
    assert even.max() < 1.3 * even.min()
    for low, high in ((60, 80), (300, 400), (2000, 3000)):
        weight = batch["events"]["weight"] * ((pt > low) & (pt < high))
        expected = cross_section("dijet", HardSettings(pt_hat_min=low, pt_hat_max=high))
        assert abs(weight.mean() - expected) < 4.0 * weight.std() / np.sqrt(len(weight)) < 0.25 * expected


def test_slices_add_up():
    def sliced(low, high):
        return cross_section("dijet", HardSettings(pt_hat_min=low, pt_hat_max=high))

    assert sliced(15, 30) + sliced(30, 31) + sliced(31, 3000) == pytest.approx(sliced(15, None), rel=0.003)


def test_a_heavy_flavour_bias_changes_counts_and_no_cross_section(draw, assert_same_cross_section):
    plain, biased = draw("dijet", 60_000), draw("dijet", 20_000, seed=2, bottom_bias=20, charm_bias=5)
    assert np.mean(count(biased, 5) > 0) > 8.0 * np.mean(count(plain, 5) > 0)
    for code in (4, 5, 21):
        assert_same_cross_section(plain, biased, lambda batch, code=code: count(batch, code) > 0)


def test_forced_and_filtered_e_mu_events_equal_those_of_a_plain_sample(draw, assert_same_cross_section):
    plain = draw("ttbar", 150_000)
    forced = draw("ttbar_dilepton", 5000, decays="e_mu", parton_leptons=2, parton_lepton_pt_min=25)
    assert np.all(count(forced, 11, 13, pt_min=25.0, eta_max=2.8) == 2)

    def selected(batch):
        return (count(batch, 11, pt_min=25.0, eta_max=2.5) == 1) & (count(batch, 13, pt_min=25.0, eta_max=2.5) == 1)

    assert_same_cross_section(plain, forced, selected)
    assert_same_cross_section(plain, forced, lambda batch: selected(batch) & (pt_hat(batch) > 150.0))


@pytest.mark.parametrize(
    ("process", "settings", "pick"),
    [
        ("ttbar", {"decays": "hadronic"}, lambda b: count(b, 11, 13, 15) == 0),
        ("single_top", {"decays": "leptonic"}, lambda b: count(b, 11, 13, 15) > 0),
        ("diboson", {"decays": "dilepton"}, lambda b: count(b, 11, 13, 15) == 2),
        ("ttv", {"decays": "semileptonic"}, lambda b: count(b, 11, 13, 15) == 1),
        ("z_jets", {"decays": "dilepton", "forced_taus": False}, lambda b: count(b, 11, 13) == 2),
    ],
)
def test_forced_decays_carry_their_branching_fraction(draw, assert_same_cross_section, process, settings, pick):
    plain, forced = draw(process, 20_000), draw(process, 5000, seed=2, **settings)
    assert np.all(pick(forced))
    assert_same_cross_section(plain, forced, pick)
    assert_same_cross_section(plain, forced, lambda batch: pick(batch) & (count(batch, 13, 4) > 0))


def test_a_low_ceiling_gives_unequal_weights_and_no_bias(monkeypatch):
    reaction, settings = exact.top_pair_higgs(172.5), HardSettings()
    monkeypatch.setattr(sampler, "_EXCESS", (0.4,) * 3)
    low = Sampler(reaction, 1.0, settings)
    drawn = low.draw(KEYS)
    weight = low.rate * drawn.weight * (drawn.points["pt"] > 200.0)
    expected = Sampler(reaction, 1.0, HardSettings(pt_hat_min=200)).integral
    assert np.mean(drawn.weight > 1.0) > 0.3
    assert abs(weight.mean() - expected) < 4.0 * weight.std() / np.sqrt(len(weight))


def test_ttbar_has_madgraphs_share_of_gluon_fusion_and_no_preferred_side(draw):
    partons = draw("ttbar", 40_000, fixed_scale=172.5)["partons"]
    first = partons.rows[partons.offsets[:-1]]
    assert np.mean(first["pdg_id"] == 21) == pytest.approx(0.8761, abs=3.0 * np.hypot(0.0033, 0.0017))
    quarks = first["pdg_id"][first["pdg_id"] != 21]
    assert np.mean(quarks > 0) == pytest.approx(0.5, abs=2.0 / np.sqrt(len(quarks)))


def test_the_charm_quark_is_opposite_in_charge_to_the_w(draw):
    codes = draw("w_charm", 2000)["partons"]["pdg_id"].reshape(-1, 6)
    assert set(zip(codes[:, 2].tolist(), codes[:, 5].tolist(), strict=True)) == {(-24, 4), (24, -4)}


def test_z_jets_has_taus_and_heavy_flavour(draw):
    batch = draw("z_jets", 9000)
    assert np.mean(count(batch, 15) == 2) == pytest.approx(1 / 3, abs=0.02)
    assert np.mean(count(batch, 4)) > np.mean(count(batch, 5)) > 0.01


@pytest.mark.parametrize(("process", "key"), [("graviton_hh", "graviton_mass"), ("zprime_tt", "zprime_mass")])
def test_resonances_have_the_set_mass(draw, process, key):
    partons = draw(process, 2000, **{key: 1200})["partons"]
    first = partons.offsets[:-1]
    mass = 2.0 * np.sqrt(partons["energy"][first] * partons["energy"][first + 1])
    assert np.median(mass) == pytest.approx(1200.0, rel=0.01)


@pytest.mark.parametrize(("direction", "scale"), [("up", 400.0), ("down", 100.0)])
def test_scale_weights_give_the_cross_section_at_the_other_scale(draw, direction, scale):
    batch = draw("ttbar", 20_000, fixed_scale=200.0)
    weight = (
        batch["events"]["weight"] * batch["variations"][f"mu_r_{direction}"] * batch["variations"][f"mu_f_{direction}"]
    )
    assert weight.mean() == pytest.approx(cross_section("ttbar", HardSettings(fixed_scale=scale)), rel=0.003)


def test_density_and_top_pt_weights_act_where_they_should(draw):
    batch = draw("ttbar", 5000)
    factors, gluons = batch["variations"], batch["partons"]["pdg_id"][batch["partons"].offsets[:-1]] == 21
    assert np.all(factors["pdf_gluon_up"][~gluons] == 1.0) and np.all(factors["pdf_quark_up"][gluons] == 1.0)
    assert 1.02 < factors["pdf_gluon_up"].mean() < 1.06
    np.testing.assert_allclose(factors["pdf_gluon_up"] * factors["pdf_gluon_down"], 1.0, rtol=1e-6)
    np.testing.assert_allclose(factors["top_pt_up"], np.exp(0.0615 - 5e-4 * np.minimum(pt_hat(batch), 500)), rtol=0.03)
    assert np.all(draw("zprime_tt", 10)["variations"]["top_pt_up"] == 1.0)


@pytest.mark.parametrize(
    ("process", "settings", "message"),
    [
        ("tt_bar", {}, "the nearest is 'ttbar'"),
        ("dijet", {"pt_hat_min": 1}, "at least 5 GeV"),
        ("dijet", {"pt_hat_min": 7000}, "no phase space"),
        ("dijet", {"decays": "dilepton"}, "no cross section"),
        ("z_jets", {"decays": "e_mu"}, "no cross section"),
        ("ttbar_dilepton", {"decays": "hadronic"}, "takes decays = dilepton or e_mu"),
        ("zprime_tt", {"zprime_mass": 6000, "sqrt_s": 2000}, "no cross section"),
        ("zprime_tt", {"pt_hat_sampling": "flat"}, "must be natural"),
        ("dijet", {"parton_leptons": 1}, "passes the filter"),
    ],
)
def test_impossible_requests_are_refused(draw, process, settings, message):
    with pytest.raises(InputError, match=message):
        draw(process, 3, **settings)
