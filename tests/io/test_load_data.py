"""Matrix Market files from other projects, against a plain reading of the format in Python."""

import bz2
import gzip
import re

import pytest

import sparsa

AMBIGUOUS = {"full_noheader", "west0067_noheader", "matrix_fp32", "matrix_fp64"}
TOO_LARGE = {f"overflow_{what}_gt_int64" for what in ("dim", "index", "value")}
# These break only LAGraph's own rules, on repeated entries and on narrow types.
SOUND = re.compile(r"lagraph_mangled(14|_bool|_skew|_u?int\d+)")
NUMBERS = {
    "real": float,
    "integer": int,
    "complex": lambda real, imaginary: complex(float(real), float(imaginary)),
    "pattern": lambda: 1.0,
}
IMAGES = {
    "symmetric": lambda v: v,
    "skew-symmetric": lambda v: -v,
    "hermitian": lambda v: v.conjugate(),
}


def reference(path):
    """The shape, and the value at each stored position."""
    opener = {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix, open)
    with opener(path, "rt", encoding="latin-1") as file:
        _, kind, format, field, symmetry = next(file).lower().split()
        sizes, *lines = (words for line in file if (words := line.split()) and words[0][0] != "%")
    ndim = 2 if kind == "matrix" else 1
    shape = tuple(map(int, sizes[:ndim]))
    if format == "coordinate":
        listed = [(tuple(int(i) - 1 for i in words[:ndim]), words[ndim:]) for words in lines]
    else:
        below = {"general": -shape[-1], "skew-symmetric": 1}.get(symmetry, 0)
        columns = range(shape[1] if ndim == 2 else 1)
        places = [(i, j)[:ndim] for j in columns for i in range(shape[0]) if i - j >= below]
        listed = zip(places, lines, strict=True)
    entries = {}
    for at, words in listed:
        value = NUMBERS[field](*words)
        if value or format == "coordinate":
            entries[at] = entries[at] + value if at in entries else value
    if symmetry != "general":
        entries = {at[::-1]: IMAGES[symmetry](v) for at, v in entries.items()} | entries
    return shape, entries


def assert_loads(path):
    a, (shape, entries) = sparsa.load(path), reference(path)
    found = zip(map(tuple, a.coords.T.tolist()), a.values.tolist(), strict=True)
    assert (a.shape, repr(list(found))) == (shape, repr(sorted(entries.items()))), path


def test_the_test_files_of_other_readers(data_folder):
    paths = sorted((data_folder / "mtx-format").rglob("*.mtx*"))
    assert paths
    for path in paths:
        invalid = path.parent.name == "invalid" and not SOUND.fullmatch(path.stem)
        if invalid or path.stem in AMBIGUOUS | TOO_LARGE:
            with pytest.raises(ValueError, match=rf"{path.name}, line \d+: "):
                sparsa.load(path)
        else:
            assert_loads(path)


@pytest.mark.parametrize("name", ["bips98_606", "bcsstk13", "mhd1280b", "qc324", "wb-cs-stanford"])
def test_real_matrices(data_folder, name):
    assert_loads(data_folder / "matrices" / f"{name}.mtx.gz")
