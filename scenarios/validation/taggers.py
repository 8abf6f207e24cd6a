"""The shipped taggers against the published performance of CMS and ATLAS, on our events and on Pythia's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from tagbed import plots
from tagbed.commands.training_samples import spectrum
from tagbed.core.schema.collections import table_name
from tagbed.core.tables import Array, Batch
from tagbed.detector.card import load_card
from tagbed.plots import Plot
from tagbed.plots import performance as drawn
from tagbed.result import Check, Result
from tagbed.study import Study
from tagbed.taggers import boosted
from tagbed.taggers.performance import LabelledJets, Rate, binned_efficiency, efficiency, efficiency_at
from tagbed.taggers.registry import find_tagger

Findings = Iterator[Check | Plot | tuple[str, float]]

TAGGER = DISTORTION = DETECTOR = None
FIXED_SETTINGS = ("generator.pt_hat_*",)
SCALE = {"quick": 1.0, "standard": 6.0, "full": 50.0}

# CMS-BTV-16-002, tables 2 and 3, in percent: the b efficiency and light rate at L, M and T, and c, b and light.
CMS_B = {
    "jp": ((78, 9.6), (56, 1.1), (36, 0.1)),
    "csvv2": ((81, 8.9), (63, 0.9), (41, 0.1)),
    "cmvav2": ((84, 8.3), (66, 0.8), (46, 0.1)),
    "deepcsv": ((84, 11), (68, 1.1), (50, 0.1)),
}
POINTS = {"L": 6, "M": 6, "T": 10}  # with the tolerance in points
CMS_CHARM = {"L": (88, 36, 91), "M": (40, 17, 19), "T": (19, 20, 1.2)}
# Rejections of c, tau and light jets by the 2016 training. Only those at 85% are from a published source.
MV2C10 = {"60": (34, 184, 1538), "70": (12, 55, 381), "77": (6, 22, 134), "85": (3.1, 8.2, 33)}

PT_EDGES = np.array([20, 30, 45, 70, 140, 200, 300, 450, 700, 1000])


class Scored(NamedTuple):
    jets: LabelledJets
    batch: Batch

    def score(self, tagger: str) -> Array:
        return self.batch["scores"][tagger]

    def rate(self, tagger: str, kind: str, cut: float) -> Rate:
        own = self.jets.having(kind)
        return efficiency(self.score(tagger)[own] > cut, self.jets.weight[own])

    def at(self, tagger: str, kind: str, fixed: str, rate: float) -> Rate:
        """The efficiency for one kind of jet at the cut that gives another that rate."""
        return efficiency_at(
            self.score(tagger), self.jets.weight, self.jets.having(kind), self.jets.having(fixed), rate
        )


def cms_table(ttbar: Scored, pythia: Scored | None) -> Findings:
    yield drawn.roc(
        "roc_cms", {name: ttbar.score(name) for name in (*CMS_B, "transformer")}, ttbar.jets, "b", ("light", "c")
    )
    caption = "b efficiency in ttbar at the paper's light rates. Bars: CMS-BTV-16-002, table 2."
    plot, axes = plots.new("cms_table", caption, xlabel="", ylabel="b-jet efficiency [%]")
    for k, (name, published) in enumerate(CMS_B.items()):
        for (point, tolerance), (expected, light), place in zip(
            POINTS.items(), published, range(4 * k, 4 * k + 3), strict=True
        ):
            ours = ttbar.at(name, "b", "light", light / 100)
            yield Check(f"{name} {point}: b efficiency [%]", 100 * ours.value, 100 * ours.error, expected, tolerance)
            axes.bar(place, expected, color="#d5e3fe", label="CMS" if place == 0 else None)
            axes.errorbar(place, 100 * ours.value, 100 * ours.error, fmt="ko", label="tagbed" if place == 0 else None)
            axes.text(place, 3, point, ha="center", fontsize="small")
            if pythia:
                other = pythia.at(name, "b", "light", light / 100)
                yield from (
                    (f"pythia_{name}_{point}_b{suffix}", v) for suffix, v in zip(("", "_error"), other, strict=True)
                )
                axes.plot(place, 100 * other.value, "rx", label="on Pythia" if place == 0 else None)
        charm = ttbar.at(name, "c", "light", published[1][1] / 100)
        yield Check.between(f"{name} M: charm rate [%]", 100 * charm.value, 100 * charm.error, 8, 17)
    axes.set(xticks=4 * np.arange(len(CMS_B)) + 1, xticklabels=list(CMS_B), ylim=(0, 105))
    axes.tick_params(axis="x", which="both", length=0)
    axes.legend(ncols=3, loc="upper center", fontsize="small")
    yield plot
    for weaker, stronger in (("jp", "csvv2"), ("csvv2", "deepcsv")):
        small, large = (ttbar.at(name, "b", "light", 0.01) for name in (weaker, stronger))
        yield Check.below(f"b efficiency at 1% light, {weaker} over {stronger}", small, large, errors=0)
    for kind, factor in (("light", 2.0), ("c", 1.5)):
        new, old = (ttbar.at(name, kind, "b", 0.7) for name in ("transformer", "deepcsv"))
        ratio, error = new.value / old.value, np.hypot(new.error / new.value, old.error / old.value)
        yield Check.between(f"{kind} rate at 70%, transformer over deepcsv", ratio, ratio * error, 0.0, 1 / factor)
        yield f"transformer_gain_{kind}", 1 / ratio
    for point, published_rates in CMS_CHARM.items():
        for kind, percent in zip(("c", "b", "light"), published_rates, strict=True):
            yield f"charm_{point}_{kind}", ttbar.rate(f"charm_{point.lower()}", kind, 0.0).value
            yield f"charm_{point}_{kind}_published", percent / 100


def trends(wide: Scored, by_pileup: Scored) -> Findings:
    points, b = find_tagger("deepcsv", "cms2016").working_points, wide.jets.having("b")
    kinds, pt = ("b", "c", "light"), wide.jets.jets["pt"]
    unweighted = replace(wide.jets, weight=np.ones(len(pt)))  # within a bin of pT, weights add only noise
    yield drawn.efficiencies("deepcsv", wide.score("deepcsv"), unweighted, kinds, points, {"pt": pt})
    rates = binned_efficiency(wide.score("deepcsv")[b] > points["M"], np.ones(b.sum()), pt[b], PT_EDGES).T
    peak = int(np.argmax(rates[:, 0]))
    yield Check.between(
        "deepcsv M: pT of the highest b efficiency", np.sqrt(np.prod(PT_EDGES[peak : peak + 2])), 0, 50, 200
    )
    yield Check.below("deepcsv M: b efficiency, 700-1000 GeV over its peak", rates[-1], rates[peak])
    pileup = by_pileup.batch["crossing"]["mean_pileup"][by_pileup.batch["jets"].event_index]
    score, light = by_pileup.score("deepcsv"), by_pileup.jets.having("light")
    yield drawn.efficiencies("deepcsv_pileup", score, by_pileup.jets, kinds, points, {"pileup": pileup})
    low, high = (
        efficiency(score[own] > points["L"], np.ones(own.sum()))
        for own in (light & (pileup < 20), light & (pileup > 50))
    )
    yield Check.below("deepcsv L: light rate, pileup 5 over 70", low, high)


def atlas(ttbar: Scored, dijets: Scored) -> Findings:
    yield drawn.roc(
        "roc_atlas", {name: ttbar.score(name) for name in ("jp", "mv2c10")}, ttbar.jets, "b", ("light", "c")
    )
    for point, published in MV2C10.items():
        for kind, rejection in zip(("c", "tau", "light"), published, strict=True):
            rate = ttbar.at("mv2c10", kind, "b", int(point) / 100)
            yield f"mv2c10_{point}_{kind}_rejection", 1 / max(rate.value, rate.error)
            yield f"mv2c10_{point}_{kind}_rejection_reference", rejection
    hard = dijets._replace(jets=dijets.jets.where((dijets.jets.jets["pt"] > 500) & (dijets.jets.jets["pt"] < 2000)))
    yield drawn.roc(
        "roc_quark_gluon", {n: hard.score(n) for n in ("qg_ntrack", "qg_bdt")}, hard.jets, "quark", ("gluon",)
    )
    for percent in (50, 60, 70, 80):
        bdt, n_track = (hard.at(name, "gluon", "quark", percent / 100) for name in ("qg_bdt", "qg_ntrack"))
        yield Check.below(f"gluon rate at {percent}% of quarks, qg_bdt over qg_ntrack", bdt, n_track, errors=0)
        if percent == 50:
            yield Check.between("gluons rejected by qg_bdt at 50% [%]", 100 - 100 * bdt.value, 100 * bdt.error, 88, 96)


def fat_jets(process: str, signal: Batch, multijets: Batch, label: str) -> Findings:
    for background, curves in boosted.compared(
        process, signal, multijets, load_card("cms2016"), boosted.PT_RANGES[label]
    ).items():
        name = plots.file_name(process, background, f"{boosted.PT_RANGES[label][0]:.0f}")
        yield drawn.curves(name, curves, boosted.SIGNALS[process].name, background, label)
        if "Double-b" in curves and background == "multijet":
            rates = {key: curve.at(0.6) for key, curve in curves.items()}
            for other in ("AK8", "Subjets"):
                title = f"multijet rate at 60% of H to bb, {label}, double-b over {other}"
                yield Check.below(title, rates["Double-b"], rates[other], errors=0)


def run(study: Study) -> Result:
    def scored(card: str, process: str, events: int, taggers: Sequence[str], changes: Mapping[str, Any]) -> Scored:
        collections = dict.fromkeys(find_tagger(name, card).collection for name in taggers)
        tables = ["crossing", *(table_name(own, name) for own in collections for name in ("jets", "jet_labels"))]
        size = round(events * SCALE[study.size])
        batch = study.events(process, size, tables, taggers, changes=changes, detector=card)
        return Scored(LabelledJets.of(batch, study.settings(detector=card).detector), batch)

    def fat(process: str, events: int, generator: Mapping[str, Any]) -> Batch:
        taggers = ("csvv2", "csvv2_ak8", "csvv2_subjets", "double_b")
        return scored("cms2016", process, events, taggers, {"generator": generator}).batch

    ttbar = scored("cms2016", "ttbar", 16_000, (*CMS_B, "transformer", "charm_l", "charm_m", "charm_t"), {})
    pythia = (
        scored("cms2016", "ttbar", 4000, list(CMS_B), {"generator.engine": "pythia"})
        if find_spec("pythia8mc")
        else None
    )
    wide = scored("cms2016", "ttbar", 4000, ["deepcsv"], {"generator": spectrum(30, 1500)})
    by_pileup = scored("cms2016", "ttbar", 4000, ["deepcsv"], {"pileup.profile": [(5, 2), (35, 1), (70, 2)]})
    atlas_ttbar = scored("atlas_run2", "ttbar", 8000, ["jp", "mv2c10"], {})
    dijets = scored("atlas_run2", "dijet", 4000, ["qg_ntrack", "qg_bdt"], {"generator": spectrum(450, 2100)})
    findings = [*cms_table(ttbar, pythia), *trends(wide, by_pileup), *atlas(atlas_ttbar, dijets)]
    for label, mass in zip(boosted.PT_RANGES, (1000, 3500), strict=True):
        multijets = fat("dijet", 4000, spectrum(0.93 * boosted.PT_RANGES[label][0], 1.05 * boosted.PT_RANGES[label][1]))
        for process, key in (("graviton_hh", "graviton_mass"), ("zprime_tt", "zprime_mass")):
            findings += fat_jets(process, fat(process, 700, {key: mass}), multijets, label)
    return Result.of(findings)
