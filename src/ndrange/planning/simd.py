"""Plans a CPU launch: vector width, cache tiles and threads."""

import functools
import math

from ndrange.compiler.analysis.body import Body
from ndrange.compiler.analysis.interior import Regions
from ndrange.compiler.analysis.ranges import Ranges
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.ir.nodes import Node
from ndrange.compiler.schedule.simd import CACHE_LINE, SimdSchedule
from ndrange.compiler.target import Target
from ndrange.core.limits import Limits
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
    lanes = _lanes(body, traffic, target) if optimise else 1
    pattern = functools.partial(
        _pattern, body, {s.access.args[0]: s for s in traffic.streams}, traffic.order[-1], sharing
    )
    scalar, vector = Cost(body, ranges, target, lanes, traffic.order[-1], pattern).of(body.nodes)
    if vector > VECTOR_MARGIN * scalar:
        lanes, vector = 1, scalar
    arrays = {stream.access.attr.buffers: stream.size for stream in traffic.streams if any(stream.slopes)}
    item_bytes, size = sum(arrays.values()), traffic.box.size
    cycles = vector + item_bytes / 24 + 0.05
    polls = "loop" in body.ops or cycles * lanes > _LONG_ITEM_CYCLES
    workers = max(workers_for(size * cycles, limits), polls)
    is_irregular = "loop" in body.ops or any(
        body.sources(node) & 0xFF for node in body.all if node.op == "for"
    )
    share = size / (workers * _TILES_PER_WORKER * (8 if is_irregular else 1)) if workers > 1 else size
    items = max(
        int(min(share, _TILE_CYCLES / cycles / (16 if is_irregular else 1), limits.max_items_per_launch)), 1
    )
    tile = _tile(traffic, body, items, item_bytes, min(lanes, limits.max_items_per_launch))
    values = box_values(traffic.box, traffic.interior)
    for axis, extent in enumerate(traffic.box.shape):
        values["tile", axis], values["tiles", axis] = tile[axis], ceil_div(extent, tile[axis])
    masked_only = lanes > 1 and (len(body.all) > _LARGE_BODY or bool(body.ops & {"for", "loop"}))
    streaming = (
        lanes > 1
        and not (masked_only or in_cache)
        and bool(sharing.write_only)
        and size * item_bytes >= _STREAMING_BYTES
    )
    tiles = math.prod(values["tiles", axis] for axis in traffic.order)
    return Plan(
        SimdSchedule(traffic.order, lanes, masked_only, streaming, polls),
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
    floats = [node.type.size for node in body.all if node.type.kind == "f" and body.sources(node)]
    narrowest, widest = min(sizes + floats, default=8), max(sizes + floats, default=8)
    width = target.vector_bytes
    if body.ops & {"for", "loop"}:  # two registers hide the latency of a loop's recurrence
        return min(2 * width // widest, 32)
    return min(max(width, CACHE_LINE * (len(body.all) <= _LARGE_BODY)) // narrowest, 4 * width // widest)


def _pattern(body: Body, streams: dict[Node, Stream], axis: int, sharing: Sharing, access: Node) -> str:
    stream = streams.get(access.args[0])
    if stream is None:  # a private array, whose lanes lie side by side
        return "scattered" if body.sources(access.args[0]) >> axis & 1 else "adjacent"
    if access.op in ("update", "atomic") and not access.attr.buffers <= sharing.owned | sharing.summed:
        return "atomic"
    return "scattered" if stream.step(axis) and not stream.is_adjacent(axis) else "adjacent"


def _tile(traffic: Traffic, body: Body, items: int, item_bytes: int, lanes: int) -> list[int]:
    """About `items` items, in whole rows where they fit, and so thin that a stencil's planes stay in cache."""
    shape, order = traffic.box.shape, traffic.order
    tile = [1] * len(shape)
    reused = next((axis for axis in order[:-1] if body.reach.get(axis) and shape[axis] > 1), None)
    plane = (
        items
        if reused is None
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
