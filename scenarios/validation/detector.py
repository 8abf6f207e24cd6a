"""The detector and offline reconstruction against the published performance of CMS and ATLAS."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from tagbed import plots
from tagbed.core.pairs import distances, pairs
from tagbed.core.schema.collision import FINAL
from tagbed.core.schema.tracking import FAKE, OTHER_SECONDARY
from tagbed.core.tables import Array, Batch, Table
from tagbed.core.units import um
from tagbed.plots import Plot
from tagbed.result import Check, Result
from tagbed.study import Study
from tagbed.taggers.performance import central_width

Columns = Mapping[str, Array]
Findings = Iterator[Check | Plot]

TAGGER = DISTORTION = DETECTOR = None
FIXED_SETTINGS = ("pileup.mean", "pileup.profile", "generator.pt_hat_*")
EVENTS = {"quick": 16_000, "standard": 60_000, "full": 500_000}

# Impact-parameter resolutions in um, from arXiv:1405.6569, figure 15, as digitised in Delphes's trackResolutionCMS.tcl.
# The bins are that table's, but the last, which is widened from 90-110 GeV to hold enough tracks.
TRACK_PT = ((0.5, 0.61), (0.9, 1.1), (1.65, 2.01), (4.5, 5.5), (10, 12.2), (18.2, 22.2), (60, 200))
TRACK_ETA = ((0.0, 0.9), (0.9, 1.4), (1.4, 2.5))
CMS_RESOLUTION = {
    "d0": ((143, 75, 52, 28, 19, 14, 10), (160, 93, 55, 31, 21, 14, 10), (279, 156, 91, 42, 26, 20, 13)),
    "z0": ((194, 111, 79, 48, 38, 32, 28), (320, 198, 120, 71, 51, 41, 34), (1200, 670, 371, 182, 112, 98, 82)),
}
# CMS-BTV-16-002, sections 2 and 4.3.
CMS_PT_RESOLUTION, CMS_VERTEX_RESOLUTION, CMS_JET_RESOLUTION = 1.5, {"x": 20, "z": 30}, {100: 8.0, 1000: 4.0}
CMS_VERTEX_RATES = {"IVF": {"b": 75, "c": 37, "light": 12}, "AVR": {"b": 65, "c": 23, "light": 4}}

JET_PT_EDGES = (30, 45, 70, 140, 300, 700, 1400, 2000)
DIJETS = {"generator": {"pt_hat_min": 20, "pt_hat_max": 2500, "pt_hat_sampling": "log"}, "reco.jet_pt_min": 10}
CORE_EDGES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4)
PILEUPS = (0, 25, 60, 120, 200)


def percent(passed: Array) -> tuple[float, float]:
    return 100 * passed.mean(), 100 * passed.std() / np.sqrt(len(passed))


def ttbar_columns(batch: Batch) -> Columns:
    tracks, truth, jets, crossing = batch["tracks"], batch["track_labels"], batch["jets"], batch["crossing_labels"]
    prompt = (np.hypot(truth["true_x"], truth["true_y"]) < 20) & (np.abs(truth["true_pdg_id"]) != 11)
    prompt &= (truth["true_pt"] > 3) | (batch["events"]["number"] % 8 == 0)[tracks.event_index]  # soft ones abound
    columns = {"pt": truth["true_pt"], "eta": np.abs(truth["true_eta"]), "pt_residual": tracks["pt"] / truth["true_pt"]}
    for name in CMS_RESOLUTION:
        columns[name] = (tracks[name] - truth[f"true_{name}"]) / um
        columns[f"{name}_pull"] = columns[name] * um / tracks[f"{name}_error"]
    primaries = batch["vertices"].rows[batch["vertices"].offsets[:-1]]
    central = (np.abs(jets["eta"]) < 2.4) & ~batch["jet_labels"]["is_pileup"]
    return (
        {name: column[prompt] for name, column in columns.items()}
        | {f"vertex_{axis}": (primaries[axis] - crossing[f"true_{axis}"]) / um for axis in CMS_VERTEX_RESOLUTION}
        | {"IVF": jets["n_sv"][central], "AVR": jets["n_sv_avr"][central]}
        | {"flavour": batch["jet_labels"]["flavour"][central]}
    )


def resolution_curve(columns: Columns, name: str, etas: tuple[float, float]) -> Array:
    """Rows of pT, resolution and error."""
    inside = (columns["eta"] > etas[0]) & (columns["eta"] < etas[1])
    bins = (inside & (columns["pt"] > low) & (columns["pt"] < high) for low, high in TRACK_PT)
    return np.array([(np.median(columns["pt"][own]), *central_width(columns[name][own])) for own in bins])


def impact_parameters(cms: Columns, atlas: Columns) -> Findings:
    for name, table in CMS_RESOLUTION.items():
        caption = f"{name} resolution in ttbar, as half the central 68% interval. Lines: CMS, arXiv:1405.6569."
        plot, axes = plots.new(name, caption, xlabel=r"Track $p_T$ [GeV]", ylabel=f"${name[0]}_0$ resolution [µm]")
        for etas, published, colour in zip(TRACK_ETA, table, plots.COLOURS.values(), strict=True):
            curve, label = resolution_curve(cms, name, etas), f"{etas[0]:g} < |eta| < {etas[1]:g}"
            axes.errorbar(
                curve[:, 0], curve[:, 1], curve[:, 2], fmt="o", color=colour, label=label.replace("eta", r"$\eta$")
            )
            axes.plot(curve[:, 0], published, color=colour)
            for (low, high), (_, value, error), expected in zip(TRACK_PT, curve, published, strict=True):
                yield Check(f"{name} resolution [um], {label}, pT {low}-{high}", value, error, expected, expected / 4)
        axes.plot(*resolution_curve(atlas, name, TRACK_ETA[0]).T[:2], "s--", color="grey", label="ATLAS card, central")
        axes.set(xscale="log", yscale="log")
        axes.legend()
        yield plot
        yield Check(f"{name} pull width", *central_width(cms[f"{name}_pull"]), 1.0, 0.05)
    better, worse = (resolution_curve(side, "d0", TRACK_ETA[0])[1, 1:] for side in (atlas, cms))
    yield Check.below("ATLAS over CMS d0 resolution at 1 GeV", better, worse)
    value, error = central_width(100 * cms["pt_residual"][(cms["pt"] > 1) & (cms["pt"] < 10) & (cms["eta"] < 1.4)])
    yield Check("pT resolution [%], 1-10 GeV, |eta| < 1.4", value, error, CMS_PT_RESOLUTION, CMS_PT_RESOLUTION / 3)


def primary_vertex(cms: Columns) -> Findings:
    right = np.abs(cms["vertex_z"]) * um < 0.5
    yield Check.between("primary vertex within 0.5 mm [%]", *percent(right), 97, 100)
    caption = "The primary vertex less the true one. Dashed: Gaussians of the widths in CMS-BTV-16-002, section 2."
    plot, axes = plots.new("primary_vertex", caption, xlabel="Residual [µm]", ylabel="Fraction of events per µm")
    grid = np.linspace(-100, 100, 51)
    for (axis, expected), colour in zip(CMS_VERTEX_RESOLUTION.items(), plots.COLOURS.values(), strict=False):
        residuals = cms[f"vertex_{axis}"][right]
        axes.hist(residuals, grid.tolist(), density=True, histtype="step", linewidth=2, color=colour, label=axis)
        axes.plot(grid, np.exp(-0.5 * (grid / expected) ** 2) / (expected * np.sqrt(2 * np.pi)), "--", color=colour)
        yield Check(f"primary vertex resolution in {axis} [um]", *central_width(residuals), expected, expected / 2)
    axes.legend()
    yield plot


def secondary_vertices(cms: Columns) -> Findings:
    caption = "Jets with a secondary vertex in ttbar, pT > 20 GeV. Bars: CMS-BTV-16-002, section 4.3."
    plot, axes = plots.new("secondary_vertices", caption, xlabel="", ylabel="Jets with a vertex [%]")
    for finder, rates in CMS_VERTEX_RATES.items():
        for (flavour, expected), code in zip(rates.items(), (5, 4, 0), strict=True):
            value, error = percent(cms[finder][cms["flavour"] == code] > 0)
            axes.bar(f"{finder}\n{flavour}", expected, color=plots.COLOURS[flavour], alpha=0.5)
            axes.errorbar(f"{finder}\n{flavour}", value, error, fmt="o", color="black")
            name = f"{flavour} jets with an {finder} vertex [%]"
            yield (
                Check(name, value, error, expected, 8)
                if code
                else Check.between(name, value, error, expected / 1.7, expected * 1.7)
            )
    axes.tick_params(axis="x", which="both", length=0)
    yield plot


def dijet_columns(batch: Batch) -> Columns:
    """Each central jet's response, and whether each charged particle in a jet above 1 TeV has a track."""
    jets = batch["jets"]
    true_pt = batch["jet_labels"]["true_pt"]
    particles = batch["particles"]
    truth = batch["track_labels"]
    central = (np.abs(jets["eta"]) < 2.4) & (true_pt > 0)
    found = np.zeros(len(particles), bool)
    found[
        particles.rows_of(truth["particle"], truth)[(truth["particle"] >= 0) & (truth["origin"] != OTHER_SECONDARY)]
    ] = True
    pt = np.hypot(particles["px"], particles["py"])
    chosen = (particles["status"] == FINAL) & (particles["charge"] != 0) & (pt > 2)
    chosen &= np.hypot(particles["x"], particles["y"]) < 20
    charged, distance = particles.where(chosen), np.full(chosen.sum(), np.inf)
    eta, phi = np.arcsinh(charged["pz"] / pt[chosen]), np.arctan2(charged["py"], charged["px"])
    hard = batch["truth_jets"].where((batch["truth_jets"]["pt"] > 1000) & (np.abs(batch["truth_jets"]["eta"]) < 2))
    own, jet = pairs(charged, hard)
    np.minimum.at(distance, own, distances(Table.from_columns({"eta": eta, "phi": phi}).rows[own], hard.rows[jet]))
    response = {"true_pt": true_pt[central], "response": jets["pt"][central] / true_pt[central]}
    return response | {"distance": distance, "found": found[chosen]}


def jet_energies(cards: Mapping[str, Columns]) -> Findings:
    xlabel, centres = r"Particle jet $p_T$ [GeV]", [np.sqrt(low * high) for low, high in pairwise(JET_PT_EDGES)]
    caption = "Median of corrected over true pT, in dijets with |eta| < 2.4. Band: 3%."
    response_plot, response_axes = plots.new("jet_response", caption, xlabel=xlabel, ylabel="Jet response")
    caption = "Half the central 68% interval of the response. Published: CMS-BTV-16-002, section 2."
    resolution_plot, resolution_axes = plots.new("jet_resolution", caption, xlabel=xlabel, ylabel="Jet resolution [%]")
    for card, jets in cards.items():
        bins = [
            jets["response"][(jets["true_pt"] > low) & (jets["true_pt"] < high)] for low, high in pairwise(JET_PT_EDGES)
        ]
        medians, (widths, errors) = [np.median(own) for own in bins], np.array([central_width(own) for own in bins]).T
        response_axes.errorbar(centres, medians, 1.3 * errors, fmt="o", label=card)
        resolution_axes.errorbar(centres, 100 * widths, 100 * errors, fmt="o", label=card)
        for (low, high), median, value, error in zip(pairwise(JET_PT_EDGES), medians, widths, errors, strict=True):
            yield Check(f"jet response, {card}, pT {low}-{high}", median, 1.3 * error, 1.0, 0.03)
            for pt, expected in CMS_JET_RESOLUTION.items():
                if low < pt < high and card == "cms2016":
                    yield Check(f"jet resolution [%] at {pt} GeV", 100 * value, 100 * error, expected, 0.3 * expected)
    response_axes.axhspan(0.97, 1.03, color="grey", alpha=0.2)
    response_axes.set(xscale="log", ylim=(0.9, 1.1))
    resolution_axes.plot(*zip(*CMS_JET_RESOLUTION.items(), strict=True), "k*", markersize=14, label="CMS, published")
    resolution_axes.set(xscale="log", ylim=(0, None))
    response_axes.legend()
    resolution_axes.legend()
    yield from (response_plot, resolution_plot)


def jet_cores(cards: Mapping[str, Columns]) -> Findings:
    caption = "Charged particles above 2 GeV, made inside the beam pipe, that have a track, in jets above 1 TeV."
    plot, axes = plots.new("jet_core", caption, xlabel=r"$\Delta R$ to the jet's axis", ylabel="Track efficiency [%]")
    for card, particles in cards.items():
        place = np.digitize(particles["distance"], CORE_EDGES)
        rates = [percent(particles["found"][place == k]) for k in range(1, len(CORE_EDGES))]
        values, errors = np.array(rates).T
        axes.errorbar([np.sqrt(a * b) for a, b in pairwise(CORE_EDGES)], values, errors, fmt="o-", label=card)
        yield Check.below(f"track efficiency, core over edge of TeV jets, {card}", rates[0], rates[-2])
    axes.set(xscale="log")
    axes.legend()
    yield plot


def fakes(is_fake: Mapping[int, Array]) -> Findings:
    plot, axes = plots.new("fakes", "Fake tracks in ttbar, CMS card.", xlabel="Mean pileup", ylabel="Fake tracks [%]")
    rates = {pileup: percent(own) for pileup, own in is_fake.items()}
    values, errors = np.array(list(rates.values())).T
    axes.errorbar(list(rates), values, errors, fmt="o-", color="black")
    axes.set(ylim=(0, None))
    yield plot
    yield Check.below("fake rate at pileup 25 over that at 200", rates[25], rates[200])


def run(study: Study) -> Result:
    def sample(
        process: str, share: float, extract: Callable[[Batch], Columns], changes: Mapping[str, Any], card: str
    ) -> Columns:
        events = round(share * EVENTS[study.size])
        return study.gathered(process, events, ["particles", "tracks"], extract, changes=changes, detector=card)

    def fake_column(batch: Batch) -> Columns:
        return {"fake": batch["track_labels"]["origin"] == FAKE}

    cms = sample("ttbar", 1, ttbar_columns, {}, "cms2016")
    atlas = sample("ttbar", 0.15, ttbar_columns, {}, "atlas_run2")
    dijets = {card: sample("dijet", 0.3, dijet_columns, DIJETS, card) for card in ("cms2016", "atlas_run2")}
    is_fake = {mean: sample("ttbar", 0.01, fake_column, {"pileup": mean}, "cms2016")["fake"] for mean in PILEUPS}
    findings = [
        *impact_parameters(cms, atlas),
        *primary_vertex(cms),
        *jet_energies(dijets),
        *secondary_vertices(cms),
        *jet_cores(dijets),
        *fakes(is_fake),
    ]
    return Result.of(findings)
