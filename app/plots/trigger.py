"""Plots of the online primary vertex."""

from collections.abc import Iterator

import numpy as np

from tagbed import plots
from tagbed.core.tables import Array
from tagbed.plots import Plot
from tagbed.taggers.performance import central_width

STEPS = {"fast_z": "Pixel clusters", "pixel_z": "Pixel tracks", "full_z": "Full tracks"}


def residual_plots(residuals: dict[str, Array]) -> Iterator[Plot]:
    caption = "The online primary vertex less the true one, with half the central 68% interval. End bins hold the rest."
    for name, steps, reach in (("fast_vertex", ["fast_z"], 15.0), ("refitted_vertex", ["pixel_z", "full_z"], 0.2)):
        plot, axes = plots.new(name, caption, xlabel="Residual in z [mm]", ylabel="Fraction of events")
        for step in steps:
            counts, edges = np.histogram(np.clip(residuals[step], -reach, reach), 60, (-reach, reach))
            label = f"{STEPS[step]}: {1000 * central_width(residuals[step]).value:.0f} µm"
            axes.stairs(counts / counts.sum(), edges, linewidth=2, label=label)
        axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
        axes.legend(loc="upper left", fontsize="small")
        yield plot
