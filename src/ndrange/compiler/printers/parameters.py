"""The parameter block: where each value that a kernel uses lies in the bytes that a launch passes."""

import struct
from collections.abc import Collection, Mapping
from typing import Any

from ndrange.compiler.ir.nodes import Node, Program, floating

WORD = 8


class Parameters:
    """One 8-byte word each: the pointers, then the values. Tables follow them.

    The word of a table's pointer is among the values, and holds its distance from the first of them.
    """

    def __init__(self, program: Program, tables: Collection[Any] = ()) -> None:
        used = {node.attr: node for node in floating(program.body, "param")}.values()
        self.pointers = [node for node in used if node.type.kind == "p" and node.attr not in tables]
        self.values = [node for node in used if node.type.kind != "p" or node.attr in tables]
        self.tables = [node.attr for node in self.values if node.type.kind == "p"]
        self.nodes = self.pointers + self.values
        self.offsets = {node.attr: WORD * k for k, node in enumerate(self.nodes)}
        self.size = WORD * len(self.nodes)
        self._pack = struct.Struct("<" + "".join(map(_format, self.nodes))).pack

    def pack(self, values: Mapping[Any, Any]) -> bytes:
        return self._pack(*[values[key] for key in self.offsets])


def _format(node: Node) -> str:
    return {"f16": "e6x", "f32": "f4x", "f64": "d"}.get(node.type.name, "q" if node.type.kind == "i" else "Q")
