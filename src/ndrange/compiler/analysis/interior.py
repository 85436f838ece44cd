"""Finds the interior of a launch: the box where subscripts are in range and edge tests come out one way.

Items there run code with those checks and tests folded away. The rim keeps them.
"""

from typing import Any, NamedTuple

from ndrange.compiler.analysis.body import Body
from ndrange.compiler.analysis.ranges import Range, Ranges
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Node, const
from ndrange.compiler.ir.rewrite import Rewriter, remove_dead_code
from ndrange.compiler.ir.types import BOOL, I64
from ndrange.core.box import Box

MIN_ITEMS_FOR_RIM = 2048  # below this, more variants cost more than they save
_MAX_VARIANTS = 12  # of one body; past it, new launches keep their checks

Answers = tuple[bool | None, ...]


class Regions(NamedTuple):
    general: Body  # right for every item
    inner: Body  # right within `interior`
    interior: Box


def find_regions(body: Body, ranges: Ranges, may_have_rim: bool = True) -> Regions:
    general = inner = body
    box = interior = ranges.box
    is_large = may_have_rim and box.size >= MIN_ITEMS_FOR_RIM
    for questions in ("conditions", "subscripts") if is_large else ("subscripts",):
        search = _Search(ranges, interior, is_large)
        answers = tuple(map(search.answer, getattr(inner, questions)))
        assumed = _assume(inner, questions, answers)
        if search.box == box:
            general = assumed
        else:
            everywhere = _Search(ranges, box, False)
            general = _assume(general, questions, tuple(map(everywhere.answer, getattr(general, questions))))
        inner, interior = assumed, search.box
    return Regions(general, inner, box if inner is general else interior)


class _Search:
    """Answers questions about a box, giving up a few of its outer layers if that settles one."""

    def __init__(self, ranges: Ranges, box: Box, may_shrink: bool) -> None:
        self.ranges = ranges
        self.box = box
        self.may_shrink = may_shrink
        self._in_range: dict[tuple[Node, ...], bool | None] = {}

    def answer(self, node: Node) -> bool | None:
        if node.op in ("subscript", "mod"):
            key = node.args[:3]
            if key not in self._in_range:
                index, extent = self.ranges.of(key[0]), self.ranges.of(key[1])
                if node.op == "subscript" and _counts_from_end(node):
                    index = index.plus(extent)
                self._in_range[key] = self._settle(0.5, (True, [index, extent.minus(index).shifted(-1)]))
                if self._in_range[key] is None and node.op == "subscript" and index.over(self.box)[0] >= 0:
                    self._in_range[key] = (
                        None if _counts_from_end(node) else False
                    )  # checked, but never wraps
                if self._in_range[key] is None and node.op == "mod" and _wraps_once(index, extent, self.box):
                    self._in_range[key] = False
            return self._in_range[key]
        gap = self.ranges.of(node.args[1]).minus(self.ranges.of(node.args[0]))
        above, below = gap.shifted(-1), gap.times(-1).shifted(-1)
        if node.op in ("eq", "ne"):
            return self._settle(0.75, (node.op == "ne", [above]), (node.op == "ne", [below]))
        if node.op == "lt":
            return self._settle(0.75, (True, [above]), (False, [below.shifted(1)]))
        return self._settle(0.75, (True, [gap]), (False, [below]))

    def _settle(self, share: float, *outcomes: tuple[bool, list[Range]]) -> bool | None:
        """The first outcome whose values are all non-negative on at least `share` of each axis."""
        for outcome, needs in outcomes:
            box: Box | None = self.box
            for need in needs:
                if box is not None and need.over(box)[0] < 0:
                    box = self._shrink(box, need, share) if self.may_shrink else None
            if box is not None:
                self.box = box
                return outcome
        return None

    def _shrink(self, box: Box, need: Range, share: float) -> Box | None:
        axes = [axis for axis, slope in enumerate(need.slopes) if slope]
        if len(axes) != 1:
            return None
        (axis,), lo, hi = axes, list(box.lo), list(box.hi)
        slope = need.slopes[axis]
        if slope > 0:
            lo[axis] = -(need.low // slope)
        else:
            hi[axis] = need.low // -slope + 1
        return Box(lo, hi) if hi[axis] - lo[axis] >= share * self.ranges.box.shape[axis] else None


def _wraps_once(index: Range, period: Range, box: Box) -> bool:
    (low, high), shortest = index.over(box), period.over(box)[0]
    return shortest > 0 and -shortest <= low and high < 2 * shortest


def _counts_from_end(subscript: Node) -> bool:
    index, extent, wrap = subscript.args[:3]
    return index.op == "const" and index.attr < 0 and wrap is extent


def _assume(body: Body, questions: str, answers: Answers) -> Body:
    key = questions, answers
    if key not in body.derived:
        if len(body.derived) >= _MAX_VARIANTS or all(answer is None for answer in answers):
            return body
        builder = Builder()
        _Assumer(builder, dict(zip(getattr(body, questions), answers))).run(body.nodes)
        body.derived[key] = Body(remove_dead_code(builder.block.nodes))
    return body.derived[key]


class _Assumer(Rewriter):
    def __init__(self, builder: Builder, answers: dict[Node, bool | None]) -> None:
        super().__init__(builder)
        self.answers = answers

    def copy(self, node: Node) -> Any:
        answer = self.answers.get(node)
        if answer is None:
            return super().copy(node)
        if node.type is BOOL:
            return const(answer, BOOL)
        index, extent, *rest = self.args(node)
        if not answer and node.op == "mod":
            return self.b.wrap_once(index, extent)
        if not answer:
            return self.b.emit("subscript", I64, (index, extent, const(0), *rest[1:]), node.attr)
        return self.b.add(extent, index) if node.op == "subscript" and _counts_from_end(node) else index


def certain_failure(body: Body, ranges: Ranges) -> tuple[Node, list[int]] | None:
    """A subscript that some item is sure to reach out of range, and the words of its message."""
    box = ranges.box
    for node in body.unconditional:
        if node.op != "subscript":
            continue
        index, *rest = forms = [ranges.of(arg) for arg in node.args]
        extent, wrap = rest[0].constant, rest[1].constant
        if extent is None or wrap is None or any(form.low != form.high for form in forms):
            continue
        low, high = index.over(box)
        if high >= extent or low < -wrap:
            sign = 1 if high >= extent else -1
            point = [
                hi - 1 if sign * slope > 0 else lo for slope, lo, hi in zip(index.slopes, box.lo, box.hi)
            ]
            corner = Box(point, [p + 1 for p in point])
            return node, [form.over(corner)[0] % 2**I64.bits for form in forms]
    return None
