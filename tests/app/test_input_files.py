"""Other generators' files, from the file to the sample."""

import awkward as ak
import numpy as np
import pytest

import tagbed
from tagbed.commands import evaluate as evaluation
from tagbed.core.errors import InputError
from tagbed.core.tables import concatenate
from tagbed.formats import hepmc
from tagbed.formats.lhe import LHEFile
from tagbed.production.inputs import InputFile
from tagbed.production.quark_masses import with_room_for_masses
from tagbed.production.settings import resolve
from tagbed.sim.settings import GeneratorSettings

QUICK = {"pileup": 0, "taggers": "jp", "workers": 1}


def hepmc_event(weights="1", cross_section=100.0, hadron=511, flight=4.4, status=2, unit="GEV", pz=1.0):
    """A hadron with p / m = 10, so a B0 flies 4.6 mm on average, which decays to two pions."""
    text = f"E 0 2 5\nU {unit} MM\nW {weights}\n"
    text += f"A 0 GenCrossSection {cross_section} 0.1 -1 -1\n" if cross_section else ""
    text += "P 1 0 2212 0 0 6500 6500 0.938 4\nP 2 0 2212 0 0 -6500 6500 0.938 4\nV -1 0 [1,2]\n"
    text += f"P 3 -1 {hadron} 52.8 0 0 53.063 5.28 {status}\nV -2 0 [3] @ {flight} 0 0 0\n"
    return text + f"P 4 -2 211 26.4 2.4 {pz} 26.53 0.14 1\nP 5 -2 -211 26.4 -2.4 {-pz} 26.53 0.14 1\n"


def write_hepmc(path, events, names="Weight"):
    listing = f"HepMC::Asciiv3-START_EVENT_LISTING\nW {names}\n{''.join(events)}HepMC::Asciiv3-END_EVENT_LISTING\n"
    path.write_text(listing)
    return path


def write_lhe(path, outgoing, energy, weights=(3.0, 5.0), beam=4000):
    """Gluon fusion at rest into two massless particles of this energy, given as (code, colour, anticolour)."""
    rows = [f"21 -1 0 0 1 2 0 0 {energy} {energy} 0 0 9", f"21 -1 0 0 2 3 0 0 {-energy} {energy} 0 0 9"]
    for (code, colour, anticolour), side in zip(outgoing, (1, -1), strict=True):
        rows.append(f"{code} 1 1 2 {colour} {anticolour} {0.6 * side * energy} 0 {0.8 * side * energy} {energy} 0 0 9")
    events = "".join("\n".join([f"<event>\n4 1 {weight} {energy} 0 0", *rows, "</event>\n"]) for weight in weights)
    init = f"<init>\n2212 2212 {beam} {beam} 0 0 0 0 -4 1\n999 1 1 1\n</init>"
    path.write_text(f"<LesHouchesEvents>\n{init}\n{events}</LesHouchesEvents>\n")
    return path


def pair(flavour):
    return (flavour, 1, 0), (-flavour, 0, 3)


def read_whole(path):
    return list(InputFile(path).batches(100))


def test_variations_of_any_name_come_back_from_the_sample_file(tmp_path):
    names = ["MUR=0.5 MUF=2", "Weight", "a/b", "up", "up", ".", "μ", "weight.x"]
    path = write_hepmc(tmp_path / "in.hepmc", [hepmc_event("1 2 3 4 5 6 7 8 9")] * 2, "\\|".join(names) + "\\|")
    tagbed.simulate(input=path, out=tmp_path / "out.h5", **QUICK)
    events = tagbed.load(tmp_path / "out.h5")
    assert events.weight.tolist() == [50.0, 50.0]
    columns = ["MUR=0.5 MUF=2", "a_b", "up#3", "up#4", ".#5", "μ", "weight.x", "#8"]
    assert events.variations[1].tolist() == dict(zip(columns, [0.5, 1.5, 2, 2.5, 3, 3.5, 4, 4.5], strict=True))


def test_the_start_of_a_file_with_a_running_cross_section_has_the_whole_one(tmp_path, monkeypatch):
    monkeypatch.setattr(hepmc, "BLOCK_BYTES", 1500)
    path = write_hepmc(tmp_path / "in.hepmc", [hepmc_event("2.5", 2.5 * (done + 1)) for done in range(40)])
    assert ak.sum(tagbed.simulate(input=path, events=3, **QUICK).weight) == pytest.approx(100.0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"flight": 0}, "b hadrons that decay without a flight"),
        ({"flight": 0, "hadron": -421}, "c hadrons that decay without a flight"),
        ({"status": 1}, "leaves its b hadrons undecayed"),
        ({"flight": 0.26}, "c tau = 0.046 mm.*unit of length"),
        ({"flight": 26}, "c tau = 4.6 mm.*unit of length"),
        ({"unit": "MEV"}, "beams of 6.5 GeV.*unit of momentum"),
    ],
)
def test_hepmc_that_would_spoil_tagging_is_refused(tmp_path, fault, message):
    with pytest.raises(InputError, match=message):
        read_whole(write_hepmc(tmp_path / "in.hepmc", [hepmc_event(**fault)] * 60))


def test_prompt_decays_of_excited_hadrons_and_a_rare_slip_are_ordinary(tmp_path):
    flights = np.random.default_rng(1).exponential(4.6, 200)
    events = [hepmc_event(flight=flight) for flight in flights] + [hepmc_event(hadron=513, flight=0)] * 300
    assert len(read_whole(write_hepmc(tmp_path / "in.hepmc", [hepmc_event(flight=0), *events]))) >= 6


def test_a_les_houches_beam_energy_in_mev_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"collision energy of .*in\.lhe, which should be in GeV"):
        tagbed.simulate(input=write_lhe(tmp_path / "in.lhe", pair(1), 50.0, beam=4e6), **QUICK)


@pytest.mark.parametrize(("flavour", "energy"), [(4, 0.7), (4, 1.5), (5, 3.0), (5, 40.0)])
def test_massless_heavy_quarks_become_hadrons(tmp_path, flavour, energy):
    path = write_lhe(tmp_path / "in.lhe", pair(flavour), energy)
    given = concatenate(LHEFile(path))["partons"]
    partons = with_room_for_masses(given)
    assert (partons is given) == (energy == 40.0) and partons["px"].tolist() == given["px"].tolist()
    assert [partons[name] @ partons["status"] for name in ("energy", "pz")] == pytest.approx([0, 0], abs=1e-12)
    events = tagbed.simulate(input=path, keep=["particles"], **QUICK)
    code = abs(events.particles.pdg_id)
    assert ak.all(ak.sum((code // 100 == flavour) | (code // 1000 == flavour), axis=1) >= 1)
    assert ak.sum(events.weight) == pytest.approx(4.0)


# A value other than the default for each of the generator's settings that is not a number to be raised by a tenth.
OTHER = {
    "engine": "pythia",
    "tune": "alternative",
    "pt_hat_sampling": "flat",
    "decays": "hadronic",
    "higgs_decays": "bb",
    "extra_jets": "bb",
    "heavy_flavour": 5,
    "sqrt_s": 7000.0,
}
OF_SHOWERS = {"tune", "gluon_splitting", "bowler_bottom", "vector_charm", "k0s_rate", "lambda_rate"}
OF_SHOWERS |= {"b_semileptonic", "c_semileptonic"}


def accepted(path, pileup):
    """The generator's settings that may be changed for this file."""
    file, names, plain = InputFile(path), set(), resolve(pileup=pileup)
    for name, value, _ in GeneratorSettings().entries():
        if isinstance(value, bool):
            value = not value
        elif value is None or isinstance(value, int):
            value = 30 if value is None else value + 1
        elif isinstance(value, float):
            value = 1.07 * value or 0.5
        changed = plain.changed({f"generator.{name}": OTHER.get(name, value)})
        try:
            file.adapted(changed)
            names.add(name)
        except InputError as error:
            assert f"generator.{name} cannot act on {path}" in str(error)
    return names


def test_a_generator_setting_acts_on_the_file_or_its_pileup_or_is_refused(tmp_path):
    path = write_hepmc(tmp_path / "in.hepmc", [hepmc_event()])
    assert accepted(path, pileup=10) == {"sqrt_s", *OF_SHOWERS}
    assert accepted(path, pileup=0) == set()
    assert accepted(write_lhe(tmp_path / "in.lhe", pair(5), 50.0), pileup=0) == {"engine", *OF_SHOWERS}
    with pytest.raises(InputError, match=r"generator\.top_mass cannot act"):
        tagbed.simulate(input=path, distortion={"generator.top_mass": 170}, **QUICK)


def test_forced_decays_act_on_what_a_les_houches_file_leaves_undecayed(tmp_path):
    path = write_lhe(tmp_path / "in.lhe", pair(6), 250.0)
    path.write_text(path.read_text().replace("150.0 0 200.0 250.0 0", "0 0 180 250 173.49"))
    path.write_text(path.read_text().replace("-150.0 0 -200.0 250.0 0", "0 0 -180 250 173.49"))
    events = tagbed.simulate(input=path, settings={"generator.decays": "e_mu"}, **QUICK)
    assert ak.sum(events.weight) == pytest.approx(4.0 * 2 * 0.108**2, rel=0.03)
    with pytest.raises(InputError, match=r"higgs_decays cannot act"):
        tagbed.simulate(input=path, settings={"generator.higgs_decays": "bb"}, **QUICK)


def test_pseudo_data_can_be_made_of_either_kind_of_file(tmp_path):
    for path in write_hepmc(tmp_path / "in.hepmc", [hepmc_event()] * 2), write_lhe(tmp_path / "in.lhe", pair(5), 50.0):
        events = tagbed.simulate(input=path, role="data", **QUICK)
        assert len(events) == 2 and events.attrs["settings"]["conditions"]["track_loss"] > 0


def test_evaluate_counts_job_files_once_and_mixes_in_no_file_without_a_cross_section(tmp_path):
    inputs = {"a": (6, 100.0), "b": (2, 102.0), "other": (4, 30.0), "bare": (2, None), "bare too": (2, None)}
    files = {name: tmp_path / f"{name}.h5" for name in inputs}
    for place, (name, (events, cross_section)) in enumerate(inputs.items()):
        path = write_hepmc(tmp_path / f"{name}.hepmc", [hepmc_event("1", cross_section, pz=0.1 * place)] * events)
        tagbed.simulate(input=path, out=files[name], **QUICK)

    def weights(*names):
        return evaluation._together([evaluation._read(files[name], ()) for name in names])["events"]["weight"]

    assert weights("a", "other", "b") == pytest.approx([100 / 8] * 6 + [30 / 4] * 4 + [102 / 8] * 2)
    assert weights("bare", "bare too") == pytest.approx([0.25] * 4)
    with pytest.raises(InputError, match=r"bare\.hepmc, the input of .*bare\.h5, states none"):
        tagbed.evaluate([files["a"], files["bare"]])


@pytest.mark.parametrize(("beams", "charge"), [("2212 2212", 2), ("2212 -2212", 0), ("-2212 2212", 0)])
def test_a_shower_conserves_the_charge_of_proton_and_antiproton_beams(tmp_path, beams, charge):
    path = write_lhe(tmp_path / "in.lhe", pair(2), 100.0, weights=[1.5] * 30, beam=980)
    path.write_text(path.read_text().replace("2212 2212", beams))
    particles = tagbed.simulate(input=path, keep=["particles"], **QUICK).particles
    final = particles[particles.status == 1]
    assert ak.all(ak.sum(final.charge, axis=1) == charge)
    assert ak.sum(final.energy, axis=1).to_numpy() == pytest.approx(1960.0, rel=1e-4)
