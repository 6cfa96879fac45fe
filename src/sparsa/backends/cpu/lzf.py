"""LZF, the quick compression that h5py adds to HDF5.

Each piece starts with a byte. Below 32, it is one less than the count of bytes that follow and
stand for themselves. Otherwise the piece repeats earlier output: the top three bits give the count
less 2, to which the next byte is added if they are all set, and the other five and one more byte
give the distance less 1.
"""

import numpy as np

from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import kernel
from sparsa.host import memory


def decompress(data: np.ndarray, most: int) -> np.ndarray:
    """The bytes that `data` stands for, or none if it is damaged or they are more than `most`."""
    out, size = memory.empty((most,), data.dtype), np.zeros(1, np.int64)
    _decompress(1, None, most, data, out, size)
    return out[: size[0]]


@kernel
def _decompress(
    first: int, last: int, thread: int, data: Buffer, out: Buffer, size: Buffer
) -> None:
    p = q = np.int64(0)
    while p < len(data):
        count, low = np.int64(data[p]) >> 5, np.int64(data[p]) & 31
        p += 1
        if count == 0:
            if p + low >= len(data) or q + low >= len(out):
                return
            for k in range(low + 1):
                out[q + k] = data[p + k]
            p, q = p + low + 1, q + low + 1
            continue
        if count == 7 and p < len(data):
            count, p = count + np.int64(data[p]), p + 1
        if p == len(data):
            return
        count, distance = count + 2, (low << 8) + np.int64(data[p]) + 1
        if distance > q or q + count > len(out):
            return
        for k in range(q, q + count):
            out[k] = out[k - distance]
        p, q = p + 1, q + count
    size[0] = q
