"""A card's layers as one array of surfaces, for kernels."""

from functools import lru_cache

import numpy as np

from tagbed.core.compile import inline
from tagbed.core.tables import Array, Row
from tagbed.detector.card import Card, Layer
from tagbed.detector.material import highland_factor

PASSIVE, PIXEL, STRIP = range(3)

# `position` is a barrel's radius or a disk's |z|; `low` and `high` bound the other coordinate.
_SURFACE = np.dtype(
    [(name, "f8") for name in ("position", "low", "high", "thickness", "thickening", "highland")]
    + [(name, "f8") for name in ("error_u", "error_v", "pitch_u", "pitch_v", "efficiency")]
    + [("sensor", "i4"), ("is_disk", "i4")]
)


def _sensor(layer: Layer) -> tuple[float, ...]:
    return *layer.resolution, *layer.pitch, layer.efficiency, ("none", "pixel", "strip").index(layer.sensor)


@lru_cache(maxsize=8)
def surfaces_of(card: Card) -> Array:
    """The barrels from the inside out, then the disks from the centre out."""
    barrels = [
        (
            b.radius,
            -b.half_length,
            b.half_length,
            b.thickness,
            (b.end_thickness - 1) / b.half_length**2,
            1,
            *_sensor(b),
            0,
        )
        for b in card.barrels
    ]
    rows = np.array(barrels + [(d.z, *d.radii, d.thickness, 0, 1, *_sensor(d), 1) for d in card.disks], _SURFACE)
    # Before a barrel lie the smaller barrels. Before a disk lie the nearer disks, and about the barrels of r < |z|.
    nearer = np.less.outer(rows["position"], rows["position"]) & np.less_equal.outer(rows["is_disk"], rows["is_disk"])
    before = np.sum(rows["thickness"][:, None] * nearer, axis=0)  # not by BLAS, whose bits follow the processor
    rows["highland"] = highland_factor(before, rows["thickness"])
    return rows


@inline
def thickness_at(surface: Row, z: float) -> float:
    """Radiation lengths at normal incidence."""
    return float(surface.thickness * (1.0 + surface.thickening * z * z))


@inline
def shift(point: Row, surface: Row, radius: float, du: float, dv: float) -> None:
    """Move a point at this radius a little within its surface."""
    x, y = np.float64(point.x), np.float64(point.y)
    per_radius = 1.0 / radius
    radial, turn = 1.0 + (dv * per_radius if surface.is_disk else 0.0), du * per_radius
    point.x, point.y = radial * (x - turn * y), radial * (y + turn * x)
    point.z += 0.0 if surface.is_disk else dv
