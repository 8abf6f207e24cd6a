"""The detector stage: particles to hits, cells and stubs."""

from collections.abc import Callable

from tagbed.core.tables import Array, Batch, Table
from tagbed.detector.calorimeter import calorimeter_cells, muon_stubs
from tagbed.detector.card import Card
from tagbed.detector.collisions import visible
from tagbed.detector.conditions import Conditions
from tagbed.detector.hits import measure_hits
from tagbed.detector.pixels import read_out
from tagbed.detector.transport import transport


def traces(particles: Table, collisions: Table, card: Card, conditions: Conditions) -> Batch:
    """What each collision alone leaves in the detector."""
    trajectories, crossings, arrivals = transport(visible(particles, card), collisions, card, conditions)
    hits = measure_hits(trajectories, crossings, card, conditions)
    return {"trajectories": trajectories, "crossings": crossings, "hits": hits, "arrivals": arrivals}


def respond(left: Batch, keys: Callable[[str], Array], card: Card, conditions: Conditions) -> Batch:
    """What the detector records of a crossing's traces. `keys` gives the events' random keys for a named step."""
    return {
        "hits": read_out(left["hits"], left["crossings"], keys("pixels"), card, conditions),
        "cells": calorimeter_cells(left["arrivals"], keys("cells"), card),
        "muon_stubs": muon_stubs(left["arrivals"], card),
        "trajectories": left["trajectories"],
        "crossings": left["crossings"],
    }
