"""Lowers one item to plain loads, stores, checks and machine arithmetic."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ndrange.compiler.analysis.body import Body, element_type, terms
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.ir.builder import Builder, split_constant
from ndrange.compiler.ir.nodes import MEMORY, Access, Node, Var, const, index, thread
from ndrange.compiler.ir.rewrite import Rewriter
from ndrange.compiler.ir.types import F16, F32, GLOBAL, I32, I64, PRIVATE, U32, U64, VOID, Type, number_type

CACHE_LINE = 64
MAX_DISPLACEMENT = 1 << 20  # bytes that an instruction may add to a pointer


def combine(b: Builder, operator: str, old: Node, operands: Sequence[Node]) -> Node:
    """The value that an update or atomic leaves in an element that held `old`."""
    if operator == "load":
        return old
    value = operands[-1]
    if operator in ("exchange", "store"):
        return value
    if operator == "compare_exchange":
        bits = number_type("u", old.type.size)
        return b.select(b.op("eq", b.bitcast(old, bits), b.bitcast(operands[0], bits)), value, old)
    type = F32 if value.type is F16 else value.type
    left, right = b.cast(b.cast(old, F32) if old.type is F16 else old, type), b.cast(value, type)
    result = getattr(b, operator)(left, right) if operator in ("min", "max") else b.op(operator, left, right)
    return b.cast(b.cast(result, F32) if old.type is F16 else result, old.type)


def merge(b: Builder, operator: str, first: Node, second: Node) -> Node:
    """One operand that does the work of two. `min` and `max` skip a NaN on either side."""
    if operator in ("min", "max"):
        first = combine(b, operator, identity(operator, first.type), [first])
    return combine(b, "add" if operator == "sub" else operator, first, [second])


def identity(operator: str, type: Type) -> Node:
    if operator in ("min", "max"):
        return const(((-math.inf, math.inf) if type.kind == "f" else type.bounds)[operator == "min"], type)
    return const({"mul": 1, "and": -1, "add": -0.0}.get(operator, 0), type)


def wrap_subscript(b: Builder, node: Node, args: tuple[Node, ...]) -> tuple[Node, Node]:
    """Emit a subscript's check. Gives its position from 0, and whether that is in range."""
    position, extent, wrap = args[:3]
    wrapped = b.select(b.op("lt", position, 0), b.add(position, wrap), position)
    in_range = b.op("lt", b.cast(wrapped, U64), b.cast(extent, U64))
    b.check(in_range, node.attr, args)
    return wrapped, in_range


@dataclass(eq=False)
class Total:
    """A thread's private share of the updates to one element."""

    address: Node  # in the item's IR
    access: Access
    var: Var

    @property
    def identity(self) -> Node:
        return identity(self.access.operator, self.var.type)


@dataclass
class Lowering:
    """What every copy of an item in one kernel shares."""

    sharing: Sharing
    offset_type: Type = I64
    given: Mapping[Node, Node] = field(default_factory=dict)  # stand-ins for floating values
    totals: dict[Any, Total] = field(default_factory=dict)
    exclusive: frozenset[Any] = frozenset()  # buffers that only this thread updates
    _addresses: Rewriter = field(default_factory=lambda: Rewriter(Builder()), init=False)

    def total_key(self, update: Node) -> Any:
        """Equal addresses from any block or body become one node, since a builder shares equal values."""
        return self._addresses.recompute(update.args[0]), update.attr.displacement, update.args[1].type

    def find_totals(self, body: Body) -> None:
        for buffer, updates in body.updates.items():
            for node in updates if buffer in self.sharing.summed else ():
                access = node.attr._replace(operator="add") if node.attr.operator == "sub" else node.attr
                self.totals.setdefault(
                    self.total_key(node), Total(node.args[0], access, Var(node.args[1].type))
                )

    def emit(
        self,
        b: Builder,
        body: Body,
        points: Sequence[Sequence[Node]],
        phases: Mapping[Node, tuple[int, int]] | None = None,
        streaming: bool = False,
    ) -> None:
        """The items at `points`. They share their loads of constant memory."""
        stores: list[tuple[tuple[Node, ...], Access]] | None = (
            [] if len(points) > 1 and _stores_last(body, self.sharing) else None
        )
        merged: dict[Any, Node] | None = None if stores is None else {}
        for point in points:
            lowerer = _Lowerer(b, self, phases or {}, streaming, stores, merged)
            lowerer.values = {**self.given, **{index(axis): value for axis, value in enumerate(point)}}
            lowerer.run(body.nodes)
        for args, access in stores or ():
            b.emit("store", VOID, args, access)
        for (pointer, access, _), value in (merged or {}).items():
            b.emit("update", VOID, (pointer, value), access)

    def address(self, b: Builder, access: Node, point: Sequence[Node]) -> Node:
        """The pointer that an affine access uses at `point`."""
        lowerer = _Lowerer(b, self, {}, False, None)
        lowerer.values = {index(axis): value for axis, value in enumerate(point)}
        lowerer.recompute(access.args[0])
        return b.op("offset", lowerer.value(access.args[0]), const(access.attr.displacement))

    def flush(self, b: Builder, total: Total, value: Node, point: Sequence[Node] = ()) -> None:
        """Merge a private total into its element, which may depend on the outer axes of `point`."""
        bits = number_type("u", value.type.size)
        with b.when(b.op("ne", b.bitcast(value, bits), b.bitcast(total.identity, bits))):
            lowerer = _Lowerer(b, self, {}, False, None)
            lowerer.values = {index(axis): at for axis, at in enumerate(point)}
            lowerer.recompute(total.address)
            pointer, access = lowerer.locate(total.address, total.access)
            b.emit("update", VOID, (pointer, value), access)


def _stores_last(body: Body, sharing: Sharing) -> bool:
    """Whether an item's stores can wait until other items have loaded, since it reads none of them back."""
    if {node for node in body.all if node.op in MEMORY} - set(body.nodes):
        return False
    waiting = frozenset[Any]()
    for node in (node for node in body.nodes if node.op in MEMORY):
        buffers = node.attr.buffers
        may_alias = not waiting <= sharing.alone and not buffers <= sharing.alone
        if node.op != "store" and (waiting & buffers or may_alias):
            return False
        if node.op == "store" or (node.op != "load" and buffers <= sharing.owned):
            waiting |= buffers
    return True


class _Lowerer(Rewriter):
    def __init__(
        self,
        b: Builder,
        lowering: Lowering,
        phases: Mapping[Node, tuple[int, int]],
        streaming: bool,
        stores: list[tuple[tuple[Node, ...], Access]] | None,
        merged: dict[Any, Node] | None = None,
    ) -> None:
        super().__init__(b)
        self.lowering = lowering
        self.sharing = lowering.sharing
        self.phases = phases
        self.streaming = streaming
        self.stores, self.merged = stores, merged  # what waits for the last of several items
        self.displacements: dict[Node, int] = {}

    def value(self, node: Node) -> Node:
        value = self.values.get(node, node)
        displacement = self.displacements.get(node)
        return self.b.op("offset", value, const(displacement)) if displacement else value

    def on_address(self, node: Node) -> Node:
        """A pointer for the variable parts, moved by the constant parts times their run-time strides."""
        b = self.b
        type = self.lowering.offset_type if node.type is GLOBAL else I32
        varying = rows = const(0, type)
        displacement = 0
        for term in terms(node):
            subscript, stride = map(self.value, term)
            base, offset = split_constant(subscript)
            if stride.op == "const" and abs(offset * stride.attr) < MAX_DISPLACEMENT:
                displacement += offset * stride.attr
            elif abs(offset) <= 64:
                rows = b.add(rows, b.mul(b.cast(stride, type), offset))
            else:
                base = subscript
            if base is not None:
                varying = b.add(varying, b.mul(b.cast(base, type), b.cast(stride, type)))
        self.displacements[node] = displacement
        if type is I32:  # only the sum is sure to fit
            return b.op("offset", self.value(node.args[0]), b.add(varying, rows))
        return b.op("offset", b.op("offset", self.value(node.args[0]), rows), varying)

    def locate(self, address: Node, access: Access) -> tuple[Node, Access]:
        if address in self.phases:
            modulus, residue = self.phases[address]
            access = access._replace(phase=(modulus, (residue + access.displacement) % modulus))
        return self.values[address], access._replace(
            displacement=access.displacement + self.displacements[address],
            constant=access.buffers <= self.sharing.constant,
        )

    def on_load(self, node: Node) -> Node:
        pointer, access = self.locate(node.args[0], node.attr)
        return (self.b.shared if access.constant else self.b.emit)("load", node.type, (pointer,), access)

    def on_prefetch(self, node: Node) -> None:
        pointer, access = self.locate(node.args[0], node.attr)
        self.b.emit("prefetch", VOID, (pointer,), access)

    def on_store(self, node: Node) -> None:
        pointer, access = self.locate(node.args[0], node.attr)
        if self.streaming or access.streaming:
            is_unread = access.buffers <= self.sharing.write_only
            access = access._replace(streaming=is_unread * (access.streaming or CACHE_LINE))
        self._store((pointer, self.value(node.args[1])), access)

    def _store(self, args: tuple[Node, ...], access: Access) -> None:
        if self.stores is None:
            self.b.emit("store", VOID, args, access)
        else:
            self.stores.append((args, access))

    def on_update(self, node: Node) -> Node | None:
        b, operator, operands = self.b, node.attr.operator, self.args(node)[1:]
        pointer, access = self.locate(node.args[0], node.attr)
        if operator == "own":
            return None
        is_summed = access.buffers <= self.sharing.summed
        if is_summed and (total := self.lowering.totals.get(self.lowering.total_key(node))):
            var = total.var
            b.set(var, combine(b, operator, b.get(var), operands))
            return None
        if pointer.type is PRIVATE or access.buffers <= self.sharing.owned:
            plain = access._replace(operator="", element=None)
            old = b.emit("load", element_type(node), (pointer,), plain)
            if operator != "load":
                self._store((pointer, combine(b, operator, old, operands)), plain)
            return old
        access = access._replace(exclusive=access.buffers <= self.lowering.exclusive)
        if not access.buffers <= self.sharing.combined:
            return b.emit(node.op, node.type, (pointer, *operands), access)
        (value,), access = operands, access._replace(combined=True)
        if self.merged is None:
            b.emit("update", VOID, (pointer, value), access)
        else:
            key = pointer, access, value.type
            self.merged[key] = merge(b, operator, self.merged[key], value) if key in self.merged else value
        return None

    on_atomic = on_update

    def on_subscript(self, node: Node) -> Node:
        return wrap_subscript(self.b, node, self.args(node))[0]

    def on_within(self, node: Node) -> Node:
        return self.value(node.args[0])

    def on_floordiv(self, node: Node) -> Node:
        b, (x, y), wants_quotient = self.b, self.args(node), node.op == "floordiv"
        if y is thread("sub_group_size"):  # a power of two
            shift = b.cast(b.op("math", b.cast(b.sub(y, 1), U32), attr="popcount"), x.type)
            return b.op("shr", x, shift) if wants_quotient else b.op("and", x, b.sub(y, 1))
        if y.op == "const" and y.attr > 0 and y.attr.bit_count() == 1:
            return b.op("shr", x, y.attr.bit_length() - 1) if wants_quotient else b.op("and", x, y.attr - 1)
        if x.type.kind == "u":
            return b.op(
                "div" if wants_quotient else "rem", x, b.select(b.op("eq", y, 0), const(1, y.type), y)
            )
        # The hardware traps on a divisor of 0, and on -1 when the quotient overflows.
        negates = b.op("eq", y, -1)
        divisor = b.select(b.op("or", negates, b.op("eq", y, 0)), const(1, y.type), y)
        quotient = b.op("div", x, divisor)
        remainder = b.sub(x, b.mul(quotient, divisor))
        rounded_up = b.all(b.op("ne", remainder, 0), b.op("lt", b.op("xor", remainder, divisor), 0))
        if not wants_quotient:
            return b.select(rounded_up, b.add(remainder, divisor), remainder)
        return b.select(negates, b.op("neg", x), b.sub(quotient, b.cast(rounded_up, x.type)))

    on_mod = on_floordiv
