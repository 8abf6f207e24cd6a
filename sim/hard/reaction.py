"""What the sampler needs to know of a partonic reaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tagbed.core.tables import Array

# Colour lines as pairs (leg with the colour, leg with the anticolour), all legs counted as outgoing.
Flow = tuple[tuple[int, int], ...]


class Channel(NamedTuple):
    """One assignment of flavours and colours to the legs, the incoming pair first.

    Its squared amplitude is `factor` times row `term` of the reaction's terms. The channel with the beams exchanged
    is implied.
    """

    pdg_ids: tuple[int, ...]
    flow: Flow
    term: int
    factor: float = 1.0

    def conjugate(self) -> "Channel":
        """The channel with antiparticles for particles. At tree level CP gives it the same squared amplitude."""
        pdg_ids = tuple(pdg_id if pdg_id in (21, 22, 23, 25) else -pdg_id for pdg_id in self.pdg_ids)
        return self._replace(pdg_ids=pdg_ids, flow=tuple((end, start) for start, end in self.flow))


class System(NamedTuple):
    """One side of the scatter: a single leg, or a pair whose invariant mass is sampled."""

    first: float  # mass of the first leg
    second: float = -1.0  # mass of the second leg; negative for none
    low: float = 0.0  # least mass of the pair, above its threshold
    pole: float = 0.0  # the mass and width of a peak to sample; without one the mass is sampled in its logarithm
    width: float = 0.0


@dataclass(frozen=True)
class Reaction:
    """Channels that share their phase space: two partons scatter into two systems."""

    systems: tuple[System, System]
    terms: Callable[[Array], Array]  # momenta [point, leg, 4] -> averaged |M|^2 for g_s = 1, as [term, point]
    channels: Sequence[Channel]
    alpha_s_power: int
    pt_hat_min: float = 0.0  # the default of that setting; above 0 where the cross section needs a cut
    s_channel: tuple[float, float] = (0.0, 0.0)  # mass and width of a resonance that both systems come from
    pair_parent: int = 0  # 23 or 24 if the first system is the lepton pair of that boson
    scale: float = 0.0  # a fixed scale in GeV, where the transverse masses are no fair measure
    cuts: Callable[[Array], Array] | None = None  # momenta -> mask
