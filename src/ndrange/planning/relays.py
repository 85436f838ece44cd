"""Finds the arrays in which each GPU thread has a run of adjacent elements, far from its neighbour's."""

from collections import defaultdict
from typing import Any

from ndrange.compiler.analysis.body import AXES, DATA, Body, terms, walker
from ndrange.compiler.analysis.ranges import Ranges
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.ir.builder import split_constant
from ndrange.compiler.ir.nodes import Node
from ndrange.compiler.passes.relay import GROUP_SIZE, SHORTEST_RUN, TEAM, Relays
from ndrange.compiler.passes.scalarise import WIDEST_ACCESS
from ndrange.core.limits import Limits
from ndrange.planning.traffic import Stream, Traffic

_MIN_ELEMENTS = 1 << 17  # fewer do not repay a variant
_RUN_BYTES = 128
_LONGEST_RUN = 256
_MAX_OPERATIONS = 1500  # of a loop's iterations that make a run


def find_relays(
    body: Body, traffic: Traffic, ranges: Ranges, sharing: Sharing, limits: Limits, is_sparse: bool
) -> tuple[Relays, list[int]] | None:
    """What to relay, and the tile of a thread. With `is_sparse`, few threads must keep memory busy."""
    box, axis = traffic.box, traffic.order[-1]
    far = {
        stream.access.args[0]: stream
        for stream in traffic.streams
        if abs(stream.slopes[axis]) > WIDEST_ACCESS
        and stream.size >= 4
        and not stream.tangled
        and len(stream.access.attr.buffers) == 1
        and stream.access.attr.buffers <= sharing.constant | sharing.alone
    }
    can_fail = body.ops & {"subscript", "check", "fail", "print"}
    if not far or can_fail or sharing.summed or not body.may_run_in_lock_step or box.size < TEAM:
        return None
    tile, loops = [1] * box.ndim, dict[Node, int]()
    runs = _components(body, far) if box.size >= _MIN_ELEMENTS else {}
    for stream in far.values():
        length = 0
        if loop := _walker(body, stream):
            most = (_LONGEST_RUN if is_sparse else _RUN_BYTES) // stream.size
            trips = ranges.of(loop.args[1]).minus(ranges.of(loop.args[0])).times(loop.attr).low
            if trips * box.size >= _MIN_ELEMENTS:
                length = _power_of_two(min(most, trips, _MAX_OPERATIONS // len(loop.blocks[0]), 32))
        elif body.is_straight and box.size >= _MIN_ELEMENTS and not runs.keys() & stream.access.attr.buffers:
            deep = traffic.crossing_axis()
            if deep is not None and stream.is_adjacent(deep):
                most = _RUN_BYTES // stream.size
                length = _power_of_two(min(most, box.shape[deep], _MAX_OPERATIONS // len(body.all)))
        if _is_worth(stream.access, length * stream.size):
            runs |= dict.fromkeys(stream.access.attr.buffers, length * stream.size)
            if loop:
                loops[loop] = max(loops.get(loop, 0), length)
            else:
                tile[deep] = max(tile[deep], length)
    if not runs:
        return None
    relays = Relays(frozenset(runs), min(-(-max(runs.values()) // 8) * 8, _LONGEST_RUN), tuple(loops.items()))
    fits = (
        relays.local_bytes <= limits.local_mem_size and GROUP_SIZE * max(tile) <= limits.max_items_per_launch
    )
    return (relays, tile) if fits else None


def _is_worth(access: Node, run_bytes: int) -> bool:
    return run_bytes >= SHORTEST_RUN["load" if access.op == "load" else "store"]


def _power_of_two(at_most: int) -> int:
    return 1 << max(at_most, 1).bit_length() - 1


def _components(body: Body, far: dict[Node, Stream]) -> dict[Any, int]:
    """The bytes that an item takes from one row or record, in the arrays where that is worth relaying."""
    cells = defaultdict(set)
    for access in body.nodes:
        if access.args and access.args[0] in far:
            address, place, displacement = access.args[0], [], access.attr.displacement
            for subscript, stride in terms(address):
                base, offset = split_constant(subscript)
                displacement += offset * stride.attr if stride.op == "const" else 0
                place.append(base if stride.op == "const" else subscript)
            cells[access.op == "load", address.args[0], *place].add((displacement, access))
    runs: dict[Any, int] = {}
    for found in cells.values():
        displacements, (access, *_) = {at for at, _ in found}, [access for _, access in found]
        size = far[access.args[0]].size
        run_bytes = size * (1 + sum(at + size in displacements for at in displacements))
        for buffer in access.attr.buffers if _is_worth(access, run_bytes) else ():
            runs[buffer] = max(runs.get(buffer, 0), run_bytes)
    return runs


def _walker(body: Body, stream: Stream) -> Node | None:
    """The loop that moves a stream from element to element, if all items run it alike."""
    loop = walker(stream.access.args[0], stream.size)
    if loop and abs(loop.attr) == 1 and stream.access in loop.blocks[0] and _all_reach(body, loop, body.nodes):
        return loop
    return None


def _all_reach(body: Body, loop: Node, block: list[Node]) -> bool:
    alike = (node for node in block if node.op == "for" and not body.sources(node) & (AXES | DATA))
    return any(node is loop or _all_reach(body, loop, node.blocks[0]) for node in alike)
