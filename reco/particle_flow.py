"""Particle flow: tracks, cells and muon stubs combined into one list of candidates (CMS section 2).

A track matched to a stub is a muon, and one matched to an electromagnetic shower of its own energy is an electron.
Other tracks are charged hadrons, whose momenta are taken out of the towers that they enter. Neutral hadrons are the
towers' significant excess, and photons the remaining electromagnetic cells.
"""

import math

import numpy as np

from tagbed.core import elementary, helix, kinematics
from tagbed.core.compile import boolean, inline, kernel, step
from tagbed.core.helix import Path
from tagbed.core.species import ELECTRON, MUON, PION, PION_MASS
from tagbed.core.tables import Array, Row, Table
from tagbed.detector import cell_grid
from tagbed.detector.calorimeter import STUB_PRECISION
from tagbed.detector.card import Card
from tagbed.detector.cell_grid import Grid
from tagbed.reco import perigee

# The first candidates of an event are its tracks, in their order. `energy` is 0 where the calorimeter measures a
# track's particle better: the track then counts for tagging, but adds no momentum.
CANDIDATE = np.dtype(
    [(name, "f8") for name in ("energy", "px", "py", "pz")]
    + [(name, "f4") for name in ("pt", "eta", "phi")]
    + [("species", "i2"), ("vertex", "i2")]
)

LEPTON_PT_MIN = 2.0  # GeV, of soft leptons in CMS section 4.4
_STUB_CHI2 = 16.0  # for three degrees of freedom: 99.9% of muons
# Toy values, with which about 70% of top quarks' central electrons are found and isolated.
_E_OVER_P = (0.75, 1.5)
_MAX_HADRONIC_SHARE = 0.15
_MAX_RADIATION_CELLS = 10
_CLEAN_SHOWER = 15.0  # GeV; above it, a shower with nothing behind it may exceed the track by any factor
# Toy values. A tower must exceed its tracks by _EXCESS standard errors. A track that exceeds its tower by _DEFICIT is
# not believed if its relative error is above _POOR_TRACK, or its strip hits are fewer than _SHORT_TRACK.
_EXCESS, _DEFICIT, _POOR_TRACK, _SHORT_TRACK = 1.0, 2.5, 0.03, 5


@inline
def _set_candidate(row: Row, pt: float, eta: float, sinh: float, phi: float, mass: float) -> None:
    sinc, cos = elementary.sinc_cos(0.5 * phi)
    row.px, row.py, row.pz = pt * (2.0 * cos * cos - 1.0), pt * phi * sinc * cos, pt * sinh
    row.energy, row.pt, row.eta, row.phi = math.sqrt(pt * pt * (1.0 + sinh * sinh) + mass * mass), pt, eta, phi


@inline
def _set_charged(row: Row, track: Row) -> None:
    f = np.float64
    _set_candidate(row, f(track.pt), f(track.eta), f(track.cot_theta), f(track.phi), PION_MASS)
    row.species, row.vertex = PION, track.vertex


@inline
def _set_neutral(row: Row, cell: Row, energy: float, vertex_z: float, calorimeter: Row) -> None:
    """A massless candidate that points from the primary vertex to a cell."""
    growth = elementary.exp(np.float64(cell.eta))
    sinh = 0.5 * (growth - 1.0 / growth)
    sinh -= vertex_z * max(1.0 / calorimeter.radius, abs(sinh) / calorimeter.half_length)
    _set_candidate(
        row, energy / math.sqrt(1.0 + sinh * sinh), elementary.arcsinh(sinh), sinh, np.float64(cell.phi), 0.0
    )
    row.species, row.vertex = 0, -1


@step
def _match_muons(candidates: Array, tracks: Array, faces: Array, stubs: Array, muons: Row) -> None:
    for stub in stubs:
        best, least = -1, _STUB_CHI2
        for i in range(len(tracks)):
            if tracks[i].pt > 0.3 * stub.pt and abs(faces[0, i] - stub.eta) < 0.3:
                width2 = (muons.scattering / candidates[i].energy) ** 2 + STUB_PRECISION**2
                chi2 = (
                    kinematics.delta_r2(faces[0, i], faces[1, i], np.float64(stub.eta), np.float64(stub.phi)) / width2
                )
                chi2 += math.log(stub.pt / tracks[i].pt) ** 2 / (
                    muons.pt_resolution**2 + (perigee.pt_error(tracks[i]) / tracks[i].pt) ** 2
                )
                if chi2 < least:
                    best, least = i, chi2
        if best >= 0:
            candidates[best].species = MUON


@step
def _shower_energy(
    energies: Array, grid: Grid, rows: tuple[int, int], column: int, count: int, direction: int, take: bool
) -> float:
    total = 0.0
    for row in range(rows[0], rows[1] + 1):
        for k in range(count):
            cell = cell_grid.cell_at(grid, row, column + direction * k)
            total += energies[cell]
            energies[cell] *= not take
    return total


@step
def _electron_energy(track: Row, path: Path, eta: float, phi: float, energies: Array, calorimeter: Row) -> float:
    """The energy of the track's shower, which is then used up; 0 unless it looks like an electron's.

    The shower is a strip in phi, from where radiated photons land to just beyond where the track does.
    """
    em_grid, hadron_grid = cell_grid.grids(calorimeter)
    size, p = 2.0 * math.pi / em_grid[2], track.pt * math.sqrt(1.0 + path[5] * path[5])
    straight = helix.to_envelope((*path[:6], 0.0), calorimeter.radius, calorimeter.half_length)
    photon_eta, photon_phi = cell_grid.eta_phi(straight[0], straight[1], straight[2])
    bent = abs(kinematics.delta_phi(phi, photon_phi))
    beyond = min(1 + int(bent / size), 3)
    direction, count = -1 if path[6] > 0.0 else 1, min(int(bent / size) + beyond + 3, _MAX_RADIATION_CELLS)
    rows = (
        cell_grid.locate(em_grid, min(eta, photon_eta) - 0.2 * size, phi)[0],
        cell_grid.locate(em_grid, max(eta, photon_eta) + 0.2 * size, phi)[0],
    )
    column = cell_grid.locate(em_grid, eta, phi)[1] - direction * beyond
    energy = _shower_energy(energies, em_grid, rows, column, count, direction, boolean(False))
    hadronic = energies[cell_grid.cell_at(hadron_grid, *cell_grid.locate(hadron_grid, eta, phi))]
    highest = math.inf if hadronic == 0.0 and energy > _CLEAN_SHOWER else _E_OVER_P[1]  # early radiation lowers p
    lowest = _E_OVER_P[0] - 2.0 * min(perigee.pt_error(track) / track.pt, 0.2)
    if not (lowest * p < energy < highest * p and hadronic < _MAX_HADRONIC_SHARE * energy):
        return 0.0
    return _shower_energy(energies, em_grid, rows, column, count, direction, boolean(True))


@inline
def _linked_tower(energies: Array, grid: Grid, eta: float, phi: float) -> int:
    """The tower that a track enters or, if that is empty, the fullest of the three beside its nearest corner."""
    row, column = cell_grid.locate(grid, eta, phi)
    best = cell_grid.cell_at(grid, row, column)
    if energies[best] == 0.0:
        per_angle = grid[2] / (2.0 * math.pi)
        near_row = row + (1 if eta * per_angle + 0.5 * grid[1] - row > 0.5 else -1)
        near_column = column + (1 if (phi + math.pi) * per_angle - column > 0.5 else -1)
        for other in (
            cell_grid.cell_at(grid, near_row, column),
            cell_grid.cell_at(grid, row, near_column),
            cell_grid.cell_at(grid, near_row, near_column),
        ):
            best = other if energies[other] > energies[best] else best
    return best


@step
def _link_tracks(
    candidates: Array, tracks: Array, faces: Array, towers: Array, energies: Array, expected: Array, calorimeter: Row
) -> None:
    hadron_grid = cell_grid.grids(calorimeter)[1]
    for i in range(len(tracks)):
        track, row = tracks[i], candidates[i]
        towers[i] = 0
        if row.species == MUON:
            continue
        if track.pt > LEPTON_PT_MIN and track.n_pixel_hits >= 2:
            energy = _electron_energy(track, perigee.path_of(track), faces[0, i], faces[1, i], energies, calorimeter)
            if energy > 0.0:
                sinh = np.float64(track.cot_theta)
                _set_candidate(
                    row, energy / math.sqrt(1.0 + sinh * sinh), np.float64(track.eta), sinh, np.float64(track.phi), 0.0
                )
                row.species = ELECTRON
                continue
        towers[i] = _linked_tower(energies, hadron_grid, faces[0, i], faces[1, i])
        precision, variance = perigee.pt_error(track) / track.pt, cell_grid.variance(calorimeter, row.energy, True)
        unseen = row.energy - energies[towers[i]] > _DEFICIT * math.sqrt(variance) and (
            precision > _POOR_TRACK or track.n_strip_hits < _SHORT_TRACK
        )
        if unseen or (precision * row.energy) ** 2 > variance:
            row.energy = 0.0
        expected[towers[i]] += row.energy


@kernel
def _particle_flow(
    tracks: Array, track_offsets: Array, cells: Array, cell_offsets: Array, stubs: Array, stub_offsets: Array,
    vertex_z: Array, calorimeter: Row, muons: Row,
) -> tuple[Array, Array]:  # fmt: skip
    rows, starts = np.empty(len(tracks) + len(cells), CANDIDATE), np.zeros(len(track_offsets), np.int64)
    energies = np.zeros(cell_grid.n_cells(calorimeter), np.float32)
    expected = np.zeros(len(energies), np.float32)
    for event in range(len(vertex_z)):
        own, own_cells = (
            tracks[track_offsets[event] : track_offsets[event + 1]],
            cells[cell_offsets[event] : cell_offsets[event + 1]],
        )
        candidates, faces, towers = rows[starts[event] :], np.empty((3, len(own))), np.empty(len(own), np.int64)
        for cell in own_cells:
            energies[cell.cell] = cell.energy
        for i in range(len(own)):
            _set_charged(candidates[i], own[i])
            at = helix.to_envelope(perigee.path_of(own[i]), calorimeter.radius, calorimeter.half_length)
            faces[0, i], faces[1, i], faces[2, i] = at[:3]
        cell_grid.to_directions(faces)
        _match_muons(candidates, own, faces, stubs[stub_offsets[event] : stub_offsets[event + 1]], muons)
        _link_tracks(candidates, own, faces, towers, energies, expected, calorimeter)

        n = len(own)
        for cell in own_cells:
            charged = np.float64(expected[cell.cell])
            excess = energies[cell.cell] - charged
            _set_neutral(candidates[n], cell, excess, vertex_z[event], calorimeter)
            n += excess > _EXCESS * math.sqrt(cell_grid.variance(calorimeter, charged, True))
            energies[cell.cell] = 0.0
        for tower in towers:
            expected[tower] = 0.0
        starts[event + 1] = starts[event] + n
    return rows[: starts[-1]], starts


def particle_flow(tracks: Table, cells: Table, stubs: Table, primaries: Array, card: Card) -> Table:
    return Table(
        *_particle_flow(
            tracks.rows, tracks.offsets, cells.rows, cells.offsets, stubs.rows, stubs.offsets,
            primaries["z"].astype(np.float64), card.calorimeter.record(), card.muons.record(),
        )
    )  # fmt: skip


@kernel
def _cell_candidates(cells: Array, offsets: Array, vertex_z: Array, calorimeter: Row) -> Array:
    rows = np.empty(len(cells), CANDIDATE)
    for event in range(len(vertex_z)):
        for i in range(offsets[event], offsets[event + 1]):
            _set_neutral(rows[i], cells[i], np.float64(cells[i].energy), vertex_z[event], calorimeter)
    return rows


def cell_candidates(cells: Table, primaries: Array, card: Card) -> Table:
    """Every cell as a candidate, for calorimeter jets."""
    rows = _cell_candidates(cells.rows, cells.offsets, primaries["z"].astype(np.float64), card.calorimeter.record())
    return Table(rows, cells.offsets)


@kernel
def _track_candidates(tracks: Array) -> Array:
    rows = np.empty(len(tracks), CANDIDATE)
    for i in range(len(tracks)):
        _set_charged(rows[i], tracks[i])
    return rows


def track_candidates(tracks: Table) -> Table:
    """Every track as a pion, for track jets."""
    return Table(_track_candidates(tracks.rows), tracks.offsets)
