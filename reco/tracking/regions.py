"""Tracking regions: the directions, and the stretch of the beam, in which tracks are looked for."""

import math

import numpy as np

from tagbed.core.tables import Table
from tagbed.detector.card import Card

# Within `half_phi` of an azimuth, between two values of cot(theta), and from within `half_z` of a point on the beam.
REGION = np.dtype([(name, "f8") for name in ("phi", "half_phi", "cot_low", "cot_high", "z", "half_z")])

BEAM_LENGTHS = 4.5  # how far along the beam a collision is looked for, in standard deviations of the beam spot


def whole_tracker(n_events: int, card: Card) -> Table:
    """One region an event that holds every track: regional tracking switched off."""
    rows, steepest = np.zeros(n_events, REGION), math.sinh(card.tracker.eta_max)
    rows["half_phi"], rows["half_z"] = 2 * math.pi, BEAM_LENGTHS * card.beam.length
    rows["cot_low"], rows["cot_high"] = -steepest, steepest
    return Table.per_event(rows)
