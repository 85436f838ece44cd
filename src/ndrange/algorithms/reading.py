"""How a kernel reads an algorithm's input: a tree of arrays, scalars, tuples, `Mapped` and `Computed`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ndrange.compiler.passes.unroll import PREFETCH_BYTES
from ndrange.language import group
from ndrange.language.intrinsics import call_as_item, convert, multiply_high, unchecked
from ndrange.language.tiles import coordinate, flattened, load_run, prefetch, require_types, without_stores

_STORES = (
    "this lazy value stores to an array, which only reductions allow, since other algorithms may evaluate "
    "an item twice: call the launch, and pass on its result"
)


@dataclass(slots=True)
class Mapped:
    """What `nd.map` gives: `function` of the inputs' elements, unstored."""

    function: Any
    inputs: tuple[Any, ...]


@dataclass(slots=True)
class Computed:
    """A lazy launch, as kernels take it. A step of None is 1."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    starts: tuple[int, ...]
    steps: tuple[int | None, ...]


class Grid(NamedTuple):
    """The extents of an input that must be indexed on several axes, with a divider for each."""

    size: int
    shape: tuple[int, ...]
    magics: tuple[Any, ...]
    shifts: tuple[Any, ...]


def _indices(lazy: Computed, point: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(
        start + (k if step is None else k * step) for k, start, step in zip(point, lazy.starts, lazy.steps)
    )


def _applied(function: Any, point: tuple[int, ...], operands: tuple[Any, ...]) -> Any:
    return call_as_item(point, lambda *_: function(*operands), (), None)


def _joined(runs: tuple[Any, ...]) -> tuple[Any, ...]:
    result: tuple[Any, ...] = ()
    for run in runs:
        result += run
    return result


def _values(tree: Any, points: tuple[Any, ...], run: int, aligned: bool) -> tuple[Any, ...]:
    """The elements at `points`, which come in runs of `run` neighbours. All loads precede all mapping."""
    if isinstance(tree, np.ndarray):
        if tree.ndim == 0:
            return (tree[()],) * len(points)
        if len(points[0]) > 1:
            return tuple(unchecked(tree)[point] for point in points)
        return _joined(tuple(load_run(flattened(tree), first, run, aligned) for (first,) in points[::run]))
    if isinstance(tree, Computed):
        return tuple(call_as_item(_indices(tree, at), tree.function, tree.args, tree.kwargs) for at in points)
    if isinstance(tree, Mapped):
        rows = _values(tree.inputs, points, run, aligned)
        return tuple(_applied(tree.function, point, row) for point, row in zip(points, rows))
    if isinstance(tree, tuple):
        rows = tuple(zip(*tuple(_values(member, points, run, aligned) for member in tree)))
        return tuple(row if isinstance(row, type(tree)) else type(tree)(*row) for row in rows)
    return tuple(tree for _ in points)


def _prefetch(tree: Any, start: int, count: int) -> None:
    if isinstance(tree, np.ndarray) and tree.ndim > 0:
        apart = max(PREFETCH_BYTES // tree.itemsize, 1)
        for k in range((count + apart * group.size() - 1) // (apart * group.size())):
            at = start + (k * group.size() + group.local_id()) * apart
            if at < min(start + count, tree.size):
                prefetch(flattened(tree), at)
    elif isinstance(tree, (Mapped, tuple)):
        for member in tree.inputs if isinstance(tree, Mapped) else tree:
            _prefetch(member, start, count)


class Reader(NamedTuple):
    """Reads elements by their position in C order.

    `layout` is constant. `extents` is the size, or a `Grid`. `row`, if given, holds the first position
    and the outer coordinates of the one row that is read.
    """

    tree: Any
    layout: Any
    extents: Any
    row: Any = None

    @property
    def size(self) -> Any:
        return self.extents.size if isinstance(self.extents, Grid) else self.extents

    def point(self, position: int) -> tuple[int, ...]:
        if not isinstance(self.extents, Grid):
            return self._bounded((position,), (self.size,))
        _, shape, magics, shifts = self.extents
        if self.row is not None:
            point = (*self.row[1], position - self.row[0])
        else:
            word = magics[0].dtype
            point, rest = (), convert(position, word)
            for extent, magic, shift in tuple(zip(shape, magics, shifts))[:0:-1]:
                quotient = multiply_high(rest + rest, magic) >> (shift & 8 * word.itemsize - 1)
                point, rest = (int(rest - quotient * convert(extent, word)), *point), quotient
            point = (int(rest), *point)
        return self._bounded(point, shape)

    def _bounded(self, point: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
        """Lets the host prove a lazy kernel's subscripts in range, and its updates the item's own."""
        if not self.layout.is_lazy:
            return point
        return tuple(coordinate(k, axis, shape) for axis, k in enumerate(point))

    def along_row(self, position: int) -> tuple["Reader", int]:
        """A reader of the row that holds `position`, and the end of that row."""
        point = self.point(position)
        first = position - point[-1]
        return self._replace(row=(first, point[:-1])), first + self.extents.shape[-1]

    def read(self, positions: tuple[int, ...], run: int = 1) -> tuple[Any, ...]:
        """The elements at `positions`. Those come in runs of `run` neighbours, from multiples of `run`."""
        points = tuple(self.point(position) for position in positions)

        def values() -> tuple[Any, ...]:
            return _values(self.tree, points, run, self.layout.is_aligned)

        found: tuple[Any, ...] = values() if self.layout.may_store else without_stores(values, _STORES)
        if self.layout.element is not None:
            require_types(found[0], self.layout.element)
        return found

    def prefetch(self, start: int, count: int) -> None:
        """A group asks for the stored elements of a range."""
        if not isinstance(self.extents, Grid):
            _prefetch(self.tree, start, count)

    def at(self, position: int) -> Any:
        return self.read((position,))[0]
