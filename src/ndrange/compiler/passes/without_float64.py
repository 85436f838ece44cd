"""Removes the float64 that Python's weak floats leave in a float32 kernel, for devices that have none.

What is the same for the whole launch is worked out on the host. A float64 that is only chosen among such
values, and then rounded, is rounded before it is chosen. Any other is refused.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.fold import evaluate
from ndrange.compiler.ir.nodes import COMPARISONS, Node, Program, Var, floating, walk
from ndrange.compiler.ir.rewrite import Rewriter, remove_dead_code
from ndrange.compiler.ir.types import F32, F64
from ndrange.core.errors import CompileError

_ON_HOST = COMPARISONS | {
    *("add", "sub", "mul", "div", "rem", "neg", "floordiv", "mod", "and", "or", "xor", "not", "shl", "shr"),
    *("select", "cast", "bitcast", "math", "within"),
}
_NUMPY_NAMES = {"pow": "power", "atan2": "arctan2"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}


class HostValue:
    """The key of a parameter that the host derives from others."""

    def __init__(self, result: Node) -> None:
        reached, pending = set(), [result]
        while pending:
            if (node := pending.pop()) not in reached:
                reached.add(node)
                pending += node.args
        self.result = result
        self.steps = sorted((node for node in reached if node.args), key=lambda node: node.serial)
        self.parameters = floating(self.steps, "param")
        self.inputs: list[Node] = [  # those that the launch supplies
            each
            for node in self.parameters
            for each in (node.attr.inputs if isinstance(node.attr, HostValue) else [node])
        ]

    def evaluate(self, read: Callable[[Node], Any]) -> Any:
        """`read` gives the value of one of `inputs`."""
        values = {
            node: node.attr.evaluate(read) if isinstance(node.attr, HostValue) else read(node)
            for node in self.parameters
        }
        for node in self.steps:
            values[node] = _apply(node, [x.attr if x.op == "const" else values[x] for x in node.args])
        return values[self.result]


def _apply(node: Node, args: list[Any]) -> Any:
    if node.op == "within":
        return args[0]
    if node.op == "math":
        with np.errstate(all="ignore"):
            return getattr(np, _NUMPY_NAMES.get(node.attr, node.attr))(
                *map(node.type.dtype.type, args)
            ).item()
    if node.op in ("div", "rem") and node.type.is_integer:
        a, b = args  # the branch that guards against a divisor of 0 is not taken here
        quotient = b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return node.type.wrap(quotient if node.op == "div" else a - quotient * b)
    if node.op == "select":
        return args[1] if args[0] else args[2]
    return evaluate(node.op, node.type, node.attr, node.args[-1].type, args)


class _Narrowing(Rewriter):
    """Works on the copied nodes. The float64 ones are left in place, to die if nothing needs them."""

    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        self.uniform: set[Node] = set()
        self.derived: dict[Node, Node] = {}
        self.rounded: dict[Node, Node] = {}  # the float32 twin of a variable's float64 value
        self.twins: dict[Var, Var] = {}

    def is_uniform(self, node: Node) -> bool:
        return node.type.kind != "p" and (node.op in ("const", "param") or node in self.uniform)

    def from_host(self, node: Node) -> Node:
        if node not in self.derived:
            self.derived[node] = Node("param", node.type, attr=HostValue(node))
        return self.derived[node]

    def copy(self, node: Node) -> Any:
        args = self.args(node)
        is_known = (
            node.op in _ON_HOST and node.type.kind != "p" and (node.op != "math" or node.type.kind == "f")
        )
        if not (is_known and all(map(self.is_uniform, args))):
            is_rounding = node.op == "cast" and node.type is F32 and args[0].type is F64
            return self.round(args[0]) if is_rounding else super().copy(node)
        result: Node = super().copy(node)
        self.uniform.add(result)
        if result.args and result.type is not F64 and any(arg.type is F64 for arg in result.args):
            return self.from_host(result)
        return result

    def round(self, node: Node) -> Node:
        b = self.b
        if self.is_uniform(node):
            result = b.cast(node, F32)
            return self.from_host(result) if result.args else result
        if node.op == "select":
            return b.select(node.args[0], self.round(node.args[1]), self.round(node.args[2]))
        if node.op == "cast":
            return b.cast(node.args[0], F32)
        return self.rounded.get(node) or b.cast(node, F32)

    def on_set(self, node: Node) -> None:
        super().on_set(node)
        if node.attr.type is F64:
            self.b.set(self.twins.setdefault(node.attr, Var(F32)), self.round(self.value(node.args[0])))

    def on_get(self, node: Node) -> Node:
        value: Node = super().on_get(node)
        if value.op == "get" and value.type is F64 and value not in self.rounded:
            self.rounded[value] = self.b.get(self.twins.setdefault(node.attr, Var(F32)))
        return value


def without_float64(program: Program, device_name: str) -> Program:
    b = Builder()
    _Narrowing(b).run(program.body)
    body = remove_dead_code(b.block.nodes)
    left = [node for node in walk(body) if any(each.type is F64 for each in (node, *node.args))]
    if left:
        raise CompileError(
            f"{device_name} has no float64, which this needs: use float32 arrays, and convert what varies "
            "between items before it meets a Python float, as in np.float32(i) * 0.5",
            *[node.where for node in left if node.where][:1],
        )
    return dataclasses.replace(program, body=body)
