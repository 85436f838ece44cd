"""Replaces slow vector accesses on a CPU by whole ones and permutations.

rows       accesses with a short stride, as to `position[i, 0]` and `position[i, 1]`
runs       gathers of consecutive elements, as when each lane walks along its own row
windows    overlapping loads, as of `u[k - 1]`, `u[k]` and `u[k + 1]`, which straddle cache lines
"""

from typing import Any

from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Node, const
from ndrange.compiler.ir.rewrite import Rewriter
from ndrange.compiler.ir.types import BOOL, I32, VOID
from ndrange.compiler.passes.neighbours import moved_type, neighbouring_accesses
from ndrange.compiler.passes.widen import extract

MAX_STRIDE = 16  # elements
_LONGEST_RUN = 64  # bytes


class Interleaver(Rewriter):
    def __init__(self, b: Builder) -> None:
        super().__init__(b)
        self.rows: dict[Node, list[Node]] = {}  # the accesses that lie within one stride, in address order
        self.loaded: dict[Node, Node] = {}
        self.runs: dict[Node, list[Node]] = {}  # gathers of consecutive elements
        self.windows: dict[Node, list[Node]] = {}  # loads that overlap, a few elements apart
        self.pieces: dict[Node, list[Node]] = {}

    def run(self, block: Any) -> None:
        for group in neighbouring_accesses(block, _is_strided):
            row: list[Node] = []
            for displacement, node in sorted(group.items()):
                distance = displacement - row[0].attr.displacement if row else 0
                if not row or distance >= node.attr.step or distance % moved_type(node).size:
                    row = []
                row.append(node)
                self.rows[node] = row
        for group in neighbouring_accesses(block, _is_gather):
            self._find_runs(group)
        for group in neighbouring_accesses(block, _is_whole_load):
            window = [node for _, node in sorted(group.items())]
            size, span = window[0].type.size, max(group) - min(group)
            if (
                len(window) > 2
                and span <= window[0].lanes * size
                and all((at - min(group)) % size == 0 for at in group)
            ):
                self.windows |= dict.fromkeys(window, window)
        super().run(block)

    def _shifted(self, node: Node) -> Node:
        """Mostly from the middle load. Only the end registers of the outer two are then ever read."""
        window = self.windows[node]
        sources = [window[len(window) // 2], window[0], window[-1]]
        if sources[0] not in self.pieces:
            self.pieces[sources[0]] = [self.copy(source) for source in sources]
        shifts = [(node.attr.displacement - source.attr.displacement) // node.type.size for source in sources]
        places = [
            next(
                k * node.lanes + lane + shift
                for k, shift in enumerate(shifts)
                if 0 <= lane + shift < node.lanes
            )
            for lane in range(node.lanes)
        ]
        return self._permute(self.pieces[sources[0]], places)

    def _find_runs(self, group: dict[int, Node]) -> None:
        for start, node in sorted(group.items()):
            for count in (16, 8, 4) if node not in self.runs else ():
                members = [group.get(start + k * node.type.size) for k in range(count)]
                if None not in members and count * node.type.size <= _LONGEST_RUN:
                    self.runs |= dict.fromkeys(members, members)  # type: ignore[arg-type]
                    break

    def _transposed(self, node: Node) -> Node:
        """Each lane loads its own run whole. An idle lane borrows the address of an active one."""
        b, run = self.b, self.runs[node]
        if run[0] not in self.pieces:
            pointers, access = (
                self.value(node.args[0]),
                run[0].attr._replace(step=node.type.size, masked=False),
            )
            if node.attr.masked:
                mask = self.value(node.args[1])
                active = extract(b, pointers, b.shared("first_true", I32, (mask,)))
                pointers = b.select(mask, pointers, b.splat(active, node.lanes))
            rows = [
                b.emit("load", node.type, (extract(b, pointers, lane),), access, len(run))
                for lane in range(node.lanes)
            ]
            self.pieces[run[0]] = self._columns(rows)
        return self.pieces[run[0]][run.index(node)]

    def _columns(self, rows: list[Node]) -> list[Node]:
        """A transposition in stages of two-register permutations, which LLVM would not find by itself."""
        side = min(len(rows), rows[0].lanes)
        width, vectors = rows[0].lanes, list(rows)
        for bit in (1 << stage for stage in range(side.bit_length() - 1)):
            for k in (k for k in range(len(rows)) if not k & bit):
                pair = [vectors[k], vectors[k + bit]]
                vectors[k] = self._permute(
                    pair, [at + (width - bit if at & bit else 0) for at in range(width)]
                )
                vectors[k + bit] = self._permute(
                    pair, [at + (width if at & bit else bit) for at in range(width)]
                )
        # Each square of `side` is now transposed, so a column is one row of each square in its stack.
        return [
            self._permute(
                vectors[column % side :: side],
                [lane // side * width + column // side * side + lane % side for lane in range(len(rows))],
            )
            for column in range(width)
        ]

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
        if node in self.windows:
            return self._shifted(node)
        if row is None:
            return self._transposed(node) if node in self.runs else self.copy(node)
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
            # No peel can bring records to the start of a line, so they stream in smaller pieces.
            access = access._replace(streaming=min(access.streaming, 16))
            self.b.emit("store", VOID, (self.value(node.args[0]), values, *mask), access, count)


def _is_whole_load(node: Node) -> bool:
    return node.op == "load" and node.lanes > 1 and node.attr.step == node.type.size and not node.attr.masked


def _is_gather(node: Node) -> bool:
    return node.op == "load" and node.args[0].lanes > 1


def _is_strided(node: Node) -> bool:
    size, step = moved_type(node).size, node.attr.step
    return node.lanes > 1 and step is not None and size < step <= MAX_STRIDE * size and step % size == 0
