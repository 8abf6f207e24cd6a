"""CMS on boosted jets: light and b subjets, and the double-b tagger's efficiency and top mistag rate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tagbed import plots
from tagbed.calib import reweighting
from tagbed.calib.axes import Axis
from tagbed.calib.by_label import labelled_jets, true_factor
from tagbed.calib.judge import Closure, judge
from tagbed.calib.method import Method, Recipe, against, changed
from tagbed.calib.methods import boosted
from tagbed.calib.methods.proxy import LikeHiggs, higgs_jets
from tagbed.calib.registry import METHODS
from tagbed.plots import Plot
from tagbed.plots.topology import topology
from tagbed.result import Result
from tagbed.study import Samples, Study
from tagbed.taggers.registry import AnyTagger

TAGGER = "csvv2_subjets"  # another tagger of subjets or of fat jets takes the place of CMS's for those jets
DOUBLE_B = boosted.DoubleBLifeTime()
HIGGS = replace(
    DOUBLE_B.recipe,
    processes={"graviton_hh": {"generator.graviton_mass": 900.0, **boosted.FAT_JETS}},
    prescaled={"graviton_hh": 0.4},
)
# The same method on the R = 0.4 jets of the same events, and the pT that those reach.
ON_AK4 = {
    "subjet_negative_tag": ("negative_tag", (20.0, 80.0, 160.0, 300.0, 1000.0)),
    "subjet_lifetime": ("lifetime", (140.0, 300.0, 600.0)),
}

Finding = Closure | Plot | tuple[str, float]


def tagger_for(study: Study, method: Method) -> AnyTagger:
    own, usual = study.find_tagger(), study.find_tagger(method.recipe.tagger)
    return study.find_tagger(own if own.collection == usual.collection else usual, method)


def samples(study: Study, recipe: Recipe, tagger: AnyTagger) -> Samples:
    """Section 9.1: with the simulation weighted to the pseudo-data's spectrum."""
    pseudo_data, simulation, found = study.samples(recipe, tagger=tagger)
    edges = np.quantile(reweighting.leading_jet_pt(simulation.tables), [0.25, 0.5, 0.75]).tolist()
    return Samples(
        pseudo_data, reweighting.matched(simulation, pseudo_data.data, reweighting.leading_jet_pt, edges), found
    )


def beside_ak4(study: Study, method: Method, closure: Closure) -> Iterator[Finding]:
    name, edges = ON_AK4[method.name]
    recipe = replace(method.recipe, helpers=METHODS[name].recipe.helpers)
    ak4 = judge(
        against(METHODS[name], Axis("pt", edges), name), *study.samples(recipe, tagger="csvv2"), seed=study.seed
    )
    yield ak4
    yield from (plots.methods(f"{method.name}_and_ak4", [closure.measurement, ak4.measurement], None, p) for p in "LM")


def proxy(study: Study, gluons: Samples) -> Iterator[Finding]:
    """The double-b factor again on g -> bb jets made to look like Higgs jets, and the true factor of Higgs jets."""
    pseudo_data, higgs, tagger = study.samples(HIGGS, tagger=gluons.tagger)
    rows = DOUBLE_B.muon_jets(gluons.simulation.tables)[0]
    rows = rows[labelled_jets(gluons.simulation, "bb")[rows]]
    masks = [higgs_jets(s, 250.0) for s in (pseudo_data.labelled, higgs)]
    thinning = LikeHiggs.fit(gluons.simulation, rows, higgs, np.flatnonzero(masks[1]))
    yield judge(changed(DOUBLE_B, name=f"{DOUBLE_B.name}_like_higgs", thinning=thinning), *gluons, seed=study.seed)
    for point in tagger.working_points:
        factor = true_factor(pseudo_data.labelled, higgs, tagger, point, *masks)
        yield from ((f"true_factor_higgs_{point}", factor.value), (f"true_factor_higgs_{point}_error", factor.error))


def findings(study: Study) -> Iterator[Finding]:
    if study.find_tagger().collection not in ("subjets", "fat_jets"):
        study.find_tagger(None, METHODS["subjet_lifetime"])  # says which jets it needs
    methods = [METHODS[name] for name in (*ON_AK4, DOUBLE_B.name, "top_mistag")]
    for method, tagger in [(method, tagger_for(study, method)) for method in methods]:
        own = samples(study, method.recipe, tagger)
        if method.name == DOUBLE_B.name:
            yield from proxy(study, own)
        yield (closure := judge(method, *own, seed=study.seed))
        yield plots.scale_factor(closure, next(iter(own.tagger.working_points)))
        if method.name in ON_AK4 and tagger.name == TAGGER:
            yield from beside_ak4(study, method, closure)
        if method.name == "subjet_lifetime":
            yield topology("muon_subjets", method, *own, boosted.SUBJET_INPUTS)
        if method.name == DOUBLE_B.name:
            yield topology("double_muon_jets", method, *own, boosted.DOUBLE_B_INPUTS)
        if method.name == "top_mistag":
            shown = {"Pruned mass [GeV]": "pruned_mass", r"$\tau_2$": "tau_2", plots.LABELS["pt"]: "pt"}
            yield topology("two_prong_top_jets", method, *own, shown)


def run(study: Study) -> Result:
    return replace(Result.of(findings(study)), nominal=DOUBLE_B.name)
