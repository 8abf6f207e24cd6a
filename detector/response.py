"""The detector stage: particles to hits, cells and stubs."""

from collections.abc import Callable

from tagbed.core.tables import Array, Batch, Table
from tagbed.detector.calorimeter import calorimeter_cells, muon_stubs
from tagbed.detector.card import Card
from tagbed.detector.collisions import PileupPool, visible
from tagbed.detector.conditions import Conditions
from tagbed.detector.hits import digitise
from tagbed.detector.transport import transport


def respond(
    particles: Table,
    pool: PileupPool,
    collisions: Table,
    keys: Callable[[str], Array],
    card: Card,
    conditions: Conditions,
) -> Batch:
    """What the detector records of these collisions. `keys` gives the events' random keys for a named step."""
    trajectories, crossings, arrivals = transport(visible(particles, card), pool, collisions, card, conditions)
    return {
        "hits": digitise(trajectories, crossings, keys("noise"), card, conditions),
        "cells": calorimeter_cells(arrivals, keys("cells"), card),
        "muon_stubs": muon_stubs(arrivals, card),
        "trajectories": trajectories,
        "crossings": crossings,
    }
