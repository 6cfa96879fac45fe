"""Arrays that take memory as their items arrive, whatever a header promises."""

import numpy as np

from sparsa.host.memory import require

CONVINCING_BYTES = 1 << 24


class Growing:
    """An array that is filled from the front, with room for `guess` items at first.

    It never grows past `most` without need, so a true count in a header saves memory, and a false
    one claims none. If `most` are `promised`, and many do arrive, it gives up unless all would fit.
    """

    def __init__(self, dtype: np.dtype, guess: int, most: int, promised: bool = False) -> None:
        self._array, self._length = np.empty(0, dtype), 0
        self._guess, self._most, self._promised = guess, most, promised

    def __len__(self) -> int:
        return self._length

    def extend(self, items: np.ndarray) -> None:
        stop = self._length + len(items)
        if stop > len(self._array):
            room = max(stop, min(max(self._guess, stop + stop // 2), self._most))
            itemsize = self._array.itemsize
            needed = self._most if self._promised and stop * itemsize > CONVINCING_BYTES else room
            require((needed - self._length) * itemsize, f"an array of {needed:,} numbers")
            if self._length:
                self._array.resize(room, refcheck=False)  # remaps large blocks, with no copy
            else:
                self._array = np.empty(room, self._array.dtype)
        self._array[self._length : stop] = items
        self._length = stop

    def take(self) -> np.ndarray:
        """The items, with no room to spare. None are left here."""
        array, self._array = self._array, np.empty(0, self._array.dtype)
        array.resize(self._length, refcheck=False)
        self._length = 0
        return array
