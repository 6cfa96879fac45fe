"""What a new process loads, and the compile cache: never stale, never trusted, never needed."""

import os
import shutil
from pathlib import Path

import pytest
from processes import finish, run, start

import sparsa

PRODUCT = """
    import numpy as np
    import sparsa
    print(sparsa.csr([0, 2], [0, 1], [2.0, 3.0], (1, 2)) @ np.array([1.0, 10.0]))
"""
ANSWER = "[32.]"


def files(folder):
    """Each file under `folder`, with what tells whether it has been written again."""
    found = {path: path.stat() for path in folder.rglob("*") if path.is_file()}
    return {path.relative_to(folder): (s.st_ino, s.st_mtime_ns) for path, s in found.items()}


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    """A cache that three processes filled at once, and what they printed."""
    folder = tmp_path_factory.mktemp("cache") / "not" / "yet made"
    processes = [start(PRODUCT, SPARSA_CACHE_DIR=folder) for _ in range(3)]
    return folder, [finish(process) for process in processes]


@pytest.fixture
def cache(raced, tmp_path):
    return shutil.copytree(raced[0], tmp_path / "cache")


def test_import_loads_nothing_heavy():
    script = """
        import sys, sparsa
        print(sorted({"numba", "llvmlite", "scipy", "torch", "jax"} & set(sys.modules)))
    """
    assert run(script) == "[]"


def test_processes_that_compile_at_once_leave_a_cache_that_the_next_one_uses(raced, cache):
    assert raced[1] == [ANSWER] * 3
    before = files(cache)
    assert before
    assert run(PRODUCT, SPARSA_CACHE_DIR=cache) == ANSWER
    assert files(cache) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:64] + content[:63:-1],
    ],
    ids=["truncated", "garbage"],
)
def test_damaged_files_are_replaced(cache, damage):
    for name in files(cache):
        (cache / name).write_bytes(damage((cache / name).read_bytes()))
    before = files(cache)
    assert run(PRODUCT, SPARSA_CACHE_DIR=cache) == ANSWER
    assert not files(cache).items() & before.items()


def test_a_folder_that_cannot_be_written_is_done_without(tmp_path):
    # Below a file, because permissions would not stop the superuser.
    (tmp_path / "file").touch()
    assert run(PRODUCT, SPARSA_CACHE_DIR=tmp_path / "file" / "cache") == ANSWER


@pytest.mark.skipif(os.name != "posix", reason="there is no table of users here")
def test_a_read_only_install_with_no_home_directory(tmp_path):
    shutil.copytree(Path(sparsa.__file__).parent, tmp_path / "sparsa")
    homeless = f"""
        import os, pwd
        for name in ("HOME", "XDG_CACHE_HOME", "SPARSA_CACHE_DIR"):
            os.environ.pop(name, None)
        pwd.getpwuid = {{}}.__getitem__  # as for a container's user, who is in no table
        os.chdir({str(tmp_path)!r})
    """
    before, folders = files(tmp_path), [tmp_path, *tmp_path.rglob("*/")]
    for folder in folders:
        folder.chmod(0o555)
    try:
        assert run(homeless, PRODUCT, PYTHONPATH=tmp_path, PYTHONDONTWRITEBYTECODE=1) == ANSWER
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert files(tmp_path) == before  # permissions would not have stopped the superuser


def test_editing_a_file_that_kernels_draw_on_compiles_them_anew(cache, tmp_path):
    package = shutil.copytree(Path(sparsa.__file__).parent, tmp_path / "edited" / "sparsa")
    before = files(cache)
    with (package / "backends" / "cpu" / "simd" / "vectors.py").open("a") as source:
        source.write("# edited\n")
    assert run(PRODUCT, SPARSA_CACHE_DIR=cache, PYTHONPATH=package.parent) == ANSWER
    assert len(files(cache).keys() - before.keys()) == len(before)
