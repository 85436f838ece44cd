"""Runs the space-time tiles of `planning.skewing`, by calling a kernel's ordinary code on small boxes."""

import ctypes
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndrange.backends.cpu import jit
from ndrange.backends.cpu.pool import Pool
from ndrange.compiler.analysis.stencil import Footprint
from ndrange.core.box import Box
from ndrange.language.native import call, memory, stack
from ndrange.planning.skewing import Skewing

MAX_BLOCK_BYTES = 8192
_AXES = 3  # slowest first; a space with fewer is padded after the first
# Words of a description: a header, then a record for each axis, then one for each direction of the swap.
_DEPTH, _PARITY, _SLAB, _HEADER = range(4)
_LO, _EXTENT, _RADIUS, _PIECES, _PERIODIC, _GROWING, _TILES, _AXIS_WORDS = range(8)
_KERNEL, _BLOCK, _BYTES, _BOUNDS = range(4)  # then the word of `lo` and of `hi` in the block, for each axis
_DIRECTION_WORDS = _BOUNDS + 2 * _AXES


def _edges(axis: Any, piece: int) -> tuple[int, int, int, int]:
    """The start of a piece, how it moves at each step, its stop, and how that moves.

    Positions count from the start of the axis, so the wedge at a periodic seam reaches below 0.
    """
    pieces, radius, periodic = axis[_PIECES], axis[_RADIUS], axis[_PERIODIC]
    if axis[_GROWING]:
        cut = _cut(axis, piece + 1 - periodic)
        return cut, -radius, cut, radius
    below, above = radius if periodic or piece > 0 else 0, -radius if periodic or piece < pieces - 1 else 0
    return _cut(axis, piece), below, _cut(axis, piece + 1), above


def _cut(axis: Any, number: int) -> Any:
    size, extra = divmod(axis[_EXTENT], axis[_PIECES])
    return size * number + min(number, extra)


def _run_box(direction: Any, block: int, axes: Any, intervals: Any, watch: int) -> Any:
    """An interval that crosses the seam is two."""
    for choice in range(1 << _AXES):
        is_empty = False
        for k, (axis, (start, stop)) in enumerate(zip(axes, intervals)):
            wrapped = choice >> k & 1
            lo = start + axis[_EXTENT] if wrapped else max(start, 0)
            hi = min(stop, 0) + axis[_EXTENT] if wrapped else stop
            is_empty = is_empty or lo >= hi
            memory(block)[direction[_BOUNDS + 2 * k]] = axis[_LO] + lo
            memory(block)[direction[_BOUNDS + 2 * k + 1]] = axis[_LO] + hi
        if not is_empty and call(direction[_KERNEL], np.int64, block, 0, watch):
            return True
        if min(start for start, _ in intervals) >= 0:
            break
    return False


def _run_tile(description: int, tile: int, watch: int) -> int:
    header = memory(description)
    axes = tuple(memory(description + 8 * (_HEADER + _AXIS_WORDS * k)) for k in range(_AXES))
    directions = description + 8 * (_HEADER + _AXIS_WORDS * _AXES)
    blocks = stack(2 * (MAX_BLOCK_BYTES // 8 + 1))
    for parity in range(2):
        direction = memory(directions + 8 * _DIRECTION_WORDS * parity)
        call(
            "memcpy", np.int64, blocks + parity * (MAX_BLOCK_BYTES + 8), direction[_BLOCK], direction[_BYTES]
        )
    rest, last = divmod(tile, axes[2][_TILES])
    first, middle = divmod(rest, axes[1][_TILES])
    edges = tuple(_edges(axis, piece) for axis, piece in zip(axes, (first, middle, last)))
    depth, slab, radius = header[_DEPTH], header[_SLAB], axes[0][_RADIUS]
    front = edges[0][0]
    while front < edges[0][2] + 2 * radius * depth:
        for step in range(depth):
            (start, stop), *others = (
                (lo + below * step, hi + above * step) for lo, below, hi, above in edges
            )
            behind, parity = front - radius * step, header[_PARITY] + step & 1
            intervals = ((max(start, behind), min(stop, behind + slab)), *others)
            direction = memory(directions + 8 * _DIRECTION_WORDS * parity)
            if _run_box(direction, blocks + parity * (MAX_BLOCK_BYTES + 8), axes, intervals, watch):
                return 1
        front += slab
        if call(memory(watch)[0], np.int64, watch):
            break
    return 0


class Direction(NamedTuple):
    """One direction of the swap: a kernel whose one tile is the box in its parameters."""

    kernel: int
    block: bytes
    offsets: dict[Any, int]


class SkewedRunner:
    def __init__(
        self,
        pool: Pool,
        workers: int,
        plan: Skewing,
        footprint: Footprint,
        box: Box,
        order: Sequence[int],
        directions: Sequence[Direction],
    ) -> None:
        axes = [order[0], *[None] * (_AXES - len(order)), *order[1:]]
        tail = []
        for kernel, block, offsets in directions:
            bounds = [
                offsets.get((name, axis), MAX_BLOCK_BYTES) // 8 for axis in axes for name in ("lo", "hi")
            ]
            tail += [kernel, id(block) + bytes.__basicsize__ - 1, len(block), *bounds]
        self.directions, self.phases = directions, []
        self.launch = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)(pool.runner)
        for growing in sorted(itertools.product((0, 1), repeat=_AXES), key=sum):
            words, tiles = [0, 0, plan.slab], []
            for axis, grows in zip(axes, growing):
                if axis is None:
                    record = [0, 1, 0, 1, 0]
                else:
                    # A whole row needs no seam, but the wavefront's axis is never computed whole.
                    has_seam = footprint.periodic[axis] and (plan.pieces[axis] > 1 or axis == order[0])
                    record = [
                        box.lo[axis],
                        box.shape[axis],
                        footprint.radius[axis],
                        plan.pieces[axis],
                        has_seam,
                    ]
                tiles.append(
                    (record[_PIECES] - 1 + record[_PERIODIC]) * bool(record[_RADIUS])
                    if grows
                    else record[_PIECES]
                )
                words += [*record, grows, tiles[-1]]
            if count := math.prod(tiles):
                description = (ctypes.c_int64 * (len(words) + len(tail)))(*words, *tail)
                self.phases.append(
                    (description, pool.job(jit.native(_run_tile), 0, count, min(workers, count)))
                )

    def run(self, parity: int, depth: int) -> bool:
        """`depth` steps, the first in the direction `parity`. Gives whether all succeeded."""
        for description, job in self.phases:
            description[_DEPTH], description[_PARITY] = depth, parity
            if self.launch(description, job):
                return False
        return True
