"""Many boxes at once, as arrays with a row for each axis and a column for each box."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ndrange.core.box import Box

Ints = NDArray[np.int64]

_FAN_OUT = 8
_FAR = 2**62


def column(point: tuple[int, ...] | Ints) -> Ints:
    return np.array(point, np.int64)[:, None]


def repeated(counts: Ints) -> tuple[Ints, Ints]:
    """Position `k` taken `counts[k]` times, and beside each copy its number."""
    origins = np.repeat(np.arange(len(counts)), counts)
    return origins, np.arange(len(origins)) - (np.cumsum(counts) - counts)[origins]


def dense_steps(shapes: Ints) -> Ints:
    """The strides, in elements, of contiguous arrays with the last axis fastest."""
    steps = np.ones_like(shapes)
    steps[:-1] = np.cumprod(shapes[:0:-1], axis=0)[::-1]
    return steps


def chop(domain: Box, counts: list[int]) -> "Boxes":
    """So many pieces along each axis, whose sizes differ by one cell at most."""
    cuts = []
    for lo, extent, count in zip(domain.lo, domain.shape, counts):
        pieces, (size, longer) = np.arange(count + 1), divmod(extent, count)
        cuts.append(lo + pieces * size + np.minimum(pieces, longer))
    grid = np.indices(counts).reshape(len(counts), -1)
    return Boxes(*(np.array([cut[at + side] for cut, at in zip(cuts, grid)]) for side in (0, 1)))


class Pairs(NamedTuple):
    """Box `target[k]` meets box `source[k]` moved by `shift[:, k]`."""

    target: Ints
    source: Ints
    shift: Ints

    def taken(self, which: NDArray[np.int64 | np.bool_]) -> "Pairs":
        return Pairs(self.target[which], self.source[which], self.shift[:, which])

    def reversed(self) -> "Pairs":
        return Pairs(self.source, self.target, -self.shift)


class Boxes:
    def __init__(self, lo: Ints, hi: Ints) -> None:
        self.lo, self.hi = lo, hi

    @classmethod
    def of(cls, boxes: list[Box]) -> "Boxes":
        corners = np.array([(box.lo, box.hi) for box in boxes], np.int64)
        return cls(corners[:, 0].T.copy(), corners[:, 1].T.copy())

    def __len__(self) -> int:
        return int(self.lo.shape[1])

    def __getitem__(self, number: int) -> Box:
        return Box(self.lo[:, number].tolist(), self.hi[:, number].tolist())

    @cached_property
    def shapes(self) -> Ints:
        return self.hi - self.lo

    @cached_property
    def sizes(self) -> Ints:
        return np.asarray(self.shapes.prod(axis=0))

    def taken(self, numbers: Ints) -> "Boxes":
        return Boxes(self.lo.take(numbers, axis=1), self.hi.take(numbers, axis=1))

    def grown(self, cells: tuple[int, ...]) -> "Boxes":
        return Boxes(self.lo - column(cells), self.hi + column(cells))

    def hull(self) -> Box:
        return Box(self.lo.min(axis=1).tolist(), self.hi.max(axis=1).tolist())

    def meeting(self, others: "Boxes") -> tuple[Ints, Ints]:
        """Every overlap, as a position in `others` (in order) and one in these boxes."""
        order, levels = self._tree
        asked, nodes = np.arange(len(others)), np.zeros(len(others), np.int64)
        for lo, hi in levels:
            meets = np.ones((len(asked), _FAN_OUT), bool)
            for axis in range(len(lo)):
                meets &= lo[axis].take(nodes, axis=0) < others.hi[axis].take(asked)[:, None]
                meets &= hi[axis].take(nodes, axis=0) > others.lo[axis].take(asked)[:, None]
            rows, children = np.divmod(np.flatnonzero(meets), _FAN_OUT)
            asked, nodes = asked[rows], nodes[rows] * _FAN_OUT + children
        return asked, order[nodes]

    @cached_property
    def _tree(self) -> tuple[Ints, list[tuple[Ints, Ints]]]:
        """The boxes in Morton order, and from the root down the hulls of each node's children.

        Unlike a grid of bins, it does not mind boxes of very different sizes.
        """
        ndim, codes = len(self.lo), np.zeros(len(self), np.int64)
        for axis, starts in enumerate(self.lo):
            positions = np.unique(starts, return_inverse=True)[1]
            for bit in range(min(int(positions.max()).bit_length(), 62 // ndim)):
                codes |= (positions >> bit & 1) << (bit * ndim + ndim - 1 - axis)
        order = np.argsort(codes, kind="stable")
        lo, hi, levels = self.lo[:, order], self.hi[:, order], list[tuple[Ints, Ints]]()
        while not levels or lo.shape[1] > 1:
            padding = (0, 0), (0, -lo.shape[1] % _FAN_OUT)
            lo = np.pad(lo, padding, constant_values=_FAR).reshape(ndim, -1, _FAN_OUT)
            hi = np.pad(hi, padding, constant_values=-_FAR).reshape(ndim, -1, _FAN_OUT)
            levels.insert(0, (lo, hi))
            lo, hi = lo.min(axis=2), hi.max(axis=2)
        return order, levels

    def first_overlap(self) -> tuple[Box, Box] | None:
        # In pieces, since a list in which all boxes overlap has quadratically many pairs.
        for start in range(0, len(self), 128):
            numbers = np.arange(start, min(start + 128, len(self)))
            asked, found = self.meeting(self.taken(numbers))
            for at in np.flatnonzero(numbers[asked] != found)[:1]:
                return self[numbers[asked[at]]], self[found[at]]
        return None

    def around(self, numbers: Ints, width: tuple[int, ...], domain: Box, periodic: tuple[bool, ...]) -> Pairs:
        """The boxes, and their periodic images, within `width` cells of some of them."""
        reach, origins = self.taken(numbers).grown(width), np.arange(len(numbers))
        shift = np.zeros_like(reach.lo)
        for axis in np.flatnonzero(periodic):
            start, period = domain.lo[axis], domain.shape[axis]
            first = (reach.lo[axis, origins] - start) // period
            copies, image = repeated((reach.hi[axis, origins] - 1 - start) // period - first + 1)
            origins, shift = origins[copies], shift.take(copies, axis=1)
            shift[axis] = (first[copies] + image) * period
        reach = reach.taken(origins)
        asked, found = self.meeting(Boxes(reach.lo - shift, reach.hi - shift))
        pairs = Pairs(numbers[origins[asked]], found, shift.take(asked, axis=1))
        return pairs.taken((pairs.target != found) | pairs.shift.any(axis=0))


def common_cells(targets: Boxes, sources: Boxes, pairs: Pairs) -> Boxes:
    """Where each pair overlaps, in the target's indices."""
    target, source = targets.taken(pairs.target), sources.taken(pairs.source)
    return Boxes(
        np.maximum(target.lo, source.lo + pairs.shift), np.minimum(target.hi, source.hi + pairs.shift)
    )
