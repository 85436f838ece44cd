"""Algorithms that scan a count of the elements they keep, and so learn where each one goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ndrange.algorithms import reductions
from ndrange.algorithms.elements import add, each
from ndrange.algorithms.inputs import Source, Where, as_op, flat, require_function, signature, unpack
from ndrange.algorithms.outputs import shortened
from ndrange.algorithms.plans import HostResult, run_planned
from ndrange.algorithms.scan_engine import Carry, Task, Tile
from ndrange.algorithms.scan_plan import ScanPlan
from ndrange.algorithms.scans import KeyedTask, Op, RunsTask, require_addable, store
from ndrange.language import group
from ndrange.language.intrinsics import call_as_item, unchecked

_COPY_ROWS = 8
_GUESS_SHARE = 8  # a result may be allocated before it is counted if it cannot pass this part of memory


def _room(arrays: Any) -> int:
    """Every store is held below this, so that a `pred` that changes its answer cannot write out of bounds."""
    return _room(arrays[0]) if isinstance(arrays, tuple) else len(arrays)


@dataclass
class _Compaction(Task):
    """An item is an element, and whether to keep it. `out` is the arrays, and one for the count."""

    def padding(self, item: Any) -> Any:
        return item[0], False

    def term(self, item: Any) -> Any:
        return self.how.counter(item[1])

    def init(self) -> Any:
        return self.how.counter(0)

    def combine(self, a: Any, b: Any) -> Any:
        return a + b

    def horizon(self, fold_of: Any) -> Any:
        """Where the next chunk's elements start."""
        return fold_of(group.id() + 1) if self.how.overwrites else None

    def write(self, out: Any, tile: Tile, carry: Carry, horizon: Any) -> None:
        arrays, count = out
        if group.size() > 1:
            # Elements first close ranks in local memory, so that the stores are coalesced.
            length = group.size() * len(tile.items)
            stage = each(lambda dtype: group.array(length, dtype), self.how.layout.element)
            for at, (element, keep), rank in zip(tile.positions, tile.items, _ranks(tile)):
                self.stage(stage, tile, at, element, keep, np.int32(rank))
            group.barrier()
            before = int(carry.get())
            self.unstage(stage, arrays, tile, before, horizon)
            group.barrier()
        else:
            before = int(carry.get())
            self.write_alone(arrays, tile, before, horizon)
        if tile.stop == self.reader.size and group.local_id() == 0:
            count[0] = before + tile.total

    def stage(self, stage: Any, tile: Tile, at: int, element: Any, keep: Any, rank: Any) -> None:
        if keep:
            store(stage, rank, element)

    def unstage(self, stage: Any, arrays: Any, tile: Tile, before: int, horizon: Any) -> None:
        _copy(stage, 0, arrays, before, int(tile.total))

    def write_alone(self, arrays: Any, tile: Tile, before: int, horizon: Any) -> None:
        """A CPU would mispredict `keep`, so it stores every element, for the next one kept to overwrite."""
        end = _room(arrays) if horizon is None else min(_room(arrays), int(horizon))
        if self.how.overwrites and before + len(tile.items) <= end:
            for (element, _), rank in zip(tile.items, _ranks(tile)):
                store(arrays, before + rank, element)
        else:
            for (element, keep), rank in zip(tile.items, _ranks(tile)):
                if keep and before + rank < end:
                    store(arrays, before + rank, element)


def _ranks(tile: Tile) -> tuple[Any, ...]:
    """How many the tile keeps before each item. Counting afresh spares the registers that hold `runs`."""
    ranks: tuple[Any, ...] = ()
    count = len(tile.runs[0])
    for row, lead in enumerate(tile.leads):
        rank = lead if row > 0 or group.local_id() > 0 else lead - lead
        for _, keep in tile.items[row * count : (row + 1) * count]:
            ranks, rank = (*ranks, rank), rank + keep
    return ranks


def _copy(stage: Any, first: int, arrays: Any, place: int, count: int) -> None:
    step, count = group.size() * _COPY_ROWS, min(count, _room(arrays) - place)
    for turn in range((count + step - 1) // step):
        mine = turn * step + group.local_id()
        left = np.int32(count - mine)
        for k in tuple(range(0, step, group.size())):
            if k < left:
                element = each(lambda array: unchecked(array)[first + mine + k], stage)  # noqa: B023
                store(arrays, place + mine + k, element)


@dataclass
class _CopyIf(_Compaction):
    pred: Callable[[Any], Any]

    def holds(self, at: int, element: Any) -> bool:
        return bool(call_as_item((at,), lambda _: self.pred(element), (), None))

    def read(self, positions: tuple[int, ...], run: int) -> tuple[Any, ...]:
        elements = self.reader.read(positions, run)
        return tuple((element, self.holds(at, element)) for at, element in zip(positions, elements))


@dataclass
class _Unique(_Compaction, RunsTask):
    pass


@dataclass
class _Partition(_CopyIf):
    def horizon(self, fold_of: Any) -> Any:
        """Where the rejected elements start."""
        return fold_of(group.count())

    def stage(self, stage: Any, tile: Tile, at: int, element: Any, keep: Any, rank: Any) -> None:
        store(stage, rank if keep else np.int32(tile.total) + np.int32(at - tile.start) - rank, element)

    def unstage(self, stage: Any, arrays: Any, tile: Tile, before: int, horizon: Any) -> None:
        kept = int(tile.total)
        _copy(stage, 0, arrays, before, kept)
        _copy(stage, kept, arrays, horizon + (tile.start - before), tile.stop - tile.start - kept)

    def write_alone(self, arrays: Any, tile: Tile, before: int, horizon: Any) -> None:
        for at, (element, keep), rank in zip(tile.positions, tile.items, _ranks(tile)):
            kept = before + rank
            rejected = horizon + (at - kept)
            place = rejected + (kept - rejected) * keep  # arithmetic, since a branch would be mispredicted
            if (tile.is_whole or at < tile.stop) and place < _room(arrays):
                store(arrays, place, element)


@dataclass
class _ReduceByKey(KeyedTask):
    def write(self, out: Any, tile: Tile, carry: Carry, horizon: Any) -> None:
        """The head of a run stores its key, and the fold of the run before."""
        (keys, values), count = out
        for at, ((key, _), is_head), before, after in zip(
            tile.positions, tile.items, *self.prefixes(tile, carry)
        ):
            if is_head and after[0] <= _room(keys):
                store(keys, after[0] - 1, key)
                if at > 0:
                    store(values, before[0] - 1, before[1])
            if at == self.reader.size - 1:
                count[0] = after[0]
                if after[0] <= _room(keys):
                    store(values, after[0] - 1, after[1])


class _Selection:
    def __init__(self, task: type, x: Any, operands: tuple[Any, ...], where: Where) -> None:
        self.source = source = Source(x, where)
        if issubclass(task, RunsTask):
            source.require_numbers()
        if task is _ReduceByKey:
            require_addable(operands[0], source.element[1])
        device, self.keeps_all = source.device, task is _Partition
        most_bytes = source.size * sum(dtype.itemsize for dtype in flat(source.element))
        self.counts_first = not self.keeps_all and most_bytes * _GUESS_SHARE > device.memory_size
        self.count = HostResult(np.dtype(np.int64), device)
        if source.size:
            self.plan = ScanPlan(
                task,
                source,
                (unpack(x)[0], *operands),
                is_sum=task is not _ReduceByKey,
                needs_totals=self.keeps_all or self.counts_first,
                counter=np.int32 if source.size < 2**31 else np.int64,
                overwrites=device.driver.on_host,
            )

    def run(self, *inputs: Any) -> tuple[Any, int]:
        source = self.source
        if not source.size:
            return source.new_arrays(0), 0
        self.plan.run_first_pass(*inputs)
        room = int(reductions.sum(self.plan.totals[0])) if self.counts_first else source.size
        arrays = source.new_arrays(room)
        self.plan.run_last_pass((arrays, self.count.arrays), *inputs)
        count = min(int(self.count.read()), room)
        return arrays if self.keeps_all else each(lambda array: shortened(array, count), arrays), count


def _select(task: type, x: Any, device: Where, *operands: Any) -> Any:
    tree, key = unpack(x)
    key = task, key, device, signature(operands)
    return run_planned(key, _Selection, (task, x, operands, device), (tree, *operands))


def copy_if(x: Any, pred: Callable[[Any], Any], *, device: Where = None) -> Any:
    """The elements for which `pred` is true, in order."""
    require_function(pred, "pred")
    return _select(_CopyIf, x, device, pred)[0]


def partition(x: Any, pred: Callable[[Any], Any], *, device: Where = None) -> tuple[Any, int]:
    """The elements for which `pred` is true and then the others, each in order; and how many are true."""
    require_function(pred, "pred")
    arrays, count = _select(_Partition, x, device, pred)
    return arrays, count


def unique(x: Any, *, device: Where = None) -> Any:
    """The first of each run of equal neighbours. NaNs are equal, so sorted input gives `np.unique`."""
    return _select(_Unique, x, device)[0]


def reduce_by_key(keys: Any, x: Any, op: Op = add, *, device: Where = None) -> tuple[Any, Any]:
    """The key and the fold of each run of equal neighbouring keys."""
    run_keys, folds = _select(_ReduceByKey, (keys, x), device, as_op(op))[0]
    return run_keys, folds
