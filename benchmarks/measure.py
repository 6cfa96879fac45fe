"""Checks and times one library on one case."""

import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks import timing
from benchmarks.cases import Case
from benchmarks.check import Fingerprint, check
from benchmarks.libraries import Form, Library
from benchmarks.operands import Operand, Result, nbytes, outputs, read
from benchmarks.operations import OPERATIONS
from benchmarks.results import Measurement

# A formulation is not repeated when its checked call is both long and this far behind.
HOPELESS_FACTOR = 10
HOPELESS_SECONDS = 0.02
FIRST_CALL_BUDGET_SECONDS = 0.02
# Past this, a first call costs what any other does, in a library that keeps nothing between calls.
COLD_START_SECONDS = 0.002


class Meter:
    def __init__(self, library: Library) -> None:
        self.library = library
        # The first call of a formulation may load or compile code, so it proves nothing.
        self.warm: set[tuple[Form, str]] = set()
        # For each formulation of the latest case, what times it once more.
        self.timers: dict[str, Callable[[], float]] = {}

    def measure(
        self, case: Case, operands: Sequence[Operand], expected: list[Fingerprint], rival: float
    ) -> Measurement:
        """`rival` is the best time of the peers so far, or infinity to time every call in full."""
        measurement = Measurement()
        self.timers.clear()
        for form in self.library.forms[case.operation]:
            if case.nnz > form.max_nnz:
                continue
            try:
                best = min([rival, *measurement.times.values()])
                measurement.times[form.name] = self._time(form, case, operands, expected, best)
            # A library may raise anything, and its other formulations still deserve their turn.
            except Exception as error:
                summary = str(error).strip().partition("\n")[0]
                measurement.failures.append(f"{form.name}: {type(error).__name__}: {summary}")
        first = self.library.first_calls.get(case.operation)
        if first and not measurement.failures:
            measurement.first_call = self._first_call(first, case, operands, measurement)
            measurement.memory = self._memory(first, operands)
        return measurement

    def _time(
        self,
        form: Form,
        case: Case,
        operands: Sequence[Operand],
        expected: list[Fingerprint],
        rival: float,
    ) -> float:
        converted = form.convert(operands)
        start = perf_counter()
        result = form.call(*converted)
        once = perf_counter() - start
        self._check(result, expected, case.dtype)
        del result
        was_warm = (form, case.dtype) in self.warm
        self.warm.add((form, case.dtype))
        if was_warm and once > max(HOPELESS_SECONDS, HOPELESS_FACTOR * rival):
            return once
        if OPERATIONS[case.operation].fresh:
            timer = partial(timing.time_on_fresh, form.call, partial(form.convert, operands))
        else:
            timer = partial(timing.time_in_loop, form.call, converted)
        self.timers[form.name] = timer
        return timer(rival)

    def _export(self, result: Any) -> list[Result]:
        """A formulation that writes a file returns its path."""
        return [read(x) if isinstance(x, Path) else self.library.export(x) for x in outputs(result)]

    def _check(self, result: Any, expected: list[Fingerprint], dtype: str) -> None:
        for output, reference in zip(self._export(result), expected, strict=True):
            check(output, reference, dtype)

    def _first_call(
        self, form: Form, case: Case, operands: Sequence[Operand], measurement: Measurement
    ) -> float:
        usual = measurement.times.get(form.name)
        if usual and OPERATIONS[case.operation].fresh:
            return usual
        if usual and usual > COLD_START_SECONDS and self.library.release_memory is None:
            return usual
        build = partial(form.convert, operands)
        return timing.time_on_fresh(form.call, build, inf, FIRST_CALL_BUDGET_SECONDS)

    def _memory(self, form: Form, operands: Sequence[Operand]) -> float | None:
        if self.library.release_memory is None:
            return None
        converted = form.convert(operands)
        self.library.release_memory()
        tracemalloc.start()
        try:
            result = form.call(*converted)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        inputs = sum({id(operand): nbytes(operand) for operand in operands}.values())
        output = 0 if isinstance(result, Path) else sum(map(nbytes, self._export(result)))
        return peak / (inputs + output)
