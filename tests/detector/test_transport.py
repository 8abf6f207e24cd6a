"""Single particles through the tracker, against the analytic helix and the PDG's formulas for matter (section 34)."""

import numpy as np
import pytest
from scipy import stats
from scipy.constants import speed_of_light

from tagbed.core.random import event_keys
from tagbed.core.schema.collision import FINAL, PARTICLES
from tagbed.core.tables import Table
from tagbed.detector.card import load_card
from tagbed.detector.collisions import place_collisions, visible
from tagbed.detector.conditions import Conditions
from tagbed.detector.transport import transport

MUON, PHOTON, MUON_MASS = 13, 22, 0.10566
SEED, N_MUONS = 1, 20_000
CMS = load_card("cms2016")


def shoot(card, pt, eta, phi, charge, material=1.0, origin=(0.0, 0.0, 0.0)):
    """The crossings and arrivals of one muon, or for charge 0 one photon, in each event."""
    pt, eta, phi, charge = np.broadcast_arrays(pt, eta, phi, charge)
    rows = np.zeros(len(pt), PARTICLES.dtype)
    rows["px"], rows["py"], rows["pz"] = pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)
    rows["energy"] = np.hypot(pt * np.cosh(eta), MUON_MASS * charge)
    rows["x"], rows["y"], rows["z"] = origin
    rows["pdg_id"], rows["charge"], rows["status"] = np.where(charge, -MUON * charge, PHOTON), charge, FINAL
    conditions = Conditions(material=material, beam_width=0.0, beam_length=0.0)
    collisions = place_collisions(event_keys(SEED, "mc", "gun", np.arange(len(rows)), "beam"), card, conditions)
    return transport(visible(Table.per_event(rows), card), collisions, card, conditions)[1:]


def position(table):
    return np.stack([table[axis] for axis in "xyz"], -1).astype(float)


def spray(count=200):
    """The pT, eta, phi and charge of particles that are stiff enough to reach the calorimeter's barrel."""
    rng = np.random.default_rng(SEED)
    eta = rng.uniform(0.05, 2.4, count) * rng.choice([-1, 1], count)
    return 1 / rng.uniform(0.01, 1, count), eta, rng.uniform(-np.pi, np.pi, count), rng.choice([-1, 1], count)


def curvature_of(card, pt, charge):
    """In a field along +z, a positive particle turns clockwise."""
    return -charge * speed_of_light * 1e-12 * card.tracker.field / pt


@pytest.mark.parametrize("detector", ["cms2016", "atlas_run2"])
def test_in_vacuum_a_particle_follows_the_analytic_helix(detector):
    card, origin, (pt, eta, phi, charge) = load_card(detector), (3.0, -2.0, 25.0), spray()
    crossings, arrivals = shoot(card, pt, eta, phi, charge, material=0.0, origin=origin)
    for table in (crossings, arrivals):
        (x, y, z), event = (position(table) - origin).T, table.event_index
        curvature, length = curvature_of(card, pt, charge)[event], z / np.sinh(eta[event])
        expected = np.exp(1j * phi[event]) * (np.exp(1j * curvature * length) - 1) / (1j * curvature)
        assert np.abs(x + 1j * y - expected).max() < 0.002  # mm, from single precision
    assert np.all(arrivals.counts == 1)
    assert arrivals["pt"] == pytest.approx(pt, rel=1e-6)
    face = card.calorimeter
    to_face = np.maximum(np.hypot(arrivals["x"], arrivals["y"]) / face.radius, np.abs(arrivals["z"]) / face.half_length)
    assert to_face == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("detector", ["cms2016", "atlas_run2"])
def test_in_vacuum_every_surface_on_the_way_is_crossed_once_and_in_order(detector):
    card, (pt, eta, phi, charge) = load_card(detector), spray()
    crossings, _ = shoot(card, pt, eta, phi, charge, material=0.0)
    diameter, slope = 2 / np.abs(curvature_of(card, pt, charge))[:, None], np.abs(np.sinh(eta))[:, None]
    to_barrel = diameter * np.arcsin([barrel.radius for barrel in card.barrels] / diameter)
    to_disk = [disk.z for disk in card.disks] / slope
    inner, outer = np.transpose([disk.radii for disk in card.disks])
    radius = diameter * np.sin(np.minimum(to_disk / diameter, np.pi / 2))
    lengths = np.hstack([to_barrel, to_disk])
    crossed = np.hstack(
        [to_barrel * slope < [barrel.half_length for barrel in card.barrels], (inner < radius) & (radius < outer)]
    )
    order = np.argsort(lengths, axis=1)
    assert crossings["surface"].tolist() == order[np.take_along_axis(crossed, order, axis=1)].tolist()
    assert np.abs(crossings["z"]) == pytest.approx(
        (lengths * slope)[crossings.event_index, crossings["surface"]], rel=1e-5
    )


def test_in_vacuum_an_antiparticle_takes_the_mirrored_path():
    pt, eta, phi, charge = spray()
    particle, antiparticle = (shoot(CMS, pt, eta, sign * phi, sign * charge, material=0.0) for sign in (1, -1))
    for table, mirrored in zip(particle, antiparticle, strict=True):
        assert position(mirrored) == pytest.approx(position(table) * [1, -1, 1], abs=1e-3)


def test_in_matter_an_antiparticle_is_spread_like_the_mirrored_particle():
    charge = np.repeat([1, -1], 4000)
    _, arrivals = shoot(CMS, 2.0, 0.5, 0.0, charge)
    charge = charge[arrivals.event_index]
    for values in (charge * arrivals["y"], arrivals["z"], arrivals["energy"]):
        assert stats.ks_2samp(values[charge > 0], values[charge < 0]).pvalue > 1e-4


def scattering_widths(surface, pt, eta=0.0, material=1.0):
    """Half the central 68% interval of both projected angles of muons that reach a barrel, about their mean direction.

    The relative standard error of each is 1 / sqrt(N_MUONS).
    """
    crossings, _ = shoot(CMS, np.full(N_MUONS, pt), eta, 0.0, 1, material)
    rows = crossings.rows[crossings["surface"] == surface]
    to_normal = np.arctan(rows["slope_u"].astype(float))
    phi, dip = np.arctan2(rows["y"], rows["x"]) + to_normal, np.arctan(rows["slope_v"] * np.cos(to_normal))
    low, high = np.quantile([phi / np.cosh(eta), dip], stats.norm.cdf([-1, 1]), axis=1)
    return (high - low) / 2


def beta_p(p):
    return p**2 / np.hypot(p, MUON_MASS)


@pytest.mark.parametrize("n_layers", [1, 4, 8])
def test_layers_scatter_as_highland_says(n_layers):
    """The formula is good to 11%. The layers are the beam pipe, then also the pixels, then also three of strips."""
    thickness, pt = sum(barrel.thickness for barrel in CMS.barrels[:n_layers]), 10.0
    expected = 0.0136 / beta_p(pt) * np.sqrt(thickness) * (1 + 0.038 * np.log(thickness))
    assert scattering_widths(n_layers, pt) == pytest.approx(expected, rel=0.11)


@pytest.mark.parametrize(("pt", "eta", "material"), [(0.2, 0.0, 1.0), (1.0, 1.5, 1.0), (1.0, 0.0, 3.0)])
def test_the_scattering_angle_goes_as_the_root_of_the_material_over_beta_p(pt, eta, material):
    """In the beam pipe. Highland's logarithm stays that of the card's thickness at normal incidence."""
    expected = np.sqrt(material * np.cosh(eta)) * beta_p(10.0) / beta_p(pt * np.cosh(eta))
    ratios = scattering_widths(1, pt, eta, material) / scattering_widths(1, 10.0)
    assert ratios == pytest.approx(expected, rel=4 * np.sqrt(2 / N_MUONS))


@pytest.mark.parametrize("material", [1.0, 3.0])
def test_a_muon_loses_the_energy_of_a_minimum_ionising_particle(material):
    """In silicon that is 1.664 MeV cm^2/g, and a radiation length is 21.82 g/cm^2."""
    _, arrivals = shoot(CMS, np.full(2000, 20.0), 0.0, 0.0, 1, material)
    thickness = material * sum(barrel.thickness for barrel in CMS.barrels)
    assert np.median(np.hypot(20.0, MUON_MASS) - arrivals["energy"]) == pytest.approx(
        1.664e-3 * 21.82 * thickness, rel=0.02
    )


@pytest.mark.parametrize("material", [0.0, 1.0, 3.0])
def test_a_photon_converts_in_nine_sevenths_of_a_radiation_length(material):
    count, energy = 4000, 10.0
    _, arrivals = shoot(CMS, np.full(count, energy), 0.0, 0.0, 0, material)
    survivors = np.sum((arrivals["pdg_id"] == PHOTON) & (arrivals["energy"] == energy))
    thickness = material * sum(barrel.thickness for barrel in CMS.barrels)
    assert stats.binomtest(int(survivors), count, np.exp(-7 / 9 * thickness)).pvalue > 1e-4
