"""Unrolls loops, so that several iterations' accesses can be made together.

A check would stop later loads from starting. The unrolled loop therefore only notes a subscript that is
out of range, reads element 0 in its place, and leaves that batch and the rest to the original loop.
"""

from collections.abc import Mapping
from typing import Any

from ndrange.compiler.analysis.body import AXES, COUNTER, Body, walker
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import PURE, Node, Var, const
from ndrange.compiler.ir.rewrite import Rewriter, brought_forward, remove_dead_code
from ndrange.compiler.ir.types import BOOL, GLOBAL, U64, VOID

_MAX_OPERATIONS = 400  # of the unrolled body
_BATCHES_AHEAD = 2
PREFETCH_BYTES = 64  # that one request of a GPU brings


def unroll(body: Body, copies: int, checked_copies: int = 1, pins_loads: bool = False) -> Body:
    """The loops that only read. `checked_copies` is for those that check a subscript."""
    b = Builder()
    _Unroller(b, copies, checked_copies, pins_loads).run(body.nodes)
    return Body(remove_dead_code(b.block.nodes))


def unroll_chosen(body: Body, copies: Mapping[Node, int], prefetches: bool) -> Body:
    """Loops in steps of 1 or -1, whatever they do. Each number of copies is a power of two."""
    _ChosenUnroller(b := Builder(), body, copies, prefetches).run(body.nodes)
    return Body(remove_dead_code(b.block.nodes))


class _ChosenUnroller(Rewriter):
    def __init__(self, b: Builder, body: Body, copies: Mapping[Node, int], prefetches: bool) -> None:
        super().__init__(b)
        self.body, self.copies, self.prefetches = body, copies, prefetches

    def _look_ahead(self, loop: Node, first: Node) -> None:
        """Ask for what a later batch will load along its row. Past the array's end, that does no harm."""
        b, copies, block = self.b, self.copies[loop], loop.blocks[0]
        outer = {node: value for node, value in self.values.items() if node not in block}
        for load in (node for node in block if node.op == "load" and node.args[0].type is GLOBAL):
            address, size = load.args[0], load.type.size
            if walker(address, size) is loop and self.body.sources(address) & ~AXES == COUNTER:
                for copy in range(0, copies, PREFETCH_BYTES // size):
                    later = b.add(first, loop.attr * (_BATCHES_AHEAD * copies + copy))
                    b.emit(
                        "prefetch", VOID, (Rewriter(b, outer | {loop: later}).recompute(address),), load.attr
                    )

    def on_for(self, node: Node) -> None:
        b, (start, stop), step = self.b, self.args(node), node.attr
        if copies := self.copies.get(node):
            trips = b.max(b.mul(b.sub(stop, start), step), 0)
            whole = b.add(start, b.mul(b.op("and", trips, -copies), step))
            with b.count(start, whole, step * copies) as first:
                if self.prefetches:
                    self._look_ahead(node, first)
                for copy in range(copies):
                    self.values[node] = b.add(first, step * copy)
                    self.run(node.blocks[0])
            start = whole
        with b.count(start, stop, step) as self.values[node]:
            self.run(node.blocks[0])


class _Batch(Rewriter):
    """Iterations whose assignments are held back."""

    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        self.assigned: dict[Var, Node] = {}
        self.in_range = const(True, BOOL)

    def on_get(self, node: Node) -> Any:
        return self.assigned.get(node.attr) or self.b.get(node.attr)

    def on_set(self, node: Node) -> None:
        self.assigned[node.attr] = self.value(node.args[0])

    def on_subscript(self, node: Node) -> Node:
        b, (position, extent) = self.b, self.args(node)[:2]
        in_range = b.op("lt", b.cast(position, U64), b.cast(extent, U64))
        self.in_range = b.all(self.in_range, in_range)
        return b.select(in_range, position, 0)


def _load_first(nodes: list[Node], start: int) -> None:
    """A GPU's division or root has a branch inside, and its compiler would leave each load behind those."""
    batch = brought_forward("load", nodes[start:])
    loads = [node for node in batch if node.op == "load"]
    end = batch.index(loads[-1]) + 1 if loads else 0
    nodes[start:] = *batch[:end], *(Node("pin", VOID, (load,)) for load in loads), *batch[end:]


class _Unroller(Rewriter):
    def __init__(self, b: Builder, copies: int, checked_copies: int, pins_loads: bool) -> None:
        super().__init__(b)
        self.copies, self.checked_copies, self.pins_loads = copies, checked_copies, pins_loads

    def on_for(self, node: Node) -> None:
        block, (start, stop) = node.blocks[0], self.args(node)
        extents = {inner.args[1]: None for inner in block if inner.op == "subscript"}
        copies = self.checked_copies if extents else self.copies
        while not extents and copies * len(block) > _MAX_OPERATIONS:
            copies //= 2
        loads = [inner for inner in block if inner.op == "load"]
        only_reads = all(inner.op in (*PURE, "get", "set", "load", "subscript") for inner in block)
        is_simple = only_reads and all(load.args[0].type is GLOBAL and load.attr.checked for load in loads)
        is_small = copies * len(block) <= _MAX_OPERATIONS
        if (
            copies > 1
            and is_simple
            and is_small
            and node.attr == 1
            and extents.keys().isdisjoint((node, *block))
        ):
            position = self.b.variable(start)
            with self.b.when(self.b.all(*(self.b.op("lt", 0, self.value(extent)) for extent in extents))):
                self._batches(node, copies, position, stop)
            start = self.b.get(position)
        with self.b.count(start, stop, node.attr) as self.values[node]:
            self.run(block)

    def _batches(self, loop: Node, copies: int, position: Var, stop: Node) -> None:
        b = self.b
        with b.scope() as done, b.loop(rolled=True):
            first, batch = b.get(position), _Batch(b)
            with b.when(b.op("or", b.op("le", stop, first), b.op("lt", b.sub(stop, first), copies))):
                b.exit(done)
            nodes, start = b.block.nodes, len(b.block.nodes)
            for copy in range(copies):
                batch.values = self.values | {loop: b.add(first, copy)}
                batch.run(loop.blocks[0])
            if self.pins_loads and any(node.op in ("div", "math") for node in loop.blocks[0]):
                _load_first(nodes, start)
            with b.when(b.op("not", batch.in_range)):
                b.exit(done)
            for var, value in (*batch.assigned.items(), (position, b.add(first, copies))):
                b.set(var, value)
