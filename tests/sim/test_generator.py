"""Whole collisions: conservation in decays, lifetimes, and weights that restore the plain sample."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from particle import Particle
from scipy import stats

from tagbed.core.tables import Table
from tagbed.reco.truth.jets import truth_jets
from tagbed.sim.generator import PROCESSES, generate
from tagbed.sim.settings import GeneratorSettings

MOMENTUM = ("energy", "px", "py", "pz")
SEEDS = st.integers(0, 10**6)


def draw(process, n, seed=1, **changes):
    return generate(process, np.arange(n), seed, "mc", GeneratorSettings(**changes))


def parents(particles):
    return np.where(particles["parent"] < 0, len(particles), particles.rows_of(particles["parent"], particles))


def of_children(particles, values):
    return np.bincount(parents(particles), values, len(particles) + 1)[:-1]


def test_a_process_that_compiles_gives_the_bits_of_one_that_reads_the_cache(tmp_path):
    script = "import tagbed, hashlib, awkward; print(hashlib.md5(awkward.ravel({}).to_numpy()).hexdigest())"
    command = [sys.executable, "-c", script.format("tagbed.generate('ttbar', 100).particles.px")]
    cold, warm = (subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}) for _ in "12")
    assert cold.split()[-1] == warm.split()[-1]


def cross_section(batch, counts):
    """Of a number for each event, and its error."""
    weight, trials = batch["events"]["weight"] * counts, batch["events"]["trials"]
    value = weight.sum() / trials.sum()
    return value, np.linalg.norm(weight - value * trials) / trials.sum()


def assert_equal(first, second, precision):
    error = np.hypot(first[1], second[1])
    assert error < precision * first[0], "too few events to tell"
    assert abs(first[0] - second[0]) < 4 * error


@settings(max_examples=60)
@given(st.sampled_from(sorted(PROCESSES)), SEEDS, st.sampled_from(["default", "alternative"]))
def test_each_decay_conserves_momentum_and_charge(process, seed, tune):
    particles = draw(process, 5, seed, tune=tune)["particles"]
    decayed = particles["status"] == 2
    assert decayed.any() and np.all(particles["parent"] < particles.local_index)
    for name in (*MOMENTUM, "charge"):
        missing = (of_children(particles, particles[name]) - particles[name])[decayed]
        assert np.all(np.abs(missing) < 1e-6 * particles["energy"][decayed]), name


@settings(max_examples=20)
@given(st.sampled_from(["ttbar", "dijet", "w_jets", "minbias"]), SEEDS, st.sampled_from([8000.0, 13000.0, 13600.0]))
def test_an_event_has_no_transverse_momentum_and_no_more_than_the_beams_energy(process, seed, sqrt_s):
    particles = draw(process, 5, seed, sqrt_s=sqrt_s)["particles"]
    final = particles.where(particles["status"] == 1)
    energy, px, py, _ = (np.bincount(final.event_index, final[name]) for name in MOMENTUM)
    assert np.all(energy < 1.001 * sqrt_s) and np.all(np.hypot(px, py) < 1.0)


@settings(max_examples=3)
@given(SEEDS)
def test_lifetimes_are_recovered(seed):
    particles = draw("ttbar", 3000, seed)["particles"]
    children = np.maximum(of_children(particles, None), 1)
    flight = np.linalg.norm([of_children(particles, particles[x]) / children - particles[x] for x in "xyz"], axis=0)
    proper = flight / np.linalg.norm([particles[name] for name in MOMENTUM[1:]], axis=0)
    for code in (521, 511, 531, 5122, 411, 421, 431, 4122, 15):
        species, own = Particle.from_pdgid(code), (np.abs(particles["pdg_id"]) == code) & (particles["status"] == 2)
        times = proper[own & (flight > 0)] * 1e-3 * species.mass / species.ctau
        assert len(times) > 100 and stats.kstest(times, "expon").pvalue > 1e-4, species.name


def heavy_muons(batch, pt_min):
    """For each event, its central muons from a hadron with a c or b quark."""
    particles = batch["particles"]
    pt = np.hypot(particles["px"], particles["py"])
    parent = np.abs(np.append(particles["pdg_id"], 0)[parents(particles)])
    heavy = np.isin(np.where(parent % 10000 > 1000, parent // 1000 % 10, parent // 100 % 10), (4, 5))
    chosen = (np.abs(particles["pdg_id"]) == 13) & heavy & (pt > pt_min) & (np.abs(particles["pz"]) < 3 * pt)
    return Table(chosen, particles.offsets).where(chosen).counts


@settings(max_examples=3)
@given(SEEDS, st.sampled_from([{}, {"muon_tries": 20}, {"muon_tries": 20, "bottom_bias": 5, "charm_bias": 3}]))
@example(1, {"muon_tries": 20, "muon_share": 0.3})
def test_muon_enriched_dijets_equal_plain_ones(seed, enriched):
    plain, rich = draw("dijet", 12_000, seed, pt_hat_min=100), draw("dijet_muon", 600, seed, pt_hat_min=100, **enriched)
    assert_equal(*(cross_section(batch, heavy_muons(batch, 5.0)) for batch in (plain, rich)), precision=0.15)


def b_hadrons(batch):
    particles = batch["particles"]
    pt = np.hypot(particles["px"], particles["py"])
    chosen = np.isin(np.abs(particles["pdg_id"]), (511, 521)) & (pt > 10) & (np.abs(particles["pz"]) < 3 * pt)
    return particles.where(chosen).counts


@settings(max_examples=2)
@given(SEEDS)
def test_the_heavy_flavour_filter_keeps_the_cross_section(seed):
    plain, rich = draw("dijet", 10_000, seed, pt_hat_min=100), draw("dijet", 500, seed, pt_hat_min=100, heavy_flavour=5)
    assert_equal(*(cross_section(batch, b_hadrons(batch)) for batch in (plain, rich)), precision=0.1)


def test_the_lepton_filter_keeps_the_cross_section():
    def two_hard_leptons(batch):
        particles = batch["particles"]
        pt, from_w = np.hypot(particles["px"], particles["py"]), np.append(particles["pdg_id"], 0)[parents(particles)]
        chosen = np.isin(np.abs(particles["pdg_id"]), (11, 13)) & (np.abs(from_w) == 24) & (pt > 30)
        return particles.where(chosen & (np.abs(particles["pz"]) < 3 * pt)).counts == 2

    plain, rich = draw("ttbar_dilepton", 4000), draw("ttbar_dilepton", 1000, 2, leptons=2, lepton_pt_min=25)
    assert_equal(*(cross_section(batch, two_hard_leptons(batch)) for batch in (plain, rich)), precision=0.06)


def test_the_jet_filter_keeps_the_cross_section():
    def five_jets(batch):
        jets = truth_jets(batch["particles"])
        return jets.where((jets["pt"] > 30) & (np.abs(jets["eta"]) < 2.0)).counts >= 5

    plain, rich = draw("ttbar", 2000, decays="hadronic"), draw("ttbar", 1500, 2, decays="hadronic", jets=5)
    assert five_jets(rich).mean() > 1.1 * five_jets(plain).mean()
    assert_equal(*(cross_section(batch, five_jets(batch)) for batch in (plain, rich)), precision=0.06)


def test_the_kinds_of_extra_jets_share_out_the_events():
    """In ttbb, the kind "cc" is far rarer than the errors."""
    parts = [cross_section(draw("ttbb", 100, extra_jets=kind), 1) for kind in ("light", "b", "bb")]
    values, errors = np.transpose(parts)
    assert values.min() > 0
    assert_equal((values.sum(), errors.sum()), cross_section(draw("ttbb", 600, 2), 1), precision=0.15)


@pytest.mark.parametrize("name", ["isr", "fsr", "gluon_splitting_b", "b_fragmentation", "charm_species", "k0s"])
def test_variation_weights_keep_the_cross_section(name):
    weights = draw("ttbar", 2000)["variations"]
    for way in ("up", "down"):
        own = weights[f"{name}_{way}"]
        assert own.std() > 0 and abs(own.mean() - 1) < 4 * stats.sem(own)


def test_more_gluon_splitting_by_weight_and_by_setting_both_add_b_hadrons():
    plain = draw("dijet", 8000, pt_hat_min=500)
    count = b_hadrons(plain)
    by_weight = [np.average(count, weights=plain["variations"][f"gluon_splitting_b_{way}"]) for way in ("down", "up")]
    assert by_weight[0] < count.mean() < by_weight[1]
    assert b_hadrons(draw("dijet", 4000, pt_hat_min=500, gluon_splitting=2)).mean() > 1.3 * count.mean()


def test_pythia_can_be_the_engine():
    pytest.importorskip("pythia8mc")
    ours, theirs = (draw("ttbar", 60, engine=engine)["particles"] for engine in ("tagbed", "pythia"))
    counts = [own.where((own["status"] == 1) & (own["charge"] != 0)).counts for own in (ours, theirs)]
    assert stats.ttest_ind(*counts).pvalue > 1e-4 and counts[0].tolist() != counts[1].tolist()


def test_strange_decays_can_be_switched_off():
    settings = GeneratorSettings(k0s_rate=0, lambda_rate=0)
    with_them, without = (
        np.count_nonzero(generate("minbias", np.arange(200), 1, "mc", own)["particles"]["pdg_id"] == 310)
        for own in (GeneratorSettings(), settings)
    )
    assert without < 0.2 * with_them  # phi and a few other decays name K0S themselves
