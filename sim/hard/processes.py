"""The hard processes by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tagbed.sim.hard import qcd
from tagbed.sim.hard.reaction import Reaction
from tagbed.sim.hard.settings import HardSettings


@dataclass(frozen=True)
class Process:
    description: str
    reactions: Callable[[HardSettings], list[Reaction]]
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for the settings that users leave at "all"


def _ttbar(settings: HardSettings) -> list[Reaction]:
    return [qcd.top_pair(settings.top_mass, 1.61)]


CATALOGUE = {
    "dijet": Process("two-to-two QCD with five quark flavours", lambda _: [qcd.dijet()]),
    "ttbar": Process("top-quark pairs, all decays", _ttbar),
    "ttbar_dilepton": Process("top-quark pairs with two leptons", _ttbar, {"decays": "dilepton"}),
    "ttbar_semileptonic": Process("top-quark pairs with one lepton", _ttbar, {"decays": "semileptonic"}),
}
