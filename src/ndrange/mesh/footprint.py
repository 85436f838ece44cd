"""What a kernel on fields reads and writes, from the compiler's access analysis."""

from typing import NamedTuple

from ndrange.compiler.analysis.body import Body, terms
from ndrange.compiler.analysis.interior import certain_failure, find_regions
from ndrange.compiler.analysis.ranges import Range, Ranges
from ndrange.compiler.ir.nodes import Node, floating
from ndrange.kernel.binding import Binding
from ndrange.mesh.field import Field

_LIGHT_OPERATIONS = 100  # a kernel with fewer runs at the speed of memory
_MATH_OPERATIONS = 20
_MAX_LOOP_DEPTH = 4


class Irregular(Exception):
    """Says why a step needs all of its ghosts filled, every time."""


class Footprint(NamedTuple):
    reach: tuple[int, ...]  # how far from its own cell an item reads `old`
    work: float  # for a cell, where 1 is a stencil that waits on memory
    obstacle: str  # why ghost cells cannot be computed in place of being sent, if so


def certain_overreach(body: Body, ranges: Ranges) -> tuple[Node, list[int]] | None:
    """A subscript that is sure to be out of range, even in a stencil's loops, and its message's words."""
    is_proved = not find_regions(body, ranges, may_have_rim=False).general.subscripts
    return None if is_proved else _failure_at_loop_ends(body, ranges, {})


def _failure_at_loop_ends(
    body: Body, ranges: Ranges, counters: dict[Node, Range]
) -> tuple[Node, list[int]] | None:
    if failure := certain_failure(body, ranges):
        return failure
    for loop in (node for node in body.unconditional if node.op == "for" and len(counters) < _MAX_LOOP_DEPTH):
        start, stop = map(ranges.of, loop.args)
        turns = range(0, stop.minus(start).constant or 0, loop.attr)
        for turn in (*turns[:1], *turns[-1:]):
            given = counters | {loop: start.shifted(turn)}
            if failure := _failure_at_loop_ends(
                Body(loop.blocks[0]), Ranges(ranges.values, ranges.box, given), given
            ):
                return failure
    return None


def find_footprint(
    binding: Binding, ranges: Ranges, names: tuple[str, ...], new: Field, old: Field
) -> Footprint:
    """Of a kernel that is bound to one box, and whose first two arguments have these names."""
    body, leaves = (
        find_regions(binding.special.body, ranges, may_have_rim=False).general,
        binding.special.inputs,
    )
    if body.subscripts:
        raise Irregular("a subscript cannot be proved in range")
    roles = {f"{name}.slots": field for name, field in zip(names, (new, old))}
    reach, stored, obstacles = [0] * old.layout.ndim, set(), []
    overlaps = binding.overlaps()
    for node in body.accesses:
        buffer, *others = node.attr.buffers
        name = leaves[buffer.leaf].name
        if others or overlaps.get(buffer):
            raise Irregular(f"{name.removesuffix('.slots')} may be the same memory as another argument")
        field = roles.get(name)
        if field is old and node.op == "load":
            reach = list(map(max, reach, _distances(node, ranges, old.ghosts)))
        elif field is new and node.op == "store" and not any(_distances(node, ranges, new.ghosts)):
            if node in body.nodes:
                stored.add(ranges.of(terms(node.args[0])[-1][0]).constant if new.components else 0)
        elif field is not None:
            raise Irregular(
                f"the kernel does more than read {names[1]} and store to its own cell of {names[0]}"
            )
        elif node.op != "load":
            obstacles.append(f"the kernel also writes {name.removesuffix('.slots')}")
        elif name.endswith(".slots"):
            obstacles.append(f"the kernel also reads the field {name.removesuffix('.slots')}")
    if not stored >= set(range(new.components or 1)) or new.dtype.names or new.dtype.kind == "c":
        obstacles.append(f"the kernel may leave part of a cell of {names[0]} as it was")
    if any(leaves[node.attr[0]].name.startswith("boxes.") for node in floating(body.nodes, "param")):
        obstacles.append("the kernel uses its indices for more than subscripts of fields")
    if body.ops & {"check", "fail", "print", "loop"}:
        obstacles.append("the kernel can print, fail or loop on what it reads")
    return Footprint(
        tuple(reach), max(_operations(body.nodes, ranges) / _LIGHT_OPERATIONS, 1), next(iter(obstacles), "")
    )


def _distances(access: Node, ranges: Ranges, ghosts: tuple[int, ...]) -> list[int]:
    """How far from the item's own cell an access to a field may lie, along each axis."""
    found = []
    for axis, ((subscript, _), depth) in enumerate(zip(terms(access.args[0])[1:], ghosts), 1):
        slopes, low, high = ranges.of(subscript)
        if slopes != tuple(int(other == axis) for other in range(len(slopes))):
            raise Irregular("a subscript is not the item's own index plus an offset")
        found.append(max(depth - low, high - depth))
    return found


def _operations(block: list[Node], ranges: Ranges) -> float:
    total = 0.0
    for node in block:
        trips = 1.0
        if node.op == "for":
            trips = max(map(abs, ranges.of(node.args[1]).minus(ranges.of(node.args[0])).over(ranges.box)))
        total += _MATH_OPERATIONS if node.op == "math" else 1
        total += trips * sum(_operations(inner, ranges) for inner in node.blocks)
    return total
