"""The HLT farm under the shipped menu: latency, queues and losses against pileup, and the smallest farm that copes."""

from collections.abc import Iterator, Mapping

import numpy as np

from tagbed import plots
from tagbed.plots import Plot
from tagbed.result import Result
from tagbed.study import Study
from tagbed.study import trigger as trigger_study
from tagbed.trigger.farm import FarmRun, Fate, steady_run
from tagbed.trigger.rates import chance_of_reaching
from tagbed.trigger.timing import Load, paper_scale

TAGGER = None  # it is the setting trigger.tagger
DISTORTION = None
FIXED_SETTINGS = trigger_study.FIXED_SETTINGS
EVENTS = {"quick": 1500, "standard": 18_000, "full": 300_000}
SECONDS = {"quick": 0.5, "standard": 5.0, "full": 30.0}
PAPER_PILEUP = 49
PILEUPS = (15, 35, PAPER_PILEUP, 60)
PERCENTILES = (50, 90, 99, 99.9)
TIMING = {
    "paper": "Times are scaled so that regional tracking takes CMS's 87 ms at pileup 49 and HT > 250 GeV.",
    "measured": "Times are those of our own kernels.",
}


def findings(runs: Mapping[int, FarmRun], note: str) -> Iterator[Plot | tuple[str, float]]:
    curves = {
        ("latency", "Crossing to decision [ms]"): {
            f"percentile_{p:g}": [1e3 * np.percentile(run.latency, p) for run in runs.values()] for p in PERCENTILES
        },
        ("queue", "Events waiting for a core"): {
            "mean": [run.waiting[np.isfinite(run.arrived)].mean() for run in runs.values()],
            "longest": [run.waiting.max() for run in runs.values()],
        },
        ("lost", "Share of L1 accepts"): {
            fate.name.lower(): [run.share(fate) for run in runs.values()] for fate in Fate if fate > Fate.REJECTED
        },
    }
    for (name, ylabel), lines in curves.items():
        plot, axes = plots.new(name, note, xlabel="Mean pileup", ylabel=ylabel)
        for label, values in lines.items():
            axes.plot(list(runs), values, "o-", label=label.replace("_", " "))
            yield from ((f"{name}_{label}_pileup_{pileup}", float(v)) for pileup, v in zip(runs, values, strict=True))
        axes.set_yscale("symlog", linthresh=1e-4 if name == "lost" else 1.0)
        axes.set_ylim(0, 1 if name == "lost" else 5 * max(*map(max, lines.values()), 1))
        axes.legend(fontsize="x-small", ncols=2, loc="upper left")
        yield plot


def run(study: Study) -> Result:
    settings, seconds = study.settings().trigger, SECONDS[study.size]
    menu, farm = settings.whole_menu(), settings.farm
    by_pileup = {pileup: trigger_study.crossings(study, pileup, EVENTS[study.size]) for pileup in PILEUPS}
    scale = paper_scale(by_pileup[PAPER_PILEUP]) if farm.timing == "paper" else 1.0
    loads = {pileup: Load.of(crossings, menu, scale) for pileup, crossings in by_pileup.items()}

    # The farm is sized for each pileup, and then that of the paper's pileup meets them all.
    smallest = {mu: steady_run(load, farm.changed({"cores": None}), seconds, study.seed) for mu, load in loads.items()}
    fixed = farm.changed({"cores": farm.cores or smallest[PAPER_PILEUP].cores})
    runs = {pileup: steady_run(load, fixed, seconds, study.seed) for pileup, load in loads.items()}

    caption = f"The smallest farm that turns away at most {farm.loss:.2%} of L1 accepts. {TIMING[farm.timing]}"
    size, axes = plots.new("farm_size", caption, xlabel="Mean pileup", ylabel="Cores")
    axes.plot(PILEUPS, [own.cores for own in smallest.values()], "ko-")
    axes.set_ylim(0, None)
    figures = {"time_scale": scale, "cores": float(fixed.cores or 0)}
    for pileup, crossings in by_pileup.items():
        l1, tagging = (
            crossings.rate(chance_of_reaching(crossings.tables["trigger"], menu, a)) for a in (None, "tagging")
        )
        own = {"l1_hertz": l1.value, "l1_hertz_error": l1.error, "share_tagged": tagging.value / l1.value}
        own |= {"mean_ms": 1e3 * loads[pileup].mean_seconds, "smallest_farm": smallest[pileup].cores}
        own |= {"output_hertz": np.sum(runs[pileup].fate == Fate.ACCEPTED) / seconds}
        figures |= {f"{name}_pileup_{pileup}": float(value) for name, value in own.items()}
    return Result.of([*findings(runs, f"A farm of {fixed.cores} cores. {TIMING[farm.timing]}"), size, *figures.items()])
