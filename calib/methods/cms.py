"""What the ttbar methods of CMS-BTV-16-002, section 8.4, share: bins, systematic sources and the pass-fail fit."""

from collections.abc import Sequence

import numpy as np

from tagbed.calib import systematics
from tagbed.calib.axes import Axis
from tagbed.calib.fit.likelihood import Likelihood, free_parameters
from tagbed.calib.fit.minimise import fitted_values
from tagbed.calib.histograms import Counts
from tagbed.calib.method import in_intervals, rising_and_falling, share, tagged, tagged_non_b, with_inclusive
from tagbed.calib.samples import BOTTOM
from tagbed.calib.systematics import Inputs, Source
from tagbed.core.rounding import difference
from tagbed.core.tables import Array

JET_PT, DILEPTON_PT = 30.0, (25.0, 25.0)
PT_BINS = Axis("pt", (30.0, 50.0, 70.0, 100.0, 140.0, 200.0, 300.0, 600.0))
TRIGGERS = ("muon24", "electron27", "double_muon", "double_electron", "electron_muon")

_HIGHEST = 1.5  # fitted efficiency; a bound at 1 would hide the error of a result that reaches it

# The pileup's size is from section 8.2. Those of the jet energy and of the input factors are typical of Run 2.
SOURCES: Sequence[Source] = (
    *map(systematics.GeneratorWeight, ("mu_r", "mu_f", "isr", "fsr")),
    systematics.JetEnergyScale(0.03, JET_PT),
    systematics.JetEnergyResolution(0.1),
    systematics.Pileup(0.05),
    systematics.InputFactor("light", 0.2),
    systematics.InputFactor("c", 0.1),
    systematics.Absent("hdamp"),
)


def fit_pass_and_fail(seen: Array, simulated: Array, inputs: Inputs, free_fractions: bool) -> Array:
    """The b-jet efficiency from the templates of the jets that pass and that fail (equation 17).

    `seen` is [category, template bin, score interval, bin], and `simulated` has the flavour in front. In each bin and
    category the simulation is normalised to the data. With `free_fractions`, the yields of the b jets and of the
    others are then fitted, for each working point, together with the efficiency.
    """
    # As [bin, category]. It is applied after the sums, which are then exact, so that an empty template stays empty.
    norm = share(seen.sum(axis=(1, 2)), simulated.sum(axis=(0, 2, 3))).T

    def sides(counts: Array) -> Array:
        """[working point, bin, category, template bin, passes or fails]"""
        passed = tagged(counts)
        failed = difference(counts.sum(axis=-2, keepdims=True), passed)
        return np.stack([passed, failed], axis=-1).transpose(2, 3, 0, 1, 4)

    b_jets, others = sides(simulated[BOTTOM]), sides(simulated[:BOTTOM].sum(axis=0))
    # The non-b templates keep their shapes, and the input factors set how many pass.
    total = others.sum(axis=(3, 4))
    passing = np.minimum(tagged_non_b(simulated.sum(axis=2).swapaxes(0, 1), inputs).transpose(1, 2, 0), total)
    predicted = np.stack([passing, difference(total, passing)], axis=-1)
    others = others * (norm[..., None] * share(predicted, others.sum(axis=3)))[:, :, :, None]
    # Each b template gets the yield of all b jets, to be multiplied by eff or 1 - eff.
    b_yield = np.sum(norm * b_jets.sum(axis=(3, 4)), axis=2)
    rates = share(np.sum(norm[..., None] * b_jets.sum(axis=3), axis=2), b_yield[..., None])
    b_jets = share(norm[..., None, None] * b_jets, rates[:, :, None, None])

    # Each working point and bin has an efficiency, then the yields' factors for b jets and for the others.
    points, bins = rates.shape[:2]
    # Without data where b jets are expected, the likelihood is flat in the efficiency, and the simulation's is kept.
    measurable = np.any((b_jets > 0) & (sides(seen) > 0), axis=(2, 3, 4))
    start = np.ones((points, bins, 3))
    start[..., 0] = np.where(measurable, rates[..., 0].clip(0.05, 0.95), rates[..., 0])
    parameters = free_parameters(start.ravel(), 0.0, np.tile([_HIGHEST, 10.0, 10.0], points * bins))
    parameters["fixed"] = (~measurable[..., None] | [False, not free_fractions, not free_fractions]).ravel()
    first = 6 * np.arange(points * bins).reshape(points, bins, 1, 1, 1, 1, 1)
    layout = np.array([[[0, 2], [4, -1]], [[1, 2], [4, -1]]])  # [passes or fails, b or other, factor]
    factors = np.where(layout < 0, -1, first + layout)
    likelihood = Likelihood.of_products(parameters, factors, np.stack([b_jets, others], axis=-1), sides(seen))
    efficiency, b_factor, _ = fitted_values(likelihood).reshape(points, bins, 3).transpose(2, 0, 1)
    weight = b_yield * b_factor
    return np.asarray(with_inclusive(efficiency * weight) / with_inclusive(weight))


def expected_templates(efficiency: Array, fractions: Array, jets: float, shape: tuple[int, int, int]) -> Counts:
    """Probes [category, template bin, score interval, bin] whose templates rise for b jets and fall for the others."""
    categories, template_bins, bins = shape
    templates, spread = rising_and_falling(template_bins), np.full((1, categories, bins), jets / categories / bins)
    return {"probes": np.einsum("pcb,f,ft,fs->pfctsb", spread, fractions, templates, in_intervals(efficiency))}
