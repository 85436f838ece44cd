"""Plans a CPU launch: vector width, cache tiles and threads."""

import math

from ndrange.compiler.analysis.body import Body
from ndrange.compiler.analysis.interior import Regions
from ndrange.compiler.analysis.ranges import Ranges
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.ir.nodes import MEMORY, WRITES, Node
from ndrange.compiler.schedule.simd import CACHE_LINE, SimdSchedule
from ndrange.compiler.target import Target
from ndrange.core.limits import Limits
from ndrange.planning.plan import Plan, box_values
from ndrange.planning.splitting import ceil_div
from ndrange.planning.traffic import Traffic, find_traffic

_INLINE_CYCLES = 20_000  # less work than this does not repay waking a thread
_TILE_CYCLES = 4_000_000  # bounds how long Ctrl-C, or an idle thread, waits
_TILES_PER_WORKER = 8
_CACHE_BYTES = 512 << 10  # of one core, for a stencil's planes
_STREAMING_BYTES = 32 << 20  # past this, what a launch writes will have left the cache before it is read
_LARGE_BODY = 400  # operations
_UNKNOWN_TRIPS = 64
_FAST_MATH = ("fabs", "floor", "ceil", "trunc", "rint", "copysign", "popcount", "clz")


def plan_simd(
    regions: Regions, ranges: Ranges, sharing: Sharing, target: Target, limits: Limits, optimise: bool
) -> Plan:
    body = regions.inner
    traffic = find_traffic(regions, ranges, target.vector_bytes // 8)
    lanes = _lanes(body, traffic, target) if optimise else 1
    scalar, vector = _Cost(body, ranges, traffic, sharing, target, lanes).of(body.nodes)
    if vector > 0.9 * scalar:
        lanes, vector = 1, scalar
    arrays = {stream.access.attr.buffers: stream.size for stream in traffic.streams if any(stream.slopes)}
    item_bytes, size = sum(arrays.values()), traffic.box.size
    cycles = vector + item_bytes / 24 + 0.05
    workers = (
        0
        if size * cycles < _INLINE_CYCLES
        else min(limits.compute_units, int(2 * size * cycles / _INLINE_CYCLES))
    )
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
        lanes > 1 and not masked_only and bool(sharing.write_only) and size * item_bytes >= _STREAMING_BYTES
    )
    tiles = math.prod(values["tiles", axis] for axis in traffic.order)
    return Plan(
        SimdSchedule(traffic.order, lanes, masked_only, streaming),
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


class _Cost:
    """Rough cycles per item, one by one and in vectors."""

    def __init__(
        self, body: Body, ranges: Ranges, traffic: Traffic, sharing: Sharing, target: Target, lanes: int
    ) -> None:
        self.body, self.ranges, self.sharing, self.target, self.lanes = body, ranges, sharing, target, lanes
        self.axis = traffic.order[-1]
        self.streams = {stream.access.args[0]: stream for stream in traffic.streams}

    def of(self, block: list[Node]) -> tuple[float, float]:
        scalar = vector = 0.0
        for node in block:
            one, many = self._operation(node)
            varies = self.body.sources(node) >> self.axis & 1
            for inner in node.blocks:
                trips, (inner_one, inner_many) = self._trips(node), self.of(inner)
                one += inner_one * (trips if node.op != "if" else 0.6)
                many += inner_many * trips * (1.5 if varies and node.op == "for" else 1)
            scalar, vector = scalar + one, vector + many
        return scalar, vector

    def _trips(self, node: Node) -> float:
        if node.op != "for":
            return _UNKNOWN_TRIPS if node.op == "loop" else 1
        distance = self.ranges.of(node.args[1]).minus(self.ranges.of(node.args[0]))
        low, high = distance.times(1 if node.attr > 0 else -1).over(self.ranges.box)
        return _UNKNOWN_TRIPS if high >= 1 << 31 > low else max(max(low, 0) + high, 2) / 2 / abs(node.attr)

    def _operation(self, node: Node) -> tuple[float, float]:
        op = node.op
        registers = max(node.type.size * self.lanes / self.target.vector_bytes, 1) / self.lanes
        varies = self.body.sources(node) >> self.axis & 1
        if op in MEMORY:
            stream, buffers = self.streams.get(node.args[0]), node.attr.buffers
            if (
                op in ("update", "atomic")
                and stream
                and not buffers <= self.sharing.owned | self.sharing.summed
            ):
                return 20, 22
            if stream is None:
                is_gather = self.body.sources(node.args[0]) >> self.axis & 1
            else:
                is_gather = stream.step(self.axis) and not stream.is_adjacent(self.axis)
            return 0.6, (3 if op in WRITES else 1.3) if is_gather else registers
        if op == "math" and node.attr not in _FAST_MATH:
            has_vector = node.attr == "sqrt" or any(
                name.endswith("_" + node.attr) for name in self.target.vector_math
            )
            cost = 8 if node.attr == "sqrt" else 30
            return cost, cost * (registers if has_vector else 1.1 if varies else 1 / self.lanes)
        if op in ("floordiv", "mod") and node.args[1].op != "const":
            return 10, 12 if varies else 10 / self.lanes
        cost = 5 if op == "div" else 1 if op in ("if", "subscript", "check") else 0.3
        return cost, 1.5 * cost * registers


def _tile(traffic: Traffic, body: Body, items: int, item_bytes: int, lanes: int) -> list[int]:
    """About `items` items, in whole rows where they fit, and thin enough to keep a stencil's planes in cache."""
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
