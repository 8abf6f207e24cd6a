import numpy as np
import pytest

from tagbed.calib.samples import Data, PseudoData, Simulation, unweighted, unweighting_ceiling
from tagbed.core.errors import InputError


def test_data_show_neither_labels_nor_process(toy):
    pseudo_data, _, _ = toy.samples(2000, background=1.0)
    data = pseudo_data.data
    assert data.tables.keys() == {"crossing", "jets", "scores", "electrons", "muons", "met"}
    scores = data.tables["scores"]["toy"]
    assert np.array_equal(np.sort(scores), np.sort(pseudo_data.labelled.tables["scores"]["toy"]))
    first, second = np.array_split(scores, 2)  # in the order of the processes, these would differ by 14 errors
    assert abs(first.mean() - second.mean()) < 3.5 * 2 * scores.std() / np.sqrt(len(scores))


@pytest.mark.parametrize("name", ["jet_labels", "crossing_labels", "variations", "events"])
def test_data_refuse_truth(toy, name):
    tables = toy.samples(10)[1].tables
    with pytest.raises(InputError, match=name):
        Data({"jets": tables["jets"], name: tables[name]}, 1.0)


def test_pseudo_data_refuse_weighted_events(toy):
    batch = toy.batch(np.random.default_rng(1), 10, 1.0)
    batch["events"]["weight"][3] *= 2
    with pytest.raises(InputError, match="unequal weights"):
        PseudoData.mix({"dijet": batch}, 1, 10.0)


def test_a_variation_leaves_a_process_without_it_alone(toy):
    first, second = (toy.batch(np.random.default_rng(1), 10, 1.0) for _ in range(2))
    del first["variations"]
    factors = Simulation.mix({"a": first, "b": second}, 1, "mc").tables["variations"]["isr_up"]
    assert factors.tolist() == [1.0] * 10 + second["variations"]["isr_up"].tolist()


def test_unweighting_keeps_events_in_proportion_to_their_weights(toy):
    rng = np.random.default_rng(1)
    batch = toy.batch(rng, 4000, 1.0)
    batch["events"]["weight"][::2] *= 3
    ceiling = unweighting_ceiling(batch["events"]["weight"], "toy")
    light = np.sum(unweighted(batch, 4000, ceiling, rng)["events"]["number"] % 2)
    assert ceiling == pytest.approx(1.5)
    assert abs(light - 2000 / 3) < 3.5 * np.sqrt(2000 * 2 / 9)
    assert unweighting_ceiling(np.r_[np.ones(9999), 5.0], "toy") < 1.001  # one stray weight costs nothing
    for weights in (np.array([1.0, -0.1]), np.r_[np.ones(99), 1e4]):
        with pytest.raises(InputError, match="toy"):
            unweighting_ceiling(weights, "toy")
