"""The private names of PyTorch's that sparsa uses exist in this release, and mean what they did."""

from pathlib import Path

import torch
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

from sparsa.torch import private


def test_modes_and_transforms_are_seen():
    def state():
        return private.count_dispatch_modes(), private.any_dispatch_mode(), private.any_transform()

    seen = [state()]
    with FlopCounterMode(display=False):
        seen.append(state())
    torch.func.vmap(lambda x: seen.append(state()) or x)(torch.ones(1))
    assert seen == [(0, False, False), (1, True, False), (0, False, True)]


def test_forward_mode_is_seen():
    with forward_ad.dual_level():
        assert private.in_forward_mode()
    assert not private.in_forward_mode()


def test_the_base_of_a_view_and_zeros_without_storage():
    x = torch.ones(3)
    assert private.base_of(x[1:]) is private.base_of(x) is x
    assert private.is_zeros_without_storage(torch._efficientzerotensor(2))
    assert not private.is_zeros_without_storage(torch.zeros(2))


def test_hooks_for_saved_tensors_are_seen():
    with torch.autograd.graph.saved_tensors_hooks(abs, round):
        assert tuple(private.saved_tensors_hooks()) == (abs, round)
    assert private.saved_tensors_hooks() is None


def test_a_subclass_can_be_passed_over():
    class Subclass(torch.Tensor):
        pass

    x = torch.ones(1).as_subclass(Subclass)
    with private.without_subclasses():
        assert type(x + 1) is torch.Tensor


def test_the_tables_and_the_library_exist():
    assert torch.Tensor in private.collate_functions()
    assert Path(private.LIBRARY).is_file()


def test_dynamo_runs_hidden_code_as_written():
    def hidden(x):
        return x + torch.compiler.is_compiling()

    compiled = torch.compile(hidden, backend="eager")
    private.hide_from_dynamo(torch._dynamo, "sparsa", [hidden.__code__])
    assert compiled(torch.zeros(())) == 0


def test_a_coo_tensor_is_read_without_coalescing():
    x = torch.sparse_coo_tensor([[1, 1]], [2.0, 3.0], check_invariants=True)
    assert [part.tolist() for part in private.uncoalesced(x)] == [[[1, 1]], [2, 3]]


def test_a_change_in_place_raises_the_version():
    x = torch.ones(1)
    assert private.version_of(x) < private.version_of(x.add_(1))
