"""The way of L1 accepts through the readout, the HLT farm and the output, as a SimPy model.

Each colliding bunch crossing fires L1 independently. The trigger rules and a full readout buffer veto some: that is
dead time. The others reach the farm after the L1 latency and their readout, and wait in one queue for a free core.
"""

import math
from collections import deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np
import simpy

from tagbed.core.errors import InputError
from tagbed.core.random import named_key
from tagbed.core.rounding import quantiles
from tagbed.core.tables import Array
from tagbed.trigger.settings import BUNCH_SPACING, SLOTS, FarmSettings
from tagbed.trigger.timing import Load

MAX_ACCEPTS = 20_000_000  # in one run


class Fate(IntEnum):
    ACCEPTED = 0
    REJECTED = 1
    DEAD_TIME = 2  # vetoed by a trigger rule
    READOUT_FULL = 3
    FARM_FULL = 4
    TIMED_OUT = 5
    OUTPUT_FULL = 6


@dataclass(frozen=True)
class FarmRun:
    """For each event that fired L1: its fate, its times in seconds (NaN where it never came), and the queue it met."""

    cores: int
    fate: Array
    fired: Array
    arrived: Array
    started: Array
    finished: Array
    waiting: Array

    def after(self, warm_up: float) -> "FarmRun":
        """Without the events that met a farm that was still filling."""
        columns = (self.fate, self.fired, self.arrived, self.started, self.finished, self.waiting)
        return FarmRun(self.cores, *(column[self.fired > warm_up] for column in columns))

    def share(self, *fates: Fate) -> float:
        return float(np.isin(self.fate, fates).mean())

    @property
    def latency(self) -> Array:
        """From the crossing to the HLT's decision, for the events that got one."""
        return np.asarray(
            (self.finished - self.fired)[np.isin(self.fate, (Fate.ACCEPTED, Fate.REJECTED, Fate.OUTPUT_FULL))]
        )


class _Drain:
    """A buffer that one server empties at a fixed rate."""

    def __init__(self, size: int, rate: float) -> None:
        self._size, self._period, self._empty_at = size, 1.0 / rate, -math.inf

    def leaves_at(self, now: float) -> float | None:
        """Add an event and say when it is through, or None if there is no room."""
        if self._empty_at - now > (self._size - 1) * self._period:
            return None
        self._empty_at = max(self._empty_at, now) + self._period
        return self._empty_at


def _firing_slots(rate: float, seconds: float, farm: FarmSettings, rng: np.random.Generator) -> Array:
    """The 25 ns slots in which L1 fires."""
    if not 0 < rate <= farm.crossing_rate or not 0 < rate * seconds <= MAX_ACCEPTS:
        limits = f"at most {farm.crossing_rate:.3g} Hz and {MAX_ACCEPTS:.0e} events"
        raise InputError(f"cannot simulate {rate:.3g} Hz of L1 accepts for {seconds:g} s: {limits}, and more than none")
    expected = rate * seconds
    bunch = rng.geometric(rate / farm.crossing_rate, int(expected + 8 * expected**0.5 + 8)).cumsum() - 1
    (turn, train), place = np.divmod(bunch // farm.train_length, farm.trains), bunch % farm.train_length
    slots: Array = turn * SLOTS + train * (SLOTS // farm.trains) + place
    return slots[slots * BUNCH_SPACING < seconds]


def _read_out(slots: Iterable[int], fate: Array, farm: FarmSettings) -> list[float]:
    """When each event reaches the farm. A vetoed one gets its fate, and NaN."""
    longest = max((count for count, _ in farm.rules), default=0)
    recent, readout = deque([-math.inf] * longest, longest), _Drain(farm.l1_buffer, farm.l1_limit)
    times = []
    for event, slot in enumerate(slots):
        if any(slot - recent[-count] < window for count, window in farm.rules):
            fate[event], time = Fate.DEAD_TIME, None
        elif (time := readout.leaves_at(slot * BUNCH_SPACING + farm.l1_latency)) is None:
            fate[event] = Fate.READOUT_FULL
        else:
            recent.append(slot)
        times.append(math.nan if time is None else time)
    return times


def run_farm(load: Load, farm: FarmSettings, cores: int, seconds: float, seed: int = 1) -> FarmRun:
    """Start empty, take L1 accepts for so many seconds, and finish them all. Any farm meets the same events."""
    rng = np.random.default_rng(named_key(seed, "farm"))
    slots = _firing_slots(float(load.hertz.sum()), seconds, farm, rng)
    kinds = rng.choice(len(load.hertz), len(slots), p=load.hertz / load.hertz.sum())
    fate, needs = np.full(len(slots), -1, np.int8), load.seconds[kinds].tolist()
    arrived, waiting = _read_out(slots.tolist(), fate, farm), np.zeros(len(slots), np.int64)
    started, finished = np.full((2, len(slots)), np.nan)
    clock, output, idle = simpy.Environment(), _Drain(farm.output_buffer, farm.output_limit), cores
    queue: deque[int] = deque()  # simpy.Resource searches a list of its users, which is slow for many thousand cores

    def start(event: int) -> None:
        started[event] = clock.now
        clock.timeout(min(needs[event], farm.timeout)).callbacks.append(partial(finish, event))

    def finish(event: int, _: simpy.Event) -> None:
        nonlocal idle
        finished[event] = clock.now
        if needs[event] > farm.timeout:
            fate[event] = Fate.TIMED_OUT
        elif not load.accepted[kinds[event]]:
            fate[event] = Fate.REJECTED
        else:
            fate[event] = Fate.OUTPUT_FULL if output.leaves_at(clock.now) is None else Fate.ACCEPTED
        if queue:
            start(queue.popleft())
        else:
            idle += 1

    def arrivals() -> Generator[simpy.Event, None, None]:
        nonlocal idle
        for event in np.flatnonzero(fate < 0).tolist():
            yield clock.timeout(max(arrived[event] - clock.now, 0.0))
            waiting[event] = len(queue)
            if idle:
                idle -= 1
                start(event)
            elif len(queue) < farm.buffer:
                queue.append(event)
            else:
                fate[event] = Fate.FARM_FULL

    clock.process(arrivals())
    clock.run()
    return FarmRun(cores, fate, slots * BUNCH_SPACING, np.array(arrived), started, finished, waiting)


def steady_run(load: Load, farm: FarmSettings, seconds: float, seed: int = 1) -> FarmRun:
    """So many seconds after a warm-up, on `farm.cores`, or else on the fewest (to 1%) that turn away at most `loss`."""
    held = np.minimum(load.seconds, farm.timeout)
    warm_up = max(float(quantiles(held, load.hertz * held, 0.98)), 0.0)  # none if no event takes time

    def run(cores: int) -> FarmRun:
        return run_farm(load, farm, cores, warm_up + seconds, seed).after(warm_up)

    if farm.cores is not None:
        return run(farm.cores)

    def suffices(own: FarmRun) -> bool:
        return own.share(Fate.FARM_FULL) <= farm.loss

    # Fewer cores than the load that they must carry cannot do, however long the queue takes to show it.
    probe = run(MAX_ACCEPTS)
    carried = float(np.average(held, weights=load.hertz)) * float(load.hertz.sum()) * np.isfinite(probe.arrived).mean()
    too_few, step = max(math.ceil(carried * (1 - farm.loss)) - 1, 0), max(round(0.01 * carried), 1)
    while not suffices(best := run(too_few + step)):
        too_few, step = too_few + step, 2 * step
    while best.cores - too_few > max(0.01 * best.cores, 1):
        middle = run((best.cores + too_few) // 2)
        best, too_few = (middle, too_few) if suffices(middle) else (best, middle.cores)
    return best
