import awkward as ak
import numpy as np
import pytest
import vector

import tagbed
from tagbed.commands.view import field_names, field_of
from tagbed.core.schema import LAYOUTS
from tagbed.core.tables import Table
from tagbed.formats.samples import write_sample


def table(name, counts=None, **columns):
    counts = [1, 1, 1] if counts is None else counts
    rows = np.zeros(sum(counts), LAYOUTS[name].dtype)
    for column, values in columns.items():
        rows[column] = values
    return Table(rows, np.cumsum([0, *counts]))


@pytest.fixture
def path(tmp_path):
    jets = table("jets", [2, 0, 1], pt=[50, 40, 30], phi=[0, np.pi, 1])
    batch = {
        "events": table("events", number=[4, 5, 6], weight=[10, 30, -20], trials=[1, 2, 7]),
        "crossing": table("crossing", rho=[7, 8, 9]),
        "particles": table("particles", [1, 0, 0], px=3, py=4, energy=13, x=100, y=200),
        "jets": jets,
        "jet_labels": table("jet_labels", [2, 0, 1], flavour=[5, 0, 4]),
        "scores": Table.from_columns({"jp": np.float32([1.5, 0.25, -1])}, jets.offsets),
        "met": table("met", pt=[1, 2, 3], phi=np.pi / 2),
    }
    with write_sample(tmp_path / "sample.h5", {"seed": 3}) as writer:
        writer.append(batch)
    return tmp_path / "sample.h5"


def test_tables_are_merged_into_what_they_extend(path):
    events = tagbed.load(path)
    assert (events.number.tolist(), events.rho.tolist()) == ([4, 5, 6], [7, 8, 9])
    assert events.jets[events.jets.flavour == 5].jp.tolist() == [[1.5], [], []]
    assert events.attrs["seed"] == 3


def test_collections_behave_as_vectors(path):
    events = tagbed.load(path)
    assert (events.jets[0, 0] + events.jets[0, 1]).mass == pytest.approx(2 * np.sqrt(50 * 40), rel=1e-6)
    assert events.met.py.tolist() == pytest.approx([1, 2, 3])
    particle = events.particles[0, 0]
    assert (particle.pt, particle.px, particle.mass, particle.vx, particle.vy) == (5, 3, 12, 100, 200)


def test_a_part_has_the_weights_of_the_whole(path):
    assert tagbed.load(path).weight.tolist() == [1, 3, -2]
    part = tagbed.load(path, ["Jets"], start=1)
    assert part.weight.tolist() == [3, -2]
    assert ak.flatten(part.jets.flavour).tolist() == [4]
    assert "met" not in part.fields


def test_an_absent_collection_is_named(path):
    with pytest.raises(tagbed.InputError, match="unknown collection 'jet'; the nearest is 'jets'"):
        tagbed.load(path, ["jet"])


def test_no_two_columns_of_the_schema_share_a_field():
    fields = [
        (field_of(name), field)
        for name, layout in LAYOUTS.items()
        for field in field_names([column.name for column in layout.columns]).values()
    ]
    fields += [("events", name) for name in set(map(field_of, LAYOUTS))]
    assert len(fields) == len(set(fields))


def test_no_column_is_hidden_by_a_property_of_vectors():
    coordinates = {"pt", "eta", "phi", "mass", "px", "py", "pz", "energy", "x", "y", "z"}
    columns = {
        column.name
        for layout in LAYOUTS.values()
        if layout.name not in ("crossing", "partons")
        for column in layout.columns
    }
    assert columns & set(dir(vector.MomentumObject4D)) <= coordinates
