"""The GPU schedule: threads are numbered flat, and each runs a small tile of the space."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ndrange.compiler.analysis.body import Body
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Access, Node, Program, Var, const, index, param, thread
from ndrange.compiler.ir.rewrite import remove_dead_code
from ndrange.compiler.ir.types import BOOL, I32, I64, LOCAL, VOID, Type, number_type
from ndrange.compiler.passes.bins import Bins
from ndrange.compiler.passes.contain import close_blocks
from ndrange.compiler.passes.finish import Finisher
from ndrange.compiler.passes.lower import Lowering, Total, combine
from ndrange.compiler.passes.relay import TEAM, Relay, Relays
from ndrange.compiler.passes.scalarise import Coalescer, Scalariser
from ndrange.compiler.passes.unroll import unroll, unroll_chosen
from ndrange.compiler.passes.widen import Linear, extract, widen
from ndrange.compiler.schedule.digits import divide
from ndrange.compiler.target import Target

GROUP_SIZE = 256  # the most that a plain kernel uses
INTERLEAVE = 32  # threads whose unaligned lanes alternate, so that each access is contiguous


class ThreadSchedule(NamedTuple):
    """A thread's number has one digit for each entry of `digits`, fastest first.

    The plan supplies `threads`, `first_group` and `stride`; per digit `radix`, `magic` and `shift`;
    and per axis `origin`, `lo`, `hi`, `inner_lo` and `inner_hi`.
    """

    digits: tuple[int, ...]  # the axis of each; the fastest axis has two if rows are cut into strips
    tile: tuple[int, ...]  # items per thread along each axis
    interleaved: bool
    ragged: bool  # some tiles are not wholly inside the interior
    phases: tuple[tuple[int, int], ...]  # the alignment of each of the body's addresses
    index_bits: int
    unrolls: bool = False
    is_sparse: bool = False  # too few threads to hide the latency of memory, so loops are unrolled far
    bins: tuple[Bins, ...] = ()
    relays: Relays | None = None

    def build(self, general: Body, inner: Body, sharing: Sharing, target: Target) -> Program:
        return _Builder(self, general, inner, sharing).build(target)


class _Builder:
    def __init__(self, schedule: ThreadSchedule, general: Body, inner: Body, sharing: Sharing) -> None:
        self.schedule = schedule
        self.general, self.inner = general, inner
        self.lowering = Lowering(sharing, I32 if schedule.index_bits == 32 else I64)
        self.lowering.find_totals(general)
        if schedule.relays:
            self.inner = unroll_chosen(inner, dict(schedule.relays.loops), schedule.is_sparse)
        elif schedule.unrolls:
            copies = 32 if schedule.is_sparse else 1
            unrolled = {body: unroll(body, copies, 4, schedule.is_sparse) for body in {general, inner}}
            self.general, self.inner = unrolled[general], unrolled[inner]
        self.type = number_type("u", schedule.index_bits // 8)
        self.axis = schedule.digits[0]
        self.trees: dict[Type, Node] = {}
        self.steps = [
            INTERLEAVE if schedule.interleaved and a == self.axis else 1 for a in range(len(schedule.tile))
        ]
        self.b = Builder()

    def build(self, target: Target) -> Program:
        memory = {bins: Node("scratch", LOCAL, attr=bins.capacity) for bins in self.schedule.bins}
        self.lowering.given = {bins.pointer: bins.stand_in(self.b, at) for bins, at in memory.items()}
        everyone = thread("local_id"), thread("group_size")
        if self.schedule.relays:
            self._relayed_tile(self.schedule.relays)
        else:
            with self._numbers() as number:
                self._tile(self._corner(number))
        work = self.b.block.nodes
        if self.schedule.tile[self.axis] > 1 or self.schedule.phases:
            for rewriter in (Scalariser, Coalescer):
                b = Builder()
                rewriter(b).run(remove_dead_code(work) if not self.lowering.totals else work)
                work = b.block.nodes
        b = Builder()
        finisher = Finisher(b, target)
        for total in self.lowering.totals.values():
            b.set(total.var, total.identity)
        for bins, at in memory.items():
            bins.clear(b, at, *everyone)
            b.emit("barrier")
        finisher.guarded(work)
        epilogue = Builder()
        for bins, at in memory.items():
            epilogue.emit("barrier")
            bins.merge(epilogue, at, *everyone)
        for total in self.lowering.totals.values():
            self._flush(epilogue, total)
        finisher.run(epilogue.block.nodes)
        if target.dialect == "opencl":
            close_blocks(b.block.nodes)
        sharing = self.lowering.sharing
        unaliased = self.general.restrictable(sharing.alone | sharing.constant)
        program = Program(
            remove_dead_code(b.block.nodes), messages=list(finisher.messages), unaliased=unaliased
        )
        if self.schedule.is_sparse and target.dialect == "cuda":
            # There the size is only a bound, and asking for few groups frees registers for loads in flight.
            program.group_size, program.resident_groups = GROUP_SIZE, 1
        return program

    def _narrow(self, name: str, axis: int = 0) -> Node:
        return param(name, axis, self.type)

    def _number(self) -> Node:
        b, type = self.b, self.type
        group = b.add(b.cast(thread("group_id"), type), self._narrow("first_group"))
        return b.add(b.mul(group, b.cast(thread("group_size"), type)), b.cast(thread("local_id"), type))

    @contextlib.contextmanager
    def _numbers(self) -> Iterator[Node]:
        """This thread's number. Threads with totals or bins take many, to flush less often."""
        b, number = self.b, self._number()
        if not self.lowering.totals and not self.schedule.bins:
            with b.when(b.op("lt", number, self._narrow("threads"))):
                yield number
            return
        current = b.variable(number)
        with b.scope() as done, b.loop():
            number = b.get(current)
            with b.when(b.op("le", self._narrow("threads"), number)):
                b.exit(done)
            b.set(current, b.add(number, self._narrow("stride")))
            yield number

    def _corner(self, number: Node) -> list[Node]:
        """The first item of a thread's tile. Digits come from multiplying and shifting, not dividing."""
        b, schedule = self.b, self.schedule
        tiles: dict[int, Node] = {}
        for position, axis in enumerate(schedule.digits):
            digit = number
            if position + 1 < len(schedule.digits):
                number, digit = divide(b, number, "radix", position)
            tiles[axis] = (
                b.add(b.mul(digit, b.cast(param("radix"), self.type)), tiles[axis])
                if axis in tiles
                else digit
            )
        corner = []
        for axis, size in enumerate(schedule.tile):
            tile = tiles.get(axis, const(0, self.type))
            within = b.op("and", tile, self.steps[axis] - 1)
            corner.append(
                b.add(b.cast(b.add(b.mul(b.sub(tile, within), size), within), I64), param("origin", axis))
            )
        return corner

    def _within(self, low: str, high: str, first: list[Node], spans: list[int]) -> Node:
        b = self.b
        return b.all(
            *(b.op("le", param(low, axis), start) for axis, start in enumerate(first)),
            *(
                b.op("lt", b.add(start, span), param(high, axis))
                for axis, (start, span) in enumerate(zip(first, spans))
            ),
        )

    def _is_whole(self, corner: list[Node]) -> Node:
        spans = [(size - 1) * step for size, step in zip(self.schedule.tile, self.steps)]
        return (
            self._within("inner_lo", "inner_hi", corner, spans) if self.schedule.ragged else const(True, BOOL)
        )

    def _tile(self, corner: list[Node]) -> None:
        needs_edge = math.prod(self.schedule.tile) > 1 or self.general is not self.inner
        edge = (lambda: self._edge(corner)) if needs_edge else None
        self.b.branch(self._is_whole(corner), lambda: self._whole(corner), edge)

    def _relayed_tile(self, relays: Relays) -> None:
        b, number, item = self.b, self._number(), Builder()
        corner, exists = self._corner(number), b.op("lt", number, self._narrow("threads"))
        indices = [index(axis) for axis in range(len(corner))]
        self.lowering.emit(item, self.inner, self._points(item, indices))
        # The compiled kernel's limit settles the group's size, so whole teams cannot be assumed.
        has_teams = b.op("eq", b.op("and", thread("group_size"), TEAM - 1), 0)
        is_relayed = b.all(has_teams, exists, self._is_whole(corner))
        with b.when(has_teams):
            relay = Relay(b, Body(item.block.nodes), relays, is_relayed)
            relay.values = dict(zip(indices, corner))
            relay.run_together(item.block.nodes)
        with b.when(b.all(exists, b.op("not", is_relayed))):
            self._edge(corner)

    def _points(self, b: Builder, start: list[Node]) -> list[list[Node]]:
        """The first item of each of a tile's rows."""
        sizes = (1 if axis == self.axis else size for axis, size in enumerate(self.schedule.tile))
        offsets = itertools.product(*map(range, sizes))
        return [[b.add(first, by) for first, by in zip(start, offset)] for offset in offsets]

    def _whole(self, corner: list[Node]) -> None:
        b, schedule, lanes = self.b, self.schedule, self.schedule.tile[self.axis]
        scalar = Builder() if lanes > 1 else b
        start = list(corner)
        if lanes > 1:
            start[self.axis] = Node("index", I64)
        phases = dict(zip(self.inner.addresses, schedule.phases))
        self.lowering.emit(scalar, self.inner, self._points(scalar, start), phases)
        if lanes == 1:
            return
        totals = self.lowering.totals.values()
        wide: dict[Var, Var] = {total.var: b.variable(b.splat(total.identity, lanes)) for total in totals}
        widen(
            b,
            scalar.block.nodes,
            lanes,
            {start[self.axis]: Linear(corner[self.axis], self.steps[self.axis])},
            None,
            wide,
        )
        for total, lane in itertools.product(totals, range(lanes)):
            part = extract(b, b.get(wide[total.var]), lane)
            b.set(total.var, combine(b, total.access.operator, b.get(total.var), [part]))

    def _edge(self, corner: list[Node]) -> None:
        """The items of a tile one by one, with their checks."""
        b, tile = self.b, self.schedule.tile
        counter = b.variable(const(0, I32))
        with b.scope() as done, b.loop(rolled=True):
            count = rest = b.get(counter)
            point = []
            for start, size, step in zip(corner, tile, self.steps):
                point.append(b.add(start, b.cast(b.mul(b.op("and", rest, size - 1), step), I64)))
                rest = b.op("shr", rest, size.bit_length() - 1)
            with b.when(self._within("lo", "hi", point, [0] * len(point))):
                self.lowering.emit(b, self.general, [point])
            with b.when(b.op("eq", count, math.prod(tile) - 1)):
                b.exit(done)
            b.set(counter, b.add(count, 1))

    def _flush(self, b: Builder, total: Total) -> None:
        """A tree in local memory gathers the group's totals, so that one thread updates the element."""
        type, me = total.var.type, thread("local_id")
        if type not in self.trees:
            self.trees[type] = Node("scratch", LOCAL, attr=GROUP_SIZE * type.size)
        tree = self.trees[type]
        access = Access(frozenset({tree}))
        mine = b.op("offset", tree, b.mul(me, type.size))
        b.emit("store", VOID, (mine, b.get(total.var)), access)
        for level in reversed(range(GROUP_SIZE.bit_length() - 1)):
            distance = 1 << level
            b.emit("barrier")
            with b.when(
                b.all(b.op("lt", me, distance), b.op("lt", b.add(me, distance), thread("group_size")))
            ):
                own, other = (
                    b.emit("load", type, (mine,), access._replace(displacement=d * type.size))
                    for d in (0, distance)
                )
                b.emit("store", VOID, (mine, combine(b, total.access.operator, own, [other])), access)
        with b.when(b.op("eq", me, 0)):
            self.lowering.flush(b, total, b.emit("load", type, (mine,), access))
        b.emit("barrier")
