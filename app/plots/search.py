"""The plots of the ttH search, after figures 3 to 5 of CMS's paper."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tagbed import plots
from tagbed.analysis import paper
from tagbed.analysis.categories import CATEGORIES
from tagbed.analysis.samples import SIGNAL
from tagbed.analysis.templates import SHAPE, Filled
from tagbed.calib.fit.inference import Fit
from tagbed.core.tables import Array
from tagbed.plots import Plot

# From mplhep's colour-blind-safe scheme, in the order of the backgrounds.
_COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2", "#a96b59", "#92dadd")
_SIGNAL_SCALE, _PARAMETERS = 20, 15


def _points(axes: Axes, x: Array, counts: Array) -> None:
    axes.errorbar(x, counts, np.sqrt(counts), fmt="ko", markersize=4, label="Pseudo-data")


@plots.style()
def discriminants(filled: Mapping[str, Filled], observed: Array, purity: str) -> Plot:
    """The four categories of one purity, H or L."""
    figure, edges = Figure(figsize=(11.0, 9.0), layout="constrained"), np.linspace(0, 2, SHAPE[1] * SHAPE[2] + 1)
    shown = [k for k, name in enumerate(CATEGORIES) if name.endswith(f"({purity})")]
    for axes, k in zip(figure.subplots(2, 2, squeeze=False).ravel(), shown, strict=True):
        below = np.zeros(len(edges) - 1)
        backgrounds = [(name, own) for name, own in filled.items() if name != SIGNAL]
        for (name, own), colour in reversed(list(zip(backgrounds, _COLOURS, strict=True))):
            axes.stairs(
                above := below + own.counts[k].ravel(), edges, baseline=below, fill=True, color=colour, label=name
            )
            below = above
        signal = _SIGNAL_SCALE * filled[SIGNAL].counts[k].ravel()
        axes.stairs(signal, edges, color="black", linewidth=2, label=rf"ttH $\times$ {_SIGNAL_SCALE}")
        _points(axes, 0.5 * (edges[1:] + edges[:-1]), observed[k].ravel())
        axes.axvline(1.0, color="grey", linestyle=":")
        axes.set_xticks([0, 0.5, 1, 1.5, 2], ["0", "0.5", "1 | 0", "0.5", "1"])
        axes.set(xlim=(0, 2), ylim=(0, None), ylabel="Events")
        axes.set_xlabel(r"$P_{s/b}$, for $P_{h/l}$ below and above 0.5", fontsize="small")
        axes.set_title(CATEGORIES[k], fontsize="small")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, fontsize="x-small")
    return Plot(
        f"discriminants_{purity}", "The two discriminants before the fit, with the tagging scale factors.", figure
    )


@plots.style()
def limits(fits: Mapping[str, Fit]) -> Plot:
    """By channel, each above the paper's."""
    plot, axes = plots.new(
        "limits",
        "Limits expected without a signal, with their 68% and 95% bands. Ours include the finite-template term.",
        xlabel=r"95% CL limit on $\mu$",
        ylabel="",
    )
    rows: dict[str, tuple[float, Sequence[float]]] = {}
    for name, own in fits.items():
        rows |= {name: (own.limit_observed, own.limit_expected), f"{name}, CMS": paper.RESULTS[name][1:]}
    for y, (observed, expected) in enumerate(rows.values()):
        first = y == 0
        axes.barh(y, expected[4] - expected[0], 0.7, expected[0], color="#85d1fb", label="95% expected" * first)
        axes.barh(y, expected[3] - expected[1], 0.7, expected[1], color="#ffdf7f", label="68% expected" * first)
        axes.vlines(expected[2], y - 0.35, y + 0.35, "black", "dashed", label="Median" * first)
        axes.plot(observed, y, "ko", label="Observed" * first)
    axes.set_yticks(range(len(rows)), list(rows), fontsize="small")
    axes.set(xlim=(0, None), ylim=(len(rows) - 0.4, -1.7))
    axes.legend(ncols=2, fontsize="x-small", loc="upper center")
    return plot


@plots.style()
def impacts(fit: Fit) -> Plot:
    """The nuisance parameters that move mu most, with their pulls."""
    plot, axes = plots.new(
        "impacts",
        "The shift of mu with a parameter held one error down or up, and that parameter's pull and error.",
        xlabel=r"Shift of $\mu$, and pull",
        ylabel="",
    )
    names = [name for name in fit.impacts if not name.startswith("staterror")][:_PARAMETERS]
    for side, (label, colour) in enumerate((("Down", "#85d1fb"), ("Up", "#ffdf7f"))):
        axes.barh(names, [fit.impacts[name][side] for name in names], color=colour, label=label)
    pulls, errors = np.array([fit.pulls[name] for name in names]).T
    axes.errorbar(pulls, names, xerr=errors, fmt="ko", markersize=4, label="Pull")
    axes.tick_params("y", labelsize="x-small")
    axes.set(xlim=(-2.5, 2.5), ylim=(len(names) - 0.4, -2.2))
    axes.legend(ncols=3, fontsize="x-small", loc="upper center")
    return plot


@plots.style()
def signal_over_background(signal: Array, background: Array, observed: Sequence[float] | Array) -> Plot:
    """All bins by their log10(S/B)."""
    plot, axes = plots.new(
        "log_s_over_b",
        "The bins of all categories, by their ratio of signal to background after a fit with mu = 1.",
        xlabel=r"$\log_{10}(S/B)$",
        ylabel="Events",
    )
    edges = np.linspace(-3.2, -0.8, 9)
    place = np.log10(np.maximum(signal, 1e-9) / background).clip(edges[0], edges[-1])
    b, s, seen = (np.histogram(place, edges, weights=np.asarray(own))[0] for own in (background, signal, observed))
    axes.stairs(b, edges, fill=True, color="#d5e3fe", label="Background")
    axes.stairs(b + s, edges, baseline=b, fill=True, color=plots.COLOURS["b"], label="ttH")
    _points(axes, 0.5 * (edges[1:] + edges[:-1]), seen)
    axes.set(yscale="log", xlim=edges[[0, -1]], ylim=(1, 20 * max(seen.max(), 1)))
    axes.legend(ncols=3, fontsize="x-small", loc="upper center")
    return plot
