"""The plots that set methods, or taggers, side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from tagbed import plots
from tagbed.calib.judge import MAX_PULL, Closure
from tagbed.calib.judge.scans import Scan
from tagbed.formats.scale_factors import ScoreMap
from tagbed.plots import COLOURS, Plot


@plots.style()
def side_by_side(closures: Sequence[Closure]) -> Plot:
    """The inclusive results of one flavour at the medium point, like CMS's figure 53."""
    first = closures[0].measurement
    point = len(first.working_points) // 2
    plot, axes = plots.new(
        plots.file_name("comparison", first.flavour),
        f"{first.tagger} at working point {list(first.working_points)[point]}, with statistical (thick) and total "
        "errors. Each method's truth is that of its own jets.",
        xlabel=f"{first.flavour}-jet scale factor",
        ylabel="",
    )
    rows = [(m.value, m.stat, m.errors(m.covariance), own.truth) for own in closures for m in [own.measurement]]
    value, stat, total, truth = np.array([[own[point, -1] for own in row] for row in rows]).T
    y = np.arange(len(closures))
    axes.vlines(truth, y - 0.4, y + 0.4, COLOURS["b"], linewidth=2.5, label="Truth")
    axes.errorbar(value, y, xerr=total, fmt="none", color="black", elinewidth=1)
    axes.errorbar(value, y, xerr=stat, fmt="ko", elinewidth=3, label="Measured")
    axes.axvline(1.0, color="grey", linestyle=":")
    axes.set_yticks(y, [plots.literal(own.measurement.method) for own in closures], fontsize="x-small")
    if np.isfinite(value).any():  # a huge systematic error may leave the frame
        low, high = np.nanmin([value - 3 * stat, truth]), np.nanmax([value + 3 * stat, truth])
        axes.set_xlim(min(low, 0.98) - 0.05 * (high - low), max(high, 1.02) + 0.05 * (high - low))
    axes.set_ylim(len(y) - 0.4, -0.8 - 0.12 * len(y))
    axes.legend(ncols=2, loc="upper center", fontsize="x-small")
    return plot


@plots.style()
def score_map(transport: ScoreMap) -> Plot:
    plot, axes = plots.new(
        "transport_map",
        "How far optimal transport moves the score of a simulated b jet.",
        xlabel=plots.literal(f"Simulated {transport.tagger} score"),
        ylabel="Shift",
    )
    for k in np.linspace(0, len(transport.sources) - 1, 4).round().astype(int):
        label = f"{np.sqrt(transport.pt_edges[k] * transport.pt_edges[k + 1]):.0f} GeV"
        axes.plot(transport.sources[k], transport.targets - transport.sources[k], ".-", label=label)
    axes.axhline(0.0, color="grey", linestyle=":")
    axes.legend(fontsize="x-small")
    return plot


@plots.style()
def breaking_map(scans: Mapping[str, Mapping[str, Scan]]) -> Plot:
    """By method, then by setting."""
    figure, knobs = Figure(figsize=(10.0, 8.5), layout="constrained"), next(iter(scans.values()))
    axes, grid = figure.add_subplot(), [list(row.values()) for row in scans.values()]
    pulls = np.array([[own.pull if own.significant else np.nan for own in row] for row in grid])
    image = axes.imshow(pulls, cmap="RdBu_r", vmin=-2 * MAX_PULL, vmax=2 * MAX_PULL, aspect="auto")
    for (y, x), pull in np.ndenumerate(pulls):
        colour = "grey" if np.isnan(pull) else "white" if abs(pull) > 1.2 * MAX_PULL else "black"
        text = f"{grid[y][x].pull:+.1f}" if np.isfinite(grid[y][x].pull) else ""
        axes.text(x, y, text, ha="center", va="center", color=colour, fontsize="x-small")
    labels = [f"{name}: {own.nominal + own.reach:g}" for name, own in knobs.items()]
    axes.set_xticks(range(len(knobs)), labels, rotation=35, ha="right", fontsize="x-small")
    axes.set_yticks(range(len(scans)), [plots.literal(name) for name in scans], fontsize="x-small")
    axes.tick_params(which="both", length=0)
    figure.colorbar(image, label="Bias / quoted uncertainty")
    return Plot("breaking_points", f"Beyond {MAX_PULL} a method no longer covers. Grey numbers may be noise.", figure)


@plots.style()
def robustness(flavour: str, factors: Mapping[str, Mapping[str, float]]) -> Plot:
    """True scale factors by setting, then by tagger."""
    plot, axes = plots.new(
        f"robustness_{flavour}",
        f"How far each tagger's true scale factor for {flavour} jets moves at its medium point, in dilepton ttbar.",
        xlabel=f"True {flavour}-jet scale factor",
        ylabel="",
    )
    taggers = list(next(iter(factors.values())))
    for k, (name, marker) in enumerate(zip(taggers, "osD^v", strict=False)):
        y = np.arange(len(factors)) + 0.15 * (k - (len(taggers) - 1) / 2)
        axes.plot([row[name] for row in factors.values()], y, marker, label=plots.literal(name))
    axes.axvline(1.0, color="grey", linestyle=":")
    axes.set_yticks(range(len(factors)), list(factors), fontsize="xx-small")
    axes.set_ylim(len(factors) - 0.4, -2.2)
    axes.legend(ncols=2, loc="upper center", fontsize="xx-small")
    return plot
