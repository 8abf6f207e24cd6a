"""Pythia 8 in this process, with the Monash tune (Bierlich et al., SciPost Phys. Codebases 8 (2022)).

Our hard events reach it through the Les Houches interface, so every process, forced decay and bias works with it.
It is seeded anew for each collision.
"""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.schema.collision import DECAYED, FINAL, INCOMING
from tagbed.core.tables import Array, Table, offsets_of
from tagbed.formats.records import Record, particles_of
from tagbed.sim.hadrons.tables import STABLE_CTAU

_COMMON = ("Print:quiet = on", "ParticleDecays:limitTau0 = on", f"ParticleDecays:tau0Max = {STABLE_CTAU}")
_SEEDS = 900_000_000  # Pythia's largest
_TRIES = 20
_PROTON, _GIVEN_UNIT_WEIGHTS = 2212, 3
_FIRST_HADRON_STATUS = 81

_lock = threading.Lock()


def _module() -> Any:
    try:
        import pythia8mc
    except ImportError:
        raise InputError('generator.engine = "pythia" needs Pythia: pip install "tagbed[pythia]"') from None
    return pythia8mc


def start(commands: Sequence[str], source: Any = None) -> Any:
    """An initialised Pythia that leaves the same species undecayed as we do."""
    pythia = _module().Pythia("", False)
    if source is not None:
        pythia.setLHAupPtr(source)
    if not (all(pythia.readString(command) for command in (*_COMMON, *commands)) and pythia.init()):
        raise InputError(f"Pythia cannot start with {'; '.join(commands)}")
    return pythia


def read_event(pythia: Any) -> Array:
    """The current event, without its first line, which stands for the whole."""
    entries = [
        (p.id(), p.status(), p.mother1(), p.px(), p.py(), p.pz(), p.e(), p.xProd(), p.yProd(), p.zProd())
        for p in pythia.event.particles()
    ]
    return np.array(entries[1:])


def particles_from(events: Sequence[Array]) -> Table:
    """The "particles" table. Partons and resonances keep the size of Pythia's status."""
    entries = np.concatenate([np.zeros((0, 10)), *events])
    pdg_id, status, mother = entries[:, :3].T.astype(np.int64)
    # Of the copies of a tau that a shower leaves, the last is the one that decays.
    offsets = offsets_of(np.array([len(event) for event in events], np.int64))
    decayed = -status >= _FIRST_HADRON_STATUS
    decayed[(np.repeat(offsets[:-1], np.diff(offsets)) + mother - 1)[np.isin(np.abs(status), range(91, 95))]] = True
    status = np.where(status > 0, FINAL, np.where(decayed, DECAYED, -status))
    record = Record(offsets, pdg_id, status, mother - 1, entries[:, 3:7], entries[:, 7:])
    return particles_of(record, np.ones(len(events)), np.ones(len(events)))


@lru_cache(maxsize=4)
def _minimum_bias(sqrt_s: float) -> Any:
    return start([f"Beams:eCM = {sqrt_s}", "SoftQCD:inelastic = on"])


@lru_cache(maxsize=4)
def _showers(sqrt_s: float, power: bool) -> tuple[Any, Any]:
    """Pythia, and the source whose `partons` it takes for its next event."""

    class Source(_module().LHAup):  # type: ignore[misc]
        partons: Array

        def setInit(self) -> bool:
            self.setBeamA(_PROTON, 0.5 * sqrt_s)
            self.setBeamB(_PROTON, 0.5 * sqrt_s)
            self.setStrategy(_GIVEN_UNIT_WEIGHTS)
            self.addProcess(1)
            return True

        def setEvent(self, _process: int = 0) -> bool:
            self.setProcess(1, 1.0, self.partons["scale"][0])
            for row in self.partons:
                mothers = (
                    (0, 0) if row["status"] == INCOMING else (1, 2) if row["parent"] < 0 else (row["parent"] + 1, 0)
                )
                colours = (line + 100 if line else 0 for line in (row["colour"], row["anticolour"]))
                momentum = (row[name] for name in ("px", "py", "pz", "energy", "mass"))
                self.addParticle(row["pdg_id"], row["status"], *mothers, *colours, *momentum)
            return True

    source = Source()
    return start(["Beams:frameType = 5", f"SpaceShower:pTmaxMatch = {int(not power)}"], source), source


def pythia_particles(partons: Table, keys: Array, sqrt_s: float, power: bool) -> Table:
    """A whole collision for each hard process, or minimum bias if there are no partons.

    Without `power`, initial-state radiation stays below each event's scale.
    """
    events = []
    with _lock:
        pythia, source = _showers(sqrt_s, power) if len(partons) else (_minimum_bias(sqrt_s), None)
        for n, key in enumerate(keys.tolist()):
            if source is not None:
                source.partons = partons.rows[partons.offsets[n] : partons.offsets[n + 1]]
            pythia.rndm.init(1 + key % _SEEDS)
            if not any(pythia.next() for _ in range(_TRIES)):
                raise InputError(f"Pythia failed {_TRIES} times to complete a collision")
            events.append(read_event(pythia))
    return particles_from(events)
