"""The plots of a report. They never touch pyplot, so they need no display and leave a user's own figures alone."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter

from tagbed.calib.axes import Axis
from tagbed.calib.by_label import labelled_scores
from tagbed.calib.judge import Closure
from tagbed.calib.judge.validation import Comparison
from tagbed.calib.measurement import Measurement
from tagbed.calib.method import Scorer
from tagbed.calib.samples import PseudoData, Simulation
from tagbed.core.errors import InputError, choose
from tagbed.core.tables import Array
from tagbed.taggers.performance import passing_shares

# From the colour-blind-safe scheme of mplhep's styles.
COLOURS = {"b": "#e42536", "c": "#f89c20", "light": "#5790fc"}

LABELS = {"pt": r"Jet $p_T$ [GeV]", "abseta": r"Jet $|\eta|$", "pileup": "Mean pileup"}

_LOOK: dict[Any, Any] = {
    "figure.figsize": (7.0, 5.6),
    "font.size": 16,
    "axes.linewidth": 1.2,
    "axes.prop_cycle": matplotlib.style.library["petroff10"]["axes.prop_cycle"],
    **{f"{axis}tick.minor.visible": False for axis in "xy"},  # ticks take most of a plot's time
    **{f"{axis}tick.{kind}.size": size for axis in "xy" for kind, size in (("major", 8), ("minor", 4))},
}


@contextmanager
def style() -> Iterator[None]:
    """The look of all plots. It is in force while a scenario runs."""
    with matplotlib.rc_context(mplhep.style.ROOT | _LOOK):
        yield


@dataclass(frozen=True)
class Plot:
    name: str  # of its file
    caption: str
    figure: Figure

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise InputError(f"a plot's name is its file's name, of letters, digits and _.-, not {self.name!r}")

    @property
    def wide(self) -> bool:
        """Whether its text needs more than one column of a report."""
        return bool(self.figure.get_figwidth() > 1.25 * _LOOK["figure.figsize"][0])

    def png(self) -> bytes:
        buffer = io.BytesIO()
        with style():
            self.figure.savefig(buffer, format="png", dpi=130)
        return buffer.getvalue()

    _repr_png_ = png


def new(name: str, caption: str, *, xlabel: str, ylabel: str) -> tuple[Plot, Axes]:
    """An empty plot, and the axes to draw on."""
    with style():
        figure = Figure(layout="constrained")
        axes = figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
        axes.set_title("tagbed", loc="left", fontsize="small", fontweight="bold")
    return Plot(name, caption, figure), axes


def literal(text: str) -> str:
    return text.replace("$", r"\$")


def file_name(*parts: str) -> str:
    return re.sub(r"[^\w.-]", "_", "_".join(parts))


def _subtitle(axes: Axes, text: str) -> None:
    axes.set_title(literal(text), loc="right", fontsize="small")


def log_ticks(axes: Axes, ticks: Sequence[float]) -> None:
    """A logarithmic x axis with only these numbers on it."""
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_formatter(NullFormatter())


def _frame(axes: Axes, axis: Axis, shown: Sequence[Array], headroom: float = 0.22) -> None:
    """Ticks at the bins' edges, and room for a legend above the scale factors shown."""
    values = np.concatenate([*shown, [0.95, 1.02]])
    low, high = np.nanmin(values), np.nanmax(values)
    if axis.variable == "pt":
        log_ticks(axes, axis.edges)
    axes.set(xticks=axis.edges, xlim=(axis.edges[0], axis.edges[-1]))
    axes.set_ylim(low - 0.08 * (high - low), high + headroom * (high - low))


@style()
def scale_factor(closure: Closure, working_point: str) -> Plot:
    """The measured and the true scale factor in each bin."""
    measurement = closure.measurement
    working_point = choose("working point", working_point, measurement.working_points)
    point = list(measurement.working_points).index(working_point)
    flavour = [measurement.flavour] if measurement.flavour != "b" else []
    plot, axes = new(
        file_name("scale_factor", measurement.method, measurement.tagger, working_point, *flavour),
        f"Scale factor at working point {working_point}."
        + closure.judged * " The truth counts the same jets by label, and so shares their fluctuations."
        + ("" if measurement.ok[point].all() else " Empty bins were not measured."),
        xlabel=LABELS[measurement.axis.variable],
        ylabel=f"{measurement.flavour}-jet scale factor",
    )
    _subtitle(axes, f"{measurement.method}, {measurement.tagger} {working_point}")
    edges = np.array(measurement.axis.edges)
    value, stat, syst, truth = (
        array[point, :-1] for array in (measurement.value, measurement.stat, measurement.syst, closure.truth)
    )
    total = np.hypot(stat, syst)
    axes.axhline(1.0, color="grey", linestyle=":")
    band = axes.bar(edges[:-1], 2 * total, np.diff(edges), value - total, align="edge", color="#d5e3fe")
    line = axes.hlines(truth, edges[:-1], edges[1:], color=COLOURS["b"], linewidth=2.5)
    points = axes.errorbar(measurement.axis.centres, value, stat, fmt="o", color="black", zorder=3)
    _frame(axes, measurement.axis, [value - total, value + total, truth])
    labels = ["Measured (stat.)", "Total error", "Truth"][: 2 + closure.judged]
    handles: list[Any] = [points, band, line]
    axes.legend(handles[: len(labels)], labels, ncols=3, loc="upper center", columnspacing=1.0, handletextpad=0.4)
    return plot


@style()
def methods(name: str, parts: Sequence[Measurement], curve: Measurement | None, working_point: str) -> Plot:
    """Measurements against pT, beside a smooth curve such as `delivery.smoothed` or `delivery.fitted` gives."""
    first = curve or parts[0]
    point = list(first.working_points).index(choose("working point", working_point, first.working_points))
    plot, axes = new(
        file_name(name, first.tagger, working_point),
        f"Scale factors at working point {working_point}, with statistical (thick) and total errors"
        + (f", and {curve.method} with its total error." if curve else "."),
        xlabel=LABELS["pt"],
        ylabel=f"{first.flavour}-jet scale factor",
    )
    _subtitle(axes, f"{first.tagger} {working_point}")
    shown = []
    if curve:
        value, total = curve.value[point, :-1], curve.errors(curve.covariance)[point, :-1]
        shown = [value - total, value + total]
        axes.fill_between(curve.axis.centres, shown[0], shown[1], color="#d5e3fe")
        axes.plot(curve.axis.centres, value, color="grey", label=literal(curve.method))
    for i, part in enumerate(parts):
        x = part.axis.centres * 1.05 ** (i - (len(parts) - 1) / 2)
        value, total = part.value[point, :-1], part.errors(part.covariance)[point, :-1]
        axes.errorbar(x, value, total, fmt="none", color=f"C{i}", elinewidth=1)
        axes.errorbar(x, value, part.stat[point, :-1], fmt="o", color=f"C{i}", elinewidth=3, label=literal(part.method))
        shown += [value - total, value + total]
    edges = {*parts[0].axis.edges, *(part.axis.edges[end] for part in parts for end in (0, -1))}
    _frame(axes, Axis("pt", tuple(sorted(edges))), shown, headroom=0.4)
    axes.legend(ncols=2, loc="upper center", fontsize="x-small")
    return plot


@style()
def reweighting(name: str, caption: str, xlabel: str, before: Comparison, after: Comparison) -> Plot:
    """The ratio of pseudo-data to simulation in each bin, without and with scale factors."""
    plot, axes = new(name, caption, xlabel=xlabel, ylabel="Pseudo-data / simulation")
    axes.axhline(1.0, color="grey", linestyle=":")
    for label, own, face in (("Unweighted", before, "white"), ("Weighted", after, "black")):
        filled = own.simulated > 0
        ratio, error = (values[filled] / own.simulated[filled] for values in (own.seen, own.errors))
        label += f", p = {own.p_value:.2g}"
        axes.errorbar(np.flatnonzero(filled), ratio, error, fmt="o", color="black", mfc=face, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return plot


def mark_cuts(axes: Axes, cuts: Mapping[str, float], edges: Array) -> None:
    """Dotted lines at the working points of a histogram of scores."""
    for name, cut in cuts.items():
        if edges[0] < cut < edges[-1]:
            axes.axvline(cut, ymax=0.72, color="grey", linestyle=":")
            axes.text(cut, 0.73, literal(name), transform=axes.get_xaxis_transform(), ha="center", fontsize="small")


def _sides_legend(axes: Axes, flavours: tuple[str, ...], pseudo_data: Line2D, **layout: Any) -> None:
    colours = [Line2D([], [], color=COLOURS[name], linewidth=6, label=f"{name} jets") for name in flavours]
    simulation = Line2D([], [], color="black", label="Simulation")
    axes.legend(handles=[*colours, simulation, pseudo_data], **layout)


@style()
def discriminant(pseudo_data: PseudoData, simulation: Simulation, tagger: Scorer) -> Plot:
    """The score of each flavour, in the simulation and by the pseudo-data's hidden labels."""
    plot, axes = new(
        file_name("discriminant", tagger.name),
        "The score by flavour, with the working points. The pseudo-data are drawn by their hidden labels. "
        "The first bin includes untaggable jets, and the last all higher scores.",
        xlabel=literal(f"{tagger.name} score"),
        ylabel="Fraction of jets",
    )
    taggable = simulation.tables["scores"][tagger.name][simulation.tables["jets"]["taggable"]]
    edges = np.histogram_bin_edges(taggable, 30, tuple(np.quantile(taggable, [0.0, 0.98])))
    centres = 0.5 * (edges[1:] + edges[:-1])

    def shape(sample: Simulation, flavour: str) -> tuple[Array, Array]:
        scores, weight = labelled_scores(sample, tagger, flavour)
        scores, weight = np.clip(scores, centres[0], centres[-1]), weight / weight.sum()
        return np.histogram(scores, edges, weights=weight)[0], np.histogram(scores, edges, weights=weight**2)[0] ** 0.5

    for flavour, colour in COLOURS.items():
        axes.stairs(shape(simulation, flavour)[0], edges, baseline=None, color=colour, linewidth=1.8)
        fraction, error = shape(pseudo_data.labelled, flavour)
        filled = fraction > 0
        axes.errorbar(centres[filled], fraction[filled], error[filled], fmt="o", markersize=4, color=colour)
    mark_cuts(axes, tagger.working_points, edges)
    axes.set(yscale="log", xlim=edges[[0, -1]], ylim=(1e-4, 20.0))
    points = Line2D([], [], color="black", marker="o", markersize=4, linestyle="", label="Pseudo-data")
    _sides_legend(axes, tuple(COLOURS), points, loc="upper right", ncols=2)
    return plot


@style()
def roc(pseudo_data: PseudoData, simulation: Simulation, tagger: Scorer) -> Plot:
    """The share of light and c jets that pass each cut against that of b jets."""
    plot, axes = new(
        file_name("roc", tagger.name),
        "Mistag rate against b-jet efficiency, by label. Markers show the working points: "
        "the same cut has other efficiencies in the pseudo-data.",
        xlabel="b-jet efficiency",
        ylabel="Mistag rate",
    )
    _subtitle(axes, tagger.name)
    scan = np.quantile(simulation.tables["scores"][tagger.name], np.linspace(0.0, 1.0, 401))
    points = np.array(list(tagger.working_points.values()))

    def rate(sample: Simulation, flavour: str, cuts: Array) -> Array:
        shares = passing_shares(*labelled_scores(sample, tagger, flavour), cuts)
        return np.where(shares > 0, shares, np.nan)

    for sample, line, face in ((simulation, "-", None), (pseudo_data.labelled, "--", "white")):
        for flavour in ("c", "light"):
            colour = COLOURS[flavour]
            axes.plot(rate(sample, "b", scan), rate(sample, flavour, scan), line, color=colour, linewidth=1.8)
            axes.plot(rate(sample, "b", points), rate(sample, flavour, points), "o", color=colour, mfc=face, zorder=3)
    axes.set(yscale="log", xlim=(0.0, 1.0), ylim=(3e-4, 1.0))
    axes.grid()
    dashed = Line2D([], [], color="black", linestyle="--", label="Pseudo-data")
    _sides_legend(axes, ("c", "light"), dashed, loc="lower right")
    return plot
