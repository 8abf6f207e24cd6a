"""The first level: jets, electrons, muons and missing momentum from trigger towers and muon stubs.

A trigger tower is a hadronic tower with the electromagnetic cells before it, in steps of 0.5 GeV of transverse
energy. L1 has no tracks, so its electrons include photons. Thresholds and sizes are toy values.
"""

import math

import numpy as np

from tagbed.core.compile import int64, kernel, step
from tagbed.core.tables import Array, Row, Table
from tagbed.detector import cell_grid
from tagbed.detector.card import Card
from tagbed.reco.jet_energy import shipped_fits
from tagbed.trigger.objects import as_objects, joined, vector_sum

_QUANTUM = 0.5  # GeV
_JET_RADIUS, _JET_SEED, _JET_PT_MIN = 0.4, 3.0, 10.0
_ELECTRON_SEED, _MAX_HADRONIC_SHARE = 4.0, 0.15
_STRIP = 3  # towers across each of the four strips beside a jet
_MET_ETA = 3.0

_TOWER = np.dtype([(name, "f4") for name in ("pt", "eta", "phi", "jet", "electron", "isolation")])


@step
def _sum(towers: Array, row: int, column: int, rows: tuple[int, int], columns: tuple[int, int]) -> float:
    """Over a rectangle of towers, given by inclusive offsets from one."""
    total = 0.0
    for i in range(max(row + rows[0], 0), min(row + rows[1] + 1, len(towers))):
        for j in range(column + columns[0], column + columns[1] + 1):
            total += towers[i, j - towers.shape[1] if j >= towers.shape[1] else j]
    return total


@step
def _is_peak(towers: Array, row: int, column: int, half: int) -> bool:
    """Whether a tower is the fullest in the square around it; of equal ones, the first is."""
    for i in range(max(row - half, 0), min(row + half + 1, len(towers))):
        for j in range(column - half, column + half + 1):
            other = towers[i, j - towers.shape[1] if j >= towers.shape[1] else j]
            if other > towers[row, column] or (other == towers[row, column] and (i, j) < (row, column)):
                return False
    return True


@step
def _jet_energy(towers: Array, row: int, column: int, half: int) -> float:
    """A square of towers, less the pileup that the three emptiest of the four strips beside it show."""
    inside, before, after = (-half, half), (-half - _STRIP, -half - 1), (half + 1, half + _STRIP)
    strips = (
        _sum(towers, row, column, before, inside),
        _sum(towers, row, column, after, inside),
        _sum(towers, row, column, inside, before),
        _sum(towers, row, column, inside, after),
    )
    pileup = (sum(strips) - max(strips)) * (2 * half + 1) / (3 * _STRIP)
    return _sum(towers, row, column, inside, inside) - pileup


@step
def _describe_electron(tower: Row, em: Array, total: Array, row: int, column: int) -> None:
    """Three towers along phi, where radiation lands, if little of their energy is hadronic."""
    energy = _sum(em, row, column, (0, 0), (-1, 1))
    if total[row, column] - em[row, column] < _MAX_HADRONIC_SHARE * energy:
        tower.electron, tower.isolation = energy, _sum(total, row, column, (-2, 2), (-2, 2)) / energy - 1.0


@kernel
def _towers(cells: Array, offsets: Array, calorimeter: Row) -> tuple[Array, Array]:
    """The towers that hold energy, each with that of the jet and the electron that it seeds, or 0."""
    grid = cell_grid.grids(calorimeter)[1]
    size, found, starts, n = 2.0 * math.pi / grid[2], np.zeros(len(cells), _TOWER), np.zeros(len(offsets), np.int64), 0
    total, em, half = np.zeros(grid[1:]), np.zeros(grid[1:]), int(_JET_RADIUS / size)
    places = np.empty((len(cells), 2), np.int64)
    for event in range(len(offsets) - 1):
        for cell in cells[offsets[event] : offsets[event + 1]]:
            row, column = cell_grid.locate(grid, np.float64(cell.eta), np.float64(cell.phi))
            places[n, 0], places[n, 1], energy = row, column, cell.energy / math.cosh(cell.eta)
            n += total[row, column] == 0.0
            total[row, column] += energy
            em[row, column] += energy if cell.cell < grid[0] else 0.0
        own = range(starts[event], n)
        for i in own:
            row, column = places[i, 0], places[i, 1]
            total[row, column] = _QUANTUM * int(total[row, column] / _QUANTUM + 0.5)
            em[row, column] = _QUANTUM * int(em[row, column] / _QUANTUM + 0.5)
        for i in own:
            tower, row, column = found[i], places[i, 0], places[i, 1]
            tower.pt = total[row, column]
            tower.eta, tower.phi = (row + 0.5 - 0.5 * grid[1]) * size, (column + 0.5) * size - math.pi
            if tower.pt >= _JET_SEED and _is_peak(total, row, column, half):
                tower.jet = _jet_energy(total, row, column, half)
            if em[row, column] >= _ELECTRON_SEED and _is_peak(em, row, column, int64(1)):
                _describe_electron(tower, em, total, row, column)
        for i in own:
            total[places[i, 0], places[i, 1]] = em[places[i, 0], places[i, 1]] = 0.0
        starts[event + 1] = n
    return found[:n], starts


def _falling(objects: Table, keep: Array) -> Table:
    objects.rows["pt"] = _QUANTUM * np.round(objects["pt"] / _QUANTUM)
    order = objects.sorted_within_events(-objects["pt"], keep)
    return Table(objects.rows.take(objects.rows_of(order.rows, order)), order.offsets)


def l1_objects(cells: Table, stubs: Table, card: Card) -> Table:
    """Rows of "trigger_objects". Jets get the response correction of calorimeter jets."""
    towers = Table(*_towers(cells.rows, cells.offsets, card.calorimeter.record()))
    seeds, showers = towers.where(towers["jet"] > 0), towers.where(towers["electron"] > 0)
    factor = shipped_fits(card.base, "calorimeter")[0].factor(seeds["jet"], seeds["eta"])
    jets = as_objects("l1_jets", seeds, pt=seeds["jet"] * factor, isolation=np.zeros(len(seeds)))
    electrons = as_objects("l1_electrons", showers, pt=showers["electron"])
    return joined(
        [
            _falling(jets, jets["pt"] > _JET_PT_MIN),
            _falling(electrons, np.abs(electrons["eta"]) < card.tracker.eta_max),
            _falling(as_objects("l1_muons", stubs), np.ones(len(stubs), bool)),
            as_objects("l1_met", vector_sum(towers.where(np.abs(towers["eta"]) < _MET_ETA))),
        ]
    )
