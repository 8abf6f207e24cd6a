"""Masses, lifetimes and charges, from the package `particle`."""

from functools import cache
from importlib.resources import files
from threading import Lock

from particle import Particle

_LOCK = Lock()  # another thread would find the table half full


class _WithoutNuclei(Particle):
    """Has a table of its own. Nuclei are nine tenths of the package's, and of the time that it takes to load."""


@cache
def _table() -> type[Particle]:
    tables = (file for file in files("particle.data").iterdir() if file.name.startswith("particle20"))
    _WithoutNuclei.load_table(max(tables, key=lambda file: file.name))
    return _WithoutNuclei


@cache
def particle_of(pdg_id: int) -> Particle:
    with _LOCK:
        return _table().from_pdgid(pdg_id)
