"""Median times of calls, with repeat counts that adapt to the call.

A time covers the call and the release of its result, as a loop would pay for both.
"""

from collections.abc import Callable, Sequence
from math import ceil, inf
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

ROUNDS = 3  # the one with the lowest median counts, as a machine's speed drifts
BUDGET_SECONDS = 0.02
MIN_SAMPLES = 4
# A call this long varies little, so one sample in each round does.
LONG_CALL_SECONDS = 0.02
MIN_LONG_SAMPLES = 1
# A call that is still this many times slower than its rival after this long cannot win.
LOSING_FACTOR = 2
LOSING_SECONDS = 0.008


class Clock(NamedTuple):
    """Short calls are timed in groups of `group_seconds`, which hides the cost of `read`."""

    read: Callable[[], float]
    group_seconds: float


CPU = Clock(perf_counter, 1e-4)


def time_calls(
    call: Callable[..., Any], operands: Sequence[Any], count: int = 1, clock: Clock = CPU
) -> float:
    """The mean time of `count` calls in a row."""
    repeats, read = range(count), clock.read
    start = read()
    for _ in repeats:
        call(*operands)
    return (read() - start) / count


def median_time(
    sample: Callable[[], float], rival: float = inf, budget: float = BUDGET_SECONDS
) -> float:
    """The median of `sample()`, cut short when it plainly loses to the time `rival`."""
    samples: list[float] = []
    fastest = inf
    start = perf_counter()
    while True:
        samples.append(sample())
        fastest = min(fastest, samples[-1])
        elapsed = perf_counter() - start
        long = fastest > LONG_CALL_SECONDS
        finished = elapsed > budget and len(samples) >= (MIN_LONG_SAMPLES if long else MIN_SAMPLES)
        tried = long or (elapsed > LOSING_SECONDS and len(samples) > 1)
        if finished or (tried and fastest > LOSING_FACTOR * rival):
            return median(samples)


def time_in_loop(
    call: Callable[..., Any],
    operands: Sequence[Any],
    rival: float = inf,
    budget: float = BUDGET_SECONDS,
    clock: Clock = CPU,
) -> float:
    """The median time of a call that is repeated on the same operands."""
    latest = inf

    def sample() -> float:
        nonlocal latest
        latest = time_calls(call, operands, max(1, ceil(clock.group_seconds / latest)), clock)
        return latest

    return median_time(sample, rival, budget)


def time_on_fresh(
    call: Callable[..., Any],
    build: Callable[[], Sequence[Any]],
    rival: float = inf,
    budget: float = BUDGET_SECONDS,
    clock: Clock = CPU,
) -> float:
    """The median time of a call whose operands are built anew, off the clock, each time."""
    return median_time(lambda: time_calls(call, build(), 1, clock), rival, budget)


def duration(seconds: float | None) -> str:
    """Three digits and a unit, or a dash."""
    if seconds is None:
        return "-"
    for unit, scale in (("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"
