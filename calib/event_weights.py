"""The other direction: from a file of scale factors to the weights that correct simulated events."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, Self

import correctionlib
import numpy as np

from tagbed.calib.method import in_intervals, share
from tagbed.calib.samples import FLAVOURS, Simulation
from tagbed.calib.selections import JET_PT
from tagbed.core.errors import InputError, choose
from tagbed.core.tables import Array, Table, offsets_of
from tagbed.formats.scale_factors import MAX_ABS_ETA


@dataclass(frozen=True)
class JetWeights:
    per_jet: Array
    offsets: Array

    @property
    def per_event(self) -> Array:
        """The product over each event's jets."""
        counts = np.diff(self.offsets)
        weights = np.ones(len(counts))
        np.multiply.at(weights, np.repeat(np.arange(len(counts)), counts), self.per_jet)
        return weights


@dataclass(frozen=True)
class ScaleFactors:
    """One tagger's corrections in a correctionlib file.

    Jets are a `Simulation`, or the `jets` of awkward events: with pt, eta, flavour and the tagger's score. Those
    below 20 GeV, outside the tracker or of another flavour than `flavours` have the weight 1.
    """

    corrections: Any
    tagger: str
    flavours: tuple[str, ...]

    @classmethod
    def load(cls, path: str | PathLike[str], tagger: str, flavours: Sequence[str] = tuple(FLAVOURS)) -> Self:
        try:
            corrections = correctionlib.CorrectionSet.from_file(fspath(path))
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"cannot read {path} as correctionlib JSON: {error}") from None
        return cls(corrections, tagger, tuple(choose("flavour", flavour, FLAVOURS) for flavour in flavours))

    def _evaluate(self, name: str, *inputs: Any) -> Array:
        name = f"{self.tagger}_{name}"
        if name not in list(self.corrections):  # its own `in` raises IndexError for a missing name
            raise InputError(
                f"the file has no correction {name!r}, only {', '.join(self.corrections)}"
                + "; leave flavours that were not measured out of `flavours`" * name.endswith(("_incl", "_comb"))
            )
        try:
            return np.asarray(self.corrections[name].evaluate(*inputs))
        except (IndexError, RuntimeError) as error:
            raise InputError(
                f"{name} lacks a flavour, working point or systematic that was asked for: {error}"
            ) from None

    def _jets(self, jets: Any) -> Table:
        table = self._table(jets)
        if any(np.isnan(table[column]).any() for column in ("pt", "eta", "score")):
            raise InputError("a jet's pt, eta or score is NaN")  # correctionlib would take the last bin
        return table

    def _table(self, jets: Any) -> Table:
        if isinstance(jets, Simulation):
            tables = jets.tables
            columns = {
                "pt": tables["jets"]["pt"],
                "eta": tables["jets"]["eta"],
                "flavour": tables["jet_labels"]["flavour"],
            }
            return Table.from_columns(columns | {"score": tables["scores"][self.tagger]}, tables["jets"].offsets)
        import awkward as ak  # slow to import

        fields = {"pt": "pt", "eta": "eta", "flavour": "flavour", "score": self.tagger}
        if missing := [field for field in fields.values() if field not in jets.fields]:
            raise InputError(f"the jets have no field {missing[0]!r}")
        columns = {name: ak.to_numpy(ak.flatten(jets[field])) for name, field in fields.items()}
        return Table.from_columns(columns, offsets_of(ak.to_numpy(ak.num(jets))))

    def _weights(self, jets: Any, of_flavour: Any) -> JetWeights:
        table = self._jets(jets)
        weights, abs_eta = np.ones(len(table)), np.abs(table["eta"].astype(float))
        for flavour in self.flavours:
            own = (table["flavour"] == FLAVOURS[flavour]) & (table["pt"] > JET_PT) & (abs_eta < MAX_ABS_ETA)
            weights[own] = of_flavour(
                FLAVOURS[flavour], abs_eta[own], table["pt"][own].astype(float), table["score"][own]
            )
        return JetWeights(weights, table.offsets)

    def fixed_point(
        self, jets: Any, points: str | Sequence[str], systematic: str = "central", correction: str | None = None
    ) -> JetWeights:
        """P(data) / P(simulation) of each jet's outcome at one or more working points.

        At one point that is SF for a tagged jet, and (1 - SF eff) / (1 - eff) for another. The factors are by default
        "comb" for b and c jets and "incl" for light jets.
        """
        cuts = {
            point: float(self._evaluate("wp_values", point))
            for point in ([points] if isinstance(points, str) else points)
        }
        ordered = sorted(cuts, key=cuts.__getitem__)

        def of_flavour(flavour: int, abs_eta: Array, pt: Array, score: Array) -> Array:
            name = correction or ("comb" if flavour else "incl")
            simulated = np.stack(
                [self._evaluate("efficiency", point, flavour, abs_eta, pt) for point in ordered], axis=-1
            )
            factors = np.stack(
                [self._evaluate(name, systematic, point, flavour, abs_eta, pt) for point in ordered], axis=-1
            )
            in_data = np.minimum.accumulate(np.minimum(factors * simulated, 1.0), axis=-1)
            outcome = np.searchsorted(np.array(sorted(cuts.values()), score.dtype), score)
            return np.asarray(share(in_intervals(in_data), in_intervals(simulated), 1.0)[np.arange(len(pt)), outcome])

        return self._weights(jets, of_flavour)

    def shape(self, jets: Any, systematic: str = "central") -> JetWeights:
        """Each jet's factor at its own score."""
        return self._weights(jets, lambda *jet: self._evaluate("shape", systematic, *jet[:3], jet[3].astype(float)))

    def transported(self, jets: Any) -> Array:
        """Each jet's score after the map of the method `transport`, in one flat array. No weight is then needed."""
        table = self._jets(jets)
        inputs = table["flavour"].astype(np.int64), table["pt"].astype(float), table["score"].astype(float)
        return self._evaluate("transport_map", *inputs).astype(np.float32)
