"""Arrays that are allocated as their items arrive, since the count in a header may be false."""

import numpy as np

from sparsa.host.memory import require

TRUSTED_BYTES = 1 << 24  # once this much has arrived, the count in a header is taken seriously


class GrowingArray:
    """A vector that grows geometrically as items are appended.

    The first allocation is for `guess` items, and none is for more than `expected` unless more
    arrive. So a true count in a header saves memory, and a false one costs none. With `fail_early`,
    a long array raises `MemoryError` at once if all `expected` items would not fit.
    """

    def __init__(
        self, dtype: np.dtype, guess: int, expected: int, fail_early: bool = False
    ) -> None:
        self._array, self._length = np.empty(0, dtype), 0
        self._guess, self._expected, self._fail_early = guess, expected, fail_early

    def extend(self, items: np.ndarray) -> None:
        stop, itemsize = self._length + len(items), self._array.itemsize
        if stop > len(self._array):
            capacity = max(stop, min(max(self._guess, stop + stop // 2), self._expected))
            trusted = self._fail_early and stop * itemsize > TRUSTED_BYTES
            needed = self._expected if trusted else capacity
            require((needed - self._length) * itemsize, f"an array of {needed:,} numbers")
            if self._length:
                self._array.resize(capacity, refcheck=False)  # remaps a large block without a copy
            else:
                self._array = np.empty(capacity, self._array.dtype)
        self._array[self._length : stop] = items
        self._length = stop

    def take(self) -> np.ndarray:
        """Hand over the items as an array of their exact length, and become empty."""
        array, self._array = self._array, np.empty(0, self._array.dtype)
        array.resize(self._length, refcheck=False)
        self._length = 0
        return array
