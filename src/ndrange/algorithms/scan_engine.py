"""The kernels of every scan. A task says what to read, how to combine it and what to write.

Reduce-then-scan cuts the input into a bounded number of chunks. One kernel folds each chunk. In the next,
each group folds the totals before its own chunk, and carries that through the chunk's tiles. No group
waits for another, and the two kernels share only the chunks' bounds, so their groups may differ in size.
Where groups may wait, `look_back` gives each tile its carry instead, and the input is read once.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ndrange.algorithms import look_back
from ndrange.algorithms.folds import WrappingSum
from ndrange.algorithms.reading import Reader
from ndrange.algorithms.reduce_engine import fold_ordered, fold_unordered, partials_reader, runs_from
from ndrange.kernel.kernel import kernel
from ndrange.language import group, subgroup
from ndrange.language.aggregates import parts_of, put
from ndrange.language.exchange import across_sub_groups
from ndrange.language.tiles import require_types, specimen


class Tile(NamedTuple):
    """One item's share of a scanned tile. Positions from `stop` on are padding."""

    start: int
    stop: int
    is_whole: bool
    positions: tuple[int, ...]
    items: tuple[Any, ...]
    befores: tuple[Any, ...]  # the exclusive scan, if the task has an `init`
    afters: tuple[Any, ...]  # the inclusive scan
    carry: Any  # the fold of all before the tile, if the task has an `init`
    total: Any  # the fold of the tile's own terms


class Horizon(NamedTuple):
    """What a first pass tells a group: the folds to the end of its chunk and of the input."""

    chunk: Any
    whole: Any


@dataclass
class Task:
    """The terms are the elements, unless a subclass says otherwise."""

    how: Any
    reader: Reader

    looks_ahead = False  # `write` uses the horizon

    def read(self, positions: tuple[int, ...], run: int) -> tuple[Any, ...]:
        return self.reader.read(positions, run)

    def padding(self, item: Any) -> Any:
        """What stands past the end. Repeating a real item needs no identity, and is safe for any `op`."""
        return item

    def term(self, item: Any) -> Any:
        return item

    def init(self) -> Any:
        return None

    def combine(self, a: Any, b: Any) -> Any:
        raise NotImplementedError

    def write(self, out: Any, tile: Tile, horizon: Horizon | None) -> None:
        raise NotImplementedError

    def terms(self, positions: tuple[int, ...], run: int) -> tuple[Any, ...]:
        return tuple(self.term(item) for item in self.read(positions, run))

    def like(self) -> Any:
        return specimen(lambda: self.terms((0,), 1)[0])


def _task(how: Any, extents: Any, tree: Any, operands: tuple[Any, ...]) -> Any:
    return how.task(how, Reader(tree, how.layout, extents), *operands)


def _running(op: Any, terms: tuple[Any, ...]) -> tuple[Any, ...]:
    sums = terms[:1]
    for term in terms[1:]:
        sums += (op(sums[-1], term),)
    return sums


def _preceded(op: Any, before: Any, has_before: Any, value: Any) -> Any:
    return op(before, value) if has_before else value


def _tile_length(how: Any) -> Any:
    return group.size() * how.run * how.rows


def _scan_tile(task: Any, start: int, stop: int, has_carry: Any, carry_for: Any) -> Tile:
    """`carry_for(total)` gives the fold of all before the tile.

    A sub-group holds neighbouring rows, and each of its items one run of each row.
    """
    how, op, width, lane = task.how, task.combine, subgroup.present(), subgroup.lane()
    first = start + (subgroup.id() * width * how.rows + lane) * how.run
    positions, is_whole = runs_from(first, width * how.run, how), start + _tile_length(how) <= stop
    if is_whole:
        items = task.read(positions, how.run)
    else:
        repeated = tuple(task.read((min(at, stop - 1),), 1)[0] for at in positions)
        items = tuple(item if at < stop else task.padding(item) for item, at in zip(repeated, positions))
    terms = tuple(task.term(item) for item in items)
    runs = tuple(_running(op, terms[row * how.run : (row + 1) * how.run]) for row in range(how.rows))
    # `leads` folds what precedes each run in the sub-group. Only the first run of lane 0 has nothing there.
    leads: tuple[Any, ...] = ()
    rows_so_far = None
    for run in runs:
        scanned = subgroup.scan_first(run[-1], op, width)
        lead, row_total = subgroup.take(scanned, max(lane - 1, 0)), subgroup.take(scanned, width - 1)
        if rows_so_far is None:
            leads, rows_so_far = (lead,), row_total
        else:
            leads += (op(rows_so_far, lead) if lane > 0 else rows_so_far,)
            rows_so_far = op(rows_so_far, row_total)
    earlier, total = across_sub_groups(rows_so_far, op, subgroup.count())
    carry = carry_for(total)
    base = _preceded(op, carry, has_carry, earlier) if subgroup.id() > 0 else carry
    has_base = has_carry or subgroup.id() > 0
    befores: tuple[Any, ...] = ()
    afters: tuple[Any, ...] = ()
    for row, (lead, run) in enumerate(zip(leads, runs)):
        has_lead = row > 0 or lane > 0
        before = _preceded(op, base, has_base, lead) if has_lead else base
        sums = tuple(_preceded(op, before, has_lead or has_base, partial) for partial in run)
        befores, afters = (*befores, before, *sums[:-1]), afters + sums
    return Tile(
        start, min(start + _tile_length(how), stop), is_whole, positions, items, befores, afters, carry, total
    )


def _scan_chunk(task: Any, out: Any, start: int, stop: int, carry: Any, horizon: Horizon | None) -> None:
    """`carry` is any value if nothing precedes the chunk."""
    length = _tile_length(task.how)
    for k in range((stop - start + length - 1) // length):
        has_carry = task.init() is not None or start + k > 0
        tile = _scan_tile(task, start + k * length, stop, has_carry, lambda total: carry)  # noqa: B023
        task.write(out, tile, horizon)
        carry = _preceded(task.combine, carry, has_carry, tile.total)


@kernel
def term_types(_: int, how: Any, extents: Any, tree: Any, *operands: Any) -> Any:
    return parts_of(_task(how, extents, tree, operands).like())


@kernel
def scan_whole(_: int, how: Any, extents: Any, out: Any, tree: Any, *operands: Any) -> None:
    task = _task(how, extents, tree, operands)
    _scan_chunk(task, out, 0, task.reader.size, task.like() if task.init() is None else task.init(), None)


@kernel
def total_chunks(_: int, how: Any, extents: Any, length: int, totals: Any, tree: Any, *operands: Any) -> None:
    task, start = _task(how, extents, tree, operands), group.id() * length
    stop, like = start + min(length, task.reader.size - start), task.like()
    require_types(parts_of(like), how.term)
    if how.is_sum:
        fold = WrappingSum()
        total = fold.result(fold_unordered(fold, task.terms, like, start, stop, how.first_pass), like)
    else:
        total = fold_ordered(task.combine, task.terms, like, start, stop, how.first_pass)
    if group.local_id() == 0:
        put(totals, group.id(), total)


@kernel
def scan_chunks(
    _: int, how: Any, extents: Any, length: int, totals: Any, out: Any, tree: Any, *operands: Any
) -> None:
    task, start = _task(how, extents, tree, operands), group.id() * length
    like, init = task.like(), task.init()

    def fold_of(chunks: int) -> Any:
        total = fold_ordered(task.combine, partials_reader(totals, like), like, 0, chunks, how.carries)
        return total if init is None else task.combine(init, total) if chunks > 0 else init

    horizon = Horizon(fold_of(group.id() + 1), fold_of(group.count())) if how.task.looks_ahead else None
    _scan_chunk(task, out, start, start + min(length, task.reader.size - start), fold_of(group.id()), horizon)


@kernel
def scan_tiles(_: int, how: Any, extents: Any, status: Any, out: Any, tree: Any, *operands: Any) -> None:
    task = _task(how, extents, tree, operands)
    require_types(parts_of(task.like()), how.term)
    number, tag = look_back.take_ticket(status)
    tile = _scan_tile(
        task,
        number * _tile_length(how),
        task.reader.size,
        task.init() is not None or number > 0,
        lambda total: look_back.carry_into(status, number, tag, total, task.combine, task.init()),
    )
    task.write(out, tile, None)
