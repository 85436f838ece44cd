"""A stencil's body as a pure function of values that are already in registers."""

from collections.abc import Mapping, Sequence
from typing import Any

from ndrange.compiler.analysis.stencil import Component, Stencil
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Node, index
from ndrange.compiler.ir.rewrite import Rewriter
from ndrange.compiler.ir.types import I64


class Step(Rewriter):
    """Runs the item at `point`. The loads in `loaded` give those values, and nothing is stored."""

    def __init__(
        self, b: Builder, stencil: Stencil, point: Sequence[Node], loaded: Mapping[Node, Node]
    ) -> None:
        super().__init__(b, {index(axis): b.cast(position, I64) for axis, position in enumerate(point)})
        self.stencil, self.loaded = stencil, loaded

    def results(self) -> dict[Component, Node]:
        self.run(self.stencil.body.nodes)
        return {component: self.value(store.args[1]) for store, component in self.stencil.writes}

    def copy(self, node: Node) -> Any:
        if node in self.loaded:
            return self.loaded[node]
        if node in self.stencil.wrapping:
            return self.b.wrap_once(*self.args(node)[:2])
        if node.op == "store" and node.attr.buffers & self.stencil.body.written:
            return None
        return self.value(node.args[0]) if node in self.stencil.plain else super().copy(node)

    def on_check(self, node: Node) -> None:
        """Recognition has shown that it holds."""
