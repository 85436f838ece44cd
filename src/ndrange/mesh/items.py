"""A mesh's launch and its fields, as the compiler sees them.

The launch runs over a plain space: the slot of a box, then the position within it. The kernel gets the box's
corner plus that position, and a field subtracts the same corner again. What is left is affine in the plain
indices, so the usual bounds proofs and schedules apply.
"""

from contextvars import ContextVar
from typing import Any, NamedTuple

from ndrange.language.intrinsics import unchecked, within
from ndrange.language.placing import call_in_place, window

_ANY_SIZE = 1 << 42

# The signature of the layout whose launch is reading its arguments, and the batch that it runs.
RUNNING: ContextVar[tuple[Any, int]] = ContextVar("running", default=(None, 0))


class Place(NamedTuple):
    slot: Any
    corner: Any
    shape: Any


class Stored(NamedTuple):
    """One batch of a field."""

    slots: Any
    start: tuple[int, ...]  # of the ghosts, from a box's corner

    def seen_from(self, place: Place) -> Any:
        origins = tuple(corner + start for corner, start in zip(place.corner, self.start))
        extents = tuple(extent - 2 * start for extent, start in zip(place.shape, self.start))
        return window(unchecked(self.slots)[place.slot], origins, extents)


class Corners(NamedTuple):
    table: Any  # a row for each slot
    least: tuple[int, ...]  # these bounds can prove the subscripts of ordinary arrays
    limit: tuple[int, ...]

    def of(self, slot: int) -> tuple[int, ...]:
        bounds = zip(self.least, self.limit)
        return tuple(within(unchecked(self.table)[slot, axis], *pair) for axis, pair in enumerate(bounds))


class EqualBoxes(NamedTuple):
    corners: Corners
    shape: tuple[int, ...]

    def locate(self, slot: int, position: Any) -> tuple[Any, Place]:
        """Whether the position is in the slot's box, and that box."""
        return True, Place(slot, self.corners.of(slot), self.shape)


class UnequalBoxes(NamedTuple):
    corners: Corners
    shapes: Any  # a row for each slot
    growth: tuple[int, ...]

    def locate(self, slot: int, position: Any) -> tuple[Any, Place]:
        rest = tuple(
            int(unchecked(self.shapes)[slot, axis]) + self.growth[axis] - at
            for axis, at in enumerate(position)
        )
        is_inside = True
        for cells in rest:
            is_inside = is_inside & (cells > 0)
        # The shape as the position plus something positive, which proves a stencil in range whatever the box.
        shape = tuple(
            at + within(cells, 1, _ANY_SIZE) - growth
            for at, cells, growth in zip(position, rest, self.growth)
        )
        return is_inside, Place(slot, self.corners.of(slot), shape)


class OneBox(NamedTuple):
    """A box that the host knows, for analysis."""

    corner: tuple[int, ...]
    shape: tuple[int, ...]

    def locate(self, slot: int, position: Any) -> tuple[Any, Place]:
        return True, Place(slot, self.corner, self.shape)


def _call(place: Place, position: Any, function: Any, args: Any, kwargs: Any) -> Any:
    indices = tuple(corner + at for corner, at in zip(place.corner, position))
    return call_in_place(place, indices, function, args, kwargs)


def _store(results: Any, item: Any, value: Any) -> None:
    if isinstance(results, Stored):
        position = tuple(at - start for at, start in zip(item[1:], results.start))
        unchecked(results.slots)[item[0]][position] = value
    elif results is not None:
        for at, inner in enumerate(results):
            _store(inner, item, value[at])


def run_item(*item: int, boxes: Any, function: Any, arguments: Any, results: Any) -> None:
    """`results` has a field's batch for each of the function's values that is to be kept."""
    is_inside, place = boxes.locate(item[0], item[1:])
    if is_inside:
        _store(results, item, _call(place, item[1:], function, *arguments))


def value_of_item(*item: int, boxes: Any, function: Any, arguments: Any, results: None) -> Any:
    """For boxes that fill their space."""
    return _call(boxes.locate(item[0], item[1:])[1], item[1:], function, *arguments)
