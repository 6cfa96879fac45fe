"""Convolution as a dense product for each tap. No site repeats in a tap, so no sum is atomic."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from sparsa.backends.cuda.array import OnDevice
from sparsa.backends.cuda.passing import narrow, on_tensors
from sparsa.primitives.layouts import Rulebook


@on_tensors
def build_rulebook(targets: Tensor, sources: Tensor, shifts: Sequence[int]) -> Rulebook:
    shape, taps = (len(targets), len(sources)), []
    for shift in shifts:
        wanted = targets[: shape[0] if shape[1] else 0] + shift
        j = torch.searchsorted(sources[:-1].contiguous(), wanted)
        i = (sources[j] == wanted).nonzero()[:, 0]
        taps.append(narrow(torch.stack([i, j[i]]), max(shape)))
    i, j = torch.cat(taps, 1)
    # The taps are a loop on the host, so their sizes stay there.
    return Rulebook(
        np.cumsum([0, *(both.shape[1] for both in taps)]), OnDevice(i), OnDevice(j), shape
    )


def _taps(pairs: Rulebook) -> Iterator[tuple[int, Tensor, Tensor]]:
    for k, (start, stop) in enumerate(itertools.pairwise(pairs.indptr.tolist())):
        if start < stop:
            yield k, pairs.targets[start:stop], pairs.sources[start:stop]


def _exact(x: Tensor) -> torch.dtype:
    if not (x.is_floating_point() or x.is_complex()):
        raise TypeError(f"conv: dtype {x.dtype} is not supported on a GPU; cast to a floating one")
    return torch.promote_types(x.dtype, torch.float32)


@on_tensors
def convolve(pairs: Rulebook, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    exact = _exact(x)
    out = x.new_zeros((pairs.shape[0], weight.shape[1], weight.shape[3]), dtype=exact)
    with torch.autocast(x.device.type, enabled=False):
        for k, i, j in _taps(pairs):
            out[i] += torch.einsum("pgc,gcd->pgd", x[j].to(exact), weight[k].to(exact))
    return (out if bias is None else out + bias).to(x.dtype)


@on_tensors
def correlate(pairs: Rulebook, x: Tensor, y: Tensor) -> Tensor:
    exact = _exact(x)
    out = x.new_zeros((len(pairs.indptr) - 1, *x.shape[1:], y.shape[2]))
    with torch.autocast(x.device.type, enabled=False):
        for k, i, j in _taps(pairs):
            out[k] = torch.einsum("pgc,pgd->gcd", x[j].to(exact), y[i].to(exact))
    return out
