import numpy as np
import pytest
from scipy.stats import norm

from tagbed.calib.histograms import Histograms
from tagbed.calib.measurement import measure
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.core.errors import InputError
from tagbed.core.schema.objects import ELECTRONS, JETS, MET, MUONS
from tagbed.core.tables import Table

METHOD = TagAndProbe()
DAMAGED = (0.15, 0.3, 0.8)


def probes(toy, jets, electrons=((40, 1),), muons=((40, -1),)):
    """The (score interval, pT bin) of one event's probes. A jet is (pT, eta, half its JVT, score)."""
    pt, eta, fraction, score = np.array(jets, np.float32).T
    tables = {
        "jets": toy.table(JETS, [len(jets)], pt=pt, eta=eta, jvt=2 * fraction),
        "met": toy.table(MET, [1]),
        "scores": Table.from_columns({"toy": score}, np.array([0, len(jets)])),
    }
    for name, layout, leptons in (("electrons", ELECTRONS, electrons), ("muons", MUONS, muons)):
        pt, charge = np.reshape(leptons, (-1, 2)).T
        tables[name] = toy.table(layout, [len(leptons)], pt=pt, charge=charge, isolated=True)
    method = TagAndProbe()
    method.bdt_efficiency = 1.0
    filled = Histograms.fill(method.selection(toy.samples(2000)[1], toy.tagger)(tables))
    return np.argwhere(filled.counts(np.ones(len(filled.events)))["probes"]).tolist()


def test_selection(toy):
    high, low = (100, 0, 0.5, 2.0), (25, 0, 0.5, 0.01)
    assert probes(toy, [high, low]) == [[0, 0]]
    assert probes(toy, [high, (40, 0, 0.5, 0.5)]) == [[1, 1], [3, 3]]  # a score equal to the cut fails it
    assert probes(toy, [(400, 0, 0.5, 2.0), (40, 0, 0.5, 0.6)]) == [[2, 1]]
    assert probes(toy, [high, (50, 3.0, 0.5, 2.0), (30, 0, 0.0, 2.0), low]) == [[0, 0]]  # forward and pileup jets
    assert probes(toy, [low, low]) == probes(toy, [high]) == probes(toy, [high, low, low]) == []
    for muons in ([], [(40, 1)], [(26, -1)], [(40, -1), (10, 1)]):
        assert probes(toy, [high, low], muons=muons) == []


def test_the_tag_is_85_percent_efficient(toy):
    cut = -1.2 * np.log(0.85)  # its estimate from 5600 b jets has an error of 0.007
    assert probes(toy, [(100, 0, 0.5, cut + 0.025), (25, 0, 0.5, -1)]) == [[0, 0]]
    assert probes(toy, [(100, 0, 0.5, cut - 0.025), (25, 0, 0.5, -1)]) == []


def test_it_is_the_papers_formula(toy):
    data, mc = np.array([[45.0], [55.0]]), np.array([[[[18.0], [2.0]], [[0.0], [0.0]], [[24.0], [56.0]]]])
    inputs = {"light": np.array([[1.5]]), "c": np.array([[1.0]])}
    efficiency = METHOD.estimate(
        {"probes": 3 * data + 7, "same_sign": np.full((2, 1), 10)},
        {"probes": mc, "same_sign": np.ones_like(mc)},
        inputs,
    )
    assert efficiency == pytest.approx(np.full((1, 2), (0.55 - (1 - 0.8) * 1.5 * 0.1) / 0.8))


@pytest.mark.parametrize("world", [{}, {"background": 0.5, "signal_strength": 0.6}])
def test_it_finds_the_analytic_scale_factor(toy, world):
    """Only the b jets' tail changes in the second world, so that the background's yield is as simulated."""
    means = (0.11, 0.3, 1.1) if world else DAMAGED
    pseudo_data, simulation, tagger = toy.samples(100_000, means=means, **world)
    light, charm, bottom = toy.scale_factors(means)[:, :, None]
    measured = measure(METHOD, pseudo_data.data, simulation, tagger, {"light": light, "c": charm})
    error = np.hypot(measured.stat, measured.sources["simulation_statistics"])
    assert np.all(np.abs(measured.value - bottom) < norm.isf(0.001 / 2 / error.size) * error)  # 0.1% for all together
    assert np.all(error[:, -1] < 0.01)


def test_sources_have_the_expected_sign_and_absent_ones_are_listed(toy):
    pseudo_data, simulation, tagger = toy.samples(background=0.2)
    measured = measure(METHOD, pseudo_data.data, simulation, tagger)
    sources = {name: shift[0, -1] for name, shift in measured.sources.items()}
    assert sources["isr"] > 0  # fewer b jets are expected, so each must be more efficient
    assert sources["norm_single_top"] > 0  # more of a b-poor background is subtracted
    assert sources["light_tag_rate"] < sources["c_tag_rate"] < 0
    assert sources["jes"] != 0 != sources["jer"]
    assert {"norm_diboson", "fsr", "hadronisation"} <= set(measured.absent)
    assert not set(measured.absent) & sources.keys()
    assert measured.syst[0, -1] == pytest.approx(np.linalg.norm(list(sources.values())))


@pytest.mark.parametrize("inputs", [{"b": 1.0}, {"light": [1.0, 2.0]}, {"c": np.nan}, {"c": -1.0}])
def test_bad_input_factors_are_refused(toy, inputs):
    pseudo_data, simulation, tagger = toy.samples(100)
    with pytest.raises(InputError):
        measure(METHOD, pseudo_data.data, simulation, tagger, inputs)
