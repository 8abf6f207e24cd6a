"""The plots of a report. They never touch pyplot, so they need no display and leave a user's own figures alone."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from tagbed.calib.judge import Closure, labelled_scores
from tagbed.calib.method import Scorer
from tagbed.calib.samples import PseudoData, Simulation
from tagbed.core.errors import InputError, choose
from tagbed.core.tables import Array

# From the colour-blind-safe scheme of mplhep's styles.
COLOURS = {"b": "#e42536", "c": "#f89c20", "light": "#5790fc"}

_SIZES: dict[Any, Any] = {
    "figure.figsize": (7.0, 5.6),
    "font.size": 16,
    "axes.linewidth": 1.2,
    **{f"{axis}tick.{kind}.size": size for axis in "xy" for kind, size in (("major", 8), ("minor", 4))},
}


@contextmanager
def style() -> Iterator[None]:
    """The look of all plots. It is in force while a scenario runs."""
    with matplotlib.rc_context(mplhep.style.ROOT | _SIZES):
        yield


@dataclass(frozen=True)
class Plot:
    name: str  # of its file
    caption: str
    figure: Figure

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise InputError(f"a plot's name is its file's name, of letters, digits and _.-, not {self.name!r}")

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


def _literal(text: str) -> str:
    return text.replace("$", r"\$")


def _file_name(*parts: str) -> str:
    return re.sub(r"[^\w.-]", "_", "_".join(parts))


def _subtitle(axes: Axes, text: str) -> None:
    axes.set_title(_literal(text), loc="right", fontsize="small")


@style()
def scale_factor(closure: Closure, working_point: str) -> Plot:
    """The measured and the true scale factor against pT."""
    measurement = closure.measurement
    working_point = choose("working point", working_point, measurement.working_points)
    point = list(measurement.working_points).index(working_point)
    plot, axes = new(
        _file_name("scale_factor", measurement.method, measurement.tagger, working_point),
        f"Scale factor at working point {working_point}. The method sees no labels; the truth counts the same jets by "
        "label. They share events, so they differ by less than the error bars."
        + ("" if measurement.ok[point].all() else " Empty bins were not measured."),
        xlabel=r"Jet $p_T$ [GeV]",
        ylabel=f"{measurement.flavour}-jet scale factor",
    )
    _subtitle(axes, f"{measurement.method}, {measurement.tagger} {working_point}")
    edges = np.array(measurement.pt_edges)
    value, stat, syst, truth = (
        array[point, :-1] for array in (measurement.value, measurement.stat, measurement.syst, closure.truth)
    )
    total = np.hypot(stat, syst)
    axes.axhline(1.0, color="grey", linestyle=":")
    centres = np.sqrt(edges[1:] * edges[:-1])
    band = axes.bar(edges[:-1], 2 * total, np.diff(edges), value - total, align="edge", color="#d5e3fe")
    line = axes.hlines(truth, edges[:-1], edges[1:], color=COLOURS["b"], linewidth=2.5)
    points = axes.errorbar(centres, value, stat, fmt="o", color="black", zorder=3)
    shown = np.concatenate([value - total, value + total, truth, [0.95, 1.02]])
    low, high = np.nanmin(shown), np.nanmax(shown)
    axes.set(xscale="log", xlim=edges[[0, -1]], ylim=(low - 0.08 * (high - low), high + 0.22 * (high - low)))
    axes.set_xticks(edges, [f"{edge:g}" for edge in edges])
    axes.xaxis.set_minor_formatter(NullFormatter())
    labels = ["Measured (stat.)", "Total error", "Truth"]
    axes.legend([points, band, line], labels, ncols=3, loc="upper center", columnspacing=1.0, handletextpad=0.4)
    return plot


def _sides_legend(axes: Axes, flavours: tuple[str, ...], pseudo_data: Line2D, **layout: Any) -> None:
    colours = [Line2D([], [], color=COLOURS[name], linewidth=6, label=f"{name} jets") for name in flavours]
    simulation = Line2D([], [], color="black", label="Simulation")
    axes.legend(handles=[*colours, simulation, pseudo_data], **layout)


@style()
def discriminant(pseudo_data: PseudoData, simulation: Simulation, tagger: Scorer) -> Plot:
    """The score of each flavour, in the simulation and by the pseudo-data's hidden labels."""
    plot, axes = new(
        _file_name("discriminant", tagger.name),
        "The score by flavour, with the working points. The pseudo-data are drawn by their hidden labels. "
        "The first bin includes untaggable jets, and the last all higher scores.",
        xlabel=_literal(f"{tagger.name} score"),
        ylabel="Fraction of jets",
    )
    taggable = simulation.tables["scores"][tagger.name][simulation.tables["jets"]["taggable"]]
    edges = np.histogram_bin_edges(taggable, 30, tuple(np.quantile(taggable, [0.0, 0.98])))
    centres = 0.5 * (edges[1:] + edges[:-1])

    def shape(sample: Simulation, flavour: str) -> tuple[Array, Array]:
        scores, _, weight = labelled_scores(sample, tagger, flavour)
        scores, weight = np.clip(scores, centres[0], centres[-1]), weight / weight.sum()
        return np.histogram(scores, edges, weights=weight)[0], np.histogram(scores, edges, weights=weight**2)[0] ** 0.5

    for flavour, colour in COLOURS.items():
        axes.stairs(shape(simulation, flavour)[0], edges, baseline=None, color=colour, linewidth=1.8)
        fraction, error = shape(pseudo_data.labelled, flavour)
        filled = fraction > 0
        axes.errorbar(centres[filled], fraction[filled], error[filled], fmt="o", markersize=4, color=colour)
    for name, cut in tagger.working_points.items():
        if edges[0] < cut < edges[-1]:
            axes.axvline(cut, ymax=0.72, color="grey", linestyle=":")
            axes.text(cut, 0.73, _literal(name), transform=axes.get_xaxis_transform(), ha="center", fontsize="small")
    axes.set(yscale="log", xlim=edges[[0, -1]], ylim=(1e-4, 20.0))
    points = Line2D([], [], color="black", marker="o", markersize=4, linestyle="", label="Pseudo-data")
    _sides_legend(axes, tuple(COLOURS), points, loc="upper right", ncols=2)
    return plot


@style()
def roc(pseudo_data: PseudoData, simulation: Simulation, tagger: Scorer) -> Plot:
    """The share of light and c jets that pass each cut against that of b jets."""
    plot, axes = new(
        _file_name("roc", tagger.name),
        "Mistag rate against b-jet efficiency, by label. Markers show the working points: "
        "the same cut has other efficiencies in the pseudo-data.",
        xlabel="b-jet efficiency",
        ylabel="Mistag rate",
    )
    _subtitle(axes, tagger.name)
    scan = np.quantile(simulation.tables["scores"][tagger.name], np.linspace(0.0, 1.0, 401))
    points = np.array(list(tagger.working_points.values()))

    def rate(sample: Simulation, flavour: str, cuts: Array) -> Array:
        scores, _, weight = labelled_scores(sample, tagger, flavour)
        order = np.argsort(scores)
        above = np.append((weight / weight.sum())[order][::-1].cumsum()[::-1], np.nan)
        return np.asarray(above[np.searchsorted(scores[order], cuts, side="right")])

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
