"""Atomic replacement of a file: write a temporary file, and then rename it."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file, which takes the place of `path` if the block ends without an error.

    A symbolic link is followed. The new file gets the permissions and the owner of the old one.
    """
    target = Path(os.path.realpath(path))
    # Beside the target, because a rename cannot cross file systems.
    draft = target.with_name(f".sparsa-{os.urandom(8).hex()}.tmp")
    old = _replaceable(path)
    mode = 0o600 if old else 0o666  # the old file may be private, so the draft starts out private
    try:
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old:
                _inherit(draft, target, old)
            yield file
            if old:  # without this, a power cut after the rename could lose both versions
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
    """The status of `path`, or None if it does not exist.

    Raise if it is not a writable file, because a rename would replace it all the same.
    """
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
        # Any member of a group may set that group, but only the superuser may set the owner.
        with contextlib.suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    with contextlib.suppress(PermissionError):  # some file systems have no permissions
        shutil.copystat(target, draft)  # also copies ACLs, and times that the writing will renew
