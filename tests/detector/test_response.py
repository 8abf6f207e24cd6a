"""Each setting moves what it should, on the same collisions."""

from functools import cache

import awkward as ak
import numpy as np
import pytest
from scipy import stats

import tagbed
from tagbed.core.random import event_keys
from tagbed.detector.conditions import Pileup
from tagbed.detector.pileup import draw_pileup


@cache
def events(pileup=10, **conditions):
    settings = {"conditions": conditions}
    return tagbed.simulate("ttbar", 200, pileup=pileup, keep=["tracks", "hits"], taggers=[], settings=settings)


def d0_width(sample, low, high):
    tracks = ak.flatten(sample.tracks)
    tracks = tracks[(tracks.origin == 2) & (tracks.true_pt > low) & (tracks.true_pt < high)]
    return stats.iqr((tracks.d0 - tracks.true_d0).to_numpy())


def share(sample, origin):
    return ak.mean(sample.tracks.origin == origin)


def test_material_widens_soft_tracks_as_its_root_and_makes_secondaries():
    assert d0_width(events(material=2.0), 0.3, 1.5) / d0_width(events(), 0.3, 1.5) == pytest.approx(2**0.5, abs=0.1)
    made = [
        ak.sum(np.isin(ak.flatten(own.tracks.secondary_source), (2, 5))) for own in (events(material=0.0), events())
    ]
    assert made[0] == 0 < made[1]


def test_better_hits_narrow_stiff_tracks():
    """Without material and the alignment's weak mode, nothing but the hits' errors is left."""
    ideal = {"conditions.material": 0.0, "detector.tracker.weak_mode": 0.0}
    widths = [
        d0_width(tagbed.simulate("ttbar", 100, pileup=0, keep=["tracks"], taggers=[], settings=settings), 2, 1000)
        for settings in (ideal | {"conditions.hit_resolution": 0.5}, ideal)
    ]
    assert widths[0] / widths[1] == pytest.approx(0.5, abs=0.1)


def test_the_tracking_threshold_does_not_move_the_calorimeter():
    cells = [
        tagbed.simulate("ttbar", 5, keep=["hits"], taggers=[], settings={"detector.tracker.pt_min": pt}).cells.energy
        for pt in (0.5, 3.0)
    ]
    assert ak.array_equal(*cells)


@pytest.mark.parametrize("worse", [{"hit_resolution": 3.0}, {"misalignment": 0.03}])
def test_worse_hits_widen_stiff_tracks(worse):
    assert d0_width(events(**worse), 8, 1000) > 1.5 * d0_width(events(), 8, 1000)


@pytest.mark.parametrize("setting", ["pixel_hit_loss", "dead_modules"])
def test_a_fifth_of_the_pixel_hits_can_be_lost(setting):
    before, after = (ak.sum(own.hits.size_u > 0) for own in (events(), events(**{setting: 0.2})))
    assert after / before == pytest.approx(0.8, abs=0.05)  # of some 300 busy modules, a random fifth


def test_dead_modules_stay_dead_under_pileup():
    hits = ak.flatten(events(dead_modules=1.0).hits)
    assert ak.all((hits.size_u <= 1) & (hits.size_v <= 1))  # only noise is left


def test_track_loss_is_binomial():
    before, after = (ak.sum(own.tracks.origin != 1) for own in (events(), events(track_loss=0.3)))
    assert after / before == pytest.approx(0.7, abs=4 * np.sqrt(0.21 / before) + 0.005)  # freed hits help others


def test_fakes_rise_with_pileup_and_with_their_setting():
    assert share(events(pileup=60), 1) > share(events(), 1) < share(events(fake_rate=5.0), 1)


def test_the_luminous_region_moves():
    moved = events(beam_z=20.0, beam_length=0.5)
    assert moved.true_z.to_numpy() == pytest.approx(20 + 0.5 * events().true_z.to_numpy(), abs=1e-4)
    assert np.median(ak.flatten(moved.vertices.z)) == pytest.approx(20, abs=3)


def test_the_jet_energy_scale_is_a_factor():
    assert events(jet_energy_scale=1.1).jets.pt[:, 0].to_numpy() == pytest.approx(
        1.1 * events().jets.pt[:, 0], rel=1e-5
    )


def test_pileup_is_poisson_without_repeats_and_only_adds_collisions():
    keys = event_keys(1, "mc", "test", np.arange(2000), "pileup")
    (few, _), (many, _) = (draw_pileup(keys, Pileup(mean=mean)) for mean in (20, 60))
    assert stats.chi2.sf(np.sum((many.counts - 60) ** 2) / 60, 2000) == pytest.approx(0.5, abs=0.499)
    assert len(set(zip(many.event_index, many["source"], strict=True))) == len(many)
    assert many.where(many.local_index < few.counts[many.event_index]).rows.tobytes() == few.rows.tobytes()


def test_a_profile_gives_each_mean_its_share():
    keys = event_keys(1, "mc", "test", np.arange(2000), "pileup")
    draws, recorded = draw_pileup(keys, Pileup(profile=((0, 1), (40, 3))))
    assert stats.binomtest(int(np.sum(recorded == 40)), 2000, 0.75).pvalue > 1e-3
    assert not draws.counts[recorded == 0].any()
