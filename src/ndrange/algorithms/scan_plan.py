"""Chooses how a scan runs, and keeps its launches and scratch."""

import functools
from typing import Any

import numpy as np

from ndrange.algorithms import look_back, scan_engine, tuning
from ndrange.algorithms.inputs import Source, constants, result_types
from ndrange.algorithms.plans import fitted
from ndrange.arrays.constructors import zeros
from ndrange.kernel.launch import Launch


class ScanPlan:
    """For a `scan_engine.Task` over an input that is not empty. `options` become constants of its code."""

    def __init__(
        self,
        task: type,
        source: Source,
        inputs: tuple[Any, ...],
        is_sum: bool = False,
        needs_totals: bool = False,
        **options: Any,
    ) -> None:
        self.device, self.extents, self.size = source.device, source.extents, source.size
        known = functools.partial(constants, task=task, layout=source.layout, **options)
        term = result_types(scan_engine.term_types, self.device, known(), self.extents, *inputs)
        term_bytes = sum(dtype.itemsize for dtype in term)
        work = source.work._replace(value_bytes=max(source.work.value_bytes, term_bytes))
        may_look_back = tuning.may_look_back(work) and not needs_totals
        self.shape = shape = tuning.scan(work, may_look_back)
        self.ragged = tuning.ragged_scan(work)
        first = tuning.unordered_fold(work) if is_sum else tuning.ordered_fold(work)
        self.length, self.chunks = tuning.chunks(work, max(shape.step, first.step), "scan")
        self.has_totals = needs_totals or (self.chunks > 1 and not may_look_back)
        self.words = look_back.words_for(term)
        self.how = known(
            term=term,
            is_sum=is_sum,
            whole=None if shape == self.ragged else constants(run=shape.run, rows=shape.rows),
            ragged=constants(run=self.ragged.run, rows=self.ragged.rows),
            ahead=tuning.prefetch_distance(work),
            first_pass=constants(run=first.run, rows=first.rows),
            carries=constants(run=1, rows=4 if self.chunks > 256 else 1),
        )
        self.scratch: tuple[Any, ...] = ()
        self.last: Launch | None = None
        if self.has_totals:
            self.totals = source.new_arrays(self.chunks, term)
            self.scratch = self.length, self.totals
            args = self.how, self.extents, *self.scratch, *inputs
            self.first = fitted(
                scan_engine.total_chunks, self.device, first.items, lambda _: self.chunks, *args
            )

    def _tiles(self, items: int) -> int:
        lengths = (shape._replace(items=items).step for shape in (self.shape, self.ragged))
        return scan_engine.count_tiles(self.size, *lengths)

    def _prepare(self, *args: Any) -> Launch:
        def fit(kernel: Any, count: Any, *scratch: Any) -> Launch:
            return fitted(
                kernel, self.device, self.shape.items, count, self.how, self.extents, *scratch, *args
            )

        if self.has_totals:
            return fit(scan_engine.scan_chunks, lambda _: self.chunks, *self.scratch)
        if self.chunks == 1:
            return fit(scan_engine.scan_whole, lambda _: 1)
        launch = fit(scan_engine.scan_tiles, self._tiles, self._status(self._tiles(self.shape.items)))
        self.scratch = (self._status(launch.space.count[0]),)  # type: ignore[union-attr]
        return launch

    def _status(self, tiles: int) -> Any:
        return zeros((tiles + 1, self.words), np.uint64, device=self.device)

    def run_first_pass(self, *inputs: Any) -> None:
        """Fill `totals`, if this plan has them."""
        if self.has_totals:
            self.first(self.how, self.extents, *self.scratch, *inputs)

    def run_last_pass(self, out: Any, *inputs: Any) -> None:
        if self.last is None:
            self.last = self._prepare(out, *inputs)
        self.last(self.how, self.extents, *self.scratch, out, *inputs)
