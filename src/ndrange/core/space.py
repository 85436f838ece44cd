"""Index spaces: what stands between the brackets of `kernel[...]`."""

import math
import operator
from typing import Any

from ndrange.core.box import Box
from ndrange.core.errors import LaunchError

MAX_AXES = 8
MAX_INDEX = 2**62  # leaves room to round up to whole tiles in 64 bits


class Space:
    """One `range` per axis.

    Kernels iterate over `box`. Along an axis of step 1 its coordinates are the indices themselves;
    along any other they count from 0, and the index is `start + step * coordinate`.
    """

    __slots__ = ("axes", "box", "shape", "size", "steps")

    def __init__(self, axes: tuple[range, ...]) -> None:
        if not 1 <= len(axes) <= MAX_AXES:
            raise LaunchError(f"a space has 1 to {MAX_AXES} axes, not {len(axes)}")
        if any(abs(end) > MAX_INDEX for axis in axes for end in (axis.start, axis.stop, axis.step)):
            raise LaunchError("the indices of a space must lie within 2**62 of zero")
        self.axes = axes
        self.shape = tuple(map(len, axes))
        self.size = math.prod(self.shape)
        if self.size >= MAX_INDEX:
            raise LaunchError(f"a space holds fewer than 2**62 items, not {self.size}")
        lo = [axis.start if axis.step == 1 else 0 for axis in axes]
        self.box = Box(lo, map(operator.add, lo, self.shape))
        # Steps that shape the code; None is any other, and arrives as an argument.
        self.steps = tuple([axis.step if axis.step in (1, 2, -1) else None for axis in axes])

    def indices(self, point: tuple[int, ...]) -> tuple[int, ...]:
        """The user's indices at a point of `box`."""
        return tuple(axis[p - lo] for axis, p, lo in zip(self.axes, point, self.box.lo))

    def __repr__(self) -> str:
        return "[" + ", ".join(f"{a.start}:{a.stop}" + f":{a.step}" * (a.step != 1) for a in self.axes) + "]"


def as_space(key: Any) -> Space:
    if isinstance(key, Space):
        return key
    if isinstance(key, Box):
        return Space(tuple(map(range, key.lo, key.hi)))
    return Space(tuple(map(_axis, key if isinstance(key, tuple | list) else (key,))))


def _axis(key: Any) -> range:
    if isinstance(key, range):
        return key
    if not isinstance(key, slice):
        count = _integer(key)
        if count < 0:
            raise LaunchError(f"an axis of a space cannot have a negative size ({count})")
        return range(count)
    step = 1 if key.step is None else _integer(key.step)
    if step == 0:
        raise LaunchError("the step of a space cannot be zero")
    if key.stop is None or (key.start is None and step < 0):
        raise LaunchError("a space has no end to count from: write both bounds, as in k[1:n - 1]")
    start, stop = 0 if key.start is None else _integer(key.start), _integer(key.stop)
    if step > 0 and stop < 0 <= start:
        raise LaunchError(
            f"a space has no end to count from, so {start}:{stop} would run nothing: "
            f"write {start}:n - {-stop}, or use nd.Box for negative indices"
        )
    return range(start, stop, step)


def _integer(value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise LaunchError(
            f"a space is made of integers, slices or an nd.Box, not {type(value).__name__}: "
            "write k[n], k[a.shape] or k[lo:hi]"
        ) from None
