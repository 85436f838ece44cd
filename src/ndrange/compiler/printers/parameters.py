"""The parameter block: where each value that a kernel uses lies in the bytes that a launch passes."""

import struct
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ndrange.compiler.ir.nodes import Node, Program, floating
from ndrange.compiler.passes.without_float64 import HostValue

WORD = 8


class Parameters:
    """One 8-byte word each: the pointers, then the values. Tables follow them.

    The word of a table's pointer is among the values, and holds its distance from the first of them.
    """

    def __init__(self, program: Program, tables: Collection[Any] = ()) -> None:
        found = floating(program.body, "param")
        self.derived = [node for node in found if isinstance(node.attr, HostValue)]
        found += [each for node in self.derived for each in node.attr.inputs]
        used = {node.attr: node for node in found}.values()
        self.pointers = [node for node in used if node.type.kind == "p" and node.attr not in tables]
        self.values = [node for node in used if node.type.kind != "p" or node.attr in tables]
        self.tables = [node.attr for node in self.values if node.type.kind == "p"]
        self.nodes = self.pointers + self.values
        self.offsets = {node.attr: WORD * k for k, node in enumerate(self.nodes)}
        self.size = WORD * len(self.nodes)
        self._pack = struct.Struct("<" + "".join(map(_format, self.nodes))).pack

    def pack(self, values: Mapping[Any, Any]) -> bytes:
        if self.derived:
            values = {**values, **{node.attr: 0 for node in self.derived}}
        return self._pack(*[values[key] for key in self.offsets])

    def completed(self, block: bytes) -> bytes:
        """With the derived values filled in. That comes last, since a replay patches the words they read."""
        if not self.derived:
            return block
        words = bytearray(block)

        def word(node: Node) -> Any:
            return np.frombuffer(words, node.type.dtype, 1, self.offsets[node.attr])

        for node in self.derived:
            word(node)[0] = node.attr.evaluate(lambda each: word(each).item())
        return bytes(words)


def _format(node: Node) -> str:
    return {"f16": "e6x", "f32": "f4x", "f64": "d"}.get(node.type.name, "q" if node.type.kind == "i" else "Q")
