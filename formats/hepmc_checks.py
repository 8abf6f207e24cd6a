"""Faults of a well-formed HepMC file that would spoil tagging unseen: wrong units, and decays without a flight."""

from pathlib import Path

import numpy as np

from tagbed.core.errors import InputError
from tagbed.core.schema.collision import DECAYED, FINAL
from tagbed.core.species import PROTON
from tagbed.core.tables import Array, Table
from tagbed.core.units import GeV, TeV, mm

# The LHC's beams have 450 GeV or more and the FCC's would have 50 TeV. A factor of 1000 takes either out of this range.
_BEAM_ENERGIES = 100 * GeV, 100 * TeV

# The hadrons that decay weakly and are common.
_LONG_LIVED = {"b": (511, 521, 531, 5122, 5132, 5232), "c": (411, 421, 431, 4122)}
_B_CTAU = 0.47 * mm  # PDG 2024: 0.455 for the B0, 0.491 for the B+
# Between a right length unit and one that is wrong by 10. With this many decays the mean is known to 20%.
_WRONG_FACTOR, _ENOUGH_DECAYS = 5.0, 50


def beam_energies(particles: Table) -> Array:
    """Of the protons that come from nothing and are not final. Some writers leave placeholders without energy."""
    is_beam = (np.abs(particles["pdg_id"]) == PROTON) & (particles["parent"] < 0) & (particles["status"] != FINAL)
    return np.asarray(particles["energy"][is_beam & (particles["energy"] > 0.0)])


class PhysicsCheck:
    """Shown a file's particles block by block, it refuses the file as soon as they prove a fault."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._hadrons, self._undecayed, self._unmoved = (dict.fromkeys(_LONG_LIVED, 0) for _ in range(3))
        self._b_decays, self._sum_of_log_lengths = 0, 0.0

    def see(self, particles: Table) -> None:
        energies, (least, most) = beam_energies(particles), _BEAM_ENERGIES
        if len(wrong := energies[(energies < least) | (energies > most)]):
            raise InputError(
                f"{self._path} has proton beams of {wrong[0]:.4g} GeV: its unit of momentum is wrong, "
                "so write it again with the right one on its U lines"
            )
        children = np.flatnonzero(particles["parent"] >= 0)
        parents = particles.rows_of(particles["parent"], particles)[children]
        for flavour in _LONG_LIVED:
            self._check_flights(particles, flavour, children, parents)

    def _check_flights(self, particles: Table, flavour: str, children: Array, parents: Array) -> None:
        """A single hadron without a flight may be a generator's slip; most of them are a setting."""
        is_hadron = np.isin(np.abs(particles["pdg_id"]), _LONG_LIVED[flavour])
        has_decayed = is_hadron & (particles["status"] == DECAYED)
        has_decayed[parents[is_hadron[children]]] = False  # a copy of itself, or one that has mixed
        decayed, first = np.unique(parents[has_decayed[parents]], return_index=True)
        hadrons, products = particles.rows[decayed], particles.rows[children[has_decayed[parents]][first]]
        flight = np.linalg.norm([products[axis].astype(float) - hadrons[axis] for axis in "xyz"], axis=0)
        undecayed = np.count_nonzero(is_hadron & (particles["status"] == FINAL))

        self._hadrons[flavour] += len(decayed) + int(undecayed)
        self._undecayed[flavour] += int(undecayed)
        self._unmoved[flavour] += int(np.count_nonzero(flight == 0.0))
        if 2 * self._undecayed[flavour] > self._hadrons[flavour]:
            raise InputError(
                f"{self._path} leaves its {flavour} hadrons undecayed, so their jets cannot be tagged: "
                "let the generator decay all particles with c tau below 10 mm"
            )
        if 2 * self._unmoved[flavour] > self._hadrons[flavour]:
            raise InputError(
                f"{self._path} has {flavour} hadrons that decay without a flight, so their jets cannot be tagged: "
                "write it with the positions of its vertices"
            )
        if flavour == "b":
            self._check_lifetime(hadrons, flight)

    def _check_lifetime(self, hadrons: Array, flight: Array) -> None:
        """The proper length l = flight m / p is exponential, so c tau = exp(mean ln l + Euler's constant)."""
        momentum_squared = hadrons["px"] ** 2 + hadrons["py"] ** 2 + hadrons["pz"] ** 2
        mass_squared = hadrons["energy"] ** 2 - momentum_squared
        usable = (flight > 0.0) & (momentum_squared > 0.0) & (mass_squared > 0.0)
        lengths = flight[usable] * np.sqrt(mass_squared[usable] / momentum_squared[usable])
        self._b_decays += len(lengths)
        self._sum_of_log_lengths += float(np.log(lengths).sum())
        if self._b_decays < _ENOUGH_DECAYS:
            return
        ctau = np.exp(self._sum_of_log_lengths / self._b_decays + np.euler_gamma)
        if not 1.0 / _WRONG_FACTOR < ctau / _B_CTAU < _WRONG_FACTOR:
            raise InputError(
                f"{self._path} has b hadrons with c tau = {ctau:.2g} mm, not {_B_CTAU} mm: its unit of length is "
                "wrong, so write it again with the right one on its U lines"
            )
