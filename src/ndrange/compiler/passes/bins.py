"""Private bins: a tile or a group gathers its updates to a small array, and merges them in at the end."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Access, Node, const, param
from ndrange.compiler.ir.types import VOID, number_type
from ndrange.compiler.passes.lower import identity


class Bins(NamedTuple):
    """The plan supplies `bins_start` and `bins_bytes`, by leaf: the bytes that the updates may reach."""

    pointer: Node  # the array's parameter
    access: Access  # of an update, with the operator that merges
    capacity: int = 0  # bytes, where they are allocated when the kernel is compiled

    @property
    def leaf(self) -> int:
        return int(self.pointer.attr[0])

    def stand_in(self, b: Builder, memory: Node) -> Node:
        """What the kernel uses in place of the array's pointer."""
        return b.op("offset", memory, b.op("neg", param("bins_start", self.leaf)))

    def _each(self, b: Builder, first: Node, step: Node, emit: Callable[[Node], Any]) -> None:
        size = self.access.element.size  # type: ignore[union-attr]
        position = b.variable(b.mul(first, size))
        with b.scope() as done, b.loop():
            at = b.get(position)
            with b.when(b.op("le", param("bins_bytes", self.leaf), at)):
                b.exit(done)
            b.set(position, b.add(at, b.mul(step, size)))
            emit(at)

    @property
    def _empty(self) -> Node:
        assert self.access.element is not None
        return identity(self.access.operator, self.access.element)

    def clear(self, b: Builder, memory: Node, first: Node = const(0), step: Node = const(1)) -> None:  # noqa: B008
        plain = Access(self.access.buffers)
        self._each(
            b, first, step, lambda at: b.emit("store", VOID, (b.op("offset", memory, at), self._empty), plain)
        )

    def merge(self, b: Builder, memory: Node, first: Node = const(0), step: Node = const(1)) -> None:  # noqa: B008
        """Only bins that were used, so that gaps in the array are never touched."""
        type = self._empty.type
        bits = number_type("u", type.size)

        def merge_one(at: Node) -> None:
            value = b.emit("load", type, (b.op("offset", memory, at),), Access(self.access.buffers))
            with b.when(b.op("ne", b.bitcast(value, bits), b.bitcast(self._empty, bits))):
                element = b.op("offset", self.pointer, b.add(at, param("bins_start", self.leaf)))
                b.emit("update", VOID, (element, value), self.access)

        self._each(b, first, step, merge_one)
