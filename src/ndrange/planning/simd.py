"""Plans a CPU launch: vector width, cache tiles and threads."""

import functools
import math
from typing import Any

from ndrange.compiler.analysis.body import DATA, Body, terms
from ndrange.compiler.analysis.interior import Regions
from ndrange.compiler.analysis.ranges import Ranges
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.ir.nodes import Node
from ndrange.compiler.passes.interleave import MAX_STRIDE
from ndrange.compiler.schedule.simd import CACHE_LINE, SimdSchedule
from ndrange.compiler.target import Target
from ndrange.core.limits import Limits
from ndrange.planning.contention import find_candidates
from ndrange.planning.cost import Cost, workers_for
from ndrange.planning.plan import Plan, box_values
from ndrange.planning.splitting import ceil_div
from ndrange.planning.traffic import Stream, Traffic, find_traffic

_TILE_CYCLES = 4_000_000  # bounds how long Ctrl-C, or an idle thread, waits
VECTOR_MARGIN = 0.9  # vectors must be estimated to cost less than this share
_LONG_ITEM_CYCLES = 10_000_000
_TILES_PER_WORKER = 8
_CACHE_BYTES = 512 << 10  # of one core, for a stencil's planes
_STREAMING_BYTES = 32 << 20  # past this, what a launch writes will have left the cache before it is read
_MAX_BINS_BYTES = 64 << 20
_TRANSPOSED_TILE = 128, 256  # along the fastest axis, and along the axis that a load prefers
_LARGE_BODY = 400  # operations


def plan_simd(
    regions: Regions,
    ranges: Ranges,
    sharing: Sharing,
    target: Target,
    limits: Limits,
    optimise: bool,
    in_cache: bool = False,
) -> Plan:
    """With `in_cache` the caller runs small boxes of the space, again and again."""
    body = regions.inner
    traffic = find_traffic(regions, ranges, target.vector_bytes // 8, may_merge=not in_cache)
    widest = _lanes(body, traffic, target) if optimise else 1
    size, axis = traffic.box.size, traffic.order[-1]
    arrays = {stream.access.attr.buffers: stream.size for stream in traffic.streams if any(stream.slopes)}
    item_bytes, streams = sum(arrays.values()), {stream.access.args[0]: stream for stream in traffic.streams}

    def estimate(plain: frozenset[Any]) -> tuple[float, int]:
        """Cycles per item and the lanes to use, if the updates of `plain` buffers are not atomic."""
        pattern = functools.partial(_pattern, body, streams, axis, plain | sharing.owned | sharing.summed)
        scalar, vector = Cost(body, ranges, target, widest, axis, pattern).of(body.nodes)
        cycles, lanes = (scalar, 1) if vector > VECTOR_MARGIN * scalar else (vector, widest)
        return cycles + item_bytes / 24 + 0.05, lanes

    cycles, lanes = estimate(body.plainly_updated)
    workers, serial, candidates = workers_for(size * cycles, limits), False, []
    if not in_cache and body.updates.keys() - sharing.owned - sharing.summed:
        if workers > 1:
            candidates = [
                c
                for c in find_candidates(regions.general, ranges, sharing)
                if c.items * workers <= size and c.nbytes <= _MAX_BINS_BYTES
            ]
        shared = estimate(frozenset(buffer for c in candidates for buffer in c.bins.access.buffers))
        if workers > 1 and (candidates or shared[0] / workers < cycles):
            cycles, lanes = shared
        else:  # one thread with no atomics is quicker
            workers, serial, candidates = min(workers, 1), True, []
    fewest = max((candidate.items for candidate in candidates), default=0)
    polls = "loop" in body.ops or cycles * max(lanes, fewest // 16) > _LONG_ITEM_CYCLES
    workers = max(workers, polls)
    is_irregular = "loop" in body.ops or any(
        body.sources(node) & 0xFF for node in body.all if node.op == "for"
    )
    share = size / (workers * _TILES_PER_WORKER * (8 if is_irregular else 1)) if workers > 1 else size
    items = int(min(share, _TILE_CYCLES / cycles / (16 if is_irregular else 1)))
    if candidates:  # every tile pays for its bins
        items = max(items, ceil_div(size, workers * max(size // (4 * fewest * workers + 1), 1)))
    items = max(min(items, limits.max_items_per_launch), 1)
    tile = _tile(traffic, body, items, item_bytes, min(lanes, limits.max_items_per_launch), bool(candidates))
    values = box_values(traffic.box, traffic.interior)
    for axis, extent in enumerate(traffic.box.shape):
        values["tile", axis], values["tiles", axis] = tile[axis], ceil_div(extent, tile[axis])
    for candidate in candidates:
        values |= candidate.values()
    masked_only = lanes > 1 and (len(body.all) > _LARGE_BODY or bool(body.ops & {"for", "loop"}))
    streaming = (
        lanes > 1
        and not (masked_only or in_cache)
        and bool(sharing.write_only)
        and traffic.crossing_axis() is None
        and size * item_bytes >= _STREAMING_BYTES
    )
    tiles = math.prod(values["tiles", axis] for axis in traffic.order)
    return Plan(
        SimdSchedule(
            traffic.order, lanes, masked_only, streaming, polls, serial, tuple(c.bins for c in candidates)
        ),
        values,
        tiles,
        math.prod(tile),
        64,
        min(workers, tiles),
    )


def _lanes(body: Body, traffic: Traffic, target: Target) -> int:
    if not body.may_run_in_lock_step:
        return 1
    axis = traffic.order[-1]
    sizes = [stream.size for stream in traffic.streams if stream.is_adjacent(axis)]
    data = [
        node.type.size
        for node in body.all
        if node.type.kind in "fiu" and body.sources(node) & DATA and node.op != "cast"
    ]
    narrowest, widest = min(sizes + data, default=8), max(sizes + data, default=8)
    width = target.vector_bytes
    if body.ops & {"for", "loop"}:  # two registers hide the latency of a loop's recurrence
        return min(2 * width // widest, 32)
    return min(max(width, CACHE_LINE * (len(body.all) <= _LARGE_BODY)) // narrowest, 4 * width // widest)


def _pattern(body: Body, streams: dict[Node, Stream], axis: int, plain: frozenset[Any], access: Node) -> str:
    stream = streams.get(access.args[0])
    if stream is None:  # a private array, whose lanes lie side by side
        return "scattered" if body.sources(access.args[0]) >> axis & 1 else "adjacent"
    if access.op in ("update", "atomic") and not access.attr.buffers <= plain:
        return "atomic"
    if stream.is_adjacent(axis) or not stream.step(axis):
        return "adjacent"
    is_fixed = all(
        stride.op == "const"
        for subscript, stride in terms(access.args[0])
        if body.sources(subscript) >> axis & 1
    )
    is_short = (
        is_fixed and not stream.tangled >> axis & 1 and 0 < stream.slopes[axis] <= MAX_STRIDE * stream.size
    )
    is_one_way = all(len(body.touched[buffer]) == 1 for buffer in access.attr.buffers) and access.op in (
        "load",
        "store",
    )
    return "strided" if is_short and is_one_way else "scattered"


def _tile(
    traffic: Traffic, body: Body, items: int, item_bytes: int, lanes: int, is_binned: bool
) -> list[int]:
    """About `items` items, in whole rows where they fit, and so thin that a stencil's planes stay in cache."""
    shape, order = traffic.box.shape, traffic.order
    tile = [1] * len(shape)
    crossing = traffic.crossing_axis()
    if crossing is not None and not is_binned and items >= math.prod(_TRANSPOSED_TILE) // 16:
        tile[order[-1]] = min(_TRANSPOSED_TILE[0], shape[order[-1]])
        tile[crossing] = min(_TRANSPOSED_TILE[1], shape[crossing], items // tile[order[-1]])
        return tile
    reused = next((axis for axis in order[:-1] if body.reach.get(axis) and shape[axis] > 1), None)
    plane = (
        items
        if reused is None or is_binned
        else min(items, max(_CACHE_BYTES // (max(item_bytes, 1) * (body.reach[reused] + 2) // 2), 1024))
    )
    for axis in reversed(order):
        is_within_plane = reused is not None and order.index(axis) > order.index(reused)
        room = max((plane if is_within_plane else items) // math.prod(tile), 1)
        tile[axis] = ceil_div(shape[axis], ceil_div(shape[axis], room))
        if axis == order[-1] and tile[axis] < shape[axis]:
            tile[axis] = (
                ceil_div(tile[axis], lanes) * lanes
                if tile[axis] + lanes <= room
                else max(room // lanes, 1) * lanes
            )
    return tile
