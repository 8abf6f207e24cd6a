import awkward as ak
import pytest

import tagbed
from tagbed.core.errors import InputError
from tagbed.detector.card import load_card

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
