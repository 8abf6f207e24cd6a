import awkward as ak
import numpy as np
import pytest

import tagbed
from tagbed.core.errors import InputError
from tagbed.core.schema.tagging import FINDERS
from tagbed.detector.card import Card, load_card
from tagbed.formats.samples import open_sample
from tagbed.production.settings import resolve
from tagbed.taggers.performance import LabelledJets

FOURTH_LAYER = """
extends = "cms2016"
tracker.field = 4.0

[[barrels]]
name = "pixel4"
radius = 160
half_length = 284
thickness = 0.02
sensor = "pixel"
resolution = [0.01, 0.02]
pitch = [0.1, 0.15]
"""


@pytest.fixture
def card(tmp_path):
    def write(text, **options):
        (tmp_path / "card.toml").write_text(text, **options)
        return tmp_path / "card.toml"

    return write


def test_a_fourth_pixel_layer_gives_tracks_a_fourth_pixel_hit(card):
    for detector, most in (("cms2016", 3), (card(FOURTH_LAYER), 4)):
        tracks = ak.flatten(tagbed.simulate("ttbar", 10, detector=detector, pileup=0, keep=["tracks"]).tracks)
        assert ak.max(tracks.n_pixel_hits[abs(tracks.eta) < 0.8]) == most


def test_a_card_saved_on_windows_is_the_same(card):
    assert load_card(card(FOURTH_LAYER)) == load_card(card(FOURTH_LAYER, encoding="utf-8-sig", newline="\r\n"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('extends = "cms2016"', "", "extends"),
        ("[0.01, 0.02]", "[-0.01, 0.02]", "'pixel4': both resolutions must be positive"),
        ("radius = 160", "radius = 176", "out of order"),
        ("radius = 160", "radius = 1600", "out of order"),
        ('sensor = "pixel"', "", "say which sensor"),
        ("[0.01, 0.02]", "[10, 20]", "in mm"),
        ("thickness", "thicknes", "thickness"),
        ("tracker.field = 4.0", "tracker.field = 0", "tracker.field"),
    ],
)
def test_a_bad_card_is_named(card, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load_card(card(FOURTH_LAYER.replace(old, new)))


def test_too_many_layers_are_refused(card):
    start = FOURTH_LAYER.index("[[")
    layers = "".join(FOURTH_LAYER[start:].replace("pixel4", f"p{i}").replace("160", f"{110 + i}") for i in range(64))
    with pytest.raises(InputError, match="at most 64 layers"):
        load_card(card(FOURTH_LAYER[:start] + layers))


def test_a_card_decides_the_conventions_of_its_jets(tmp_path):
    (path := tmp_path / "card.toml").write_text(
        'extends = "cms2016"\ntaggers.jets = ["jbp"]\n[jets]\neta_max = 1.0\nconstituents = "calorimeter"\n'
        'further_finders = ["ivf_charm", "single"]'
    )
    tagbed.simulate("ttbar", 20, pileup=0, detector=path, keep="jet_tracks", out=tmp_path / "a.h5")
    events = tagbed.load(tmp_path / "a.h5")
    assert list(events.attrs["taggers"]) == ["jbp"]
    assert events.attrs["settings"]["reco"]["jet_constituents"] == "calorimeter"
    assert {FINDERS[code] for code in ak.ravel(events.jet_vertices.finder)} == set(FINDERS) - {"chain"}
    with open_sample(tmp_path / "a.h5") as file:
        jets = LabelledJets.of(file.read(), load_card(path))
    assert np.array_equal(jets.counted, (np.abs(jets.jets["eta"]) < 1.0) & ~jets.labels["is_pileup"])


def test_a_base_brings_its_conventions_also_to_the_card_of_an_old_file(tmp_path):
    atlas = load_card("atlas_run2")
    (path := tmp_path / "card.toml").write_text('extends = "cms2016"\nbase = "atlas_run2"')
    for card in (load_card(path), resolve(changes={"detector.base": "atlas_run2"}).detector):
        assert (card.jets, card.taggers, card.tracker.field) == (atlas.jets, atlas.taggers, 3.8)
    assert Card.checked(atlas.model_dump(mode="json", exclude={"jets", "taggers"})) == atlas
    with pytest.raises(InputError, match="need ivf_charm"):
        resolve(changes={"detector.jets.further_finders": []})
