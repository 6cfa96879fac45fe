"""Replacing a file all at once, or not at all."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends without an error.

    A symbolic link is followed, and an existing file passes on its permissions and its owner.
    """
    target = Path(os.path.realpath(path))
    # Beside the target, because a rename cannot cross file systems.
    draft = target.with_name(f".sparsa-{os.urandom(8).hex()}.tmp")
    old = _replaceable(path)
    mode = 0o600 if old else 0o666  # a private file's successor is never open to others
    try:
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old:
                _inherit(draft, target, old)
            yield file
            if old:  # a power cut could otherwise keep the rename, and lose both contents
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise


def _replaceable(path: Path) -> os.stat_result | None:
    """The status of `path`, or None if it is new. A rename would go ahead where writing fails."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not path.is_file():
        raise OSError(errno.EISDIR if path.is_dir() else errno.EINVAL, "Not a file", str(path))
    os.close(os.open(path, os.O_WRONLY))
    return status


def _inherit(draft: Path, target: Path, old: os.stat_result) -> None:
    if hasattr(os, "chown"):
        # Any member may pass on the group, but only the superuser the owner.
        with contextlib.suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    with contextlib.suppress(PermissionError):  # where a file system has no permissions to set
        shutil.copystat(target, draft)  # with access control lists; writing then renews the times
