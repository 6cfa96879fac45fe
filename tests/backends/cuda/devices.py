"""Moving operands to the device, and results back to be compared with the CPU's."""

import numpy as np
import torch
from emulation import is_on_host, two_devices
from oracle import assert_same

import sparsa
from sparsa.dense.devices import EMULATED
from sparsa.torch.adapter import from_numpy, to_numpy

DEVICE = torch.device("cpu" if EMULATED else "cuda")


def moved(x):
    if sparsa.is_sparse(x):
        return x.to_device("cuda")
    return from_numpy(x.copy()).to(DEVICE) if isinstance(x, np.ndarray) else x


def fetched(x):
    """A result, which must be on the device with its pattern, in NumPy."""
    if not sparsa.is_sparse(x):
        assert x.device.type == DEVICE.type and not is_on_host(x)
        return to_numpy(x)
    assert not x.sparse_ndim or x.indices.tensor.device.type == DEVICE.type
    return x.with_values(fetched(x.values), fill_value=x.fill_value)


def assert_as_on_cpu(function, *operands, rtol=None, context=two_devices):
    """`function` gives on the device what it gives on NumPy's values, on the same pattern."""
    with np.errstate(all="ignore"):
        due, operands = function(*operands), [*map(moved, operands)]
        with context():
            found = function(*operands)
    with two_devices():
        found = fetched(found)
    assert_same(found, sparsa.to_dense(due), sparsa.is_sparse(due), rtol)
    assert not sparsa.is_sparse(due) or found.pattern == due.pattern
