"""Refuses a setting that the user changed and that would have no effect."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatch
from typing import Any

from tagbed.core.errors import InputError
from tagbed.production.settings import Settings, dotted, non_defaults

_JET_FILTERS = ("generator.jets", "generator.jet_veto_pt", "generator.extra_jets")
_PARTICLE_FILTERS = ("generator.leptons", "generator.heavy_flavour", "generator.muons")

# Settings that act only once one of some others is set.
_SWITCHED_ON_BY = {
    "generator.lepton_pt_min": ("generator.leptons",),
    "generator.parton_lepton_pt_min": ("generator.parton_leptons",),
    "generator.parton_lepton_eta_max": ("generator.parton_leptons",),
    "generator.heavy_flavour_pt_min": ("generator.heavy_flavour",),
    "generator.muon_pt_min": ("generator.muons",),
    "generator.jet_pt_min": ("generator.jets",),
    "generator.jet_radius": _JET_FILTERS,
    "generator.filter_eta_max": (*_PARTICLE_FILTERS, *_JET_FILTERS),
    "reco.fat_jet_pt_min": ("reco.fat_jets",),
    "trigger.menu": ("trigger.paths",),
    "trigger.tagger": ("trigger.paths",),
}
# Settings of one process.
_OF_PROCESS = {
    "generator.graviton_mass": "graviton_hh",
    "generator.zprime_mass": "zprime_tt",
    "generator.ttbb_pt_min": "ttbb",
    "generator.ttbb_rapidity_max": "ttbb",
    "generator.ttbb_delta_r_min": "ttbb",
}


def check_all_act(changes: Mapping[str, Any], settings: Settings, process: str | None) -> None:
    """For one sample, of a process or of an input file, with these changes by the user and these resolved settings."""
    changed = set(non_defaults(settings))
    if settings.trigger.menu:  # which is listed by its parts
        changed.add("trigger.menu")
    if process == "dijet_muon":
        changed.add("generator.muons")
    for key in sorted(changed & {_without_side(key) for key in dotted(changes)}):
        if key in _SWITCHED_ON_BY and not changed.intersection(_SWITCHED_ON_BY[key]):
            raise InputError(f"{key} has no effect unless you also set {' or '.join(_SWITCHED_ON_BY[key])}")
        if _OF_PROCESS.get(key, process) != process:
            raise InputError(f"{key} acts only on the process {_OF_PROCESS[key]}")
        if key.startswith("trigger.farm."):
            raise InputError(f"{key} acts only in the trigger's scenarios, which model the farm")


def check_not_set(changes: Mapping[str, Any], patterns: Collection[str], reason: str) -> None:
    """Refuse a change, on either side, of a setting that matches one of these patterns, such as "pileup.*"."""
    for key in dotted(changes):
        if any(fnmatch(key, pattern) or fnmatch(_without_side(key), pattern) for pattern in patterns):
            raise InputError(f"{key} cannot be set: {reason}")


def _without_side(key: str) -> str:
    return key.removeprefix("mc.").removeprefix("data.")
