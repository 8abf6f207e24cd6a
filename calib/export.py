"""Measurements as the records of results.json and as corrections for the files of scale factors."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tagbed.calib.axes import Axis
from tagbed.calib.by_label import labelled_counts
from tagbed.calib.judge import Closure
from tagbed.calib.labels import CODES
from tagbed.calib.measurement import Measurement
from tagbed.calib.method import Scorer, share, tagged
from tagbed.calib.samples import FLAVOURS, Simulation
from tagbed.core.tables import Array
from tagbed.formats.scale_factors import MAX_ABS_ETA, Factors, Map

_MAP_ETA = Axis("abseta", (0.0, 0.8, 1.6, MAX_ABS_ETA))
_MAP_PT = Axis("pt", (20.0, 30.0, 50.0, 70.0, 100.0, 140.0, 200.0, 300.0, 1000.0))
_MAP_JETS = 30  # the least effective number in a cell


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
    unknown = () if closure.judged else ("truth", "truth_inclusive", "difference_error", "closes", "covered")
    points, ok = list(measurement.working_points), measurement.ok
    return [
        {
            **_identity(measurement),
            "working_point": points[place[0]],
            "bin": bins[place[1]],
            "status": str(measurement.status[place]),
            **{
                name: column[place].item() if ok[place] and name not in unknown else None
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
        for m in measurements
        if m.axis.variable == "pt" and m.ok[:, :-1].any()
    ]


def corrections(measurements: Sequence[Measurement]) -> list[Factors]:
    """Those, of which the last of each flavour is also "incl" and "light" (light jets) or "comb"."""
    measured = each(measurements)
    return measured + [
        replace(own, name=name) for own in measured for name in (("comb",) if own.flavour else ("incl", "light"))
    ]


def _efficiencies(simulation: Simulation, tagger: Scorer) -> Array:
    """[flavour, |eta| bin, working point, pT bin]. A cell with few jets takes the flavour's mean."""
    efficiencies = []
    for flavour in FLAVOURS:
        counts, squares = labelled_counts(simulation, tagger, flavour, _MAP_ETA, _MAP_PT)
        jets, everywhere = counts.sum(axis=-2, keepdims=True), counts.sum(axis=(0, 2))[:, np.newaxis]
        enough = jets**2 > _MAP_JETS * squares.sum(axis=-2, keepdims=True)
        mean = share(tagged(everywhere), everywhere.sum())
        efficiencies.append(np.where(enough, share(tagged(counts), jets), mean))
    return np.array(efficiencies)


def _map(tagger: Scorer, name: str, description: str, value: Array) -> Map:
    flavours = tuple(FLAVOURS.values())
    return Map(tagger.name, name, description, flavours, tagger.working_points, _MAP_ETA.edges, _MAP_PT.edges, value)


def efficiency_map(simulation: Simulation, tagger: Scorer) -> Map:
    """The correction TAGGER_efficiency, which event weights need for the jets that fail."""
    description = f"The efficiency in simulated {', '.join(simulation.processes)}."
    return _map(tagger, "efficiency", description, _efficiencies(simulation, tagger))


def generator_map(reference: Simulation, other: Simulation, tagger: Scorer, name: str) -> Map:
    """ATLAS 8.1: the correction TAGGER_generator_NAME, the other generator's efficiency over the reference's."""
    ratio = share(_efficiencies(other, tagger), _efficiencies(reference, tagger), 1.0)
    return _map(tagger, f"generator_{name}", f"Divide the scale factors by this for samples of {name}.", ratio)
