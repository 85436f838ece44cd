"""Computes 64-bit integer arithmetic on narrow data in the narrowest type that holds every value."""

from typing import Any

from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import COMPARISONS, Node
from ndrange.compiler.ir.rewrite import Rewriter
from ndrange.compiler.ir.types import BOOL, I64, Type

Bounds = tuple[int, int]


class Narrower(Rewriter):
    def __init__(self, b: Builder, types: tuple[Type, ...]) -> None:
        super().__init__(b)
        self.types = types
        self.bounds: dict[Node, Bounds] = {}

    def _of(self, node: Node) -> Bounds | None:
        return (node.attr, node.attr) if node.op == "const" and node.type is I64 else self.bounds.get(node)

    def copy(self, node: Node) -> Any:
        b, op = self.b, node.op
        if op == "cast" and node.type is I64 and node.args[0].type.kind in "biu":
            self.bounds[node] = node.args[0].type.bounds
        operands = node.args[1:] if op == "select" else node.args
        known = [found for found in map(self._of, operands) if found]
        if not known or len(known) < len(operands):
            return super().copy(node)
        result = known[0] if op in COMPARISONS or op == "cast" else _result(op, known[0], known[-1])
        if result is None:
            return super().copy(node)
        if node.type is I64:
            self.bounds[node] = result
        low, high = min(bound[0] for bound in (*known, result)), max(bound[1] for bound in (*known, result))
        type = next((type for type in self.types if type.bounds[0] <= low and high <= type.bounds[1]), None)
        if type is None:
            return super().copy(node)
        args = [arg if arg.type is BOOL else b.cast(arg, type) for arg in self.args(node)]
        value = args[0] if op == "cast" else b.op(op, *args)
        return b.cast(value, node.type)


def _result(op: str, a: Bounds, b: Bounds) -> Bounds | None:
    """Also of `b` alone, which is `a` for one operand."""
    if op in ("add", "sub", "neg", "mul"):
        products = [x * y for x in a for y in b]
        return {
            "add": (a[0] + b[0], a[1] + b[1]),
            "sub": (a[0] - b[1], a[1] - b[0]),
            "neg": (-a[1], -a[0]),
            "mul": (min(products), max(products)),
        }[op]
    if op == "select":
        return min(a[0], b[0]), max(a[1], b[1])
    if op in ("and", "or", "xor") and min(a[0], b[0]) >= 0:
        return 0, (1 << max(a[1], b[1]).bit_length()) - 1
    if op in ("floordiv", "mod") and b[0] > 0:
        return (0, b[1] - 1) if op == "mod" else (min(a[0], 0), max(a[1], 0))
    return (min(a[0], 0), max(a[1], 0)) if op == "shr" and 0 <= b[0] <= b[1] < 16 else None
