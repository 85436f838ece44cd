"""Which rank holds each box, and where among that rank's others."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ndrange.mesh.boxes import Boxes, Ints

_MAX_PADDING = 2  # cells of a batch's slots, for each cell of its boxes
_FREE_PADDING = 1 << 15  # cells that cost less than another launch would


def assign_ranks(boxes: Boxes, ranks: int) -> Ints:
    """Recursive coordinate bisection: each rank gets a compact block with its share of the cells."""
    owners, centres = np.zeros(len(boxes), np.int64), boxes.lo + boxes.hi
    pending = [(np.arange(len(boxes)), 0, ranks)]
    while pending:
        numbers, first, count = pending.pop()
        if count == 1 or len(numbers) <= 1:
            owners[numbers] = first
            continue
        keys = centres[:, numbers]
        # Of equal axes the slowest is cut, since its faces are contiguous.
        longest_first = np.argsort(-np.ptp(keys, axis=1), kind="stable")
        numbers = numbers[np.lexsort(keys[longest_first[::-1]])]
        cells, half = np.cumsum(boxes.sizes[numbers]), count // 2
        cut = 1 + int(np.argmin(np.abs(cells[:-1] - cells[-1] * (half / count))))
        if len(numbers) >= count:  # no rank is idle while another has boxes to spare
            cut = min(max(cut, half), len(numbers) - (count - half))
        else:
            cut = max(min(cut, half), len(numbers) - (count - half))
        pending += (numbers[:cut], first, half), (numbers[cut:], first + half, count - half)
    return owners


class Batch(NamedTuple):
    """Boxes that a field stores in slots of one shape, so that a launch can treat them as one array."""

    numbers: Ints  # by slot
    shape: tuple[int, ...]


def form_batches(boxes: Boxes, numbers: Ints, is_outer: NDArray[np.bool_]) -> list[Batch]:
    """One batch, unless the boxes are too unequal. Inner boxes come first, and equal shapes together."""
    if not len(numbers):
        return [Batch(numbers, (1,) * len(boxes.lo))]
    shapes = boxes.shapes[:, numbers]
    least, most = shapes.min(axis=1), shapes.max(axis=1)
    slot = tuple(most.tolist())
    if len(numbers) * math.prod(slot) <= _MAX_PADDING * int(boxes.sizes[numbers].sum()) + _FREE_PADDING:
        return [Batch(numbers[np.lexsort((*shapes, is_outer[numbers]))], slot)]
    axis = np.argmax(most / least)
    is_short = shapes[axis] <= math.isqrt(int(least[axis]) * slot[axis])
    return [batch for half in (is_short, ~is_short) for batch in form_batches(boxes, numbers[half], is_outer)]
