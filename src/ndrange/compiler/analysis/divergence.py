"""Which values and which control flow may differ between items that run together."""

from collections.abc import Callable, Iterable

from ndrange.compiler.ir.nodes import Label, Node, Var


class Divergence:
    """`differs` picks the nodes that differ of their own accord; the rest follows from data and control."""

    def __init__(
        self, block: list[Node], differs: Callable[[Node], bool], variables: Iterable[Var] = ()
    ) -> None:
        self._differs = differs
        self.varying: set[Node | Var] = set(variables)
        self.split: set[Node] = (
            set()
        )  # constructs that only some items may be running, and exits only some take
        self.leaky: set[Node] = set()  # constructs that such an exit leaves
        size = -1
        while size != (size := len(self.varying) + len(self.split)):
            self._visit(block, [], {})

    def varies(self, node: Node) -> bool:
        return node in self.varying or self._differs(node)

    def _visit(self, block: list[Node], stack: list[Node], depths: dict[Label, int]) -> None:
        for node in block:
            varies = any(map(self.varies, node.args)) or self._differs(node)
            if node.op == "set":
                if varies or not self.split.isdisjoint(stack):
                    self.varying.add(node.attr)
            elif node.op == "exit":
                depth = depths[node.attr]
                if not self.split.isdisjoint(stack[depth + 1 :]):
                    self.split |= {node, stack[depth]}
                    self.leaky.update(stack[depth + 1 :])
            elif varies or (node.op == "get" and node.attr in self.varying):
                self.varying.add(node)
                if node.blocks:
                    self.split.add(node)
            if node.op == "scope":
                depths[node.attr] = len(stack)
            for inner in node.blocks:
                self._visit(inner, [*stack, node], depths)
