"""Masses, lifetimes and charges, from the package `particle`."""

from functools import cache
from threading import Lock

from particle import Particle

_LOCK = Lock()  # the package fills its table on first use, and another thread would find it half full


@cache
def particle_of(pdg_id: int) -> Particle:
    with _LOCK:
        return Particle.from_pdgid(pdg_id)
