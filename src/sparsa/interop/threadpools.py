"""sparsa's threads as one of the pools that `threadpoolctl` lists and limits."""

import functools
import importlib.metadata
from typing import Any

from sparsa.host import threads


def register(threadpoolctl: Any) -> None:
    """Add sparsa to the libraries that `threadpoolctl` looks for.

    It knows a pool by a loaded shared library, and sparsa has none of its own. That of `ml_dtypes`
    stands in, since `import sparsa` loads it and it has no threads itself.
    """

    class Controller(threadpoolctl.LibController):
        user_api = internal_api = "sparsa"
        filename_prefixes = ("_ml_dtypes_ext",)
        get_num_threads = staticmethod(threads.get_limit)
        set_num_threads = staticmethod(threads.set_limit)
        get_version = staticmethod(_version)

    threadpoolctl.register(Controller)


@functools.cache
def _version() -> str | None:
    try:
        return importlib.metadata.version("sparsa")
    except importlib.metadata.PackageNotFoundError:
        return None
