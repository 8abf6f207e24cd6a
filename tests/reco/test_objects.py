"""Reconstructed objects against the truth."""

import awkward as ak
import numpy as np
import pytest
from scipy import stats

import tagbed


@pytest.fixture(scope="module", params=["cms2016", "atlas_run2"])
def events(request):
    return tagbed.simulate("ttbar", 500, detector=request.param, keep=["tracks", "particles"], taggers=[])


def core_width(values):
    return stats.iqr(np.asarray(values), rng=(15.87, 84.13)) / 2


@pytest.mark.parametrize("name", ["d0", "z0", "phi"])
def test_track_pulls_have_unit_width(events, name):
    tracks = ak.flatten(events.tracks)
    tracks = tracks[(np.hypot(tracks.true_x, tracks.true_y) < 20) & (abs(tracks.true_pdg_id) != 11)]
    pulls = (tracks[name] - tracks[f"true_{name}"]) / tracks[f"{name}_error"]
    assert core_width(pulls) == pytest.approx(1.0, abs=0.05)
    assert abs(np.median(pulls)) < 0.05


def test_the_primary_vertex_is_the_hard_one(events):
    right = abs(events.vertices.z[:, 0] - events.true_z) < 0.5
    assert stats.binomtest(int(ak.sum(right)), len(events), 0.97, alternative="less").pvalue > 1e-3


def test_jets_have_their_true_pt(events):
    jets = ak.flatten(events.jets)
    jets = jets[(jets.true_pt > 40) & (abs(jets.eta) < 2.4) & (jets.flavour == 0)]
    assert np.median(jets.pt / jets.true_pt) == pytest.approx(1.0, abs=0.05)  # quark jets, corrected as dijets are


def test_heavier_flavours_have_more_vertices_and_tracks_from_their_hadrons(events):
    jets = ak.flatten(events.jets[events.jets.taggable])
    b, c, light = (ak.mean(jets.n_sv[jets.flavour == code] > 0) for code in (5, 4, 0))
    assert b > 1.5 * c > 3 * light > 0
    from_b = events.jet_tracks[(events.jet_tracks.origin == 3) | (events.jet_tracks.origin == 4)]
    assert ak.mean(events.jets.flavour[from_b.jet] == 5) > 0.95
    assert ak.mean(from_b.ip3d > 0) > 0.8


def test_primary_tracks_are_symmetric_in_their_sign(events):
    tracks = ak.flatten(events.jet_tracks[(events.jets.flavour[events.jet_tracks.jet] == 0)])
    prompt = tracks[(tracks.origin == 2) & tracks.selected]
    assert ak.mean(prompt.ip2d > 0) == pytest.approx(0.5, abs=0.03)  # b tracks pull the vertex a little


def test_isolated_leptons_come_from_w_bosons(events):
    for leptons, code in ((events.muons, 13), (events.electrons, 11)):
        tracks = events.tracks[leptons.track[leptons.isolated & (leptons.pt > 25)]]
        assert ak.count(tracks.pt) > 30 and ak.mean(abs(tracks.true_pdg_id) == code) > 0.9


def test_displaced_tracks_count_against_a_leptons_isolation(events):
    muon, track = ak.unzip(ak.cartesian([events.muons, events.tracks], nested=True))
    near = (np.hypot(muon.eta - track.eta, abs(abs(muon.phi - track.phi) - np.pi) - np.pi) < 0.25) & (track.pt < 10)
    near = near & (ak.local_index(track) != muon.track) & (track.n_pixel_hits > 1) & (track.n_strip_hits > 5)
    displaced = near & (track.vertex < 0) & (abs(track.d0) < 1) & (abs(track.z0 - events.vertices.z[:, 0]) < 2)
    least = ak.sum(track.pt[displaced | (near & (track.vertex == 0))], axis=2)
    chosen = ak.any(displaced, axis=2)
    # Particle flow leaves a few tracks' energy to the calorimeter.
    assert ak.sum(chosen) > 30 and ak.mean((events.muons.isolation * events.muons.pt > 0.99 * least)[chosen]) > 0.9


def test_the_missing_momentum_follows_the_neutrinos(events):
    final = events.particles[events.particles.status == 1]
    neutrinos = ak.sum(
        final.px[(abs(final.pdg_id) == 12) | (abs(final.pdg_id) == 14) | (abs(final.pdg_id) == 16)], axis=1
    )
    assert stats.pearsonr(neutrinos, events.met.px).statistic > 0.75


def test_fat_jets_of_a_higgs_boson_have_its_mass_and_two_b_subjets():
    events = tagbed.simulate("graviton_hh", 100, keep=["fat_jets"], taggers=[])
    higgs = events.fat_jets[events.fat_jets.n_b_hadrons == 2]
    assert np.median(ak.flatten(higgs.soft_drop_mass)) == pytest.approx(120, abs=12)  # neutrinos take their share
    qcd = tagbed.simulate("dijet", 100, keep=["fat_jets"], taggers=[], settings={"generator.pt_hat_min": 700}).fat_jets
    tau_21 = [ak.flatten((jets.tau_2 / jets.tau_1)[jets.pt > 500]).to_numpy() for jets in (higgs, qcd)]
    assert stats.mannwhitneyu(*tau_21, alternative="less").pvalue < 1e-6  # two prongs against one
    assert ak.mean(events.subjets.flavour[events.fat_jets.n_b_hadrons[events.subjets.fat_jet] == 2] == 5) > 0.8
