"""The skeleton of a pass, and dead code removal."""

from collections.abc import Iterable
from typing import Any

from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import PURE, Label, Node, Var, walk


class Rewriter:
    """Copies a block into a builder. A subclass changes operation `x` by defining `on_x`.

    A value with no entry in `values` is from outside the block, and stands for itself.
    """

    def __init__(self, builder: Builder, values: dict[Node, Node] | None = None) -> None:
        self.b = builder
        self.values: dict[Node, Node] = values or {}
        self.labels: dict[Label, Label] = {}

    def run(self, block: Iterable[Node]) -> None:
        for node in block:
            if self.b.block.dead:
                return
            self.b.where = node.where
            result = getattr(self, "on_" + node.op, self.copy)(node)
            if result is not None:
                self.values[node] = result

    def recompute(self, node: Node) -> Node:
        """Emit one value, and whatever it follows from."""
        pending = [(node, False)]  # a chain may be deeper than Python's stack
        while pending:
            needed, has_operands = pending.pop()
            if has_operands:
                self.run([needed])
            elif needed.args and needed not in self.values:
                pending += [(needed, True), *((arg, False) for arg in reversed(needed.args))]
        return self.values.get(node, node)

    def value(self, node: Node) -> Node:
        return self.values.get(node, node)

    def args(self, node: Node) -> tuple[Node, ...]:
        return tuple([self.value(arg) for arg in node.args])

    def copy(self, node: Node) -> Any:
        if node.op in PURE:
            return self.b.pure(node.op, node.type, self.args(node), node.attr, node.lanes)
        if node.op in ("fail", "return"):
            return self.b.leave(node.op, self.args(node), node.attr)
        return self.b.emit(node.op, node.type, self.args(node), node.attr, node.lanes)

    def on_get(self, node: Node) -> Any:
        return self.b.get(node.attr)

    def on_set(self, node: Node) -> None:
        self.b.set(node.attr, self.value(node.args[0]))

    def on_check(self, node: Node) -> None:
        args = self.args(node)
        self.b.check(args[0], node.attr, args[1:])

    def on_if(self, node: Node) -> None:
        then, otherwise = node.blocks
        self.b.branch(self.value(node.args[0]), lambda: self.run(then), lambda: self.run(otherwise))

    def on_for(self, node: Node) -> None:
        start, stop = self.args(node)
        with self.b.count(start, stop, node.attr) as self.values[node]:
            self.run(node.blocks[0])

    def on_loop(self, node: Node) -> None:
        with self.b.loop(node.attr):
            self.run(node.blocks[0])

    def on_scope(self, node: Node) -> None:
        with self.b.scope() as self.labels[node.attr]:
            self.run(node.blocks[0])

    def on_exit(self, node: Node) -> None:
        self.b.exit(self.labels.get(node.attr, node.attr))


_REMOVABLE = PURE | {"get", "set", "load", "if", "for", "scope"}


def remove_dead_code(block: list[Node]) -> list[Node]:
    """Drop, in place, what no effect depends on."""
    sets: dict[Var, list[Node]] = {}
    parent: dict[Node, Node] = {}
    pending = []
    for node in walk(block):
        for inner in node.blocks:
            parent.update(dict.fromkeys(inner, node))
        if node.op == "set":
            sets.setdefault(node.attr, []).append(node)
        elif node.op not in _REMOVABLE:
            pending.append(node)
    live: set[Node] = set()
    while pending:
        node = pending.pop()
        if node not in live:
            live.add(node)
            pending += node.args
            if node in parent:
                pending.append(parent[node])
            if node.op == "get":
                pending += sets.pop(node.attr, ())

    def sweep(nodes: list[Node]) -> None:
        nodes[:] = [node for node in nodes if node in live]
        for node in nodes:
            for inner in node.blocks:
                sweep(inner)

    sweep(block)
    return block


def brought_forward(op: str, nodes: list[Node]) -> list[Node]:
    """The nodes of one operation and what they follow from, and then the rest, each in the order given."""
    needed = {node for node in nodes if node.op == op}
    for node in reversed(nodes):
        if node in needed:
            needed.update(node.args)
    return sorted(nodes, key=lambda node: node not in needed)


def tidy(block: list[Node]) -> list[Node]:
    """A copy with constants folded, needless scopes opened and dead code removed."""
    builder = Builder()
    Rewriter(builder).run(block)
    return remove_dead_code(builder.block.nodes)
