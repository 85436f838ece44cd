"""How a group folds a range of positions. Kernel code, for groups whose size is a power of two.

`read(positions, run)` is as `Reader.read`, and sees each position once. `shape` holds the constants
`run` and `rows`.
"""

from typing import Any

from ndrange.algorithms.elements import each, fold_pairwise
from ndrange.algorithms.reading import Reader
from ndrange.language import group, subgroup
from ndrange.language.aggregates import get
from ndrange.language.exchange import across_sub_groups
from ndrange.language.tiles import flattened

_NOWHERE = 2**62  # later than every position
_TAIL_ROWS = 4


def runs_from(first: int, distance: int, shape: Any) -> tuple[int, ...]:
    """The positions of `shape.rows` runs that start `distance` apart."""
    return tuple(first + row * distance + k for row in range(shape.rows) for k in range(shape.run))


def partials_reader(partials: Any, like: Any) -> Any:
    """A `read` of the values that an earlier pass `put`."""
    return lambda positions, run: tuple(get(each(flattened, partials), at, like) for at in positions)


def nothing(fold: Any, like: Any) -> Any:
    """The partial result of no elements."""
    return fold.of((fold.neutral(like),), (_NOWHERE,))


def _accumulate(fold: Any, partial: Any, read: Any, like: Any, start: int, stop: int, shape: Any) -> Any:
    """Neighbouring items read neighbouring runs, which suits a GPU's memory and a CPU's vectors alike."""
    items, me = group.size(), group.local_id()
    step = items * shape.run * shape.rows
    steps = (stop - start) // step
    for k in range(steps):
        positions = runs_from(start + k * step + me * shape.run, items * shape.run, shape)
        partial = fold.merge(partial, fold.of(read(positions, shape.run), positions))
    rest, rows = start + steps * step, min(shape.rows, _TAIL_ROWS)
    for k in range((stop - rest + items * rows - 1) // (items * rows)):
        positions = tuple(rest + (k * rows + row) * items + me for row in range(rows))
        values = tuple(read((at,), 1)[0] if at < stop else fold.neutral(like) for at in positions)
        partial = fold.merge(partial, fold.of(values, positions))
    return partial


def fold_unordered(fold: Any, read: Any, like: Any, start: int, stop: int, shape: Any) -> Any:
    """The partial result of a range, by one of `folds`."""
    return group.reduce(_accumulate(fold, nothing(fold, like), read, like, start, stop, shape), fold.merge)


def fold_rows(fold: Any, reader: Reader, like: Any, start: int, stop: int, shape: Any) -> Any:
    """The same, finding the outer coordinates once for each row."""
    partial = nothing(fold, like)
    while start < stop:
        row, end = reader.along_row(start)
        partial = _accumulate(fold, partial, row.read, like, start, min(end, stop), shape)
        start = end
    return group.reduce(partial, fold.merge)


def fold_ordered(op: Any, read: Any, like: Any, start: int, stop: int, shape: Any) -> Any:
    """The fold of a range, in order and with no identity; or `like` if it is empty.

    Each sub-group takes one piece of the range, and each of its items a few neighbours at a time.
    """
    width, lane, pieces = subgroup.present(), subgroup.lane(), subgroup.count()
    own = shape.run * shape.rows
    step = width * own
    steps = max((stop - start + step * pieces - 1) // (step * pieces), 1)
    first = start + subgroup.id() * steps * step
    total = like
    for k in range(min(steps, (stop - first + step - 1) // step)):
        base = first + k * step
        mine, lanes, value = base + lane * own, width, like
        if base + step <= stop:
            value = fold_pairwise(op, read(runs_from(mine, shape.run, shape), shape.run))
        else:
            lanes = (stop - base + own - 1) // own
            for at in range(mine, min(mine + own, stop)):
                element = read((at,), 1)[0]
                value = op(value, element) if at > mine else element
        value = subgroup.take(subgroup.scan_first(value, op, lanes), lanes - 1)
        total = op(total, value) if k > 0 else value
    return across_sub_groups(total, op, max((stop - start + steps * step - 1) // (steps * step), 1))[1]
