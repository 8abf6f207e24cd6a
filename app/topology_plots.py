"""Pseudo-data against the simulation's flavours, for the jets that a method selects (CMS-BTV-16-002, section 8.1)."""

import numpy as np
from matplotlib.figure import Figure

from tagbed import plots
from tagbed.calib.method import Method, Scorer, share
from tagbed.calib.samples import FLAVOURS, PseudoData, Simulation, observable
from tagbed.core.tables import Array, Batch
from tagbed.plots import COLOURS, LABELS, Plot


@plots.style()
def topology(name: str, method: Method, pseudo_data: PseudoData, simulation: Simulation, tagger: Scorer) -> Plot:
    """Four distributions, with the simulation normalised to the pseudo-data."""
    select, data = method.selection(simulation, tagger), pseudo_data.data.tables

    def columns(tables: Batch) -> tuple[Array, list[Array]]:
        rows = np.concatenate(next(own.jets for own in select(observable(tables)).values() if own.jets))
        jets = tables["jets"].rows[rows]
        return rows, [tables["scores"][tagger.name][rows], jets["n_selected_tracks"], jets["n_sv"], jets["pt"]]

    (rows, simulated), (_, seen) = columns(simulation.tables), columns(data)
    weight, flavour = simulation.jet_weight[rows], simulation.tables["jet_labels"]["flavour"][rows]
    weight, taggable = weight * len(seen[0]) / weight.sum(), simulation.tables["jets"]["taggable"][rows]
    panels = {
        plots.literal(f"{tagger.name} score"): np.histogram_bin_edges(simulated[0][taggable], 20),
        "Selected tracks": np.arange(-0.5, 21),
        "Secondary vertices": np.arange(-0.5, 4),
        LABELS["pt"]: np.linspace(simulated[3].min(), np.quantile(simulated[3], 0.98), 16),
    }
    figure = Figure(figsize=(11.0, 9.0), layout="constrained")
    parts = figure.subfigures(2, 2, squeeze=False).ravel()
    for part, (label, edges), in_mc, in_data in zip(parts, panels.items(), simulated, seen, strict=True):
        upper, lower = part.subplots(2, sharex=True, height_ratios=(3, 1))
        centres, below = 0.5 * (edges[1:] + edges[:-1]), np.zeros(len(edges) - 1)
        in_mc, counts = np.clip(in_mc, *centres[[0, -1]]), np.histogram(np.clip(in_data, *centres[[0, -1]]), edges)[0]
        for kind, code in sorted(FLAVOURS.items(), key=lambda own: weight[flavour == own[1]].sum()):
            above = below + np.histogram(in_mc, edges, weights=weight * (flavour == code))[0]
            upper.stairs(above, edges, baseline=below, fill=True, color=COLOURS[kind], label=kind)
            below = above
        upper.errorbar(centres, counts, counts**0.5, fmt="ko", markersize=3, label="Pseudo-data")
        upper.set(yscale="log", ylim=(0.7, 12 * max(counts.max(), 1)), xlim=edges[[0, -1]], ylabel="Jets")
        error = np.sqrt(counts + np.histogram(in_mc, edges, weights=weight**2)[0])
        lower.errorbar(centres, share(counts, below, np.nan), share(error, below), fmt="ko", markersize=3)
        lower.axhline(1.0, color="grey", linestyle=":")
        lower.set(xlabel=label, ylabel="Ratio", ylim=(0.5, 1.5))
    figure.axes[0].legend(ncols=4, fontsize="x-small", loc="upper center", columnspacing=0.8, handletextpad=0.3)
    caption = f"The jets of {method.name} ({name.replace('_', ' ')}). The simulation is normalised to the pseudo-data."
    return Plot(f"topology_{name}", f"{caption} End bins include what lies beyond.", figure)
