"""Reductions whose operands may be taken in any order, and which have a neutral element. Kernel code.

A fold says what is `neutral` among elements like a given one, makes a partial result `of` a few elements
and their positions, can `merge` two partials, and gives the `result` of the last.
"""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ndrange.algorithms.elements import add, each, fold_pairwise
from ndrange.language.aggregates import from_parts, parts_of
from ndrange.language.intrinsics import convert, make_complex


def _dtype(x: Any) -> Any:
    return np.result_type(x)


def _widened(x: Any) -> Any:
    """In the type that NumPy sums in."""
    dtype = _dtype(x)
    if dtype.kind in "biu":
        return convert(x, np.uint64 if dtype.kind == "u" else np.int64)
    return convert(x, np.float32 if dtype.itemsize == 2 else dtype)


def _narrowly_widened(x: Any) -> Any:
    """Wide enough for the sum of one step's elements."""
    dtype = _dtype(x)
    is_short = dtype.kind in "biu" and dtype.itemsize < 4
    return convert(x, np.uint32 if dtype.kind == "u" else np.int32) if is_short else _widened(x)


def _add_exactly(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """A float's partial is its sum and the rounding errors so far, by Knuth's two-sum."""
    total = a[0] + b[0]
    if len(a) == 1:
        return (total,)
    from_b = total - a[0]
    return total, a[1] + (b[1] + ((a[0] - (total - from_b)) + (b[0] - from_b)))


def _corrected(partial: tuple[Any, ...]) -> Any:
    if len(partial) == 1:
        return partial[0]
    return partial[0] + partial[1] if math.isfinite(partial[1]) else partial[0]


@dataclass
class WrappingSum:
    """In the elements' own type."""

    def widened(self, x: Any) -> Any:
        return _widened(x) if _dtype(x).kind in "fc" else x

    def neutral(self, like: Any) -> Any:
        return like

    def of(self, values: tuple[Any, ...], positions: tuple[int, ...]) -> Any:
        total = fold_pairwise(add, tuple(each(self.widened, value) for value in values))
        return self.partial(total)

    def partial(self, total: Any) -> Any:
        return tuple((x, convert(-0.0, x.dtype)) if x.dtype.kind == "f" else (x,) for x in parts_of(total))

    def merge(self, a: Any, b: Any) -> Any:
        return tuple(_add_exactly(x, y) for x, y in zip(a, b))

    def result(self, partial: Any, like: Any) -> Any:
        totals = from_parts(each(self.widened, like), tuple(_corrected(part) for part in partial))
        return each(lambda total, x: convert(total, _dtype(x)), totals, like)


@dataclass
class Sum(WrappingSum):
    def widened(self, x: Any) -> Any:
        return _widened(x)

    def of(self, values: tuple[Any, ...], positions: tuple[int, ...]) -> Any:
        total = fold_pairwise(add, tuple(each(_narrowly_widened, value) for value in values))
        return self.partial(each(_widened, total))

    def result(self, partial: Any, like: Any) -> Any:
        return WrappingSum.result(
            self, partial, each(lambda x: x if _dtype(x).kind in "fc" else _widened(x), like)
        )


@dataclass
class SumOfPart(Sum):
    """A part's float16 sum may overflow, so it stays float32, paired with a float16 zero as a mark."""

    def result(self, partial: Any, like: Any) -> Any:
        totals = Sum.result(self, partial, each(_widened, like))
        return each(
            lambda total, x: (total, np.float16(0)) if _dtype(x) == np.float16 else total, totals, like
        )


def sum_of_whole(total: Any) -> Any:
    """On the host: the sum of what `SumOfPart` gave, with its pairs rounded to float16."""
    if not isinstance(total, tuple):
        return total
    if type(total[-1]) is not np.float16:
        return tuple(map(sum_of_whole, total))
    with np.errstate(over="ignore"):
        return np.float16(total[0])


@dataclass
class _Plain:
    """A fold whose partials are like its results."""

    def pick(self, a: Any, b: Any) -> Any:
        raise NotImplementedError

    def entered(self, x: Any) -> Any:
        return convert(x, _dtype(x))

    def of(self, values: tuple[Any, ...], positions: tuple[int, ...]) -> Any:
        return fold_pairwise(self.merge, tuple(each(self.entered, value) for value in values))

    def merge(self, a: Any, b: Any) -> Any:
        return each(self.pick, a, b)

    def result(self, partial: Any, like: Any) -> Any:
        return partial


@dataclass
class AnyTrue(_Plain):
    def entered(self, x: Any) -> Any:
        return convert(x, np.bool_)

    def neutral(self, like: Any) -> Any:
        return like

    def pick(self, a: Any, b: Any) -> Any:
        return a | b


@dataclass
class AllTrue(AnyTrue):
    def neutral(self, like: Any) -> Any:
        return each(lambda x: convert(1, _dtype(x)), like)

    def pick(self, a: Any, b: Any) -> Any:
        return a & b


@dataclass
class Min(_Plain):
    """As in NumPy, a NaN beats every number, and complex numbers compare by their real parts first."""

    sign = 1

    def last(self, x: Any) -> Any:
        dtype = _dtype(x)
        if dtype.kind in "iu":
            return convert(np.iinfo(dtype).max if self.sign > 0 else np.iinfo(dtype).min, dtype)
        far = convert(self.sign > 0 if dtype.kind == "b" else self.sign * math.inf, _dtype(x.real))
        return make_complex(far, far) if dtype.kind == "c" else far

    def neutral(self, like: Any) -> Any:
        return each(self.last, like)

    def holds(self, a: Any, b: Any) -> Any:
        """Whether `a` is at least as good as `b`."""
        at_least = operator.le if self.sign > 0 else operator.ge
        if _dtype(a).kind != "c":
            return at_least(a, b) | (a != a)
        in_order = at_least(a.imag, b.imag) if a.real == b.real else at_least(a.real, b.real)
        return (in_order & (b == b)) | (a != a)

    def pick(self, a: Any, b: Any) -> Any:
        return a if self.holds(a, b) else b


@dataclass
class Max(Min):
    sign = -1


@dataclass
class ArgMin(Min):
    """A partial is the best value and its first position."""

    def of(self, values: tuple[Any, ...], positions: tuple[int, ...]) -> Any:
        assert not isinstance(values[0], tuple), "argmin and argmax take numbers, not tuples"
        # Positions rise within a step, so no tie needs a second look, and 32 bits hold their distances.
        entries = tuple((self.entered(x), np.int32(at - positions[0])) for x, at in zip(values, positions))
        best, distance = fold_pairwise(lambda a, b: a if self.holds(a[0], b[0]) else b, entries)
        return best, np.int64(positions[0]) + distance

    def merge(self, a: Any, b: Any) -> Any:
        return a if self.holds(a[0], b[0]) & (~self.holds(b[0], a[0]) | (a[1] < b[1])) else b

    def result(self, partial: Any, like: Any) -> Any:
        return partial[1]


@dataclass
class ArgMax(ArgMin):
    sign = -1


@dataclass
class Partials:
    """The same fold, over partials that an earlier pass left."""

    fold: Any
    nothing: Any

    def neutral(self, like: Any) -> Any:
        return self.nothing

    def of(self, values: tuple[Any, ...], positions: tuple[int, ...]) -> Any:
        return fold_pairwise(self.fold.merge, values)

    def merge(self, a: Any, b: Any) -> Any:
        return self.fold.merge(a, b)
