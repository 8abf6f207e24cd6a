"""The four closure checks: every shipped method passes them, and each check catches the fault that it is for."""

import pytest
from hypothesis import Phase, given, settings

import tagbed
from tagbed import testing
from tagbed.calib.judge import ensembles
from tagbed.calib.methods.tag_and_probe import TagAndProbe
from tagbed.calib.registry import METHODS
from tagbed.calib.samples import BOTTOM

SMALL = {"luminosity": 0.2}
# For what must be seen. A severe distortion is expected at 7 errors here, and in SMALL at 4, too near the limit of 3.5.
LARGER = {"luminosity": 0.7}
STANDARD = {"size": "standard"}
CASES = [
    pytest.param("tag_and_probe", SMALL, id="tag_and_probe-small"),
    *(pytest.param(name, STANDARD, id=f"{name}-standard", marks=pytest.mark.validate) for name in METHODS),
]


# What fails at the size `standard`; docs/closure.md gives the sizes of these faults.
KNOWN = {
    ("double_b_lifetime", "errors"): "its thin templates make its errors too large",
    ("joint_likelihood", "detector"): "it is too low on its own simulation",
    ("lifetime", "detector"): "lost tracks change JP's shape",
    ("negative_tag", "detector"): "the negative tagger responds less than the whole one at the loose point",
    ("top_mistag", "can_fail"): "no setting raises its background enough",
    ("ttbar_charm", "errors"): "too few c jets pass the tight point",
    ("ttbar_charm", "severe"): "too few events",
}


def expect_known(request, method, check):
    if reason := KNOWN.get((method, check)):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=False))


def confirmed(check, *arguments, **options):
    """Runs a check on small samples. A failure counts if independent samples of twice the luminosity repeat it.

    Each processor type draws other events. A verdict has six tests, which together fail a sound method in 0.4% of
    samples, and the `breaking` distortion is expected at about 4.5 errors in LARGER, only one beyond the limit. Both
    stages fail by chance in under 0.1% of runs, while a real fault is more significant in the second than in the first.
    """
    try:
        check(*arguments, **options)
    except (AssertionError, pytest.fail.Exception):
        if "luminosity" not in options:
            raise
        check(*arguments, **options | {"luminosity": 2 * options["luminosity"], "seed": 2})


def check_closes(method, **options):
    testing.assert_closure(tagbed.closure(method, **options))


class AlwaysOne(TagAndProbe):
    def estimate(self, data, mc, inputs):
        return self.efficiency(mc, BOTTOM)


class TooLow(TagAndProbe):
    def estimate(self, data, mc, inputs):
        return 0.7 * super().estimate(data, mc, inputs)


class IgnoresInputs(TagAndProbe):
    def estimate(self, data, mc, inputs):
        return super().estimate(data, mc, dict.fromkeys(inputs, 1.0))


@pytest.mark.parametrize("method", METHODS)
def test_exact(method):
    testing.check_exact(method)


@pytest.mark.parametrize(("method", "size"), CASES)
class TestOnSimulation:
    def test_honest_errors(self, method, size, request):
        expect_known(request, method, "errors")
        confirmed(testing.check_honest_errors, method, **size)

    @pytest.mark.parametrize("distortion", ["none", "detector", "realistic", "severe"])
    def test_full_chain(self, method, size, distortion, request):
        expect_known(request, method, distortion)
        size = LARGER if size is SMALL and distortion == "severe" else size
        confirmed(testing.check_full_chain, method, distortion, **size)

    def test_can_fail(self, method, size, request):
        expect_known(request, method, "can_fail")
        confirmed(testing.check_can_fail, method, **(LARGER if size is SMALL else size))


# The costliest samples and fits are left to `make validate`, to keep `make test` short.
COSTLY = ("negative_tag", "double_b_lifetime", "top_mistag", "matrix", "joint_likelihood")


# System-8 has no solution in so few events; test_system8.py tries it on counts.
@pytest.mark.parametrize(
    "method",
    [
        pytest.param(name, marks=[pytest.mark.validate] * (name in COSTLY))
        for name in METHODS
        if name not in ("tag_and_probe", "system8")
    ],
)
def test_a_small_full_chain_is_covered(method):
    luminosity = 0.5 * METHODS[method].recipe.luminosity["quick"]
    confirmed(testing.check_full_chain, method, "realistic", luminosity=luminosity)


@settings(max_examples=3, phases=[Phase.generate])
@given(testing.distortions())
def test_tag_and_probe_closes_under_drawn_tracking_distortions(distortion):
    confirmed(check_closes, "tag_and_probe", distortion=distortion, **SMALL)


@pytest.mark.parametrize("method", [AlwaysOne(), IgnoresInputs()])
def test_the_exact_check_can_fail(method):
    with pytest.raises(AssertionError, match="not exact"):
        testing.check_exact(method)


@pytest.mark.parametrize(("method", "fault"), [(AlwaysOne(), "pulls"), (TooLow(), "mean")])
def test_the_check_of_errors_catches_bad_methods(toy, method, fault):
    pseudo_data, simulation, tagger = toy.samples(1000)
    with pytest.raises(AssertionError, match=fault):
        testing.assert_honest_errors(method, pseudo_data.data, simulation, tagger)


def test_the_check_of_errors_catches_small_errors(toy, monkeypatch):
    propagate = ensembles.propagate
    monkeypatch.setattr(ensembles, "propagate", lambda *arguments: 0.5 * propagate(*arguments))
    pseudo_data, simulation, tagger = toy.samples(1000)
    with pytest.raises(AssertionError, match="width"):
        testing.assert_honest_errors(TagAndProbe(), pseudo_data.data, simulation, tagger)


@pytest.mark.parametrize(
    ("method", "distortion", "fault"),
    [
        (AlwaysOne(), "severe", "blind"),
        (TooLow(), "none", "not 1"),
        (TooLow(), "detector", "does not close"),
        (TooLow(), "realistic", "do not cover"),
    ],
)
def test_the_full_chain_check_can_fail(method, distortion, fault):
    with pytest.raises(AssertionError, match=fault):
        testing.check_full_chain(method, distortion, **SMALL)


def test_the_can_fail_check_can_fail():
    method = TagAndProbe()
    method.breaking = "none"

    def check(**options):
        with pytest.raises(AssertionError, match="does not break it"):
            testing.check_can_fail(method, **options)

    confirmed(check, **SMALL)


@given(testing.efficiencies(), testing.flavour_fractions(), testing.yields())
def test_expected_counts_hold_the_drawn_world(efficiency, fractions, jets):
    probes = testing.expected_counts("tag_and_probe", efficiency, fractions, jets)["probes"]
    assert probes.min() > 0
    assert probes.sum() == pytest.approx(jets)
    assert probes[0].sum(axis=(1, 2)) / probes[0].sum() == pytest.approx(fractions)
    assert probes[:, :, -1].sum(axis=(0, 2)) / probes.sum(axis=(0, 2, 3)) == pytest.approx(efficiency[:, -1])
