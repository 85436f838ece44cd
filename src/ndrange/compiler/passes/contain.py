"""Keeps a failing item running, so that its group's barriers and shuffles still see it.

Its checks only report. An access behind a failed subscript is skipped, and a loop that may have failed ends.
"""

from typing import Any

from ndrange.compiler.analysis.body import CHECKED, Body
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import MEMORY, PURE, Node, const, walk
from ndrange.compiler.ir.rewrite import Rewriter
from ndrange.compiler.ir.types import BOOL, VOID
from ndrange.compiler.passes.lower import wrap_subscript


class Containment(Rewriter):
    def __init__(self, b: Builder, body: Body) -> None:
        super().__init__(b)
        self.body = body
        self.guards: dict[Node, frozenset[Node]] = {}  # what must hold for a value to address memory

    def copy(self, node: Node) -> Any:
        b = self.b
        if node.op in PURE:
            self.guards[node] = frozenset().union(*(self.guards.get(arg, ()) for arg in node.args))
        guards = self.guards.get(node.args[0]) if node.op in MEMORY else None
        if not guards:
            return super().copy(node)
        result = None if node.type is VOID else b.variable(const(0, node.type))
        with b.when(b.all(*sorted(guards, key=lambda guard: guard.serial))):
            value = super().copy(node)
            if result:
                b.set(result, value)
        return result and b.get(result)

    def on_subscript(self, node: Node) -> Node:
        position, in_range = wrap_subscript(self.b, node, self.args(node))
        self.guards[node] = frozenset({in_range})
        return self.b.select(in_range, position, 0)

    def on_get(self, node: Node) -> Any:
        if self.body.sources(node) & CHECKED:  # it may carry a view whose subscript failed
            self.guards[node] = frozenset({self.b.op("not", self.b.emit("failed", BOOL))})
        return super().on_get(node)

    def on_fail(self, node: Node) -> None:
        self.b.check(const(False, BOOL), node.attr, self.args(node))

    def on_loop(self, node: Node) -> None:
        b, ops = self.b, {inner.op for inner in walk([node])}
        with b.scope() as abandoned, b.loop(node.attr):
            self.run(node.blocks[0])
            cooperates = ops & {"barrier", "shuffle", "match"}
            if ops & {"check", "fail", "subscript"} and not cooperates and not b.block.dead:
                with b.when(b.emit("failed", BOOL)):
                    b.exit(abandoned)


def close_blocks(block: list[Node]) -> None:
    """Add, in place, a barrier to the end of inner blocks in which a branch follows the last barrier.

    PoCL otherwise takes the first item's outcome of that branch for the whole group.
    """
    for inner in [inner for node in walk(block) for inner in node.blocks]:
        barriers = [k for k, node in enumerate(inner) if node.op == "barrier"]
        rest = list(walk(inner[barriers[-1] :])) if barriers else []
        scopes = {node.attr for node in rest if node.op == "scope"}
        all_arrive = all(node.attr in scopes for node in rest if node.op == "exit")
        if all_arrive and any(node.blocks for node in rest):
            inner.append(Node("barrier", VOID))
