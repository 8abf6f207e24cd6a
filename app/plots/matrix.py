"""The plots of the quark/gluon matrix method, after figures 2 and 3 of ATLAS's paper."""

from typing import cast

import numpy as np

from tagbed import plots
from tagbed.calib.by_label import labelled_scores
from tagbed.calib.histograms import Counted, Counts, Histograms, replicate, without_labels
from tagbed.calib.labels import class_of
from tagbed.calib.measurement import Setup
from tagbed.calib.method import Scorer, changed
from tagbed.calib.methods.matrix import FORWARD, LEAST_DETERMINANT, MatrixMethod
from tagbed.calib.samples import PseudoData, Simulation
from tagbed.calib.shapes import ScoreBins
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array
from tagbed.plots import COLOURS, LABELS, Plot

_BINS = 10
_REPLICAS = 200


@plots.style()
def fractions(method: MatrixMethod, simulation: Simulation, tagger: Scorer) -> Plot:
    """The simulation's quark fractions, which make up the matrix."""
    mc = Setup(method, simulation, tagger).counts_of(simulation, 1.0)
    plot, axes = plots.new(
        "quark_fractions",
        f"The share of quark jets. A bin in which the two differ by less than {LEAST_DETERMINANT} is not inverted.",
        xlabel=LABELS["pt"],
        ylabel="Quark fraction",
    )
    for label, face, own in zip(
        ("Forward", "Central"), ("black", "white"), method.extracted(without_labels(mc), mc)[1], strict=True
    ):
        axes.plot(method.axis.centres, own, "^", color="black", mfc=face, markersize=9, label=label)
    axes.set(ylim=(0.0, 1.0), xlim=(method.axis.edges[0], method.axis.edges[-1]))
    axes.legend(loc="lower right")
    return plot


@plots.style()
def extracted(method: MatrixMethod, pseudo_data: PseudoData, simulation: Simulation, tagger: Scorer) -> Plot:
    """One flavour's distribution of the score, extracted and by label, averaged over the pT bins."""
    scores = np.concatenate([labelled_scores(simulation, tagger, flavour)[0] for flavour in ("quark", "gluon")])
    cuts = np.unique(quantiles(scores, np.ones(len(scores)), np.arange(1, _BINS) / _BINS))
    edges = np.r_[scores[scores > scores.min()].min(), cuts, scores.max()]
    setup = Setup(method, simulation, ScoreBins(tagger.name, {str(i): cut for i, cut in enumerate(cuts)}))
    mc, data = setup.counts_of(simulation, 1.0), setup.counts_of(pseudo_data.labelled, pseudo_data.luminosity)

    def by_label(counts: Counts) -> Array:
        own = method.by_label(counts)[class_of(method.flavour), FORWARD]
        return np.asarray(np.nanmean(own / own.sum(axis=0), axis=1))

    def solved(seen: Counts, weights_from: str | None = "quark") -> Array:
        variant = cast(MatrixMethod, changed(method, weights_from=weights_from))
        return np.asarray(np.nanmean(variant.extracted(seen, mc)[0][int(method.flavour == "quark")], axis=1))

    seen = Histograms.fill(setup.selection(pseudo_data.data.tables))
    once, simulated = np.ones(len(seen.events)), without_labels(mc)
    error = replicate(solved, Counted(seen, once, once), _REPLICAS, np.random.default_rng(0)).diagonal() ** 0.5

    plot, axes = plots.new(
        plots.file_name("extracted", tagger.name, method.flavour),
        f"The {method.flavour} jets' scores as the matrix method extracts them, and by label. The bins hold equal "
        "numbers of all jets, and the pT bins are averaged. The errors are those of the pseudo-data alone.",
        xlabel=plots.literal(f"{tagger.name} score"),
        ylabel=f"Fraction of {method.flavour} jets",
    )
    axes.stairs(by_label(mc), edges, baseline=None, color=COLOURS["light"], linewidth=2.5, label="Simulation, truth")
    axes.stairs(solved(simulated), edges, baseline=None, color="black", label="Simulation, extracted")
    axes.stairs(solved(simulated, None), edges, baseline=None, color="grey", linestyle=":", label="Without reweighting")
    axes.stairs(by_label(data), edges, baseline=None, color=COLOURS["b"], linewidth=2.5, label="Pseudo-data, truth")
    centres = 0.5 * (edges[1:] + edges[:-1])
    axes.errorbar(centres, solved(seen.counts(once)), error, fmt="ko", label="Pseudo-data, extracted")
    axes.set_ylim(top=1.45 * axes.get_ylim()[1])
    axes.legend(ncols=2, fontsize="x-small", loc="upper center")
    return plot
