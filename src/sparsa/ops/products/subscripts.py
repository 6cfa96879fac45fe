"""The notation of `einsum`: from its arguments to a label on every axis."""

import functools
import operator
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa.core.axes import Shape
from sparsa.ops.products.factors import Labels

LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of a sublist's numbers


def split_arguments(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, from either form of a call."""
    if len(arguments) < 2:
        raise ValueError("einsum: needs subscripts and an operand, or an operand and its sublist")
    if isinstance(arguments[0], (str, bytes)):
        first = arguments[0]
        return first if isinstance(first, str) else first.decode("latin-1"), arguments[1:]
    paired = len(arguments) // 2 * 2
    inputs = ",".join(map(_spelled, arguments[1::2]))
    return "->".join([inputs, *map(_spelled, arguments[paired:])]), arguments[:paired:2]


@functools.lru_cache(maxsize=256)
def parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of each operand and of the result. The axes of an ellipsis count back from -1."""
    written, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = written.split(",")
    if len(terms) != len(shapes):
        raise ValueError(
            f"einsum: {subscripts!r} names {len(terms)} operands, but {len(shapes)} are given"
        )
    inputs = []
    for term, shape in zip(terms, shapes, strict=True):
        spare = len(shape) - len(term.replace("...", ""))
        labels = _labels(term, spare)
        if len(labels) != len(shape):
            raise ValueError(f"einsum: subscripts {term!r} do not fit an operand of shape {shape}")
        inputs.append(labels)
    counts = Counter(label for labels in inputs for label in labels)
    spare = sum(isinstance(label, int) for label in counts)
    if not arrow:
        result = "..." + "".join(letter for letter in LETTERS if counts[letter] == 1)
    out = _labels(result, spare)
    if spare and "..." not in result:
        raise ValueError(f"einsum: the output of {subscripts!r} needs '...' for {spare} more axes")
    for label in out:
        if out.count(label) > 1 or not counts[label]:
            fault = "twice" if counts[label] else "but no input does"
            raise ValueError(f"einsum: the output of {subscripts!r} has {label!r} {fault}")
    _check_lengths(inputs, shapes)
    return tuple(inputs), out


def _labels(term: str, spare: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    for letter in before + after:
        if letter not in LETTERS:
            raise ValueError(
                f"einsum: {term!r} has {letter!r}, but subscripts are letters and at most one '...'"
            )
    return (*before, *range(-spare if ellipsis else 0, 0), *after)


def _check_lengths(inputs: Sequence[Labels], shapes: Sequence[Shape]) -> None:
    """Refuse unequal lengths of a label. Length 1 broadcasts between operands, not within one."""
    lengths: dict[Any, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, length in zip(labels, shape, strict=True):
            known = shape[labels.index(label)]
            if known == length != 1:
                known = lengths.setdefault(label, length)
            if known != length:
                name = repr(label) if isinstance(label, str) else "'...'"
                raise ValueError(
                    f"einsum: {name} has lengths {known} and {length} "
                    f"in operands of shapes {', '.join(map(str, shapes))}"
                )


def _spelled(sublist: Any) -> str:
    if not np.iterable(sublist):
        raise TypeError(f"einsum: the subscripts of an operand must be a list, not {sublist!r}")
    letters = []
    for item in sublist:
        if item is Ellipsis:
            letters.append("...")
            continue
        if isinstance(item, bool) or not hasattr(item, "__index__"):
            raise TypeError(f"einsum: subscript {item!r} must be an integer or an ellipsis")
        if not 0 <= operator.index(item) < len(LETTERS):
            raise ValueError(f"einsum: subscript {item} must be from 0 to {len(LETTERS) - 1}")
        letters.append(LETTERS[item])
    return "".join(letters)
