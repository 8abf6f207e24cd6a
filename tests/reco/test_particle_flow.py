"""Particle flow neither loses energy nor counts it twice.

The cells come from a calorimeter without noise, so sums are exact. Particle flow still assumes the card's resolution.
"""

import numpy as np
import pytest

from tagbed.core.tables import Table
from tagbed.detector.calorimeter import calorimeter_cells, muon_stubs
from tagbed.detector.transport import ARRIVAL
from tagbed.reco.particle_flow import particle_flow

ELECTRON, MUON, PHOTON, PION, K_LONG = 11, 13, 22, 211, 130
NEUTRAL = 0  # the species of a candidate without a track
PION_MASS = 0.13957

IDEAL = {"muons.efficiency": 1.0, "muons.punch_through": 0.0, "muons.pt_resolution": 1e-6, "muons.scattering": 1e-6} | {
    f"calorimeter.{name}": 0.0
    for name in ("em_stochastic", "em_constant", "hadron_stochastic", "hadron_constant", "early_showers")
}


class Events:
    """Particles from the detector's centre. All events have the same species; pt, eta and phi are [event, particle]."""

    def __init__(self, helices, card, species, pt, eta, phi, charge=1):
        species, pt, eta, phi = np.broadcast_arrays(species, *np.atleast_2d(pt, eta, phi))
        self.card, self.charged = card, np.isin(species[0], (ELECTRON, MUON, PION))
        self.energy = np.hypot(pt * np.cosh(eta), np.where(np.isin(species, (PION, MUON)), PION_MASS, 0.0))
        helix = helices.of_particles(np.zeros(3), np.where(self.charged, pt, 1e6), eta, phi, charge)
        self.tracks = helices.tracks(helix[:, self.charged])
        face = card.calorimeter
        length = np.fmin(helices.length_to_radius(helix, face.radius), face.half_length / np.abs(helix[..., 4]))
        rows = np.zeros(species.shape, ARRIVAL)
        rows["x"], rows["y"], rows["z"] = np.moveaxis(helices.point(helix, length), -1, 0)
        rows["key"], rows["energy"], rows["pt"] = np.arange(rows.size).reshape(rows.shape), self.energy, pt
        rows["pdg_id"], rows["charge"] = species, np.where(self.charged, charge, 0)
        self.arrivals = Table(rows.ravel(), rows.shape[1] * np.arange(len(rows) + 1))


@pytest.fixture(scope="module")
def flow_of(card, primaries_at):
    ideal = card.changed(IDEAL)

    def flow(tracks, arrivals, vertex_z=0.0):
        cells = calorimeter_cells(arrivals, np.arange(arrivals.n_events, dtype=np.uint64), ideal)
        primaries = primaries_at(np.tile([0.0, 0.0, vertex_z], (arrivals.n_events, 1)))
        return particle_flow(tracks, cells, muon_stubs(arrivals, ideal), primaries, card)

    return flow


def total_energy(flow):
    return np.bincount(flow.event_index, flow["energy"], flow.n_events)


def anywhere(rng, n_events=100):
    """The eta and phi of one particle in each event, in the barrel or an endcap."""
    return rng.uniform(-2.2, 2.2, (n_events, 1)), rng.uniform(-np.pi, np.pi, (n_events, 1))


@pytest.mark.parametrize(
    ("species", "taken_for", "cells_per_tower"),
    [(PION, PION, None), (ELECTRON, ELECTRON, None), (MUON, MUON, None), (PHOTON, NEUTRAL, 3), (K_LONG, NEUTRAL, 1)],
)
def test_a_lone_particle_gives_one_candidate(helices, card, flow_of, rng, species, taken_for, cells_per_tower):
    eta, phi = anywhere(rng)
    events = Events(helices, card, species, rng.uniform(5, 50, eta.shape), eta, phi, rng.choice([-1, 1], eta.shape))
    flow = flow_of(events.tracks, events.arrivals)
    assert np.all(flow.counts == 1) and np.all(flow["species"] == taken_for)
    assert flow["energy"] == pytest.approx(events.energy.ravel(), rel=1e-5)
    half_cell = np.pi / card.calorimeter.n_towers / cells_per_tower if cells_per_tower else 0.0
    assert np.arcsinh(flow["pz"] / np.hypot(flow["px"], flow["py"])) == pytest.approx(eta.ravel(), abs=half_cell + 1e-3)
    assert np.angle((flow["px"] + 1j * flow["py"]) / np.exp(1j * phi.ravel())) == pytest.approx(0, abs=half_cell + 1e-3)


@pytest.mark.parametrize("tracked", [True, False], ids=["with tracks", "without tracks"])
def test_a_narrow_jet_keeps_its_energy(helices, card, flow_of, rng, tracked):
    """Its particles share towers. Each neutral hadron exceeds the resolution of any tower that it could hide in."""
    species, shape = [PION] * 8 + [PHOTON] * 5 + [K_LONG] * 2, (100, 15)
    pt = np.where(np.equal(species, K_LONG), 20.0, rng.uniform(4, 10, shape))
    eta, phi = (rng.normal(0.8 * axis, 0.05, shape) for axis in anywhere(rng))
    events = Events(helices, card, species, pt, eta, phi, rng.choice([-1, 1], shape))
    flow = flow_of(events.tracks.where(np.full(len(events.tracks), tracked)), events.arrivals)
    assert total_energy(flow) == pytest.approx(events.energy.sum(axis=1), rel=1e-5)


@pytest.mark.parametrize(("neutral", "kept"), [(5.0, False), (10.0, True)])
def test_a_neutral_hadron_under_a_track_counts_if_it_exceeds_the_resolution(helices, card, flow_of, neutral, kept):
    """The tower measures a 50 GeV pion to 7.5 GeV."""
    events = Events(helices, card, PION, 50.0, 0.04, 1.0)
    events.arrivals["energy"][:] += neutral
    flow = flow_of(events.tracks, events.arrivals)
    assert flow["energy"] == pytest.approx(
        [events.energy.item(), neutral] if kept else [events.energy.item()], rel=1e-5
    )


@pytest.mark.parametrize("charge", [-1, 1])
def test_an_electron_takes_up_the_photon_that_it_radiated(helices, card, flow_of, rng, charge):
    """The photon flies straight on, and lands two or three cells from the electron."""
    eta, phi = anywhere(rng)
    events = Events(helices, card, [ELECTRON, PHOTON], [10.0, 3.0], eta / 2, phi, charge)
    flow = flow_of(events.tracks, events.arrivals)
    assert np.all(flow.counts == 1) and np.all(flow["species"] == ELECTRON)
    assert flow["energy"] == pytest.approx(events.energy.sum(axis=1), rel=1e-5)


def test_the_calorimeter_replaces_a_track_that_it_measures_better(helices, card, flow_of, rng):
    events = Events(helices, card, PION, 300.0, *anywhere(rng))
    events.tracks["curvature_error"][:] = 0.3 * np.abs(events.tracks["curvature"])
    events.arrivals["energy"][:] *= 0.9
    assert total_energy(flow_of(events.tracks, events.arrivals)) == pytest.approx(events.arrivals["energy"], rel=1e-5)


@pytest.mark.parametrize(("strip_hits", "believed"), [(2, False), (10, True)])
def test_a_track_without_a_shower_counts_only_if_it_is_long(helices, card, flow_of, rng, strip_hits, believed):
    events = Events(helices, card, PION, 40.0, *anywhere(rng))
    events.tracks["n_strip_hits"][:] = strip_hits
    flow = flow_of(events.tracks, events.arrivals.where(np.zeros(len(events.arrivals), bool)))
    assert total_energy(flow) == pytest.approx(events.energy.ravel() if believed else 0.0, rel=1e-5)


def test_a_neutral_candidate_points_from_the_primary_vertex_to_its_cell(helices, card, flow_of, rng):
    events, vertex_z = Events(helices, card, PHOTON, 20.0, *anywhere(rng)), 150.0
    arrivals, half_cell = events.arrivals, np.pi / card.calorimeter.n_towers / card.calorimeter.em_cells
    expected = np.arcsinh((arrivals["z"] - vertex_z) / np.hypot(arrivals["x"], arrivals["y"]))
    assert flow_of(events.tracks, arrivals, vertex_z)["eta"] == pytest.approx(expected, abs=1.2 * half_cell)
