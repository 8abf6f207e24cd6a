"""Which of the generator's settings can act on another generator's file. The others are refused."""

from math import isclose
from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.schema.collision import OUTGOING
from tagbed.core.tables import Table
from tagbed.formats.hepmc_checks import beam_energies
from tagbed.production.settings import Settings, non_defaults, resolve
from tagbed.sim.settings import TUNE_FACTORS

_OF_SHOWERS = ("tune", *TUNE_FACTORS)  # and so of pileup
# The settings of forced decays, with the PDG codes that each acts on if the file leaves them undecayed.
_OF_DECAYS = {"decays": (6, 23, 24), "forced_taus": (6, 23, 24), "higgs_decays": (25,)}


def _refusal(path: Path, name: str, reason: str) -> InputError:
    return InputError(f"generator.{name} cannot act on {path}: {reason}")


def for_hepmc(path: Path, settings: Settings, particles: Table) -> Settings:
    """The settings, once checked. Only pileup is generated, so only its energy and tune can act.

    Parameters
    ----------
    path
        The file, for the message.
    settings
        With the distortion applied. That of pseudo-data, `realistic`, passes even without pileup.
    particles
        Of the file's first events.
    """
    has_pileup = any(mean > 0 and share > 0 for mean, share in settings.pileup.distribution)
    realistic, beams = non_defaults(resolve(distortion="realistic").generator), beam_energies(particles)
    for name, value in non_defaults(settings.generator).items():
        if name not in ("sqrt_s", *_OF_SHOWERS):
            raise _refusal(path, name, "its collisions are finished, so set that in the generator that made it")
        is_of_file = name == "sqrt_s" and len(beams) and isclose(value, 2.0 * beams[0], rel_tol=1e-3)
        if not (has_pileup or is_of_file or value == realistic.get(name)):
            raise _refusal(path, name, "its collisions are finished, and there is no pileup to act on")
    return settings


def for_les_houches(path: Path, settings: Settings, partons: Table, sqrt_s: float) -> Settings:
    """The settings, once checked, with the file's collision energy. Showers, hadrons and open decays are ours.

    Parameters
    ----------
    path
        The file, for the message.
    settings
        With the distortion applied.
    partons
        Of the file's first events.
    sqrt_s
        The file's collision energy in GeV.
    """
    undecayed = np.abs(partons["pdg_id"][partons["status"] == OUTGOING])
    for name, value in non_defaults(settings.generator).items():
        if name == "sqrt_s":
            if value != sqrt_s:
                raise _refusal(path, name, f"its collisions are at {sqrt_s:g} GeV")
        elif name in _OF_DECAYS:
            if not np.isin(undecayed, _OF_DECAYS[name]).any():
                raise _refusal(path, name, "it leaves no such decay to tagbed")
        elif name not in ("engine", *_OF_SHOWERS):
            raise _refusal(path, name, "its hard process is given, and its events are not filtered")
    try:
        return settings.changed({"generator.sqrt_s": sqrt_s})
    except InputError as error:
        raise InputError(f"cannot shower at the collision energy of {path}, which should be in GeV: {error}") from None
