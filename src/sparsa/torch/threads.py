"""Running kernels on PyTorch's OpenMP threads.

Those threads spin between PyTorch's operations, and would keep sparsa's workers from their cores.
This file is imported along with PyTorch, so that its team is safe to fork from the start.
"""

import torch

from sparsa.host import openmp, threads
from sparsa.torch import private

_runtime = openmp.Runtime(private.LIBRARY)


def lend() -> None:
    """Let kernels run on PyTorch's threads, if there are enough of them, until `take_back`."""
    if torch.get_num_threads() >= threads.get_num_threads():
        threads.lender.value = _runtime.parallel


def take_back() -> None:
    """Let kernels run on sparsa's own workers again."""
    threads.lender.value = 0
