"""Kernel code for elements, which are numbers or nested tuples of them."""

from typing import Any

import numpy as np

from ndrange.language.intrinsics import convert

_CUTS_FLOATS = "op gives floats, but a scan keeps the elements' type: convert them first, with nd.map"


def each(function: Any, first: Any, *others: Any) -> Any:
    """`function` of corresponding members. It works on tuples of arrays too, in kernels and on the host."""
    if not isinstance(first, tuple):
        return function(first, *others)
    members = tuple(each(function, *column) for column in zip(first, *others, strict=True))
    return members if isinstance(members, type(first)) else type(first)(*members)


def add(a: Any, b: Any) -> Any:
    """`a + b`, member by member."""
    return each(lambda x, y: x + y, a, b)


def conformed(value: Any, like: Any, dtypes: Any) -> Any:
    """`value` with the structure of `like` and the given types. Integers wrap; floats are never cut."""
    if not isinstance(like, tuple):
        assert not isinstance(value, tuple), "op gives a tuple where the elements are numbers"
        assert dtypes.kind in "fc" or not isinstance(value, (float, np.floating)), _CUTS_FLOATS
        return convert(value, dtypes)
    assert isinstance(value, tuple) and len(value) == len(like), "op must give a tuple like the elements"
    members = tuple(conformed(*column) for column in zip(value, like, dtypes))
    return members if isinstance(members, type(like)) else type(like)(*members)


def fold_pairwise(op: Any, values: tuple[Any, ...]) -> Any:
    """The fold of a tuple, in order, as a balanced tree."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    return op(fold_pairwise(op, values[:half]), fold_pairwise(op, values[half:]))


def differ(a: Any, b: Any) -> Any:
    """Whether two elements belong to different runs. As in `np.unique`, NaNs are alike."""
    if not isinstance(a, tuple):
        return (a != b) & ((a == a) | (b == b))
    found = False
    for x, y in zip(a, b):
        found = found | differ(x, y)
    return found
