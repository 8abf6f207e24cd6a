"""Measurements as the records of results.json and as correctionlib factors."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from tagbed.calib.judge import Closure
from tagbed.calib.measurement import Measurement
from tagbed.calib.samples import FLAVOURS
from tagbed.formats.scale_factors import Factors


def _identity(measurement: Measurement) -> dict[str, str]:
    return {"method": measurement.method, "tagger": measurement.tagger, "flavour": measurement.flavour}


def records(closure: Closure) -> list[dict[str, Any]]:
    """One for each working point and bin, in the order of the covariances. What was not measured is None."""
    measurement = closure.measurement
    bins: list[dict[str, list[float]]] = [*({"pt": list(edges)} for edges in pairwise(measurement.pt_edges)), {}]
    sources = measurement.sources
    columns = {
        **{name: getattr(measurement, name) for name in ("value", "stat", "syst", "efficiency_data", "efficiency_mc")},
        **{name: getattr(closure, name) for name in ("truth", "truth_inclusive", "difference_error")},
        "closes": closure.agrees(syst=False),
        "covered": closure.agrees(syst=True),
    }
    points, ok = list(measurement.working_points), measurement.ok
    return [
        {
            **_identity(measurement),
            "working_point": points[place[0]],
            "bin": bins[place[1]],
            "status": str(measurement.status[place]),
            **{name: column[place].item() if ok[place] else None for name, column in columns.items()},
            "sources": {name: shift[place].item() for name, shift in sources.items() if ok[place]},
        }
        for place in np.ndindex(ok.shape)
    ]


def joint_record(closure: Closure) -> dict[str, Any]:
    """What belongs to a method's results together."""
    measurement = closure.measurement
    return {
        **_identity(measurement),
        "closes": closure.closes,
        "covered": closure.covered,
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


def corrections(measurements: Sequence[Measurement]) -> list[Factors]:
    """Those that measured a pT bin, by method. A tagger's last b measurement is also its "comb"."""
    measured = [
        Factors(
            m.tagger,
            m.method,
            FLAVOURS[m.flavour],
            m.working_points,
            m.pt_edges,
            m.value[:, :-1],
            m.errors(m.stat_covariance + m.simulation_covariance)[:, :-1],
            {name: shift[:, :-1] for name, shift in m.shifts.items()},
        )
        for m in measurements
        if m.ok[:, :-1].any()
    ]
    last = {factors.tagger: factors for factors in measured if factors.flavour == FLAVOURS["b"]}
    return [*measured, *(replace(factors, name="comb") for factors in last.values())]
