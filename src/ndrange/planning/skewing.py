"""Plans fused time steps on the CPU: tiles in space and time that stay in one core's cache.

Each axis is cut into pieces that shrink by the radius at every step, so that they need nothing from their
neighbours, and wedges that grow into the gaps afterwards. A tile is one choice on each axis. Within it a
wavefront moves along the slowest axis. Every cell is computed once, in place, as the plain loop would.
"""

import math
from typing import NamedTuple

from ndrange.compiler.analysis.stencil import Footprint, NotFusable
from ndrange.core.box import Box
from ndrange.planning.splitting import ceil_div

CACHE_BYTES = 1536 << 10  # of a tile: a core's own cache, and a little of the shared one
DEPTHS = {1: 64, 2: 32, 3: 8}
CALL_ITEMS = 16384  # enough to hide the cost of entering the kernel
ROW_ITEMS = 512  # shorter rows spend their time on partial vectors
_RESIDENT_BYTES, _LONG_STEP = 8 << 20, 1 << 17
_THREAD_ITEMS = 16384  # that a plain step would give a thread


class Skewing(NamedTuple):
    depth: int
    pieces: tuple[int, ...]  # per axis
    slab: int  # planes that the wavefront advances at a time; even, since planes run in pairs


def plan_skewing(
    footprint: Footprint, box: Box, order: tuple[int, ...], item_bytes: int, workers: int
) -> Skewing:
    if box.ndim > 3:
        raise NotFusable("the space has more than 3 axes")
    resident = max(_RESIDENT_BYTES, workers * CACHE_BYTES) // item_bytes
    if box.ndim == 3 and _LONG_STEP <= box.size <= resident:
        raise NotFusable("the arrays stay in the cache anyway, and a step is long beside a launch")
    shape, radius, (slowest, *inner) = box.shape, footprint.radius, order
    depth = max(DEPTHS[box.ndim] // max(*radius, 1), 2)
    pieces = [1] * box.ndim
    plane = CACHE_BYTES // item_bytes // (radius[slowest] * (depth + 2) + 2)
    if inner:
        fastest = inner[-1]
        pieces[fastest] = max(shape[fastest] // max(plane if len(inner) == 1 else ROW_ITEMS, ROW_ITEMS), 1)
        row = ceil_div(shape[fastest], pieces[fastest])
        for axis in inner[:-1]:
            pieces[axis] = max(shape[axis] // max(plane // row, 3 * radius[axis] * depth, 1), 1)
    across = math.prod(ceil_div(shape[axis], pieces[axis]) for axis in inner)
    # Cut the slowest axis only as far as the threads need: each cut costs a second visit to its wedge.
    others = math.prod(pieces)
    shared = 1 if workers < 2 or others >= 8 * workers else workers // math.gcd(workers, others)
    pieces[slowest] = max(min(shared, shape[slowest] // max(6 * radius[slowest], 1)), 1)
    if 2 * math.prod(pieces) <= min(workers, box.size // _THREAD_ITEMS):
        raise NotFusable("the space is too thin to give most threads a tile")
    for axis in order:
        is_cut = pieces[axis] > 1 or (axis == slowest and footprint.periodic[axis])
        if is_cut and radius[axis]:
            depth = min(depth, shape[axis] // pieces[axis] // (2 * radius[axis]) + 1)
    if depth < 2:
        raise NotFusable("the space is too thin for the stencil's radius")
    return Skewing(depth, tuple(pieces), 2 * ceil_div(CALL_ITEMS, 2 * across))
