"""The numbering of calorimeter cells: a fine electromagnetic grid, then hadronic towers, both square in eta and phi."""

import math

from tagbed.core import elementary
from tagbed.core.compile import inline, step
from tagbed.core.tables import Array, Row

Grid = tuple[int, int, int]  # its first cell, its rows in eta, and its columns in phi


@inline
def grids(calorimeter: Row) -> tuple[Grid, Grid]:
    """The electromagnetic and the hadronic grid."""
    columns, fine = int(calorimeter.n_towers), int(calorimeter.em_cells)
    rows = 4 * (int(calorimeter.eta_max * columns / (4.0 * math.pi)) + 2)
    return (0, rows * fine, columns * fine), (rows * columns * fine * fine, rows, columns)


@inline
def n_cells(calorimeter: Row) -> int:
    first, rows, columns = grids(calorimeter)[1]
    return first + rows * columns


@inline
def eta_phi(x: float, y: float, z: float) -> tuple[float, float]:
    """The direction of a point from the detector's centre."""
    return elementary.arcsinh(z / math.sqrt(x * x + y * y)), elementary.arctan2(y, x)


@step
def to_directions(points: Array) -> None:
    """Turn the rows x, y and z of an array into eta and phi in the first two."""
    xs, ys, zs = points[0], points[1], points[2]
    for i in range(len(xs)):
        xs[i], ys[i] = eta_phi(xs[i], ys[i], zs[i])


@inline
def locate(grid: Grid, eta: float, phi: float) -> tuple[int, int]:
    """The row and column; there is always a further row on either side."""
    _, rows, columns = grid
    per_angle = columns / (2.0 * math.pi)
    row = int(min(max(eta * per_angle + 0.5 * rows, 1.0), rows - 2.0))
    return row, min(int((phi + math.pi) * per_angle), columns - 1)


@inline
def cell_at(grid: Grid, row: int, column: int) -> int:
    """The cell's number; the column may be up to one turn out of range."""
    first, _, columns = grid
    return (
        first + row * columns + (column + columns if column < 0 else column - columns if column >= columns else column)
    )


@inline
def variance(calorimeter: Row, energy: float, hadronic: bool) -> float:
    """Of a measured energy."""
    if hadronic:
        return float(calorimeter.hadron_stochastic**2 * energy + (calorimeter.hadron_constant * energy) ** 2)
    return float(calorimeter.em_stochastic**2 * energy + (calorimeter.em_constant * energy) ** 2)
