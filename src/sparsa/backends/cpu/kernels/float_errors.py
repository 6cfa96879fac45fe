"""The CPU's floating-point flags, which tell a kernel that NumPy would report an error."""

import numpy as np

from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.runtime.words import invoke
from sparsa.host.fenv import FLAG_BITS

FLAGS = sum(FLAG_BITS.values())
_CLEAN = bytes(FLAGS + 1)


def new_record() -> np.ndarray:
    """A byte for each set of flags, so that threads can note theirs without a lock."""
    return np.zeros(FLAGS + 1, np.int8)


@inline
def clear_flags() -> None:
    invoke("feclearexcept", (FLAGS,))


@inline
def note_flags(record: Buffer) -> None:
    """Note the flags that this thread has raised since `clear_flags`."""
    raised = invoke("fetestexcept", (FLAGS,)) & FLAGS
    if raised:
        record[raised] = 1


def must_report(record: np.ndarray) -> bool:
    """Whether a flag was raised for an error that `np.errstate` does not ignore.

    Unused lanes can raise flags too. So the caller repeats the work with NumPy, which reports it.
    """
    if record.tobytes() == _CLEAN:
        return False
    raised = np.bitwise_or.reduce(np.flatnonzero(record))
    return any(raised & FLAG_BITS[name] for name, how in np.geterr().items() if how != "ignore")
