"""The CPU's floating-point flags, by which a kernel knows that NumPy would have had a complaint."""

import numpy as np

from sparsa.backends.cpu.runtime import machine
from sparsa.backends.cpu.runtime.buffers import Buffer
from sparsa.backends.cpu.runtime.kernel import inline
from sparsa.backends.cpu.runtime.words import invoke

# The bits of C's `fenv.h`, on x86 and on Arm, under the names of `np.errstate`.
_BITS = dict(
    zip(
        ("invalid", "divide", "over", "under"),
        (1, 4, 8, 16) if machine.X86 else (1, 2, 4, 8),
        strict=True,
    )
)
FLAGS = sum(_BITS.values())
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
    """Whether an error was met that `np.errstate` does not ignore. NumPy then has to meet it too.

    Unused lanes can raise flags as well, so only NumPy's own verdict reaches the user.
    """
    if record.tobytes() == _CLEAN:
        return False
    raised = np.bitwise_or.reduce(np.flatnonzero(record))
    return any(raised & _BITS[name] for name, action in np.geterr().items() if action != "ignore")
