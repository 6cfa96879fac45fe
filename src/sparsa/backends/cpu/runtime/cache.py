"""Machine code on disk: one file for each key, with a checksum. A damaged file is ignored."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_CHECKSUM_BYTES = 32


def read(key: str) -> bytes | None:
    """What was written under `key`, or None if that is missing or damaged."""
    try:
        content = (_folder() / key).read_bytes()
    except OSError:
        return None
    checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return code if checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    """Keep `code` if the disk allows. The file appears by a rename, so writers need no lock."""
    with contextlib.suppress(OSError):
        folder = _folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, key)
            draft.write_bytes(_checksum(key, code) + code)
            draft.replace(folder / key)


def _folder() -> Path:
    # With no home directory, some releases of platformdirs raise and others leave the "~".
    with contextlib.suppress(RuntimeError):
        folder = Path(os.environ.get("SPARSA_CACHE_DIR") or platformdirs.user_cache_dir("sparsa"))
        if folder.parts[:1] != ("~",):
            return folder
    raise FileNotFoundError("there is no home directory")


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
