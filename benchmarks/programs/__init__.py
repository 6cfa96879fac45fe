"""Races whole programs against the best versions written with peers.

A program is a module with `INPUTS`, which builds each input by name, the `PEERS` that it is raced
against, and `versions(library)`. A version takes an input and a `Stopwatch`, converts the input to
its library's types, and runs under the stopwatch. So every run starts from a fresh pattern, and
pays for whatever it derives from it.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

PROGRAMS = ("conjugate_gradients", "pagerank", "galerkin", "single_cell", "matching", "cp")


class Stopwatch:
    """Adds up the time spent in its `with` blocks."""

    seconds = 0.0

    def __enter__(self) -> None:
        self.seconds -= perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += perf_counter()


Version = Callable[[Any, Stopwatch], Any]
