"""How a launch's accesses move through memory, and the order of axes that follows."""

from typing import Any, NamedTuple

from ndrange.compiler.analysis.body import AXES, Body, element_type, terms
from ndrange.compiler.analysis.interior import MIN_ITEMS_FOR_RIM, Regions
from ndrange.compiler.analysis.ranges import Ranges
from ndrange.compiler.ir.nodes import WRITES, Node
from ndrange.core.box import Box

_LINE = 64  # bytes; an access that moves further costs no more


class Stream(NamedTuple):
    """One address of the kernel."""

    access: Node
    size: int  # of the element
    slopes: tuple[int, ...]  # bytes per step along each axis
    tangled: int  # the axes along which it moves irregularly
    component: tuple[int, ...]  # its constant subscripts

    def step(self, axis: int) -> int:
        return _LINE if self.tangled >> axis & 1 else min(abs(self.slopes[axis]), _LINE)

    def is_adjacent(self, axis: int) -> bool:
        return not self.tangled >> axis & 1 and self.slopes[axis] == self.size


class Traffic(NamedTuple):
    streams: list[Stream]
    order: tuple[int, ...]  # slowest axis first
    box: Box  # the space, with axes that continue each other in memory merged
    interior: Box

    def item_bytes(self) -> int:
        """About what an item brings in or sends out: a stencil's neighbours are other items' own."""
        moving = (stream for stream in self.streams if any(stream.slopes))
        return sum(
            {(stream.access.attr.buffers, stream.component): stream.size for stream in moving}.values()
        )

    def crossing_axis(self) -> int | None:
        """An axis along which an access is adjacent, if the fastest axis takes it from line to line."""
        *outer, fastest = self.order
        crossing = (s for s in self.streams if abs(s.slopes[fastest]) >= _LINE and not s.tangled)
        return next(
            (a for s in crossing for a in outer if s.is_adjacent(a) and self.box.shape[a] >= 16), None
        )


def find_traffic(regions: Regions, ranges: Ranges, lanes: int, may_merge: bool = True) -> Traffic:
    """`lanes` is how many items of the fastest axis run together whether or not it is that long."""
    body, box = regions.inner, ranges.box
    streams = [
        Stream(
            access,
            element_type(access).size,
            ranges.byte_slopes(address),
            body.tangled(address) & AXES,
            tuple(at.attr for at, _ in terms(address) if at.op == "const"),
        )
        for address, access in body.addresses.items()
    ]
    order = tuple(range(box.ndim))
    if box.ndim == 1:
        return Traffic(streams, order, box, regions.interior)
    shape, is_large = box.shape, box.size >= MIN_ITEMS_FOR_RIM
    if is_large:
        order = tuple(sorted(order, key=lambda axis: (shape[axis] > 1, -_distance(streams, axis))))
    if may_merge and regions.general is body and _may_merge(body, ranges):
        box = _merged(box, order, streams)
        shape = box.shape
    if is_large:
        fastest = min(reversed(order), key=lambda axis: _cost(streams, axis, shape[axis], lanes))
        order = (*(axis for axis in order if axis != fastest), fastest)
    return Traffic(streams, order, box, box if regions.general is body else regions.interior)


def _distance(streams: list[Stream], axis: int) -> int:
    return sum(abs(stream.slopes[axis]) for stream in streams)


def _cost(streams: list[Stream], axis: int, extent: int, lanes: int) -> float:
    """Bytes moved per item if `axis` is the fastest, counting idle lanes. A stencil's reads share lines."""
    moved: dict[Any, float] = {}
    write_cost = 1.5 if lanes == 1 else 2.5
    for stream in streams:
        access, step = stream.access, stream.step(axis)
        if lanes == 1 and not step and any(stream.slopes) and access.op in ("update", "atomic"):
            step = _LINE  # neighbouring GPU threads would queue for one element
        key = access.attr.buffers, access.op, stream.slopes
        moved[key] = max(moved.get(key, 0), step * (write_cost if access.op in WRITES else 1))
    return (sum(moved.values()) + 8 * len(moved) + 1) * (
        max(extent, lanes) / extent if extent > 1 else 2 * _LINE
    )


def _may_merge(body: Body, ranges: Ranges) -> bool:
    if not body.indices_only_address or body.ops & {"subscript", "check", "fail", "print"}:
        return False
    linear = (node for node in body.all if body.sources(node) & AXES & ~body.tangled(node))
    return all(_has_known_slopes(node, ranges) for node in linear)


def _has_known_slopes(node: Node, ranges: Ranges) -> bool:
    """A factor or a stride that the host can only bound leaves slopes of 0, though the address moves."""
    if node.op == "address":
        return all(ranges.of(stride).constant is not None for _, stride in terms(node))
    return any(ranges.of(node).slopes)


def _merged(box: Box, order: tuple[int, ...], streams: list[Stream]) -> Box:
    """An index may run past its axis into the next row when every address does the same."""
    shape, inner = list(box.shape), order[-1]
    for outer in reversed(order[:-1]):
        if shape[outer] > 1 and any(s.slopes[outer] != s.slopes[inner] * shape[inner] for s in streams):
            inner = outer
        else:
            shape[inner], shape[outer] = shape[inner] * shape[outer], 1
    return Box(box.lo, [lo + extent for lo, extent in zip(box.lo, shape)])
