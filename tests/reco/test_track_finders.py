"""The combinatorial finder on the hits of ideal helices, which are worked out here with plain NumPy."""

import numpy as np
import pytest

from tagbed.core.schema.signals import HITS
from tagbed.core.schema.trigger import TRIGGER_WORK
from tagbed.core.tables import Table, offsets_of
from tagbed.core.units import mm
from tagbed.detector.card import load_card
from tagbed.detector.geometry import PASSIVE, surfaces_of
from tagbed.reco.tracking.combinatorial import CombinatorialFinder, Iteration, SeededIteration
from tagbed.reco.tracking.finder import find_tracks
from tagbed.reco.tracking.following import Following
from tagbed.reco.tracking.hit_grid import hit_grid
from tagbed.reco.tracking.regions import whole_tracker
from tagbed.reco.tracking.seeds import Search

CARD = load_card("cms2016")
N_EVENTS, PER_EVENT = 3, 40
EVERYWHERE = whole_tracker(N_EVENTS, CARD)
TRIPLETS = Search(pt_min=0.9, d0_max=1.0 * mm, triplets=True)
TO_THE_END = Following(strips=True, min_hits=5)


def random_helices(seed):
    """Of both charges, in barrels and disks. Within an event each has an azimuthal sector to itself."""
    rng, n = np.random.default_rng(seed), N_EVENTS * PER_EVENT
    sector = np.tile(np.arange(PER_EVENT), N_EVENTS) + rng.uniform(0.25, 0.75, n)
    pt, charge = np.exp(rng.uniform(np.log(3), np.log(50), n)), rng.choice([-1, 1], n)
    columns = {
        "pt": pt,
        "charge": charge,
        "curvature": -charge * 0.299792458e-3 * CARD.tracker.field / pt,  # pT [GeV] = 0.3 B [T] R [m]
        "phi": 2 * np.pi * sector / PER_EVENT - np.pi,
        "cot_theta": np.sinh(rng.uniform(-2.1, 2.1, n)),
        "d0": rng.uniform(-0.1, 0.1, n),
        "z0": rng.uniform(-20, 20, n),
    }
    return Table.from_columns(columns, PER_EVENT * np.arange(N_EVENTS + 1))


def hits_of(helices, without_surface=-1):
    """The exact crossings with every sensor, without scattering or energy loss, and the helix that made each."""
    surfaces = surfaces_of(CARD)
    d0, phi, curvature, z0, cot = (helices[name][:, None] for name in ("d0", "phi", "curvature", "z0", "cot_theta"))
    position, is_disk = surfaces["position"], surfaces["is_disk"] > 0
    # At curvature k, after a transverse length s: r^2 = d0^2 + (1 + k d0) chord^2, with chord = 2 sin(k s / 2) / k.
    chord = np.sqrt((position**2 - d0**2) / (1 + curvature * d0))
    length = np.where(is_disk, (np.sign(cot) * position - z0) / cot, 2 * np.arcsin(curvature * chord / 2) / curvature)
    x = -d0 * np.sin(phi) + (np.sin(phi + curvature * length) - np.sin(phi)) / curvature
    y = d0 * np.cos(phi) - (np.cos(phi + curvature * length) - np.cos(phi)) / curvature
    z = z0 + cot * length
    v = np.where(is_disk, np.hypot(x, y), z)
    crossed = (surfaces["low"] < v) & (v < surfaces["high"]) & (np.abs(curvature * length) < np.pi)
    crossed &= (surfaces["sensor"] != PASSIVE) & (np.arange(len(surfaces)) != without_surface)
    helix, surface = np.nonzero(crossed)
    rows = np.zeros(len(helix), HITS.dtype)
    rows["x"], rows["y"], rows["z"], rows["surface"] = x[crossed], y[crossed], z[crossed], surface
    rows["error_u"], rows["error_v"] = surfaces["error_u"][surface], surfaces["error_v"][surface]
    return Table(rows, offsets_of(crossed.sum(axis=1))[helices.offsets]), helix


def found_by(iterations, hits):
    work = np.zeros(N_EVENTS, TRIGGER_WORK.dtype)
    grid = hit_grid(hits, np.ones(N_EVENTS, bool), CARD, work, strips=True)
    return find_tracks(CombinatorialFinder(iterations, grid, work), hits, CARD)


def helix_of(tracks):
    """The helix in whose event and sector each track starts."""
    return PER_EVENT * tracks.event_index + ((tracks["phi"] + np.pi) * PER_EVENT / (2 * np.pi)).astype(int)


@pytest.fixture(scope="module", params=[1, 2, 3])
def helices(request):
    return random_helices(request.param)


def test_every_helix_is_found_once_with_its_hits_and_parameters(helices):
    hits, made_by = hits_of(helices)
    found = found_by([Iteration(EVERYWHERE, TRIPLETS, TO_THE_END)], hits)
    tracks, which = found.tracks, helix_of(found.tracks)
    assert sorted(which) == list(range(len(helices)))
    assert (tracks["n_pixel_hits"] + tracks["n_strip_hits"] == np.bincount(made_by)[which]).all()
    assert (tracks["charge"] == helices["charge"][which]).all()
    # The hits are exact, so only the fit's allowance for energy loss moves a parameter, by less than its error.
    for name in ("d0", "phi", "curvature", "z0", "cot_theta"):
        assert (np.abs(tracks[name] - helices[name][which]) < tracks[f"{name}_error"]).all(), name
    assert (made_by[found.sources["hits"]] == which[:, None]).all()


def test_a_later_iteration_finds_only_what_the_earlier_one_left(helices):
    hits, _ = hits_of(helices)
    stiff = Iteration(EVERYWHERE, TRIPLETS._replace(pt_min=10.0), TO_THE_END)
    first = helix_of(found_by([stiff], hits).tracks)
    assert np.isin(np.flatnonzero(helices["pt"] > 11), first).all() and (helices["pt"][first] > 9).all()
    both = found_by([stiff, Iteration(EVERYWHERE, TRIPLETS, TO_THE_END)], hits)
    assert sorted(helix_of(both.tracks)) == list(range(len(helices)))
    assert (helix_of(both.sources) == helix_of(both.tracks)).all()


def test_pairs_find_the_central_tracks_that_a_dead_pixel_layer_hides_from_triplets(helices):
    central = helices.where(np.abs(helices["cot_theta"]) < 1)
    hits, _ = hits_of(central, without_surface=[layer.name for layer in CARD.barrels].index("pixel2"))
    assert len(found_by([Iteration(EVERYWHERE, TRIPLETS, TO_THE_END)], hits).tracks) == 0
    pairs = Search(pt_min=1.2, d0_max=0.25 * mm, triplets=False)
    tracks = found_by([Iteration(EVERYWHERE, pairs, TO_THE_END)], hits).tracks
    assert sorted(helix_of(tracks)) == np.flatnonzero(np.abs(helices["cot_theta"]) < 1).tolist()
    assert (tracks["n_pixel_holes"] == 1).all()


def test_the_seeds_of_pixel_tracks_grow_into_the_full_tracks(helices):
    hits, made_by = hits_of(helices)
    pixel = found_by([Iteration(EVERYWHERE, TRIPLETS, Following(strips=False, min_hits=3))], hits)
    assert not pixel.tracks["n_strip_hits"].any()
    tracks = found_by([SeededIteration(pixel.sources, TO_THE_END)], hits).tracks
    assert sorted(helix_of(tracks)) == list(range(len(helices)))
    assert (tracks["n_pixel_hits"] + tracks["n_strip_hits"] == np.bincount(made_by)[helix_of(tracks)]).all()


def test_a_region_gives_only_the_tracks_that_point_into_it(helices):
    rows = EVERYWHERE.rows.copy()
    rows["cot_low"] = 0.0
    tracks = found_by([Iteration(Table.per_event(rows), TRIPLETS, TO_THE_END)], hits_of(helices)[0]).tracks
    assert sorted(helix_of(tracks)) == np.flatnonzero(helices["cot_theta"] > 0).tolist()
