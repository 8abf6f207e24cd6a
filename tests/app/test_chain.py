"""The whole chain through the public functions."""

import gzip
import json

import awkward as ak
import numpy as np
import pytest

import tagbed
from tagbed.core.errors import InputError
from tagbed.core.tables import concatenate
from tagbed.formats.samples import open_sample
from tagbed.production.settings import resolve
from tagbed.production.tasks import Sample, simulated
from tagbed.taggers.registry import find_taggers

EVERYTHING = ["particles", "hits", "tracks", "fat_jets", "track_jets"]


def read(path):
    with open_sample(path) as file:
        return file.read()


@pytest.mark.parametrize("detector", ["cms2016", "atlas_run2"])
def test_one_and_two_workers_write_the_same_bits(tmp_path, same_bits, detector):
    for workers in (1, 2):
        out = tmp_path / f"{workers}.h5"
        tagbed.simulate("ttbar", 250, detector=detector, keep=EVERYTHING, workers=workers, out=out)
    same_bits(read(tmp_path / "1.h5"), read(tmp_path / "2.h5"))


@pytest.mark.parametrize("size", [1, 7])
def test_the_batch_size_changes_no_bit(same_bits, size):
    sample = Sample("ttbar", 3, "data", resolve(changes={"reco.fat_jets": True}, role="data", distortion="realistic"))
    taggers = [
        *find_taggers(None, sample.settings.detector, ["fat_jets"]),
        *find_taggers(["transformer"], sample.settings.detector),
    ]
    parts = (simulated(sample, EVERYTHING, taggers, range(first, first + size)) for first in range(0, 21, size))
    same_bits(concatenate(parts), simulated(sample, EVERYTHING, taggers, range(21)))


def test_seeds_and_roles_have_their_own_collisions():
    options = ({}, {"seed": 2}, {"role": "data"}, {"role": "train"})
    first = {float(tagbed.simulate("ttbar", 1, pileup=0, taggers=[], **own).true_z[0]) for own in options}
    assert len(first) == len(options)


def test_other_detector_settings_see_the_same_collisions():
    truth = tagbed.generate("ttbar", 20)
    for options in ({"pileup": 0}, {"detector": "atlas_run2", "distortion": "severe"}):
        events = tagbed.simulate("ttbar", 20, taggers=[], **options)
        assert ak.array_equal(events.truth_jets.pt, truth.truth_jets.pt)
        assert ak.sum(events.weight) == pytest.approx(ak.sum(truth.weight))


@pytest.mark.parametrize("version", ["hepmc2", "hepmc3"])
def test_pythias_files_give_fastjets_truth_jets_and_tagged_jets(reference, version):
    expected = json.loads((reference / f"ttbar_pythia.{version}.expected.json").read_text())["events"]
    events = tagbed.simulate(input=reference / f"ttbar_pythia.{version}.gz")
    assert events.number.tolist() == [event["event_number"] for event in expected]
    jets, wanted = ak.flatten(events.truth_jets), ak.flatten(ak.Array([event["jets"] for event in expected]))
    assert ak.num(events.truth_jets).tolist() == [len(event["jets"]) for event in expected]
    for name in ("flavour", "n_constituents"):
        assert jets[name].tolist() == wanted[name].tolist()
    for name in ("pt", "eta", "phi", "mass"):
        assert jets[name].to_numpy() == pytest.approx(wanted[name].to_numpy(), rel=1e-5, abs=1e-4)
    jets = ak.flatten(events.jets[events.jets.taggable])
    assert np.median(jets.deepcsv[jets.flavour == 5]) > np.quantile(jets.deepcsv[jets.flavour == 0], 0.95)


def test_madgraphs_file_is_showered_into_four_b_jets_or_so(reference):
    events = tagbed.simulate(input=reference / "tth_madgraph.lhe.gz", events=40, pileup=0)
    assert 2.2 < ak.mean(ak.sum(events.truth_jets.flavour == 5, axis=1)) < 4


def test_two_les_houches_files_share_no_decays(reference, tmp_path):
    text = gzip.decompress((reference / "tth_madgraph.lhe.gz").read_bytes()).decode()
    head, first, second, *rest = text.split("<event")
    multiplicities = []
    for name, start in (("a.lhe", [first, second]), ("b.lhe", [second, first])):
        (tmp_path / name).write_text("<event".join([head, *start, *rest]))
        events = tagbed.simulate(input=tmp_path / name, events=12, pileup=0, keep=["particles"], taggers=[])
        multiplicities.append(ak.num(events.particles)[2:])
    assert ak.sum(multiplicities[0] == multiplicities[1]) < 3  # of ten equal hard collisions


def test_an_untaggable_jet_scores_below_all_others():
    jets = ak.flatten(tagbed.simulate("ttbar", 100).jets)
    for name in ("jp", "csv", "csvv2", "deepcsv", "soft_muon", "cmvav2", "cvsl", "cvsb"):
        assert ak.max(jets[name][~jets.taggable]) < ak.min(jets[name][jets.taggable])


class TestOwnDistortion:
    def run(self, distort):
        return tagbed.simulate("ttbar", 30, pileup=5, keep=["tracks", "hits"], taggers=[], distortion=distort)

    def test_doing_nothing_changes_nothing(self):
        assert ak.array_equal(self.run(lambda step, tables, uniform: None).tracks.d0, self.run("none").tracks.d0)

    def test_it_drops_hits_and_tracks_and_changes_weights(self):
        def distort(step, tables, uniform):
            if step == "hits":
                return tables["hits"]["surface"] != 1
            if step == "tracks":
                return tables["track_labels"]["origin"] != 0
            tables["events"].rows["weight"] *= 2

        events = self.run(distort)
        assert not ak.any(events.tracks.n_innermost_hits) and not ak.any(events.tracks.origin == 0)
        assert ak.sum(events.weight) == pytest.approx(2 * ak.sum(self.run("none").weight))

    def test_a_wrong_answer_is_named(self):
        with pytest.raises(InputError, match="one True or False for each row"):
            self.run(lambda step, tables, uniform: [True])
