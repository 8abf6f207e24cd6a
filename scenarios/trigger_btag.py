"""Online b tagging: its vertex, its power beside the offline tagger's, turn-on curves, rates, and its scale factor."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tagbed import plots
from tagbed.calib.axes import Axis
from tagbed.calib.judge import judge
from tagbed.calib.method import against, medium_point
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.core.tables import Array, Table
from tagbed.plots import Plot
from tagbed.plots.trigger import residual_plots
from tagbed.result import Result
from tagbed.study import Study
from tagbed.study import trigger as trigger_study
from tagbed.study.trigger import BothScores
from tagbed.taggers.performance import binned_efficiency, central_width
from tagbed.trigger.menu import Menu, Step
from tagbed.trigger.rates import Crossings, chance_of_reaching

TAGGER = None  # it is the setting trigger.tagger
FIXED_SETTINGS = trigger_study.FIXED_SETTINGS
EVENTS = {"quick": 1500, "standard": 18_000, "full": 300_000}
LUMINOSITY = {"quick": 0.25, "standard": 2.5, "full": 35.9}
PILEUPS = (15, 35, 49)
PROBES = Axis("pt", (40.0, 60.0, 90.0, 140.0, 300.0))


def draw_efficiency(axes: Axes, passed: Array, weight: Array, values: Array, edges: Array, label: str) -> None:
    rate, error = binned_efficiency(passed, weight, values, edges)
    axes.errorbar(0.5 * (edges[1:] + edges[:-1]), rate, error, fmt="o-", markersize=4, label=label)


def against_offline(both: BothScores, points: Mapping[str, float]) -> Plot:
    caption = "The share of ttbar's jets that pass an online working point, against their offline score."
    plot, axes = plots.new("online_efficiency", caption, xlabel="Offline score", ylabel="Online efficiency")
    own = both.jets.counted & both.jets.jets["taggable"]
    edges = np.linspace(both.offline[own].min(), both.offline[own].max() + 1e-6, 13)
    for name, cut in points.items():
        draw_efficiency(axes, both.online[own] > cut, both.jets.weight[own], both.offline[own], edges, name)
    axes.legend()
    return plot


def leading_pt(jets: Table) -> Array:
    return np.where(jets.counts > 0, np.append(jets["pt"], 0)[jets.offsets[:-1]], 0)


def turn_on(crossings: Crossings, menu: Menu) -> Plot:
    caption = "Turn-on curves in simulated multijets, unweighted."
    plot, axes = plots.new("turn_on", caption, xlabel=r"Leading particle jet $p_T$ [GeV]", ylabel="Efficiency")
    pt, edges = leading_pt(crossings.tables["truth_jets"]), np.geomspace(25, 800, 25)
    for name in ("l1_jet60", "jet140", "l1_jet170", "jet450", "ht800"):
        draw_efficiency(
            axes, menu.step(name).passes(crossings.tables["trigger_objects"]), np.ones(len(pt)), pt, edges, name
        )
    axes.set(ylim=(0, 1.3))
    plots.log_ticks(axes, (30, 60, 100, 200, 400, 800))
    axes.legend(ncols=3, loc="upper center", fontsize="x-small")
    return plot


def rate_against_threshold(crossings: Crossings, points: Mapping[str, float]) -> Plot:
    caption = f"Rates at pileup {PILEUPS[-1]} without prescales, from minimum bias and dijets."
    plot, axes = plots.new("rate_threshold", caption, xlabel="Threshold [GeV]", ylabel="Rate [Hz]")
    thresholds, objects = np.geomspace(40, 500, 14), crossings.tables["trigger_objects"]
    steps_of: dict[str, dict[str, Any]] = {
        "One L1 jet": {"objects": "l1_jets"},
        "One HLT jet": {"objects": "jets"},
        "One tagged jet": {"objects": "tagged_jets", "score": "M"},
        "Two tagged jets": {"objects": "tagged_jets", "score": "M", "count": 2},
    }
    for label, cuts in steps_of.items():
        steps = (Step.checked({"name": "scan", "pt": pt, **cuts}) for pt in thresholds)
        rate, error = np.array([crossings.rate(step.passes(objects, points)) for step in steps]).T
        axes.errorbar(thresholds[rate > 0], rate[rate > 0], error[rate > 0], fmt="o-", markersize=4, label=label)
    axes.set(yscale="log")
    plots.log_ticks(axes, (40, 60, 100, 200, 500))
    axes.legend(fontsize="small")
    return plot


def rates_against_pileup(by_pileup: Mapping[int, Crossings], menu: Menu) -> Iterator[Plot | tuple[str, float]]:
    plot, axes = plots.new("rate_pileup", "Rates after prescales.", xlabel="Mean pileup", ylabel="Rate [Hz]")
    names = [path.name for path in menu.paths]
    found = {
        "l1": [own.rate(chance_of_reaching(own.tables["trigger"], menu)) for own in by_pileup.values()],
        "output": [own.recorded(names) for own in by_pileup.values()],
    } | {name: [own.recorded([name]) for own in by_pileup.values()] for name in names}
    for name, rates in found.items():
        for pileup, rate in zip(by_pileup, rates, strict=True):
            yield from (
                (f"hertz_{name}_pileup_{pileup}", rate.value),
                (f"hertz_{name}_pileup_{pileup}_error", rate.error),
            )
        if name in ("l1", "output", "jet450", "ht800", "dijet110_two_tags"):
            values, errors = np.array(rates).T
            axes.errorbar(list(by_pileup), values, errors, fmt="o-", label=name)
    axes.set(yscale="log", ylim=(1, 1e7))
    axes.legend(ncols=3, loc="upper center", fontsize="x-small")
    yield plot


def run(study: Study) -> Result:
    events, online, menu = EVENTS[study.size], trigger_study.online_score(study), study.settings().trigger.whole_menu()
    residuals, both = trigger_study.vertex_residuals(study, events // 2), BothScores.of(study, events)
    by_pileup = {pileup: trigger_study.crossings(study, pileup, events) for pileup in PILEUPS}

    # The events are taken by the lepton paths, so the jets' online scores are unbiased.
    method = against(TagAndProbe(), PROBES, "tag_and_probe")
    paths = {"trigger.paths": "btag_monitor,electron26,muon26"}
    recipe = replace(method.recipe, processes={name: {**own, **paths} for name, own in method.recipe.processes.items()})
    closure = judge(method, *study.samples(recipe, LUMINOSITY[study.size], tagger=online), seed=study.seed)

    return Result.of(
        [
            closure,
            both.roc(),
            against_offline(both, online.working_points),
            plots.scale_factor(closure, medium_point(online)),
            *residual_plots(residuals),
            *((f"resolution_{step}_mm", central_width(own).value) for step, own in residuals.items()),
            turn_on(by_pileup[PILEUPS[-1]], menu),
            rate_against_threshold(by_pileup[PILEUPS[-1]], online.working_points),
            *rates_against_pileup(by_pileup, menu),
        ]
    )
