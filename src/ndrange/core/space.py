"""Index spaces: what stands between the brackets of `kernel[...]`."""

import math
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ndrange.core.box import Box, Point, as_point
from ndrange.core.errors import LaunchError

MAX_AXES = 8
MAX_INDEX = 2**62  # leaves room to round up to whole tiles in 64 bits


@dataclass(frozen=True, init=False)
class Groups:
    """`count` groups of `size` items along each of 1 to 3 axes. With no size, the launch picks one."""

    count: tuple[int, ...]
    size: tuple[int, ...] | None

    def __init__(self, count: Point, size: Point | None = None) -> None:
        counts, sizes = as_point(count), None if size is None else as_point(size)
        if not 1 <= len(counts) <= 3 or (sizes is not None and len(sizes) != len(counts)):
            raise LaunchError(
                f"groups have 1 to 3 axes, with a count and a size for each, not {counts} and {sizes}"
            )
        if min(counts) < 0 or (sizes is not None and min(sizes) < 1):
            raise LaunchError(f"there cannot be {counts} groups of {sizes} items")
        object.__setattr__(self, "count", counts)
        object.__setattr__(self, "size", sizes)


class GroupForm(NamedTuple):
    size: tuple[int, ...]
    sub_groups: tuple[int, int]  # the least and greatest size that the device might use


class Form(NamedTuple):
    """What a kernel's code depends on, of its space."""

    steps: tuple[int | None, ...]  # None is any uncommon step, and arrives as an argument
    group: GroupForm | None


class Space:
    """One `range` per axis.

    Kernels iterate over `box`. Along an axis of step 1 its coordinates are the indices themselves;
    along any other they count from 0, and the index is `start + step * coordinate`.
    """

    __slots__ = ("axes", "box", "form", "shape", "size")

    def __init__(self, axes: tuple[range, ...], group: GroupForm | None = None) -> None:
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
        self.form = Form(tuple([axis.step if axis.step in (1, 2, -1) else None for axis in axes]), group)

    def indices(self, point: tuple[int, ...]) -> tuple[int, ...]:
        """The user's indices at a point of `box`."""
        return tuple(axis[p - lo] for axis, p, lo in zip(self.axes, point, self.box.lo))

    def __repr__(self) -> str:
        return "[" + ", ".join(f"{a.start}:{a.stop}" + f":{a.step}" * (a.step != 1) for a in self.axes) + "]"


def as_space(key: Any) -> Space | Groups:
    if isinstance(key, Space | Groups):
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
