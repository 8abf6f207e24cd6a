"""One whole collision: shower, underlying event, strings, decays and filters, in the order that rejects soonest."""

from tagbed.core.compile import boolean, inline, kernel
from tagbed.core.random import Key, stream, subkey, to_uniform, uniform
from tagbed.core.tables import Array, Row
from tagbed.sim.filters import has_heavy_hadron, has_leptons, partons_may_pass
from tagbed.sim.hadrons.decays import decay_particles
from tagbed.sim.hadrons.strings import hadronise
from tagbed.sim.hard_system import shower_hard_system
from tagbed.sim.record import VARIATIONS
from tagbed.sim.underlying import add_diffraction, add_underlying_event

_N_VARIATIONS = len(VARIATIONS)


@inline
def _copy_weights(source: Array, target: Array) -> None:
    for i in range(_N_VARIATIONS):
        target[i, 0], target[i, 1] = source[i, 0], source[i, 1]


@inline
def _decay_filtered(event: Row, model: Row, filters: Row, key: Key) -> float:
    """Decay the hadrons so that the lepton filters pass, and give the share of the tries in which they did.

    That share estimates the probability of passing without bias, so it is the event's exact weight. A share below
    `muon_share` is raised to it with the probability that keeps its mean, or else gives 0.
    """
    primaries, passed, chosen = event.n_rows, 0, 0
    if filters.leptons > 0 or filters.muons > 0:
        _copy_weights(event.weights, event.kept_weights)
        for attempt in range(filters.muon_tries - 1, -1, -1):
            decay_particles(event, model, stream(subkey(key, attempt + 1)), primaries, boolean(True))
            if has_leptons(event.rows[: event.n_rows], filters):
                passed, chosen = passed + 1, attempt
            event.n_rows = primaries
        if passed <= filters.muon_share * filters.muon_tries * to_uniform(subkey(key, filters.muon_tries + 1)):
            return 0.0
        _copy_weights(event.kept_weights, event.weights)
    decay_particles(event, model, stream(subkey(key, chosen + 1)), primaries, boolean(True))
    decay_particles(event, model, stream(subkey(key, 0)), primaries, boolean(False))
    return float(max(passed / filters.muon_tries, filters.muon_share)) if passed else 1.0


@inline
def _collide(event: Row, model: Row, densities: Array, filters: Row, hard: Array, power: bool, key: Key) -> float:
    """Make one collision, minimum bias if `hard` is empty, and give the filters' weight: 0 if they reject it."""
    event.n_partons = event.n_rows = 0
    event.beam_used[0] = event.beam_used[1] = 0.0
    for i in range(_N_VARIATIONS):
        event.weights[i, 0] = event.weights[i, 1] = 1.0
    rng = stream(key)
    if len(hard) > 0:
        shower_hard_system(event, model, densities, rng, hard, power)
        if event.error != 0 or not partons_may_pass(event, filters):
            return 0.0
    if len(hard) > 0 or uniform(rng) < model.non_diffractive:
        add_underlying_event(event, model, densities, rng, hard[0].scale if len(hard) > 0 else 0.0)
    else:
        add_diffraction(event, model, rng)
    if event.error != 0:
        return 0.0
    hadronise(event, model, rng)
    if not has_heavy_hadron(event.rows[: event.n_rows], filters):
        return 0.0
    return _decay_filtered(event, model, filters, key)


@kernel
def collide(
    events: Array,
    models: Array,
    densities: Array,
    filters: Array,
    partons: Array,
    offsets: Array,
    power: bool,
    keys: Array,
    particles: Array,
    counts: Array,
    factors: Array,
    variations: Array,
) -> int:
    """Make a collision for each key until `particles` is full or one fails, and give the number that are done.

    Each gets its number of rows, the filters' factor on its weight, and its variation weights.
    """
    event, filled = events[0], 0
    for n in range(len(keys)):
        factors[n] = _collide(
            event, models[0], densities, filters[0], partons[offsets[n] : offsets[n + 1]], power, keys[n]
        )
        counts[n] = event.n_rows if factors[n] > 0.0 else 0
        if event.error != 0 or filled + counts[n] > len(particles):
            return n
        for i in range(counts[n]):
            particles[filled + i] = event.rows[i]
        filled += counts[n]
        _copy_weights(event.weights, variations[n])
    return len(keys)
