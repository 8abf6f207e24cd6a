"""Which hadrons a string's breaks make: the Lund model's flavour rules (Andersson et al., Phys. Rep. 97 (1983) 31).

A break makes a quark or a diquark pair. Mesons are pseudoscalars or vectors, and baryons follow the SU(6) weights of
the octet and decuplet. A heavy quark binds only to a diquark of spin 0.
"""

from collections.abc import Iterator

from tagbed.sim.tune import Tune

_DIQUARKS = (2101, 3101, 3201, 1103, 2103, 2203, 3103, 3203, 3303)
# What a string can end in, by PDG code.
FLAVOURS = tuple(sign * code for code in (1, 2, 3, 4, 5, *_DIQUARKS) for sign in (1, -1))

_LAMBDA, _SIGMA0 = 3122, 3212
LAMBDAS = (_LAMBDA, _SIGMA0)


def is_diquark(code: int) -> bool:
    return abs(code) > 1000


def _mesons(quark: int, antiquark: int, tune: Tune) -> dict[int, float]:
    heavy, light = max(quark, antiquark), min(quark, antiquark)
    vector = (tune.vector_light, tune.vector_light, tune.vector_strange, tune.vector_charm, tune.vector_bottom)[
        heavy - 1
    ]
    if heavy != light:
        # The positive code has the heavier flavour as an up-type quark or as a down-type antiquark.
        code = (1 if (quark == heavy) == (heavy % 2 == 0) else -1) * (100 * heavy + 10 * light + 1)
        weights = {code: 1.0} if light == 4 else {code: 1.0, code + (2 if code > 0 else -2): vector}
        return {hadron: weight / sum(weights.values()) for hadron, weight in weights.items()}
    if heavy == 5:
        return {553: 1.0}
    if heavy == 4:
        weights = {441: 1.0, 443: vector}
    elif heavy == 3:
        weights = {221: 0.5 * tune.eta, 331: 0.5 * tune.eta_prime, 333: vector}
    else:
        weights = {111: 0.5, 221: 0.25 * tune.eta, 331: 0.25 * tune.eta_prime, 113: 0.5 * vector, 223: 0.5 * vector}
    return {hadron: weight / (1.0 + vector) for hadron, weight in weights.items()}


def _baryons(quark: int, diquark: int, tune: Tune) -> dict[int, float]:
    pair, spin = (diquark // 1000, diquark // 100 % 10), diquark % 10 // 2
    a, b, c = sorted((quark, *pair), reverse=True)
    sigma_like, lambda_like = 1000 * a + 100 * b + 10 * c + 2, 1000 * a + 100 * c + 10 * b + 2
    if quark > 3:
        return {} if spin else {lambda_like: tune.heavy_baryons}
    if spin == 0:
        octet, decuplet = (0.75 if quark in pair else 0.5), 0.0
    elif quark in pair:
        octet, decuplet = (0.0, 1.0) if a == c else (1.0 / 12.0, 2.0 / 3.0)
    else:
        octet, decuplet = 1.0 / 6.0, 1.0 / 3.0
    share = 0.0
    if a > b > c:
        share = (1.0 - spin) if quark == 3 else 0.25 + 0.5 * spin
    weights = {lambda_like: octet * share, sigma_like + 2: decuplet}
    weights[sigma_like] = octet * (1.0 - share)
    return {code: weight * (tune.lambda_rate if code in LAMBDAS else 1.0) for code, weight in weights.items() if weight}


def hadrons(first: int, second: int, tune: Tune) -> dict[int, float]:
    """The hadrons that two flavours can form, with their weights."""
    first, second = sorted((first, second), key=abs)
    if is_diquark(first) or is_diquark(second) != (first * second > 0):
        return {}
    if not is_diquark(second):
        return _mesons(max(first, second), -min(first, second), tune)
    return {code * first // abs(first): weight for code, weight in _baryons(abs(first), abs(second), tune).items()}


def _new_pairs(tune: Tune) -> Iterator[tuple[int, float]]:
    quarks = {1: 1.0, 2: 1.0, 3: tune.strangeness}
    yield from ((code, weight / sum(quarks.values())) for code, weight in quarks.items())
    diquarks = {
        code: (tune.strangeness * tune.strange_diquarks) ** ((code // 1000 == 3) + (code // 100 % 10 == 3))
        * (3.0 * tune.vector_diquarks if code % 10 == 3 else 1.0)
        for code in _DIQUARKS
    }
    yield from ((code, tune.diquarks * weight / sum(diquarks.values())) for code, weight in diquarks.items())


def breaks(end: int, tune: Tune) -> dict[tuple[int, int], float]:
    """The weight of each outcome of a break next to this end: the hadron, and the flavour of the new end."""
    sign = 1 if end > 0 else -1
    outcomes = {}
    for code, rate in _new_pairs(tune):
        partner = sign * code if is_diquark(code) or is_diquark(end) else -sign * code
        for hadron, weight in hadrons(end, partner, tune).items():
            outcomes[hadron, -partner] = rate * weight
    return outcomes
