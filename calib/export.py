"""Measurements as the records of results.json and as corrections for the files of scale factors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tagbed.calib.axes import Axis
from tagbed.calib.judge import Closure
from tagbed.calib.labels import CODES
from tagbed.calib.measurement import Measurement
from tagbed.calib.method import Scorer, tagged
from tagbed.calib.outcome_weights import CappedCell, outcome_weights
from tagbed.calib.samples import FLAVOURS, Simulation
from tagbed.calib.score_shares import corrected_jets, score_shares
from tagbed.core.errors import InputError, unknown
from tagbed.core.tables import Array
from tagbed.formats.scale_factors import (
    CSV_FLAVOURS,
    MAX_ABS_ETA,
    Correction,
    Factors,
    Map,
    csv_points,
    cuts_of,
    maps_of,
    nominal_names,
)

_MAP_ETA = Axis("abseta", (0.0, 0.8, 1.6, MAX_ABS_ETA))
_MAP_PT = Axis("pt", (20.0, 30.0, 50.0, 70.0, 100.0, 140.0, 200.0, 300.0, 1000.0))
_FLAVOUR_OF = {code: flavour for flavour, code in CODES.items()}


def _identity(measurement: Measurement) -> dict[str, str]:
    return {"method": measurement.method, "tagger": measurement.tagger, "flavour": measurement.flavour}


def records(closure: Closure) -> list[dict[str, Any]]:
    """One for each working point and bin, in the order of the covariances. What was not measured is None."""
    measurement, axis = closure.measurement, closure.measurement.axis
    cut = {"pt": list(axis.pt_range)} if axis.variable != "pt" and np.isfinite(axis.pt_range[1]) else {}
    bins: list[dict[str, list[float]]] = [*({axis.variable: list(edges)} | cut for edges in pairwise(axis.edges)), {}]
    sources = measurement.sources
    columns = {
        **{name: getattr(measurement, name) for name in ("value", "stat", "syst", "efficiency_data", "efficiency_mc")},
        **{name: getattr(closure, name) for name in ("truth", "truth_inclusive", "difference_error")},
        "closes": closure.agrees(syst=False),
        "covered": closure.agrees(syst=True),
    }
    unjudged = () if closure.judged else ("truth", "truth_inclusive", "difference_error", "closes", "covered")
    points, ok = list(measurement.working_points), measurement.ok
    return [
        {
            **_identity(measurement),
            "working_point": points[place[0]],
            "cut": float(measurement.working_points[points[place[0]]]),
            "bin": bins[place[1]],
            "status": str(measurement.status[place]),
            **{
                name: column[place].item() if ok[place] and name not in unjudged else None
                for name, column in columns.items()
            },
            "sources": {name: shift[place].item() for name, shift in sources.items() if ok[place]},
        }
        for place in np.ndindex(ok.shape)
    ]


def joint_record(closure: Closure) -> dict[str, Any]:
    """What belongs to a method's results together."""
    measurement = closure.measurement
    return {
        **_identity(measurement),
        "variable": measurement.axis.variable,
        "working_points": dict(measurement.working_points),
        "closes": closure.closes if closure.judged else None,
        "covered": closure.covered if closure.judged else None,
        "p_closes": dict(zip(measurement.working_points, closure.p_values(syst=False).tolist(), strict=True)),
        "p_covered": dict(zip(measurement.working_points, closure.p_values(syst=True).tolist(), strict=True)),
        "true_inputs": list(closure.true_inputs),
        "absent_sources": list(measurement.absent),
        "covariances": {
            "stat": measurement.stat_covariance.tolist(),
            "syst": measurement.syst_covariance.tolist(),
            "difference": closure.difference_covariance.tolist(),
        },
    }


def _numbered(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Those against pT. A method's second result for one tagger and flavour is METHOD_2, and so on."""
    seen, numbered = Counter[tuple[str, ...]](), []
    for measurement in (m for m in measurements if m.axis.variable == "pt"):
        seen[key := tuple(_identity(measurement).values())] += 1
        name = measurement.method if seen[key] == 1 else f"{measurement.method}_{seen[key]}"
        numbered.append(replace(measurement, method=name))
    return numbered


def each(measurements: Sequence[Measurement]) -> list[Factors]:
    """The correction TAGGER_METHOD of each one that measured a pT bin."""
    return [
        Factors(
            m.tagger,
            m.method,
            CODES[m.flavour],
            m.working_points,
            m.axis.edges,
            m.value[:, :-1],
            m.errors(m.stat_covariance + m.simulation_covariance)[:, :-1],
            {name: shift[:, :-1] for name, shift in m.shifts.items()},
        )
        for m in _numbered(measurements)
        if m.ok[:, :-1].any()
    ]


def _obvious(rivals: Sequence[Measurement]) -> str | None:
    """The only result, or else the only combination that is not part of another."""
    parts = {method for rival in rivals for method in rival.combines}
    finals = [rival for rival in rivals if rival.combines and rival.method not in parts] or rivals
    return finals[0].method if len(finals) == 1 else None


def nominal_methods(
    measurements: Sequence[Measurement], nominal: Sequence[str] = (), further: Sequence[Correction] = ()
) -> dict[tuple[str, str], str | None]:
    """By tagger and flavour, the method whose result analyses get by default; None if that is left open.

    Parameters
    ----------
    measurements
        All results. Their order does not matter.
    nominal
        The names of the chosen ones. A flavour needs none if it has one result, or one final combination.
    further
        Other corrections of the file. Fixed-point factors among them, such as a smoothed result, can be chosen too.
    """
    results, factors = _numbered(measurements), [c for c in further if isinstance(c, Factors)]
    offered = [(m.tagger, m.flavour, m.method) for m in results]
    offered += [(f.tagger, _FLAVOUR_OF[f.flavour], f.name) for f in factors]
    if strangers := [name for name in nominal if name not in {name for *_, name in offered}]:
        raise unknown("nominal result against pT", strangers[0], (name for *_, name in offered))
    chosen: dict[tuple[str, str], str | None] = {
        (m.tagger, m.flavour): _obvious([r for r in results if (r.tagger, r.flavour) == (m.tagger, m.flavour)])
        for m in results
    }
    named: dict[tuple[str, str], str] = {}
    for tagger, flavour, name in offered:
        is_named = name in nominal or name in nominal_names(CODES[flavour])
        if is_named and named.setdefault((tagger, flavour), name) != name:
            raise InputError(f"{named[tagger, flavour]} and {name} cannot both be nominal for {flavour} jets")
    return chosen | named


def corrections(
    measurements: Sequence[Measurement], nominal: Sequence[str] = (), further: Sequence[Correction] = ()
) -> list[Correction]:
    """All of a file: each result, the `further` ones, and the nominal ones again under CMS's names.

    The parameters are those of `nominal_methods`.
    """
    listed, chosen = [*each(measurements), *further], nominal_methods(measurements, nominal, further)
    return listed + [
        replace(factors, name=name, copy_of=factors.name)
        for factors in listed
        if isinstance(factors, Factors) and chosen.get((factors.tagger, _FLAVOUR_OF[factors.flavour])) == factors.name
        for name in nominal_names(factors.flavour)
        if name != factors.name
    ]


def _efficiencies(simulation: Simulation, tagger: Scorer) -> dict[int, Array]:
    """For each flavour that has jets, [|eta| bin, working point, pT bin]. All lie strictly between 0 and 1."""
    return {
        code: tagged(score_shares(simulation, tagger, flavour, _MAP_ETA, _MAP_PT).swapaxes(-1, -2))
        for flavour, code in FLAVOURS.items()
        if corrected_jets(simulation, flavour).any()
    }


def _map(tagger: Scorer, name: str, description: str, values: dict[int, Array]) -> Map:
    edges, value = (_MAP_ETA.edges, _MAP_PT.edges), np.array(list(values.values()))
    return Map(tagger.name, name, description, tuple(values), tagger.working_points, *edges, value)


def efficiency_map(simulation: Simulation, tagger: Scorer) -> Map:
    """The correction TAGGER_efficiency, which event weights need for the jets that fail."""
    description = f"The efficiency in simulated {', '.join(simulation.processes)}."
    return _map(tagger, "efficiency", description, _efficiencies(simulation, tagger))


def generator_map(reference: Simulation, other: Simulation, tagger: Scorer, name: str) -> Map:
    """ATLAS 8.1: the correction TAGGER_generator_NAME, the other generator's efficiency over the reference's."""
    above, below = _efficiencies(other, tagger), _efficiencies(reference, tagger)
    ratios = {flavour: above[flavour] / below[flavour] for flavour in below if flavour in above}
    return _map(tagger, f"generator_{name}", f"Divide the scale factors by this for samples of {name}.", ratios)


def _capped(factors: Factors, table: Map) -> Iterator[CappedCell]:
    edges = np.union1d(factors.pt_edges, table.pt_edges)
    edges = edges[edges >= table.pt_edges[0]]
    in_map = Axis("pt", table.pt_edges).nearest(edges[:-1])
    in_factors = np.searchsorted(factors.pt_edges, edges[:-1], side="right")
    eta_bins, pt_bins = list(pairwise(table.eta_edges)), list(pairwise(edges.tolist()))
    varied, flavour = factors.variations(()), _FLAVOUR_OF[factors.flavour]
    by_point = table.value[table.flavours.index(factors.flavour)].swapaxes(0, 1)
    for systematic in ("central", "up"):
        for point, in_cells in zip(table.working_points, by_point, strict=True):
            if point not in factors.measured_points:
                continue
            efficiency, factor = np.broadcast_arrays(in_cells[:, in_map], varied[systematic][point][in_factors])
            outcomes = outcome_weights(efficiency[..., np.newaxis], factor[..., np.newaxis])
            for eta, pt, _ in np.argwhere(outcomes.capped):
                numbers = (array[eta, pt].item() for array in (efficiency, factor, outcomes.applied))
                yield CappedCell(flavour, point, systematic, eta_bins[eta], pt_bins[pt], *numbers)


def _capped_cells(listed: Sequence[Correction], tagger: str) -> list[CappedCell]:
    """Where event weights at one working point cap a tagger's nominal factors, central or varied up."""
    return [
        cell
        for table in maps_of(listed)
        if (table.tagger, table.name) == (tagger, "efficiency")
        for factors in listed
        if isinstance(factors, Factors) and factors.flavour in table.flavours
        if (factors.tagger, factors.name) == (tagger, nominal_names(factors.flavour)[0])
        for cell in _capped(factors, table)
    ]


def delivery_records(
    measurements: Sequence[Measurement], nominal: Sequence[str] = (), further: Sequence[Correction] = ()
) -> list[dict[str, Any]]:
    """For each tagger with fixed-point factors, what its files hold. The parameters are those of `nominal_methods`."""
    listed, chosen = corrections(measurements, nominal, further), nominal_methods(measurements, nominal, further)
    found = []
    for tagger, cuts in cuts_of(listed).items():
        factors = [c for c in listed if isinstance(c, Factors) and c.tagger == tagger and not c.copy_of]
        if not factors:
            continue
        flavours = []
        for code in dict.fromkeys(f.flavour for f in factors):
            methods = [f.name for f in factors if f.flavour == code]
            method = chosen.get((tagger, _FLAVOUR_OF[code]))
            flavours.append(
                {
                    "flavour": _FLAVOUR_OF[code],
                    "methods": methods,
                    "nominal": method,
                    "correction": f"{tagger}_{nominal_names(code)[0]}" if method in methods else None,
                    "in_csv": code in CSV_FLAVOURS,
                }
            )
        points = {
            point: {"cut": cuts[point], "csv_operating_point": place.number, "csv_suffix": place.suffix}
            for point, place in csv_points(list(cuts)).items()
        }
        capped = [cell._asdict() for cell in _capped_cells(listed, tagger)]
        found.append({"tagger": tagger, "flavours": flavours, "working_points": points, "capped": capped})
    return found
