"""Arrivals to calorimeter cells and muon stubs. A shower stays in the cell that it enters."""

import math

import numpy as np

from tagbed.core import elementary
from tagbed.core.compile import inline, int64, kernel
from tagbed.core.random import normal, stream, subkey, to_uniform, uniform
from tagbed.core.schema.signals import CELLS, MUON_STUBS
from tagbed.core.species import MUON, PHOTON
from tagbed.core.tables import Array, Row, Table
from tagbed.detector import cell_grid
from tagbed.detector.card import Card

_CELL, _STUB = CELLS.dtype, MUON_STUBS.dtype
_SHOWER_STREAM, _STUB_STREAM = 1, 2

STUB_PRECISION = 0.003  # in eta and phi at infinite momentum; a toy value


@inline
def _smeared(energy: float, variance: float, deviate: float) -> float:
    """Log-normal with this mean and variance, so that it stays positive."""
    width2 = elementary.log(1.0 + variance / (energy * energy))
    return energy * elementary.exp(math.sqrt(width2) * deviate - 0.5 * width2)


@kernel
def _cells(arrivals: Array, offsets: Array, keys: Array, calorimeter: Row) -> tuple[Array, Array]:
    em_grid, hadron_grid = cell_grid.grids(calorimeter)
    rows, starts, n = np.empty(len(arrivals), _CELL), np.zeros(len(offsets), np.int64), 0
    energies = np.zeros(cell_grid.n_cells(calorimeter), np.float32)
    for event in range(len(keys)):
        own, n_touched = arrivals[offsets[event] : offsets[event + 1]], 0
        touched, points = np.empty(len(own), _CELL), np.empty((3, len(own)))
        for i in range(len(own)):
            points[0, i], points[1, i], points[2, i] = own[i].x, own[i].y, own[i].z
        cell_grid.to_directions(points)
        etas, phis = points[0], points[1]
        for i in range(len(own)):
            species, forward = abs(own[i].pdg_id), abs(etas[i]) > calorimeter.forward_eta
            if species == MUON or not abs(etas[i]) < calorimeter.eta_max:
                continue
            early = to_uniform(subkey(own[i].key, _SHOWER_STREAM)) < calorimeter.early_showers
            grid = em_grid if (not forward) & ((species <= PHOTON) | early) else hadron_grid
            row, column = cell_grid.locate(grid, etas[i], phis[i])
            row, column = row & ~int64(forward), column & ~int64(forward)  # forward towers join two by two
            cell, size, middle = touched[n_touched], 2.0 * math.pi / grid[2], 0.5 + 0.5 * forward
            cell.cell = cell_grid.cell_at(grid, row, column)
            cell.eta, cell.phi = (row + middle - 0.5 * grid[1]) * size, (column + middle) * size - math.pi
            n_touched += energies[cell.cell] == 0.0
            energies[cell.cell] += own[i].energy
        measured, noise, thresholds = points[0], points[1], points[2]
        for i in range(n_touched):
            measured[i], noise[i] = energies[touched[i].cell], normal(stream(subkey(keys[event], touched[i].cell)))
            energies[touched[i].cell] = 0.0
        for i in range(n_touched):
            hadronic = touched[i].cell >= hadron_grid[0]
            measured[i] = _smeared(measured[i], cell_grid.variance(calorimeter, measured[i], hadronic), noise[i])
            growth = elementary.exp(np.float64(touched[i].eta))
            least_pt = calorimeter.hadron_threshold if hadronic else calorimeter.em_threshold
            thresholds[i] = 0.5 * (growth + 1.0 / growth) * least_pt
        for i in range(n_touched):
            rows[n] = touched[i]
            rows[n].energy = measured[i]
            n += measured[i] > thresholds[i]
        starts[event + 1] = n
    return rows[:n], starts


@kernel
def _stubs(arrivals: Array, offsets: Array, muons: Row) -> tuple[Array, Array]:
    rows, starts, n = np.empty(len(arrivals), _STUB), np.zeros(len(offsets), np.int64), 0
    for event in range(len(offsets) - 1):
        for arrival in arrivals[offsets[event] : offsets[event + 1]]:
            if (arrival.energy > muons.p_min) & (arrival.charge != 0) & (abs(arrival.pdg_id) >= MUON):
                rng = stream(subkey(arrival.key, _STUB_STREAM))
                if uniform(rng) < (muons.efficiency if abs(arrival.pdg_id) == MUON else muons.punch_through):
                    eta, phi = cell_grid.eta_phi(np.float64(arrival.x), np.float64(arrival.y), np.float64(arrival.z))
                    width = math.hypot(muons.scattering / arrival.energy, STUB_PRECISION)
                    rows[n].eta, rows[n].phi = eta + width * normal(rng), phi + width * normal(rng)
                    rows[n].pt = arrival.pt * math.exp(muons.pt_resolution * normal(rng))
                    n += abs(eta) < muons.eta_max
        starts[event + 1] = n
    return rows[:n].copy(), starts


def calorimeter_cells(arrivals: Table, keys: Array, card: Card) -> Table:
    return Table(*_cells(arrivals.rows, arrivals.offsets, keys, card.calorimeter.record()))


def muon_stubs(arrivals: Table, card: Card) -> Table:
    """Of muons, and of hadrons that punch through."""
    return Table(*_stubs(arrivals.rows, arrivals.offsets, card.muons.record()))
