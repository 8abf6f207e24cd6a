"""CMS's search for ttH with H -> bb by a matrix element method, and what the tagger's calibration does to it."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from tagbed.analysis import model, paper, samples, templates
from tagbed.analysis.categories import CATEGORIES, THRESHOLDS, categorised
from tagbed.analysis.discriminants import Discriminated, yields
from tagbed.analysis.mem import TransferFunctions, matrix_element_weights
from tagbed.analysis.samples import CHANNELS, LUMINOSITY, PROCESSES, SIGNAL
from tagbed.analysis.selection import Selected
from tagbed.analysis.tagging import Draws, ScorePool, ScoreRatio
from tagbed.analysis.templates import Filled
from tagbed.calib.fit.inference import Fit, fit_workspace
from tagbed.calib.fit.minimise import minimise
from tagbed.calib.samples import Simulation
from tagbed.calib.shapes import shape_factors
from tagbed.commands.transfer_fits import fitted_transfer_functions
from tagbed.core.errors import InputError
from tagbed.core.random import Role, named_key
from tagbed.core.tables import Array
from tagbed.plots import search as search_plots
from tagbed.result import Check, Result, Sheet
from tagbed.study import Study

TAGGER = "csv"
FIXED_SETTINGS = ("generator.decays", "generator.leptons", "generator.parton_leptons", "generator.extra_jets")

SHARE = {"quick": 0.11, "standard": 1.0, "full": 30.0}  # of each process's events
# The pseudo-data here are weighted events, and the k factors are chosen on a third set.
ROLES: dict[Role, float] = {"mc": 1.0, "data": 0.6, "train": 0.3}
INTEGRATIONS, PRECISION = 1.2, 0.16  # for each generated event, and of each weight
EXPERIMENTS = {"quick": 200, "standard": 2000, "full": 2000}

Events = dict[str, list[Selected]]  # by process, then by channel


def selected(study: Study, role: Role) -> Events:
    def one(process: str, channel: str, events: int) -> Selected:
        name, changes = samples.sample(process, channel, study.settings(role, samples.RUN_1).generator.sqrt_s)
        count = max(round(events * SHARE[study.size] * ROLES[role]), 20)
        batch = study.events(name, count, samples.TABLES, [tagger := study.find_tagger()], role, changes=changes)
        return Selected.of(Simulation.mix({name: batch}, study.seed, role), channel, tagger.name)

    return {name: [one(name, *own) for own in zip(CHANNELS, p.events, strict=True)] for name, p in PROCESSES.items()}


def drawn(study: Study, role: Role, events: Events, ratio: ScoreRatio) -> dict[str, list[Draws]]:
    pool = ScorePool.of([part for parts in events.values() for part in parts])
    rng = np.random.default_rng(named_key(study.seed, role, "tags"))
    return {name: [pool.draws(part, PROCESSES[name].draws, ratio, rng) for part in events[name]] for name in events}


def discriminated(
    study: Study, role: Role, events: Events, ratio: ScoreRatio, transfer: TransferFunctions
) -> templates.Samples:
    sqrt_s = study.settings(role, samples.RUN_1).generator.sqrt_s
    rng = np.random.default_rng(named_key(study.seed, role))
    integrate = partial(
        matrix_element_weights,
        transfer=transfer,
        sqrt_s=sqrt_s,
        precision=PRECISION,
        seed=study.seed,
        executor=study.executor,
    )
    scale = INTEGRATIONS * SHARE[study.size] * ROLES[role]
    return {
        name: [
            Discriminated.of(part, own, ratio, integrate, scale * count, rng)
            for part, own, count in zip(events[name], draws, PROCESSES[name].events, strict=True)
        ]
        for name, draws in drawn(study, role, events, ratio).items()
    }


def tag_probability_checks(events: Events, mc: templates.Samples, ratio: ScoreRatio) -> Iterator[Check]:
    """The yields from drawn scores against those from the jets' own, within 3.5 errors of the latter."""
    for name in (SIGNAL, *samples.TOP_PAIRS):
        for part, own in zip(events[name], mc[name], strict=True):
            direct = categorised(part, Draws.direct(part), ratio)
            expected = yields(own.entries, LUMINOSITY * own.weight)[0].reshape(2, -1).sum(axis=1)
            found = yields(direct, LUMINOSITY * part.weight[direct["event"]])[0].reshape(2, -1).sum(axis=1)
            errors = np.sqrt(expected * LUMINOSITY * (part.weight @ part.weight) / part.weight.sum())
            for purity, *numbers in zip("HL", expected, errors, found, 3.5 * errors, strict=True):
                yield Check(f"{name}, {part.channel} ({purity}): tag probabilities against direct tagging", *numbers)


def injection_checks(study: Study, fit: Fit) -> Iterator[Check]:
    for mu in (0.0, 1.0, 5.0):
        fitted, q = model.injected(fit.model, mu, n := EXPERIMENTS[study.size], study.seed, study.executor)
        error, spread = float(np.nanstd(fitted) / np.sqrt(n)), float(np.sqrt(0.683 * 0.317 / n))
        yield Check(f"mean fitted mu, injected {mu:g}", float(np.nanmean(fitted)), error, mu, 3.5 * error)
        yield Check(
            f"coverage of the 68% interval, injected {mu:g}",
            float(np.mean(q < 1)),
            spread,
            0.68,
            max(0.05, 3.5 * spread),
        )


def sheets(filled: Mapping[str, Filled], fits: Mapping[str, Fit]) -> list[Sheet]:
    expected = {
        name: [
            f"{ours:.1f} ({theirs:g})"
            for ours, theirs in zip(own.counts.sum(axis=(1, 2)), paper.YIELDS[name], strict=True)
        ]
        for name, own in filled.items()
    }
    results = {}
    for name, own in fits.items():
        mu, observed, limits = paper.RESULTS[name]
        pairs = zip((own.mu, own.limit_observed, *own.limit_expected), (mu, observed, *limits), strict=True)
        results[name] = [f"{ours:.1f} ({theirs:g})" for ours, theirs in pairs]
    return [
        Sheet(
            "Results with the finite-template term, and CMS's table 3 in brackets",
            ("Best mu", "Observed limit", "Expected, -2", "-1", "Median", "+1", "+2"),
            results,
        ),
        Sheet("Expected events before the fit, and CMS's table 1 (after its fit) in brackets", CATEGORIES, expected),
    ]


def signal_and_background(fit: Fit) -> tuple[Array, Array]:
    """In each bin, after a fit with mu = 1."""
    likelihood, poi = fit.model.likelihood, fit.model.poi
    values = minimise(likelihood.fixing(poi, 1.0, fit.best.values)).values
    background = likelihood.expected(np.where(np.arange(len(values)) == poi, 0.0, values))
    return likelihood.expected(values) - background, background


def run(study: Study) -> Result:
    if study.find_tagger().collection != "jets" or not {"L", "M", "T"} <= study.find_tagger().working_points.keys():
        raise InputError("the search needs a tagger of `jets` with the working points L, M and T")
    transfer, events = fitted_transfer_functions(study), {role: selected(study, role) for role in ROLES}
    ratio = ScoreRatio.of([part for parts in events["mc"].values() for part in parts])
    mc, data, train = (discriminated(study, role, events[role], ratio, transfer) for role in ROLES)
    dilepton = study.samples(samples.DILEPTON)
    shapes = shape_factors(dilepton.pseudo_data.data, dilepton.simulation, dilepton.tagger, samples.PT_BINS[study.size])
    k = templates.optimised(train)

    filled, uncalibrated = (templates.fill(mc, k, shapes, with_tags) for with_tags in (True, False))
    expected = np.sum([own.counts for own in templates.fill(data, k, varies=False).values()], axis=0)
    observed = np.random.default_rng(named_key(study.seed, "observed")).poisson(expected)
    channels = {name: [own for own in CATEGORIES if own.startswith(name)] for name in CHANNELS} | {
        "Combined": CATEGORIES
    }
    fits = {name: fit_workspace(model.workspace(filled, observed, categories=own)) for name, own in channels.items()}
    combined, (low, high) = fits["Combined"], fits["Combined"].interval()

    def median_limit(finite_templates: bool = True, with_weights: bool = True) -> float:
        workspace = model.workspace(filled, finite_templates=finite_templates, with_weights=with_weights)
        return fit_workspace(workspace).limit_expected[2]

    calibrated, plain = (
        fit_workspace(model.workspace(own, expected, binned_like=filled)) for own in (filled, uncalibrated)
    )
    limit, blind = (median_limit(finite_templates=False, with_weights=own) for own in (True, False))
    figures = {
        "mu": combined.mu,
        "mu_low": low,
        "mu_high": high,
        "limit_observed": combined.limit_observed,
        "limit_expected": limit,
        "limit_expected_finite_templates": median_limit(),
        "limit_expected_without_weights": blind,
        "limit_expected_finite_templates_without_weights": median_limit(with_weights=False),
        "mu_with_scale_factors": calibrated.mu,
        "mu_without_scale_factors": plain.mu,
        "mu_shift": plain.mu - calibrated.mu,
        "chi2_with_scale_factors": 2 * calibrated.best.nll,
        "chi2_without_scale_factors": 2 * plain.best.nll,
        "recoil_resolution": transfer.recoil,
    }
    for name, signal, heavy in zip(CATEGORIES, *k, strict=True):
        figures |= {f"k_s/b {name}": float(np.exp(signal)), f"k_h/l {name}": float(np.exp(heavy))}
    checks = [
        Check.between("gain in the expected limit from P_s/b", 1 - limit / blind, 0.0, 0.15, 1.0),
        *(
            Check.between(
                f"AUC of P_s/b, ttH against tt+bb, {CATEGORIES[i]}", templates.separation(mc, i), 0.0, 0.65, 1.0
            )
            for i in range(len(THRESHOLDS))
        ),
        *injection_checks(study, combined),
        *tag_probability_checks(events["mc"], mc, ratio),
    ]
    return Result(
        headline=f"mu = {combined.mu:.1f} ({low:.1f} to {high:.1f}), below {combined.limit_observed:.1f} at 95% CL. "
        f"The truth is 1. Without their Poisson fluctuations the pseudo-data give {calibrated.mu:.1f}: that offset "
        "holds the noise of the simulated events behind them, which shrinks with the size and is not in the errors.",
        checks=checks,
        figures=figures,
        sheets=sheets(filled, fits),
        plots=[
            search_plots.limits(fits),
            *(search_plots.discriminants(filled, observed, purity) for purity in "HL"),
            search_plots.signal_over_background(*signal_and_background(combined), combined.model.likelihood.observed),
            search_plots.impacts(combined),
        ],
        corrections=[shapes],
        documents={"workspace": model.workspace(filled, observed, for_pyhf=True)},
    )
