"""`tagbed display`: one event across and along the beam, and one jet's tracks and vertices against the truth."""

from os import PathLike
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from tagbed import plots
from tagbed.commands.arguments import public
from tagbed.core.errors import InputError, choose
from tagbed.core.schema.tagging import FINDERS
from tagbed.core.schema.tracking import FROM_B, FROM_TAU, PILEUP
from tagbed.core.tables import Array, Batch
from tagbed.detector.card import Card
from tagbed.formats.output import check_output, whole_file
from tagbed.formats.samples import open_sample

# By a track's true origin.
_ORIGINS = {
    "pileup": "#c8c8c8",
    "fake": "#964a8b",
    "primary": plots.COLOURS["light"],
    "from B": plots.COLOURS["b"],
    "from B via C": plots.COLOURS["c"],
    "from C": "#b8a000",
    "from tau": "#2ca02c",
    "other secondary": "#404040",
}
_COLOURS = np.array(list(_ORIGINS.values()))
_FLAVOURS = {5: "b", 4: "c", 0: "light"}
_BARREL_ETA = 1.4  # tracks beyond it are left out of the view across the beam
_FORMATS = (".png", ".pdf", ".svg")


def _points(tracks: Array, lengths: Array) -> tuple[Array, Array]:
    """x + iy and z at transverse path lengths [track, point] from the perigee."""
    d0, phi, curvature, z0, cot = (tracks[name][:, None] for name in ("d0", "phi", "curvature", "z0", "cot_theta"))
    chord = lengths * np.sinc(curvature * lengths / (2 * np.pi)) * np.exp(0.5j * curvature * lengths)
    return np.exp(1j * phi) * (1j * d0 + chord), z0 + cot * lengths


def _lines(axes: Axes, x: Array, y: Array, origin: Array, width: float) -> None:
    order = np.argsort(origin != PILEUP, kind="stable")
    lines = list(np.stack([x, y], axis=2)[order])
    widths = np.where(origin[order] == PILEUP, 0.5 * width, width)
    axes.add_collection(LineCollection(lines, colors=_COLOURS[origin[order]], linewidths=widths))


def _overview(across: Axes, along: Axes, batch: Batch, card: Card) -> None:
    tracks, truth, face = batch["tracks"].rows, batch["track_labels"].rows, card.calorimeter
    start = np.nan_to_num(np.hypot(truth["true_x"], truth["true_y"]))[:, None]
    half_turn = np.minimum(np.pi / np.abs(tracks["curvature"]), 1.6 * face.radius)[:, None]
    point, z = _points(tracks, start + np.linspace(0, 1, 120) * (half_turn - start))
    point[(np.abs(point) > face.radius) | (np.abs(z) > face.half_length)] = np.nan * (1 + 1j)
    barrel, side = np.abs(tracks["eta"]) < _BARREL_ETA, np.where(tracks["phi"] < 0, -1, 1)[:, None]
    _lines(across, point.real[barrel], point.imag[barrel], truth["origin"][barrel], 0.8)
    _lines(along, z, side * np.abs(point), truth["origin"], 0.6)
    for layer in (layer for layer in card.barrels if layer.sensor != "none"):
        across.add_patch(Circle((0, 0), layer.radius, fill=False, color="grey", linewidth=0.4))
        along.hlines([-layer.radius, layer.radius], -layer.half_length, layer.half_length, "grey", linewidth=0.4)
    for disk in (disk for disk in card.disks if disk.sensor != "none"):
        for sign in (-1, 1):
            along.vlines([-disk.z, disk.z], sign * disk.radii[0], sign * disk.radii[1], "grey", linewidth=0.4)
    if "hits" in batch:
        hits = batch["hits"].rows
        central = np.abs(hits["z"]) < np.sinh(_BARREL_ETA) * np.hypot(hits["x"], hits["y"])
        across.scatter(hits["x"][central], hits["y"][central], 0.3, "black", linewidths=0)
        along.scatter(hits["z"], np.copysign(np.hypot(hits["x"], hits["y"]), hits["y"]), 0.3, "black", linewidths=0)
    for index, (jet, label) in enumerate(zip(batch["jets"].rows, batch["jet_labels"].rows, strict=True)):
        kind = "pileup" if label["is_pileup"] else _FLAVOURS[label["flavour"]]
        text, at = f"{index}: {kind}\n{jet['pt']:.0f} GeV", 1.13 * face.radius * np.exp(1j * jet["phi"])
        radius = min(1.13 * face.radius, 1.04 * face.half_length / max(abs(np.sinh(jet["eta"])), 1e-3))
        style = {"fontsize": 9, "ha": "center", "va": "center"}
        across.text(at.real, at.imag, text, **style)  # type: ignore[arg-type]
        along.text(radius * np.sinh(jet["eta"]), np.copysign(radius, jet["phi"]), str(index), **style)  # type: ignore[arg-type]
    reach = 1.3 * face.radius
    across.set(xlim=(-reach, reach), ylim=(-reach, reach), xlabel="x [mm]", ylabel="y [mm]", aspect="equal")
    along.set(xlim=(-1.1 * face.half_length, 1.1 * face.half_length), ylim=(-reach, reach), xlabel="z [mm]")
    along.set(ylabel="r, with the sign of y [mm]", aspect="equal")


def _zoom(axes: Axes, batch: Batch, index: int, card: Card) -> None:
    """Turned so that the jet points to the right, and stretched across it."""
    jet, primary, crossing = batch["jets"].rows[index], batch["vertices"].rows[0], batch["crossing_labels"].rows[0]
    own = batch["jet_tracks"]["track"][batch["jet_tracks"]["jet"] == index]
    tracks, truth, vertices = batch["tracks"].rows[own], batch["track_labels"].rows[own], batch["jet_vertices"].rows
    finder = "chain" if "chain" in card.jets.further_finders else "ivf"
    vertices = vertices[(vertices["jet"] == index) & (vertices["finder"] == FINDERS.index(finder))]

    def turned(point: Array) -> Array:
        return np.asarray((point - primary["x"] - 1j * primary["y"]) * np.exp(-1j * jet["phi"]))

    heavy = truth[(truth["origin"] >= FROM_B) & (truth["origin"] <= FROM_TAU)]
    decays, found = turned(heavy["true_x"] + 1j * heavy["true_y"]), turned(vertices["x"] + 1j * vertices["y"])
    marked = np.concatenate([decays, found, [2.0 + 0.2j]])
    length, height = 1.5 * np.abs(marked).max(), max(2.0 * np.abs(marked.imag).max(), 0.15 * np.abs(marked).max())
    born = np.nan_to_num(np.hypot(truth["true_x"], truth["true_y"]))[:, None]
    for start, stop, width in ((np.full_like(born, -0.1 * length), born, 0.3), (born, born + 2 * length, 1.4)):
        point = turned(_points(tracks, start + np.linspace(0, 1, 20) * (stop - start))[0])
        _lines(axes, point.real, point.imag, truth["origin"], width)
    hard = turned(np.array([crossing["true_x"] + 1j * crossing["true_y"]]))
    axes.plot(hard.real, hard.imag, "kx", decays.real, decays.imag, "kx", markersize=9, markeredgewidth=2)
    axes.plot([0, *found.real], [0, *found.imag], "ko", markersize=13, markerfacecolor="none")
    axes.set(xlim=(-0.1 * length, length), ylim=(-height, height))
    axes.set(xlabel="Along the jet's azimuth [mm]", ylabel="Across it [mm]")
    flavour = _FLAVOURS[batch["jet_labels"]["flavour"][index]]
    axes.set_title(f"Jet {index}: {flavour}, {jet['pt']:.0f} GeV, eta {jet['eta']:.2f}", fontsize="small")


@public
def display(
    file: str | PathLike[str],
    event: int = 0,
    *,
    jet: int | None = None,
    out: str | PathLike[str] | None = None,
    force: bool = False,
) -> Figure:
    """The event at this position in a sample file that kept its tracks. Hits are drawn if kept."""
    if out is not None:
        choose("picture format", Path(out).suffix, _FORMATS)
        check_output(Path(out), force, [Path(file)])
    with open_sample(Path(file)) as sample:
        if not {"tracks", "jet_tracks"} <= set(sample.tables):
            raise InputError(f"{file} has no tracks to draw: make it with --keep tracks (and hits, to see those)")
        if not 0 <= event < sample.n_events:
            raise InputError(f"{file} holds the events 0 to {sample.n_events - 1}, not {event}")
        batch, card = sample.read(None, event, event + 1), Card.checked(sample.description["settings"]["detector"])
    jets = batch["jets"]
    if jet is not None and not 0 <= jet < len(jets):
        raise InputError(f"event {event} has {len(jets)} jets, counted from 0: there is no jet {jet}")
    with plots.style():
        figure = Figure(figsize=(13.0, 12.0), layout="constrained")
        panels = figure.subplot_mosaic([["across", "zoom"], ["along", "along"]])
        _overview(panels["across"], panels["along"], batch, card)
        panels["across"].set_title(f"Event {event}, tracks with |eta| < {_BARREL_ETA}", fontsize="small")
        if len(jets):
            heaviest = int(np.argmax(jets["taggable"] * (1 + batch["jet_labels"]["flavour"])))
            _zoom(panels["zoom"], batch, heaviest if jet is None else jet, card)
        else:
            panels["zoom"].set(title="No jets", xticks=[], yticks=[])
        handles = [Line2D([], [], color=colour, linewidth=3, label=name) for name, colour in _ORIGINS.items()]
        handles += [
            Line2D([], [], color="black", marker="x", linestyle="", label="true vertex"),
            Line2D([], [], color="black", marker="o", mfc="none", markersize=10, linestyle="", label="found vertex"),
        ]
        figure.legend(handles=handles, loc="outside upper center", ncols=5, fontsize="small")
        if out is not None:
            with whole_file(Path(out)) as temporary:
                figure.savefig(temporary, format=Path(out).suffix[1:].lower(), dpi=110)
    return figure
