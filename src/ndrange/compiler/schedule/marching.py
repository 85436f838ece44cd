"""Several time steps of a stencil in one pass over memory, for GPUs.

A group takes a tile across the fast axes and marches along the slowest. Each thread keeps, for each of its
cells and each time level, a window of planes in registers; level t runs `t * radius` planes behind level 0.
Neighbours in the plane come through local memory. Each level spoils `radius` more cells at the tile's
edge, so tiles overlap.

Outside the space a cell holds the value of one buffer at even levels and of the other at odd ones. Only
levels 0 and 1 load those: level t + 2 finds its own at the far end of level t's window.
"""

import itertools
import math
from typing import Any, NamedTuple

from ndrange.compiler.analysis.body import Body
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.analysis.stencil import Component, Stencil, ordered_terms
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Access, Node, Program, Var, const, param, thread
from ndrange.compiler.ir.rewrite import remove_dead_code
from ndrange.compiler.ir.types import BOOL, GLOBAL, I32, I64, LOCAL, U32, VOID, Type
from ndrange.compiler.passes.finish import Finisher
from ndrange.compiler.passes.lower import Lowering
from ndrange.compiler.passes.scalarise import Coalescer
from ndrange.compiler.passes.step import Step
from ndrange.compiler.schedule.digits import divide
from ndrange.compiler.target import Target

# Planes are loaded into registers one turn before their use, and into the cache this many turns before.
HINT = 5

Cell = tuple[int, ...]  # a position across the tile, relative to a thread's first cell
Column = tuple[Component, Cell]


class MarchingSchedule(NamedTuple):
    """The plan supplies `source`, `target`, `even`, `odd`, `run` and `first_group`; per axis `lo`, `hi`
    and `origin`; and per entry of `across` `tiles`, `magic` and `shift`.
    """

    stencil: Stencil
    depth: int
    along: int | None  # the axis of the march; a 1-D space has none
    across: tuple[int, ...]  # fastest first
    threads: tuple[int, ...]  # per entry of `across`
    cells: tuple[int, ...]  # of one thread, likewise
    unroll: int  # of a second copy of the loop, for planes far from both ends; 0 for none
    resident: int  # groups that should fit a compute unit at once
    is_dense: bool  # a cell is one number, and the next lies beside it
    index_bits: int

    @property
    def hardware(self) -> tuple[int, int, int]:
        return math.prod(self.threads), 1, 1

    @property
    def skew(self) -> int:
        return 0 if self.along is None else self.stencil.footprint.radius[self.along]

    def useful(self, position: int) -> int:
        """The cells of a tile, along one entry of `across`, that are still right at the last level."""
        radius = self.stencil.footprint.radius[self.across[position]]
        return self.threads[position] * self.cells[position] - 2 * self.depth * radius

    def own_cells(self) -> list[Cell]:
        return list(itertools.product(*map(range, self.cells)))

    def locate(self, cell: Cell, offset: tuple[int, ...]) -> tuple[Cell, int]:
        """The cell and plane that a read at `offset` reaches."""
        moved = tuple(position + offset[axis] for position, axis in zip(cell, self.across))
        return moved, 0 if self.along is None else offset[self.along]

    def windows(self) -> dict[Column, range]:
        """The planes that a thread holds of each column, relative to the plane being computed."""
        planes: dict[Column, list[int]] = {}
        own = self.own_cells()
        for read, cell in itertools.product(self.stencil.reads, own):
            moved, plane = self.locate(cell, read.offset)
            planes.setdefault((read.component, moved), []).append(plane)
            planes.setdefault((read.component, cell), []).extend((-self.skew, self.skew))
        return {column: range(min(found), max(found) + 1) for column, found in planes.items()}

    def owner(self, cell: Cell) -> tuple[int, Cell]:
        """How many threads away a cell's owner is, and which of its cells it is."""
        distance, scale = 0, 1
        for position, count, threads in zip(cell, self.cells, self.threads):
            distance, scale = distance + position // count * scale, scale * threads
        return distance, tuple(position % count for position, count in zip(cell, self.cells))

    def published(self) -> list[tuple[Column, int]]:
        """The columns and planes that each thread shows its neighbours, at each level."""
        own = set(self.own_cells())
        foreign = (
            (component, cell, planes)
            for (component, cell), planes in self.windows().items()
            if cell not in own
        )
        return list(
            {((component, self.owner(cell)[1]), planes[-1]): None for component, cell, planes in foreign}
        )

    def margin(self) -> int:
        """Spare slots around each level's, which threads at the tile's edge read for want of a neighbour."""
        return max((abs(self.owner(cell)[0]) for _, cell in self.windows()), default=0)

    def slot_bytes(self) -> int:
        return max((component.type.size for (component, _), _ in self.published()), default=0)

    def local_bytes(self) -> int:
        slots = self.depth * (len(self.published()) * self.hardware[0] + self.margin()) + self.margin()
        return slots * self.slot_bytes()

    def build(self, general: Body, inner: Body, sharing: Sharing, target: Target) -> Program:
        lowered, merged, b = Builder(), Builder(), Builder()
        lowering = Lowering(Sharing(constant=sharing.constant), I32 if self.index_bits == 32 else I64)
        lowering.emit(lowered, Body(remove_dead_code(_March(self).b.block.nodes)), [()])
        Coalescer(merged).run(lowered.block.nodes)
        Finisher(b, target).guarded(merged.block.nodes)
        unaliased = general.restrictable(sharing.constant) | {("target", 0)}
        return Program(
            remove_dead_code(b.block.nodes),
            group_size=self.hardware[0],
            resident_groups=self.resident,
            unaliased=unaliased,
        )


class _Place(NamedTuple):
    """A position along one axis."""

    item: Node  # the nearest index of the space
    readable: Node  # the nearest that the kernel itself reads
    inside: Node


class _March:
    def __init__(self, schedule: MarchingSchedule) -> None:
        self.schedule, self.stencil = schedule, schedule.stencil
        self.b = b = Builder()
        self.rank = b.cast(thread("local_id"), I32)
        self.exchange = Node("scratch", LOCAL, attr=max(schedule.local_bytes(), 1))
        self.components = list({read.component: None for read in self.stencil.reads})
        self.stores = {component: store for store, component in self.stencil.writes}
        self.own, self.windows, self.published = (
            schedule.own_cells(),
            schedule.windows(),
            schedule.published(),
        )
        self.places: dict[Cell, dict[int, _Place]] = {cell: {} for cell in self.own}
        self.wanted = dict.fromkeys(self.own, const(True, BOOL))
        self.is_clear = False  # every plane in use is inside the space
        self.registers: dict[Any, Var] = {}
        run = self._place_cells()
        if schedule.along is None:
            self._advance(const(0, I32), self._fetch(const(0, I32)), const(True, BOOL))
            return
        lead = schedule.depth * schedule.skew
        start = b.add(self._bound("lo", schedule.along), b.mul(run, self._bound("run", 0)))
        stop = b.min(b.add(start, self._bound("run", 0)), self._bound("hi", schedule.along))
        ahead = {key: b.variable(value) for key, value in self._fetch(b.add(start, -lead)).items()}
        counter = b.variable(b.sub(start, lead))

        def planes(count: int, is_clear: bool) -> None:
            self.is_clear = is_clear
            for _ in range(count):
                plane = b.get(counter)
                fetched = {key: b.get(var) for key, var in ahead.items()}
                following = self._fetch(b.add(plane, 1))
                self._hint(b.add(plane, HINT))
                for key, var in ahead.items():
                    b.set(var, following[key])
                result = b.sub(plane, lead)
                self._advance(plane, fetched, b.all(b.op("le", start, result), b.op("lt", result, stop)))
                b.set(counter, b.add(plane, 1))

        with b.scope() as done, b.loop(rolled=True):
            if schedule.unroll:
                with b.scope() as near_an_end, b.loop(rolled=True):
                    first = b.add(self._bound("lo", schedule.along), lead)
                    last = b.min(b.sub(self._bound("hi", schedule.along), HINT), b.add(stop, lead))
                    plane = b.get(counter)
                    with b.when(
                        b.op("or", b.op("lt", plane, first), b.op("lt", last, b.add(plane, schedule.unroll)))
                    ):
                        b.exit(near_an_end)
                    planes(schedule.unroll, True)
            with b.when(b.op("le", b.add(stop, lead), b.get(counter))):
                b.exit(done)
            planes(1, False)

    # ---- positions

    def _bound(self, name: str, axis: int) -> Node:
        return self.b.cast(param(name, axis), I32)

    def _place_cells(self) -> Node:
        """Find this thread's cells. Gives which run along the march its group takes."""
        b, schedule = self.b, self.schedule
        number, rank = (
            b.add(b.cast(thread("group_id"), U32), param("first_group", 0, U32)),
            b.cast(self.rank, U32),
        )
        for position, axis in enumerate(schedule.across):
            number, tile = divide(b, number, "tiles", position)
            within = b.mul(
                b.cast(b.op("rem", rank, schedule.threads[position]), I32), schedule.cells[position]
            )
            rank, useful = b.op("div", rank, schedule.threads[position]), schedule.useful(position)
            within = b.sub(within, schedule.depth * self.stencil.footprint.radius[axis])
            corner = b.add(self._bound("origin", axis), b.mul(b.cast(tile, I32), useful))
            for cell in self.own:
                offset = b.add(within, cell[position])
                at = b.add(corner, offset)
                self.places[cell][axis] = self._place(axis, at)
                self.wanted[cell] = b.all(
                    self.wanted[cell],
                    b.op("le", 0, offset),
                    b.op("lt", offset, useful),
                    b.op("le", self._bound("lo", axis), at),
                    b.op("lt", at, self._bound("hi", axis)),
                )
        return b.cast(number, I32)

    def _place(self, axis: int, at: Node) -> _Place:
        b, footprint, lo, hi = (
            self.b,
            self.stencil.footprint,
            self._bound("lo", axis),
            self._bound("hi", axis),
        )
        if self.is_clear:
            return _Place(at, at, const(True, BOOL))
        if footprint.periodic[axis]:  # so `lo` is 0
            wrapped = b.wrap_once(at, hi) if axis == self.schedule.along else b.op("mod", at, hi)
            return _Place(wrapped, wrapped, const(True, BOOL))
        readable = b.min(b.max(at, b.sub(lo, footprint.below[axis])), b.add(hi, footprint.above[axis] - 1))
        return _Place(
            b.min(b.max(at, lo), b.sub(hi, 1)), readable, b.all(b.op("le", lo, at), b.op("lt", at, hi))
        )

    def _point(self, cell: Cell, plane: Node) -> list[_Place]:
        along = self.schedule.along
        places = self.places[cell] | ({} if along is None else {along: self._place(along, plane)})
        return [places[axis] for axis in sorted(places)]

    def _inside(self, point: list[_Place]) -> Node:
        return self.b.all(*(place.inside for place in point))

    # ---- device memory

    def _element(self, pointer: Node, component: Component, point: list[_Place]) -> tuple[Node, Access]:
        """Both buffers have one geometry, so the kernel's own store shows how to reach any cell."""
        b, store = self.b, self.stores[component]
        constants = iter(component.subscripts)
        operands: list[Node] = []
        for (axis, shift), (_, stride) in zip(self.stencil.layout, ordered_terms(store)):
            subscript = (
                const(next(constants)) if axis is None else b.add(b.cast(point[axis].readable, I64), shift)
            )
            operands += subscript, stride
        return b.op("address", pointer, *operands), store.attr

    def _load(self, pointer: Node, component: Component, point: list[_Place]) -> Node:
        address, access = self._element(pointer, component, point)
        return self.b.emit("load", component.type, (address,), access)

    def _fetch(self, plane: Node) -> dict[Any, Node]:
        """Level 0 of a plane, and for level 1's plane the coefficients and the cells outside the space."""
        b = self.b
        fetched: dict[Any, Node] = {}
        source, odd = param("source", 0, GLOBAL), param("odd", 0, GLOBAL)
        even = source if self.schedule.depth % 2 else param("even", 0, GLOBAL)
        for cell in self.own:
            point, behind = self._point(cell, plane), self._point(cell, b.sub(plane, self.schedule.skew))
            for component in self.components:
                fetched[component, cell] = self._load(
                    b.select(self._inside(point), source, even), component, point
                )
                edge = b.variable(const(0, component.type))
                with b.when(b.op("not", self._inside(behind))):
                    b.set(edge, self._load(odd, component, behind))
                fetched["edge", component, cell] = b.get(edge)
            for load, (address, access) in zip(self.stencil.coefficients, self._coefficients(behind)):
                fetched[load, cell] = b.emit("load", load.type, (address,), access)
        return fetched

    def _hint(self, plane: Node) -> None:
        for cell in self.own:
            if cell[0] == 0:  # the rest of a thread's row shares the cache line
                point = self._point(cell, plane)
                source = param("source", 0, GLOBAL)
                places = [self._element(source, component, point) for component in self.components]
                for address, access in places + self._coefficients(point):
                    self.b.emit("prefetch", VOID, (address,), access)

    def _coefficients(self, point: list[_Place]) -> list[tuple[Node, Access]]:
        step = Step(self.b, self.stencil, [place.item for place in point], {})
        return [(step.recompute(load.args[0]), load.attr) for load in self.stencil.coefficients]

    def _store(self, plane: Node, results: dict[Cell, dict[Component, Node]], is_wanted: Node) -> None:
        b, target, width = self.b, param("target", 0, GLOBAL), self.schedule.cells[0]
        for component, first in itertools.product(self.stores, [cell for cell in self.own if cell[0] == 0]):
            row = [(k, *first[1:]) for k in range(width)]
            self._store_row(
                [self._element(target, component, self._point(cell, plane)) for cell in row],
                [results[cell][component] for cell in row],
                [b.all(is_wanted, self.wanted[cell]) for cell in row],
            )

    def _store_row(self, places: list[tuple[Node, Access]], values: list[Node], wanted: list[Node]) -> None:
        """A row's cells go in one wide store where they are all wanted and happen to be aligned."""
        b, size = self.b, values[0].type.size
        (first, access), nbytes = places[0], len(values) * size

        def one_by_one() -> None:
            for (address, own), value, condition in zip(places, values, wanted):
                with b.when(condition):
                    b.emit("store", VOID, (address, value), own)

        def at_once() -> None:
            for offset, value in zip(range(0, nbytes, size), values):
                part = access._replace(displacement=offset, phase=(nbytes, offset))
                b.emit("store", VOID, (first, value), part)

        if self.schedule.is_dense and len(values) > 1 and nbytes in (4, 8, 16):
            is_aligned = b.op("eq", b.op("and", b.bitcast(first, I64), nbytes - 1), 0)
            b.branch(b.all(is_aligned, *wanted), at_once, one_by_one)
        else:
            one_by_one()

    # ---- one plane of every level

    def _advance(self, plane: Node, fetched: dict[Any, Node], is_wanted: Node) -> None:
        b, schedule, skew = self.b, self.schedule, self.schedule.skew
        held: list[dict[tuple[Any, int], Node]] = [
            {
                (column, at): self._recall(level, column, at, column[0].type)
                for column, planes in self.windows.items()
                for at in planes[:-1]
            }
            for level in range(schedule.depth)
        ]
        for cell in self.own:
            held[0] |= {((component, cell), skew): fetched[component, cell] for component in self.components}
            for load in self.stencil.coefficients:  # each level needs what level 1 did, some planes ago
                held[0][(load, cell), 0] = fetched[load, cell]
                for at in range(-(schedule.depth - 1) * skew, 0):
                    held[0][(load, cell), at] = self._recall(0, (load, cell), at, load.type)
        results = {}
        for levels in self._stages():
            self._exchange(levels, held)
            for level, cell in itertools.product(levels, self.own):
                point = self._point(cell, b.sub(plane, (level + 1) * skew))
                loaded = {load: held[0][(load, cell), -level * skew] for load in self.stencil.coefficients}
                for load, component, offset in self.stencil.reads:
                    moved, at = schedule.locate(cell, offset)
                    loaded[load] = held[level][(component, moved), at]
                results[cell] = Step(b, self.stencil, [place.item for place in point], loaded).results()
                for component in self.components if level + 1 < schedule.depth else ():
                    column = component, cell
                    outside = held[level - 1][column, -skew] if level else fetched["edge", component, cell]
                    held[level + 1][column, skew] = b.select(
                        self._inside(point), results[cell][component], outside
                    )
        for (level, column, at), var in self.registers.items():
            b.set(var, held[level][column, at + 1])
        self._store(b.sub(plane, schedule.depth * skew), results, is_wanted)

    def _recall(self, level: int, column: Any, at: int, type: Type) -> Node:
        return self.b.get(self.registers.setdefault((level, column, at), Var(type)))

    def _stages(self) -> list[range]:
        """The levels that share a barrier. With two or more, no slot is rewritten while it is being read."""
        depth = self.schedule.depth
        needs_newest = any(plane == self.schedule.skew for _, plane in self.published)
        if needs_newest:
            return [range(level, level + 1) for level in range(depth)]
        return [range(depth // 2), range(depth // 2, depth)]

    def _exchange(self, levels: range, held: list[dict[tuple[Any, int], Node]]) -> None:
        b, schedule, size = self.b, self.schedule, self.schedule.slot_bytes()
        if not self.published:
            return
        mine, margin = b.op("address", self.exchange, b.cast(self.rank, I64), const(size)), schedule.margin()

        def slot(level: int, entry: tuple[Column, int], distance: int) -> Access:
            row = level * len(self.published) + self.published.index(entry)
            return Access(
                frozenset({self.exchange}),
                (row * schedule.hardware[0] + (level + 1) * margin + distance) * size,
            )

        for level, entry in itertools.product(levels, self.published):
            b.emit("store", VOID, (mine, held[level][entry]), slot(level, entry, 0))
        b.emit("barrier")
        for level, ((component, cell), planes) in itertools.product(levels, self.windows.items()):
            if cell not in self.own:
                distance, theirs = schedule.owner(cell)
                access = slot(level, ((component, theirs), planes[-1]), distance)
                held[level][(component, cell), planes[-1]] = b.emit("load", component.type, (mine,), access)
