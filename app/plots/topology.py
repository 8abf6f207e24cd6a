"""Pseudo-data against the simulation's flavours, for the jets that a method selects (CMS-BTV-16-002, 8.1 and 9.1)."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from tagbed import plots
from tagbed.calib.labels import labelling
from tagbed.calib.method import Method, Scorer, share
from tagbed.calib.samples import FLAVOURS, PseudoData, Simulation, observable
from tagbed.core.tables import Array, Batch
from tagbed.plots import COLOURS, LABELS, Plot

_CLASS_COLOURS = [COLOURS[name] for name in FLAVOURS]
_BINS = 16
_USUAL = {"Selected tracks": "n_selected_tracks", "Secondary vertices": "n_sv", LABELS["pt"]: "pt"}


def _edges(values: Array) -> Array:
    """Whole numbers get a bin each."""
    low, high = np.quantile(values, [0.005, 0.98])
    return (
        np.arange(low - 0.5, high + 2)
        if values.dtype.kind == "i"
        else np.histogram_bin_edges(values, _BINS, (low, high))
    )


@plots.style()
def topology(
    name: str,
    method: Method,
    pseudo_data: PseudoData,
    simulation: Simulation,
    tagger: Scorer,
    columns: Mapping[str, str] = _USUAL,
) -> Plot:
    """The score and three more `columns`, by their labels: those of the jets, or the recipe's helpers.

    The simulation is normalised to the pseudo-data. A jet that lacks a value is left out of that panel.
    """
    select, data = method.selection(simulation, tagger), pseudo_data.data.tables
    columns = {plots.literal(f"{tagger.name} score"): tagger.name, **columns}

    def selected(tables: Batch) -> tuple[Array, list[Array]]:
        rows = np.concatenate(next(own.jets for own in select(observable(tables)).values() if own.jets))
        names = (simulation.helpers[own].name if own in simulation.helpers else own for own in columns.values())
        return rows, [tables["jets" if own in tables["jets"].columns else "scores"][own][rows] for own in names]

    (rows, simulated), (_, seen) = selected(simulation.tables), selected(data)
    classes, of_jets = labelling(method.flavour)
    weight, flavour = simulation.jet_weight[rows], of_jets(simulation)[rows]
    weight, taggable = weight * len(seen[0]) / weight.sum(), simulation.tables["jets"]["taggable"][rows]
    panels = {label: _edges(own[taggable & np.isfinite(own)]) for label, own in zip(columns, simulated, strict=True)}
    figure = Figure(figsize=(11.0, 9.0), layout="constrained")
    parts = figure.subfigures(2, 2, squeeze=False).ravel()
    for part, (label, edges), in_mc, in_data in zip(parts, panels.items(), simulated, seen, strict=True):
        upper, lower = part.subplots(2, sharex=True, height_ratios=(3, 1))
        centres, below = 0.5 * (edges[1:] + edges[:-1]), np.zeros(len(edges) - 1)
        in_mc, counts = np.clip(in_mc, *centres[[0, -1]]), np.histogram(np.clip(in_data, *centres[[0, -1]]), edges)[0]
        for code in np.argsort(np.bincount(flavour, weight, len(classes))):
            above = below + np.histogram(in_mc, edges, weights=weight * (flavour == code))[0]
            upper.stairs(above, edges, baseline=below, fill=True, color=_CLASS_COLOURS[code], label=classes[code])
            below = above
        upper.errorbar(centres, counts, counts**0.5, fmt="ko", markersize=3, label="Pseudo-data")
        upper.set(yscale="log", ylim=(0.7, 12 * max(counts.max(), 1)), xlim=edges[[0, -1]], ylabel="Jets")
        error = np.sqrt(counts + np.histogram(in_mc, edges, weights=weight**2)[0])
        lower.errorbar(centres, share(counts, below, np.nan), share(error, below), fmt="ko", markersize=3)
        lower.axhline(1.0, color="grey", linestyle=":")
        lower.set(xlabel=label, ylabel="Ratio", ylim=(0.5, 1.5))
    figure.axes[0].legend(ncols=4, fontsize="small", loc="upper center", columnspacing=0.8, handletextpad=0.3)
    caption = f"The jets of {method.name} ({name.replace('_', ' ')}). The simulation is normalised to the pseudo-data."
    return Plot(f"topology_{name}", f"{caption} End bins include what lies beyond.", figure)
