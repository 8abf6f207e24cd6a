"""Plots of taggers by the labels of one sample."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tagbed import plots
from tagbed.core.tables import Array
from tagbed.plots import COLOURS, LABELS, Plot, file_name, literal
from tagbed.taggers.performance import Curve, LabelledJets, binned_efficiency, roc_curve

_COLOURS = COLOURS | {"quark": COLOURS["b"], "gluon": COLOURS["light"]}
_MARKERS = "os^vD"
_EDGES = {
    "pt": np.array([20, 30, 45, 70, 100, 140, 200, 300, 450, 700, 1000, 1500, 2500]),
    "abseta": np.linspace(0.0, 2.5, 9),
}
_WIDEST_STEP = 0.25  # in efficiency
_LEAST_JETS = 20  # a bin with fewer is left out


def _draw_curve(axes: Axes, curve: Curve, colour: str, style: str = "-", label: str | None = None) -> None:
    """Where many jets share a score, no cut lies between two points, and the line is broken."""
    efficiency, rate, error = (values[curve.background > 0] for values in curve)
    gaps = np.flatnonzero(np.abs(np.diff(efficiency)) > _WIDEST_STEP) + 1
    for part in np.split(np.arange(len(efficiency)), gaps):
        x, y, marker = efficiency[part], rate[part], "." if len(part) == 1 else ""
        axes.plot(x, y, style + marker, color=colour, linewidth=1.8, label=None if part[:1].any() else label)
        axes.fill_between(x, y - error[part], y + error[part], color=colour, alpha=0.15, linewidth=0)


def roc(name: str, scores: Mapping[str, Array], jets: LabelledJets, signal: str, backgrounds: Sequence[str]) -> Plot:
    """Several taggers against up to two backgrounds."""
    caption = f"Mistag rate against {signal}-jet efficiency. Bands are the rate's statistical error."
    plot, axes = plots.new(name, caption, xlabel=f"{signal}-jet efficiency", ylabel="Mistag rate")
    good, present = jets.having(signal), [kind for kind in backgrounds if jets.having(kind).any()]
    for k, (tagger, score) in enumerate(scores.items()):
        for kind, style in zip(present, ("-", "--"), strict=False):
            bad = jets.having(kind)
            curve = roc_curve(score[good], jets.weight[good], score[bad], jets.weight[bad])
            _draw_curve(axes, curve, f"C{k}", style, literal(tagger) if style == "-" else None)
    styles = [
        Line2D([], [], color="k", ls=ls, label=f"{kind} jets") for kind, ls in zip(present, ("-", "--"), strict=False)
    ]
    handles = [*axes.get_legend_handles_labels()[0], *(styles if len(present) > 1 else ())]
    plot.figure.legend(handles=handles, loc="outside lower center", fontsize="x-small", ncols=3)
    if len(present) == 1:
        axes.set_ylabel(f"Mistag rate of {present[0]} jets")
    axes.set(yscale="log", xlim=(0.0, 1.0), ylim=(2e-4, 1.0))
    axes.grid()
    return plot


def curves(name: str, drawn: Mapping[str, Curve], signal: str, background: str, selection: str) -> Plot:
    """ROC curves of fat jets."""
    caption = f"Fat jets of {selection}: CSVv2 on the jet, on its subjets and on its AK4 jets, as in CMS-BTV-16-002."
    plot, axes = plots.new(name, caption, xlabel=f"Efficiency, {signal}", ylabel=f"Mistag rate, {background}")
    axes.set_title(selection, loc="right", fontsize="small")
    for k, (label, curve) in enumerate(sorted(drawn.items())):
        _draw_curve(axes, curve, f"C{k}", label=label)
    axes.set(yscale="log", xlim=(0.0, 1.0), ylim=(1e-3, 1.0))
    axes.grid()
    axes.legend(loc="lower right", fontsize="small")
    return plot


def discriminant(name: str, score: Array, jets: LabelledJets, kinds: Sequence[str], cuts: Mapping[str, float]) -> Plot:
    """The score of each kind of jet."""
    caption = (
        f"The score of {name} with its working points. The first bin includes untaggable jets, the last all higher."
    )
    plot, axes = plots.new(
        file_name("score", name), caption, xlabel=literal(f"{name} score"), ylabel="Fraction of jets"
    )
    taggable = score[jets.jets["taggable"] & (score > score.min())]
    edges = np.histogram_bin_edges(taggable, 40, tuple(np.quantile(taggable, [0, 0.999])) if len(taggable) else None)
    for kind in kinds:
        own, weight = np.clip(score[jets.having(kind)], edges[0], edges[-1]), jets.weight[jets.having(kind)]
        if len(own):
            shape, variance = (np.histogram(own, edges, weights=(weight / weight.sum()) ** k)[0] for k in (1, 2))
            axes.stairs(shape, edges, baseline=None, color=_COLOURS[kind], linewidth=1.8, label=f"{kind} jets")
            axes.errorbar(0.5 * (edges[1:] + edges[:-1]), shape, variance**0.5, fmt="none", color=_COLOURS[kind])
    plots.mark_cuts(axes, cuts, edges)
    axes.set(yscale="log", xlim=edges[[0, -1]], ylim=(1e-5, 20.0))
    axes.legend(ncols=3, loc="upper center", fontsize="small", columnspacing=1.0)
    return plot


def efficiencies(
    name: str,
    score: Array,
    jets: LabelledJets,
    kinds: Sequence[str],
    cuts: Mapping[str, float],
    variables: Mapping[str, Array],
) -> Plot:
    """A panel for each kind of jet and each of the variables "pt", "abseta" and "pileup"."""
    figure = Figure(figsize=(0.6 + 4.2 * len(variables), 0.8 + 2.4 * len(kinds)), layout="constrained")
    panels = figure.subplots(len(kinds), len(variables), sharex="col", sharey="row", squeeze=False)
    for row, kind in zip(panels, kinds, strict=True):
        own = jets.having(kind)
        for axes, (variable, values) in zip(row, variables.items(), strict=True):
            edges = _EDGES.get(variable, np.linspace(values.min() - 0.5, values.max() + 0.5, 9))
            filled = np.histogram(values[own], edges)[0] >= _LEAST_JETS
            for k, (point, cut) in enumerate(cuts.items()):
                rate, error = binned_efficiency(score[own] > cut, jets.weight[own], values[own], edges)[:, filled]
                centres, marker = (0.5 * (edges[1:] + edges[:-1]))[filled], _MARKERS[k % len(_MARKERS)]
                axes.errorbar(centres, rate, error, fmt=marker, markersize=4, color=f"C{k}", label=literal(point))
        row[0].set_ylabel(f"{kind}-jet rate")
        row[0].set(**({"yscale": "log", "ylim": (2e-4, 1.0)} if kind == "light" else {"ylim": (0.0, 1.05)}))
    for axes, variable in zip(panels[-1], variables, strict=True):
        axes.set_xlabel(LABELS[variable])
        if variable == "pt":
            highest = axes.get_xlim()[1]
            plots.log_ticks(axes, [tick for tick in (20, 50, 100, 200, 500, 1000, 2000) if tick <= max(highest, 50)])
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=len(cuts))
    panels[0, 0].set_title(literal(name), loc="left", fontsize="small", fontweight="bold")
    caption = f"The share of jets that {name} tags at each working point, with errors for weighted jets."
    return Plot(file_name("efficiency", name), caption, figure)
