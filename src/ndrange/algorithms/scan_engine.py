"""The kernels of every scan. A task says what to read, how to combine it and what to write.

Reduce-then-scan cuts the input into a bounded number of chunks. One kernel folds each chunk. In the next,
each group folds the totals before its own chunk, and carries that through the chunk's tiles. No group
waits for another, and the two kernels share only the chunks' bounds, so their groups may differ in size.
Where groups may wait, `look_back` gives each tile its carry instead, and the input is read once.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ndrange.algorithms import look_back
from ndrange.algorithms.elements import fold_pairwise
from ndrange.algorithms.folds import WrappingSum
from ndrange.algorithms.reading import Reader
from ndrange.algorithms.reduce_engine import fold_ordered, fold_unordered, partials_reader, runs_from
from ndrange.kernel.kernel import kernel
from ndrange.language import group, subgroup
from ndrange.language.aggregates import parts_of, put
from ndrange.language.exchange import across_sub_groups
from ndrange.language.tiles import require_types, specimen


class Tile(NamedTuple):
    """One item's share of a tile that has been scanned on its own.

    A sub-group holds neighbouring rows, and each of its items one run of each row.
    """

    start: int
    stop: int  # later positions are padding
    is_whole: bool  # a constant
    positions: tuple[int, ...]
    items: tuple[Any, ...]
    runs: tuple[tuple[Any, ...], ...]  # the inclusive scan of each run's terms
    leads: tuple[Any, ...]  # the fold of what precedes each run; any value for the tile's first
    total: Any


class Carry(NamedTuple):
    """The fold of `init` and all terms before a tile. Each item calls `get` once, as late as it can."""

    get: Any
    exists: Any


@dataclass
class Task:
    """The terms are the elements, unless a subclass says otherwise."""

    how: Any
    reader: Reader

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

    def horizon(self, fold_of: Any) -> Any:
        """What `write` is told where there was a first pass. `fold_of(k)` folds the first `k` chunks."""
        return None

    def write(self, out: Any, tile: Tile, carry: Carry, horizon: Any) -> None:
        raise NotImplementedError

    def terms(self, positions: tuple[int, ...], run: int) -> tuple[Any, ...]:
        return tuple(self.term(item) for item in self.read(positions, run))

    def prefixes(self, tile: Tile, carry: Carry) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The exclusive scan at each position (any value, if nothing precedes it) and the inclusive scan."""
        base, op = carry.get(), self.combine
        befores: tuple[Any, ...] = ()
        afters: tuple[Any, ...] = ()
        for row, (lead, run) in enumerate(zip(tile.leads, tile.runs)):
            has_lead = row > 0 or group.local_id() > 0
            before = _preceded(op, base, carry.exists, lead) if has_lead else base
            sums = tuple(_preceded(op, before, has_lead or carry.exists, partial) for partial in run)
            befores, afters = (*befores, before, *sums[:-1]), afters + sums
        return befores, afters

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


def _tile_length(shape: Any) -> Any:
    return group.size() * shape.run * shape.rows


def _scan_rows(op: Any, runs: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any]:
    """What precedes each run in this sub-group (any value, for the first), and the fold of all its runs."""
    width, lane = subgroup.present(), subgroup.lane()
    leads: tuple[Any, ...] = ()
    so_far = None
    for run in runs:
        scanned = subgroup.scan_first(run[-1], op, width)
        lead, row = subgroup.take(scanned, max(lane - 1, 0)), subgroup.take(scanned, width - 1)
        if so_far is None:
            leads, so_far = (lead,), row
        else:
            leads, so_far = (*leads, op(so_far, lead) if lane > 0 else so_far), op(so_far, row)
    return leads, so_far


def _scan_tile(task: Any, start: int, stop: int | None, publish: Any = None) -> Tile:
    """A whole tile, or with `stop` a small one that may end early. `publish` is told the total."""
    shape, op, width = task.how.whole if stop is None else task.how.ragged, task.combine, subgroup.present()
    first = start + (subgroup.id() * width * shape.rows + subgroup.lane()) * shape.run
    positions, end = runs_from(first, width * shape.run, shape), start + _tile_length(shape)
    if stop is None:
        items = task.read(positions, shape.run)
    else:
        repeated = task.read(tuple(min(at, stop - 1) for at in positions), 1)
        items = tuple(item if at < stop else task.padding(item) for item, at in zip(repeated, positions))
        end = min(end, stop)
    terms = tuple(task.term(item) for item in items)
    runs = tuple(_running(op, terms[row * shape.run : (row + 1) * shape.run]) for row in range(shape.rows))
    # A sum's order is free, so later tiles can have its total before the rows are scanned.
    hurries = task.how.is_sum and publish is not None
    if hurries:
        own = subgroup.reduce(fold_pairwise(op, tuple(run[-1] for run in runs)), op)
    else:
        leads, own = _scan_rows(op, runs)
    earlier, total = across_sub_groups(own, op, subgroup.count())
    if publish is not None:
        publish(total)
    if hurries:
        leads = _scan_rows(op, runs)[0]
    leads = tuple(
        _preceded(op, earlier, subgroup.id() > 0, lead) if row > 0 or subgroup.lane() > 0 else earlier
        for row, lead in enumerate(leads)
    )
    return Tile(start, end, stop is None, positions, items, runs, leads, total)


def _scan_chunk(task: Any, out: Any, start: int, stop: int, carry: Any, horizon: Any) -> None:
    """`carry` is any value if nothing precedes the chunk."""

    def advance(carry: Any, first: int, end: int | None) -> Any:
        tile, exists = _scan_tile(task, first, end), task.init() is not None or first > 0
        task.write(out, tile, Carry(lambda: carry, exists), horizon)
        return _preceded(task.combine, carry, exists, tile.total)

    rest, short = start, _tile_length(task.how.ragged)
    if task.how.whole is not None:
        length = _tile_length(task.how.whole)
        for k in range((stop - start) // length):
            carry = advance(carry, start + k * length, None)
        rest = stop - (stop - start) % length
    for k in range((stop - rest + short - 1) // short):
        carry = advance(carry, rest + k * short, stop)


def count_tiles(size: int, length: int, short: int) -> int:
    """Whole tiles of `length`, and then `short` ones."""
    return size // length + (size % length + short - 1) // short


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

    horizon = task.horizon(fold_of)
    _scan_chunk(task, out, start, start + min(length, task.reader.size - start), fold_of(group.id()), horizon)


@kernel
def scan_tiles(_: int, how: Any, extents: Any, status: Any, out: Any, tree: Any, *operands: Any) -> None:
    task = _task(how, extents, tree, operands)
    require_types(parts_of(task.like()), how.term)
    length, size = _tile_length(how.ragged if how.whole is None else how.whole), task.reader.size
    if how.ahead:  # the cache holds more than waiting groups can, so memory need not idle while they wait
        task.reader.prefetch((group.id() + how.ahead // length) * length, length)
    number, tag = look_back.take_ticket(status)

    def scan(start: int, stop: int | None) -> None:
        tile = _scan_tile(
            task, start, stop, lambda total: look_back.publish_total(status, number, tag, total)
        )

        def get() -> Any:
            return look_back.carry_into(status, number, tag, tile.total, task.combine, task.init())

        task.write(out, tile, Carry(get, task.init() is not None or number > 0), None)

    if how.whole is None:
        scan(number * length, size)
    elif number < size // length:
        scan(number * length, None)
    else:
        scan(size - size % length + (number - size // length) * _tile_length(how.ragged), size)
