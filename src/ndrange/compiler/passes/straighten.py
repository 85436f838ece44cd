"""Takes out of an `if` what need not be in it, so that neighbouring items can share their accesses.

Loads that are proven in range move before it, a store that both sides make moves after it, and if little
is then left, it becomes selects.
"""

from typing import Any

from ndrange.compiler.analysis.body import CHECKED, DATA, Body
from ndrange.compiler.ir.builder import Block, Builder
from ndrange.compiler.ir.nodes import PURE, Node, Var, is_cheap
from ndrange.compiler.ir.rewrite import Rewriter
from ndrange.compiler.ir.types import VOID

_MAX_SELECTED = 32  # operations, over both sides


class Straightener(Rewriter):
    def __init__(self, b: Builder, body: Body, changing: frozenset[Any]) -> None:
        super().__init__(b)
        self.body = body
        # Reading ahead of the test is free only from arrays that every item reads anyway.
        always = frozenset().union(*(node.attr.buffers for node in body.nodes if node.op == "load"))
        self.free = frozenset() if "within" in body.ops else always - changing

    def _hoist(self, block: list[Node], inner: set[Node]) -> list[Node]:
        """Emit what can run before the test, and give the rest. `inner` gathers what stays behind."""
        rest: list[Node] = []
        for at, node in enumerate(block):
            if node.op in ("check", "subscript", "exit", "fail", "for", "loop", "scope"):
                return rest + block[at:]  # what follows may rely on it
            is_settled = not self.body.sources(node.args[0] if node.op == "load" else node) & (DATA | CHECKED)
            is_safe = is_cheap(node) or (
                node.op == "load" and node.attr.checked and node.attr.buffers <= self.free
            )
            if is_settled and is_safe and inner.isdisjoint(node.args):
                self.run([node])
                continue
            inner.add(node)
            rest.append(node)
        return rest

    def _hoist_nested(self, block: list[Node], inner: set[Node]) -> None:
        for node in self._hoist(block, inner):
            if node.op != "if":
                if node.op not in PURE and node.op not in ("get", "set", "load", "store"):
                    return
                continue
            for side in node.blocks:
                self._hoist_nested(side, inner)

    def run(self, block: Any) -> None:
        super().run(node for node in block if node not in self.values)

    def on_if(self, node: Node) -> None:
        b, condition = self.b, self.value(node.args[0])
        for side in node.blocks:
            self._hoist_nested(side, set())
        sides = []
        for side in node.blocks:
            with b.inside(Block()) as block:
                self.run(side)
            sides.append(block)
        sunk = self._sink(*sides) if not any(side.dead for side in sides) else []
        nodes = [inner for side in sides for inner in side.nodes]
        if len(nodes) <= _MAX_SELECTED and all(
            is_cheap(inner) or inner.op in ("get", "set") for inner in nodes
        ):
            self._select(condition, sides)
        else:
            b.place(
                Node("if", VOID, (condition,), where=node.where),
                *sides,
                dead=all(side.dead for side in sides),
            )
        for store, var in sunk:
            b.where = store.where
            b.emit("store", VOID, (store.args[0], b.get(var)), store.attr)

    def _sink(self, then: Block, otherwise: Block) -> list[tuple[Node, Var]]:
        """The last stores of both sides, where they agree on the address. Each becomes a variable."""
        sunk: list[tuple[Node, Var]] = []
        while True:
            lasts = [
                next(
                    (
                        at
                        for at, node in reversed(list(enumerate(side.nodes)))
                        if node.op not in (*PURE, "get", "set")
                    ),
                    None,
                )
                for side in (then, otherwise)
            ]
            if lasts[0] is None or lasts[1] is None:
                return sunk
            first, second = then.nodes[lasts[0]], otherwise.nodes[lasts[1]]
            if not (
                first.op == second.op == "store"
                and first.args[0] is second.args[0]
                and first.attr == second.attr
            ):
                return sunk
            if first.args[1].type is not second.args[1].type:
                return sunk
            var = Var(first.args[1].type)
            then.nodes[lasts[0]], otherwise.nodes[lasts[1]] = (
                Node("set", VOID, store.args[1:], var) for store in (first, second)
            )
            sunk.insert(0, (first, var))

    def _select(self, condition: Node, sides: list[Block]) -> None:
        b, assigned = self.b, []
        for side in sides:
            copier, values = Rewriter(b), dict[Var, Node]()
            for node in side.nodes:
                if node.op == "set":
                    values[node.attr] = copier.value(node.args[0])
                elif node.op == "get" and node.attr in values:
                    copier.values[node] = values[node.attr]
                else:
                    copier.run([node])
            assigned.append(values)
        for var in assigned[0] | assigned[1]:
            b.set(var, b.select(condition, *(values.get(var) or b.get(var) for values in assigned)))
