"""The other direction: from a file of scale factors to the weights that correct simulated events."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

import correctionlib
import numpy as np
from correctionlib.highlevel import open_auto

from tagbed.calib.outcome_weights import CappedCell, Outcomes, outcome_weights
from tagbed.calib.samples import FLAVOURS, Simulation
from tagbed.calib.score_shares import is_corrected
from tagbed.core.arguments import as_path
from tagbed.core.errors import InputError, choose, unknown
from tagbed.core.tables import Array, Table, offsets_of
from tagbed.formats.scale_factors import MIN_WEIGHT, nominal_names

_NO_FLAVOUR = -1  # of a masked jet


class CappedEfficiencyWarning(UserWarning):
    """A scale factor was lowered, because the efficiency in data would have left some jets no weight."""


@dataclass(frozen=True)
class JetWeights:
    per_jet: Array  # in the order of `ak.flatten(jets)`
    offsets: Array
    capped: tuple[CappedCell, ...] = ()  # each with the range of |eta| and pT of the jets that were given

    @property
    def per_event(self) -> Array:
        """The product over each event's jets."""
        counts = np.diff(self.offsets)
        weights = np.ones(len(counts))
        np.multiply.at(weights, np.repeat(np.arange(len(counts)), counts), self.per_jet)
        return weights


@dataclass(frozen=True)
class _Jets:
    """The jets of one flavour to which factors apply."""

    flavour: str
    rows: Array  # among all jets
    abs_eta: Array
    pt: Array
    score: Array  # -inf for a jet without one, which is untaggable

    @property
    def inputs(self) -> tuple[int, Array, Array]:
        """As corrections take them."""
        return FLAVOURS[self.flavour], self.abs_eta, self.pt


@dataclass(frozen=True)
class ScaleFactors:
    """One tagger's corrections in a correctionlib file.

    Jets are a `Simulation`, or the `jets` of awkward events: with pt, eta, flavour and the tagger's score. Those that
    are masked, padding, below 20 GeV, outside the tracker or of another flavour than `flavours` have the weight 1.
    Any other jet without a score is untaggable.
    """

    corrections: Any
    tagger: str
    flavours: tuple[str, ...]
    systematics: Mapping[str, frozenset[str]]  # of each correction, for any flavour

    @classmethod
    def load(cls, path: str | PathLike[str], tagger: str, flavours: str | Sequence[str] = tuple(FLAVOURS)) -> Self:
        """Read a file of scale factors.

        Parameters
        ----------
        path
            A correctionlib file, such as a scenario's scale_factors.json.
        tagger
            The prefix of the corrections, which is also the jets' field that holds the score.
        flavours
            Those to correct, of "b", "c" and "light".
        """
        try:
            text = open_auto(str(as_path(path, "path")))
            corrections = correctionlib.CorrectionSet.from_string(text)
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"cannot read {path} as correctionlib JSON: {error}") from None
        systematics = {
            correction["name"]: frozenset(_systematics(correction["data"]))
            for correction in json.loads(text)["corrections"]
        }
        chosen = [choose("flavour", name, FLAVOURS) for name in ([flavours] if isinstance(flavours, str) else flavours)]
        return cls(corrections, tagger, tuple(dict.fromkeys(chosen)), systematics)

    def _require(self, name: str) -> str:
        """The correction's name in the file."""
        full_name = f"{self.tagger}_{name}"
        if full_name in self.systematics:
            return full_name
        message = f"the file has no correction {full_name!r}, only {', '.join(self.systematics)}"
        if name in ("incl", "comb"):
            message += "; choose a method with `correction`, or leave unmeasured flavours out of `flavours`"
        raise InputError(message)

    def _evaluate(self, name: str, *inputs: Any) -> Array:
        full_name = self._require(name)
        try:
            return np.asarray(self.corrections[full_name].evaluate(*inputs))
        except (IndexError, RuntimeError) as error:
            raise InputError(f"{full_name} lacks a flavour or working point that was asked for: {error}") from None

    def _varied(self, name: str, systematic: str, *inputs: Any) -> Array:
        """The factors under a systematic, or the central ones for a flavour that lacks it."""
        try:
            return self._evaluate(name, systematic, *inputs)
        except InputError:
            return self._evaluate(name, "central", *inputs)

    def _check_systematic(self, systematic: str, names: Sequence[str]) -> None:
        """Refuse one that none of these corrections has, so that a misspelt name does not pass for no uncertainty."""
        known = {key for name in names for key in self.systematics.get(f"{self.tagger}_{name}", ())}
        if known and systematic not in known:
            raise unknown("systematic", systematic, sorted(known))

    def _by_flavour(self, table: Table) -> Iterator[_Jets]:
        pt, eta, score = table["pt"], table["eta"], table["score"]
        # Padding has no numbers at all. A scored jet that lacks only its pt or its eta may be one that needs a weight.
        damaged = (np.isnan(pt) != np.isnan(eta)) & ~np.isnan(score)
        damaged &= is_corrected(np.where(np.isnan(pt), np.inf, pt), np.nan_to_num(eta))
        for flavour in self.flavours:
            of_flavour = table["flavour"] == FLAVOURS[flavour]
            if len(unplaced := np.flatnonzero(damaged & of_flavour)):
                raise InputError(f"a {flavour} jet in event {table.event_index[unplaced[0]]} has a NaN pt or eta")
            rows = np.flatnonzero(of_flavour & is_corrected(pt, eta))
            scores = np.where(np.isnan(score[rows]), -np.inf, score[rows])
            yield _Jets(flavour, rows, np.abs(eta[rows].astype(float)), pt[rows].astype(float), scores)

    def fixed_point(
        self, jets: Any, points: str | Sequence[str], systematic: str = "central", correction: str | None = None
    ) -> JetWeights:
        """Weights for an analysis that cuts at working points: P(data) / P(simulation) of each jet's outcome.

        At one point that is SF for a tagged jet, and (1 - SF eff) / (1 - eff) for another. Where SF eff would reach 1,
        or a looser point's, it is capped just below; the result's `capped` lists those cells, and a warning says so.

        Parameters
        ----------
        jets
            Simulated jets before any tag is required.
        points
            The name of a working point, or of all those that the analysis uses.
        systematic
            Such as "up" or "down_jes". A flavour that lacks the source keeps its central factor.
        correction
            A method's name. By default the nominal results: "comb" for b and c jets and "incl" for light jets.
        """
        table = _table(jets, self.tagger)
        cuts = {
            point: float(self._evaluate("wp_values", point))
            for point in ([points] if isinstance(points, str) else points)
        }
        if not cuts:
            raise InputError("give at least one working point")
        ordered = sorted(cuts, key=cuts.__getitem__)
        names = {flavour: correction or nominal_names(code)[0] for flavour, code in FLAVOURS.items()}
        self._check_systematic(systematic, list(names.values()))
        weights, capped = np.ones(len(table)), list[CappedCell]()
        for part in self._by_flavour(table):
            efficiency = np.column_stack([self._evaluate("efficiency", point, *part.inputs) for point in ordered])
            factors = np.column_stack(
                [self._varied(names[part.flavour], systematic, point, *part.inputs) for point in ordered]
            )
            outcomes = outcome_weights(efficiency, factors)
            passed = np.searchsorted(np.array(sorted(cuts.values()), part.score.dtype), part.score)
            weights[part.rows] = outcomes.weights[np.arange(len(passed)), passed]
            capped += _capped_cells(part, ordered, systematic, efficiency, factors, outcomes)
        if capped:
            message = f"the efficiency in data is capped for {capped[0]}; `.capped` lists all {len(capped)} cells"
            warnings.warn(message, CappedEfficiencyWarning, stacklevel=2)
        return JetWeights(weights, table.offsets, tuple(capped))

    def shape(self, jets: Any, systematic: str = "central") -> JetWeights:
        """Weights for an analysis that uses the whole score: each jet's factor at its own score.

        Parameters
        ----------
        jets
            Simulated jets before any tag is required.
        systematic
            Such as "up_lf". A flavour that lacks the source keeps its central factor.
        """
        table = _table(jets, self.tagger)
        self._check_systematic(systematic, ["shape"])
        weights = np.ones(len(table))
        for part in self._by_flavour(table):
            factors = self._varied("shape", systematic, *part.inputs, part.score.astype(float))
            weights[part.rows] = np.maximum(factors, MIN_WEIGHT)
        return JetWeights(weights, table.offsets)

    def transported(self, jets: Any) -> Array:
        """Each jet's score after the map of the method `transport`, in one flat array. No weight is then needed.

        Parameters
        ----------
        jets
            Simulated jets. Those that are not corrected keep their scores, and masked ones get NaN.
        """
        table = _table(jets, self.tagger)
        scores = table["score"].astype(np.float32)
        for part in self._by_flavour(table):
            scored = np.isfinite(part.score)
            inputs = FLAVOURS[part.flavour], part.pt[scored], part.score[scored].astype(float)
            scores[part.rows[scored]] = self._evaluate("transport_map", *inputs)
        return scores


def _systematics(node: Any) -> Iterator[str]:
    """The values of the input "systematic" that a node of a correction knows, at any depth of its categories."""
    if isinstance(node, dict) and node["nodetype"] == "category":
        for item in node["content"]:
            if node["input"] == "systematic":
                yield item["key"]
            else:
                yield from _systematics(item["value"])


def _table(jets: Any, tagger: str) -> Table:
    """The jets' pt, eta, flavour and score. A jet whose pt, eta or flavour is masked has no flavour."""
    if isinstance(jets, Simulation):
        tables = jets.tables
        columns = {name: tables["jets"][name] for name in ("pt", "eta")}
        columns |= {"flavour": tables["jet_labels"]["flavour"], "score": tables["scores"][tagger]}
        return Table.from_columns(columns, tables["jets"].offsets)
    import awkward as ak  # slow to import

    if not isinstance(jets, ak.Array) or jets.layout.purelist_depth != 2:
        raise InputError("the jets must be an awkward array with a list of jets for each event, such as `events.jets`")
    fields = {"pt": "pt", "eta": "eta", "flavour": "flavour", "score": tagger}
    if missing := [field for field in fields.values() if field not in jets.fields]:
        raise InputError(f"the jets have no field {missing[0]!r}")
    flat = {name: np.ma.asarray(ak.to_numpy(ak.flatten(jets[field]))) for name, field in fields.items()}
    masked = np.any([np.ma.getmaskarray(flat[name]) for name in ("pt", "eta", "flavour")], axis=0)
    columns = {name: np.ma.filled(x.astype(np.result_type(x, np.float32)), np.nan) for name, x in flat.items()}
    columns["flavour"] = np.where(masked, _NO_FLAVOUR, columns["flavour"])
    return Table.from_columns(columns, offsets_of(ak.to_numpy(ak.fill_none(ak.num(jets["pt"]), 0))))


def _capped_cells(
    jets: _Jets, points: Sequence[str], systematic: str, efficiency: Array, factors: Array, outcomes: Outcomes
) -> Iterator[CappedCell]:
    """Jets are in one cell if they have the same efficiency and factor."""
    for column, point in enumerate(points):
        rows = np.flatnonzero(outcomes.capped[:, column])
        numbers = np.column_stack([array[rows, column] for array in (efficiency, factors, outcomes.applied)])
        cells, cell_of_jet = np.unique(numbers, axis=0, return_inverse=True)
        for number, cell in enumerate(cells.tolist()):
            inside = rows[cell_of_jet.ravel() == number]
            abs_eta, pt = ((float(x[inside].min()), float(x[inside].max())) for x in (jets.abs_eta, jets.pt))
            yield CappedCell(jets.flavour, point, systematic, abs_eta, pt, *cell)
