"""Telling other libraries about tensors, without ever breaking one of them.

A hook runs within the other library's import, and may meet a release that lacks what it needs.
Its failure is then kept, and raised only if that library is handed a tensor for the lost feature.
"""

import contextlib
import functools
import importlib
import re
import sys
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import wrapt

from sparsa.core.pattern import Pattern
from sparsa.core.tensor import SparseTensor


class Hook(NamedTuple):
    """A file of sparsa to import once `library` is imported, and then to call `register` of.

    `feature` is what tensors cannot be used for if that fails. `users` matches the
    "module:function" of the library's code that would go wrong with a tensor then. A hook
    with neither only makes things faster or safer, and the library does without it.
    """

    library: str
    file: str
    feature: str = ""
    users: str = ""
    has_register: bool = True


# JAX's operators only look at a tensor in order to leave the operation to it.
PYTREES = Hook("jax", "jax.pytree", "as JAX pytrees", r"jax\._src\.(?!numpy\.)")
BLOCKS = Hook("dask.array", "dask.chunks", "in Dask arrays", r"dask\.array\.")
HOOKS = (
    PYTREES,
    Hook("torch", "torch.threads", has_register=False),
    Hook("torch", "torch.collating", "in default_collate", r"torch\.utils\.data\..*:.*collate"),
    Hook("torch._dynamo", "torch.compiling", "under torch.compile", r"torch\._dynamo\."),
    Hook(
        "torch.utils.checkpoint",
        "torch.checkpointing",
        "in a reentrant checkpoint",
        r"torch\.utils\.checkpoint:",
    ),
    Hook("dask", "dask.tasks"),
    BLOCKS,
    Hook("dask.array", "dask.quotients", "in Dask arrays", r"dask\.array\."),
    Hook(
        "distributed.shuffle",
        "dask.rechunking",
        "in a peer-to-peer rechunk",
        r"distributed\.shuffle\.",
    ),
    Hook("scipy.sparse", "interop.issparse"),
    Hook("threadpoolctl", "interop.threadpools"),
)

failures: dict[Hook, Exception] = {}


def announce() -> None:
    """Tell libraries about tensors: at once those that are imported, and others when they are."""
    for hook in HOOKS:
        wrapt.register_post_import_hook(functools.partial(_install, hook), hook.library)


def require(hook: Hook) -> None:
    """Raise if `hook` has failed."""
    if hook in failures:
        _refuse(hook)


def _install(hook: Hook, library: ModuleType) -> None:
    try:
        __import__(hook.library)  # waits, if another thread is still importing it
        file = importlib.import_module(f"sparsa.{hook.file}")
        if hook.has_register:
            file.register(library)
    except Exception as error:
        failures[hook] = error
        if hook.users:
            _guard(hook, library)


def _guard(hook: Hook, library: ModuleType) -> None:
    """Make the `users` of a hook that has failed raise when they meet a tensor or a pattern."""
    kind: Any
    for kind in (SparseTensor, Pattern):
        kind.__getattribute__ = _guarded_attribute
        if hook is PYTREES:
            # JAX takes an unknown type for a leaf, without looking at it.
            with contextlib.suppress(Exception):
                refuse = functools.partial(_refuse, hook)
                library.tree_util.register_pytree_node(kind, refuse, refuse)


def _guarded_attribute(self: object, name: str) -> Any:
    """An attribute of a tensor or a pattern, once some hook has failed.

    The library's own names cannot be relied on then. But it will ask what kind of object it has
    been given, and `isinstance` reads `__class__` before it says no.
    """
    if name == "__class__" and (frame := sys._getframe().f_back):
        caller = f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}"
        for hook in [*failures]:
            if hook.users and re.match(hook.users, caller):
                _refuse(hook)
    return object.__getattribute__(self, name)


def _refuse(hook: Hook, *_: Any) -> NoReturn:
    error, package = failures[hook], hook.library.partition(".")[0]
    version = getattr(sys.modules.get(package), "__version__", "")
    raise RuntimeError(
        f"sparsa's tensors cannot be used {hook.feature} with this {package} {version}, because "
        f"registering them with {hook.library} failed: {type(error).__name__}: {error}"
    ) from error
