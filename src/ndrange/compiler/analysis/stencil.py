"""Recognises a time step: a kernel that writes `new` at its own index from `old` nearby."""

from typing import Any, NamedTuple

from ndrange.compiler.analysis.body import AXES, DATA, Body, element_type, terms
from ndrange.compiler.analysis.ranges import Range, Ranges
from ndrange.compiler.ir.nodes import WRITES, Node
from ndrange.compiler.ir.types import GLOBAL

MAX_RADIUS = 8


class NotFusable(Exception):
    """Its text says why steps cannot be fused."""


class Component(NamedTuple):
    """One of the numbers that a cell holds."""

    subscripts: tuple[int, ...]  # along the array's axes that are not the space's
    displacement: int
    type: Any


class Read(NamedTuple):
    load: Node
    component: Component
    offset: tuple[int, ...]


class Footprint(NamedTuple):
    """All that reordering whole items needs."""

    below: tuple[int, ...]
    above: tuple[int, ...]
    periodic: tuple[bool, ...]

    @property
    def radius(self) -> tuple[int, ...]:
        return tuple(map(max, self.below, self.above))


class Stencil(NamedTuple):
    """All that keeping cells in registers needs."""

    body: Body
    footprint: Footprint
    reads: tuple[Read, ...]
    writes: tuple[tuple[Node, Component], ...]
    coefficients: tuple[Node, ...]  # loads from other arrays that every item makes, by its indices alone
    layout: tuple[tuple[int | None, int], ...]  # for each axis of the arrays: the space's axis, and a shift
    wrapping: frozenset[Node]  # subscripts and remainders that wrap once
    plain: frozenset[Node]  # those that change nothing


class _Position(NamedTuple):
    """A subscript: an index plus something from `low` to `high`, or with no axis just that."""

    axis: int | None
    low: int
    high: int
    wraps: bool = False


def ordered_terms(access: Node) -> list[tuple[Node, Node]]:
    """In one order for every access to an array, however its views were taken."""

    def rank(term: tuple[Node, Node]) -> tuple[bool, int]:
        stride = term[1]
        return (True, -stride.attr) if stride.op == "const" else (False, stride.attr[1])

    return sorted(terms(access.args[0]), key=rank)


class Recogniser:
    def __init__(self, body: Body, ranges: Ranges, new: Any, old: Any) -> None:
        self.body, self.ranges, self.box = body, ranges, ranges.box
        self.new, self.old = new, old
        if body.written != {new}:
            raise NotFusable("the kernel must write its first array, and no other")
        if "print" in body.ops:
            raise NotFusable("the kernel prints")
        self.positions = {
            node: self._positions(node) for node in body.accesses if node.attr.buffers & {new, old}
        }
        first = next(positions for node, positions in self.positions.items() if node.op in WRITES)
        self.layout = tuple((p.axis, 0 if p.axis is None else p.low) for p in first)
        if sorted(axis for axis, _ in self.layout if axis is not None) != list(range(self.box.ndim)):
            raise NotFusable("the kernel must write its first array at the item's own index")

    def _positions(self, node: Node) -> list[_Position]:
        pointer = node.args[0].args[0]
        if not node.attr.exact or pointer.op != "param":
            raise NotFusable(f"line {_line(node)} picks its array at run time")
        return [self._position(subscript, node) for subscript, _ in ordered_terms(node)]

    def _position(self, node: Node, access: Node) -> _Position:
        ranges, box = self.ranges, self.box
        if node.op in ("subscript", "mod") and self.body.sources(node) & AXES:
            inner, (low, high) = self._position(node.args[0], access), ranges.bounds(node.args[0])
            period = ranges.of(node.args[1]).constant
            if low >= 0 and (node.op == "subscript" or (period is not None and high < period)):
                return inner
            if inner.axis is not None and (box.lo[inner.axis], box.hi[inner.axis]) == (0, period):
                return inner._replace(wraps=True)
            raise NotFusable(f"line {_line(access)} wraps around something other than the whole space")
        if node.op == "select" and (clamped := self._clamped(node, access)):
            return clamped
        form = ranges.of(node.args[0] if node.op == "subscript" else node)
        if node.op == "subscript" and form.low < 0:
            form = form.plus(ranges.of(node.args[2])) if form.high < 0 else ranges.of(node)
        if not self.body.sources(node) & AXES:
            return _Position(None, form.low, form.high)
        if sorted(form.slopes) != [0] * (box.ndim - 1) + [1]:
            raise NotFusable(f"line {_line(access)} is not at a fixed distance from the item's own index")
        return _Position(form.slopes.index(1), form.low, form.high)

    def _clamped(self, node: Node, access: Node) -> _Position | None:
        """`max(i - 1, lo)` or `min(i + 1, hi - 1)`, which is no further from `i` than its first operand."""
        condition, *sides = node.args
        if condition.op not in ("lt", "le") or set(condition.args) != set(sides):
            return None
        is_minimum = condition.args[0] is sides[0]
        for moving, bound in (sides, sides[::-1]):
            limit = self.ranges.of(bound).constant
            if limit is not None and (found := self._position(moving, access)).axis is not None:
                lo, hi = self.box.lo[found.axis], self.box.hi[found.axis]
                if limit >= hi - 1 if is_minimum else limit <= lo:
                    return found._replace(low=min(found.low, 0), high=max(found.high, 0))
        return None

    def footprint(self) -> Footprint:
        below, above, periodic = [0] * self.box.ndim, [0] * self.box.ndim, [False] * self.box.ndim
        for node, positions in self.positions.items():
            if [p.axis for p in positions] != [axis for axis, _ in self.layout]:
                raise NotFusable(f"line {_line(node)} does not index the axes as the store does")
            for (axis, shift), position in zip(self.layout, positions):
                if axis is None:
                    continue
                if self.new in node.attr.buffers and position != _Position(axis, shift, shift):
                    raise NotFusable(
                        f"line {_line(node)} touches the first array away from the item's own index"
                    )
                if position.wraps and shift:
                    raise NotFusable(f"line {_line(node)} wraps around something other than the whole space")
                below[axis] = max(below[axis], shift - position.low)
                above[axis] = max(above[axis], position.high - shift)
                periodic[axis] |= position.wraps
        if max(below + above) > MAX_RADIUS:
            raise NotFusable(f"the kernel reads more than {MAX_RADIUS} cells away")
        return Footprint(tuple(below), tuple(above), tuple(periodic))

    def stencil(self) -> Stencil:
        """The stricter form, for code that may also be run on cells whose neighbours hold rubbish."""
        body, footprint = self.body, self.footprint()
        reads, writes = [], []
        for node, positions in self.positions.items():
            if any(p.low != p.high for p in positions):
                raise NotFusable(f"the subscripts on line {_line(node)} are not constant offsets")
            constants = tuple(p.low for p in positions if p.axis is None)
            component = Component(constants, node.attr.displacement, element_type(node))
            offsets = sorted(
                (p.axis, p.low - shift, p.wraps)
                for p, (_, shift) in zip(positions, self.layout)
                if p.axis is not None
            )
            if any(footprint.periodic[axis] and by and not wraps for axis, by, wraps in offsets):
                raise NotFusable(f"line {_line(node)} does not wrap where another line does")
            if node.op == "store" and node in body.nodes:
                writes.append((node, component))
            elif node.op == "load" and self.old in node.attr.buffers:
                reads.append(Read(node, component, tuple(by for _, by, _ in offsets)))
            else:
                raise NotFusable(f"line {_line(node)} must be a plain store that every item makes")
        if not {read.component for read in reads} <= {component for _, component in writes}:
            raise NotFusable("the kernel reads a component that it does not write")
        coefficients = tuple(
            node
            for node in body.nodes
            if node.op == "load"
            and node.args[0].type is GLOBAL
            and node not in self.positions
            and body.sources(node.args[0]) & (AXES | DATA) in range(1, DATA)
        )
        return Stencil(
            body, footprint, tuple(reads), tuple(writes), coefficients, self.layout, *self._harmless_checks()
        )

    def _harmless_checks(self) -> tuple[frozenset[Node], frozenset[Node]]:
        ranges, wrapping, plain = self.ranges, set(), set()
        for node in self.body.all:
            if node.op in ("subscript", "mod") and node.type.name == "i64":
                (low, high), (extent, _) = ranges.bounds(node.args[0]), ranges.bounds(node.args[1])
                back = ranges.bounds(node.args[2])[0] if node.op == "subscript" else extent
                if low >= 0 and high < extent:
                    plain.add(node)
                elif -back <= low and high < extent * (2 if node.op == "mod" else 1):
                    wrapping.add(node)
                elif node.op == "subscript":
                    raise NotFusable(f"the subscript on line {_line(node)} has to be checked")
            elif node.op == "fail" or (node.op == "check" and not self._holds(node.args[0])):
                raise NotFusable(f"line {_line(node)} may raise an error")
            elif node.op in ("loop", "scope") or (node.op == "for" and self.body.sources(node) & DATA):
                raise NotFusable(f"the control flow on line {_line(node)} may depend on the data")
        return frozenset(wrapping), frozenset(plain)

    def _holds(self, condition: Node) -> bool:
        if condition.op != "ne" or not condition.args[0].type.is_integer:
            return False
        gap: Range = self.ranges.of(condition.args[0]).minus(self.ranges.of(condition.args[1]))
        low, high = gap.over(self.box)
        return low > 0 or high < 0


def _line(node: Node) -> int:
    return node.where.line if node.where else 0
