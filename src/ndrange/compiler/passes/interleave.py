"""Turns vector accesses with a short stride, as to `position[i, 3]`, into whole ones and permutations."""

from typing import Any

from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Node, const
from ndrange.compiler.ir.rewrite import Rewriter
from ndrange.compiler.ir.types import BOOL, VOID
from ndrange.compiler.passes.neighbours import moved_type, neighbouring_accesses

MAX_STRIDE = 16  # elements


class Interleaver(Rewriter):
    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        self.rows: dict[Node, list[Node]] = {}  # the accesses that lie within one stride, in address order
        self.loaded: dict[Node, Node] = {}

    def run(self, block: Any) -> None:
        for group in neighbouring_accesses(block, _is_strided):
            row: list[Node] = []
            for displacement, node in sorted(group.items()):
                distance = displacement - row[0].attr.displacement if row else 0
                if not row or distance >= node.attr.step or distance % moved_type(node).size:
                    row = []
                row.append(node)
                self.rows[node] = row
        super().run(block)

    def _layout(self, row: list[Node]) -> tuple[list[int], int, tuple[Node, ...], Any]:
        """Each member's position within the stride, the stride, and the whole access's mask and attribute."""
        first, size = row[0], moved_type(row[0]).size
        stride, lanes = first.attr.step // size, first.lanes
        positions = [(node.attr.displacement - first.attr.displacement) // size for node in row]
        active = self.value(first.args[-1]) if first.attr.masked else const(True, BOOL, lanes)
        is_whole = len(row) == stride and not first.attr.masked
        sources = [k // stride if k % stride in positions else lanes for k in range(lanes * stride)]
        mask = () if is_whole else (self._permute([active, const(False, BOOL, lanes)], sources),)
        return positions, stride, mask, first.attr._replace(step=size, masked=not is_whole)

    def _permute(self, vectors: list[Node], sources: list[int]) -> Node:
        return self.b.shared("permute", vectors[0].type, tuple(vectors), tuple(sources), len(sources))

    def on_load(self, node: Node) -> Any:
        row = self.rows.get(node)
        if row is None:
            return self.copy(node)
        positions, stride, mask, access = self._layout(row)
        if row[0] not in self.loaded:
            self.loaded[row[0]] = self.b.emit(
                "load", node.type, (self.value(node.args[0]), *mask), access, node.lanes * stride
            )
        return self._permute(
            [self.loaded[row[0]]], [positions[row.index(node)] + stride * lane for lane in range(node.lanes)]
        )

    def on_store(self, node: Node) -> None:
        row = self.rows.get(node)
        if row is None:
            self.copy(node)
        elif node is max(row, key=lambda member: member.serial):
            positions, stride, mask, access = self._layout(row)
            count = node.lanes * stride
            sources = [
                positions.index(k % stride) * node.lanes + k // stride if k % stride in positions else 0
                for k in range(count)
            ]
            values = self._permute([self.value(member.args[1]) for member in row], sources)
            self.b.emit("store", VOID, (self.value(node.args[0]), values, *mask), access, count)


def _is_strided(node: Node) -> bool:
    size, step = moved_type(node).size, node.attr.step
    return node.lanes > 1 and step is not None and size < step <= MAX_STRIDE * size and step % size == 0
