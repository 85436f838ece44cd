"""Visits the cells of thousands of small regions in one launch, from a table that is made once."""

import functools
from collections.abc import Sequence
from types import FunctionType
from typing import Any, cast

import numpy as np

from ndrange.arrays.constructors import asarray
from ndrange.backends.device import Device
from ndrange.core.space import Space
from ndrange.kernel.launch import Launch
from ndrange.language.intrinsics import unchecked, within
from ndrange.mesh.boxes import Ints, repeated
from ndrange.mesh.storage import Linear

_LONG_ROW = 4  # cells; across anything shorter, it pays to run along another axis
_GPU_PATCH = 2, 4, 4  # the most turns of a thread's three loops, so that a face fills many threads
_CPU_PATCH = 32, 64, 4096


def copy_cell(arrays: Any, component: int, target: int, source: int) -> None:
    unchecked(arrays[0])[component, target] = unchecked(arrays[1])[component, source]


def add_cell_back(arrays: Any, component: int, target: int, source: int) -> None:
    """The transpose of `copy_cell`."""
    unchecked(arrays[1])[component, source] += unchecked(arrays[0])[component, target]


def copy_cell_back(arrays: Any, component: int, target: int, source: int) -> None:
    copy_cell((arrays[1], arrays[0]), component, source, target)


@functools.cache
def _visitor(lanes: int) -> FunctionType:
    def visit_cells(
        patch: int, lane: int, counts: Any, most: Any, linears: Any, components: int, action: Any, data: Any
    ) -> None:
        nx, ny, nz = tuple(within(unchecked(counts)[patch, k], 1, most[k] + 1) for k in range(3))
        forms = tuple(tuple(int(unchecked(table)[patch, k]) for k in range(4)) for table in linears)
        for component in range(components):
            for x in range(nx):
                for y in range(ny):
                    for z in range(lane if lanes > 1 else 0, nz, lanes):
                        action(data, component, *tuple(f[0] + x * f[1] + y * f[2] + z * f[3] for f in forms))

    return cast(FunctionType, visit_cells)


class Patches:
    """Regions of the given shapes, each with some numbers (such as offsets) that are linear in its cells."""

    def __init__(self, device: Device, shapes: Ints, linears: Sequence[Linear]) -> None:
        self.launch: Launch | None = None
        self.cells = int(shapes.prod(axis=0).sum())
        if not self.cells:
            return
        table = _table(shapes, linears)
        lanes, limits = 1, _CPU_PATCH
        if not device.driver.on_host:
            lanes = next((n for n in (8, 16) if table[2].max() <= n), 32)
            limits = *_GPU_PATCH[:2], _GPU_PATCH[2] * lanes
        for axis, limit in enumerate(limits):
            table = _cut(table, axis, limit)
        self.most = tuple(table[:3].max(axis=1).tolist())
        rows = asarray(np.ascontiguousarray(table.T), device=device)
        self.counts = rows[:, :3]
        self.linears = tuple(rows[:, start : start + 4] for start in range(3, len(table), 4))
        self.launch = Launch(_visitor(lanes), Space((range(len(rows)), range(lanes))), device)

    def visit(self, action: Any, data: Any, components: int) -> None:
        """`action(data, component, *numbers)` for every cell and component, in the kernel language."""
        if self.launch:
            self.launch(self.counts, self.most, self.linears, components, action, data)

    def copy(self, target: Any, source: Any, action: Any = copy_cell) -> None:
        """Between arrays that have a row for each component. The two numbers are offsets in those rows."""
        self.visit(action, (target, source), len(target))


def _table(shapes: Ints, linears: Sequence[Linear]) -> Any:
    """A column for each region: its three counts, then each number's first value and three steps.

    The axes are in the order of the loops. A thin one goes outermost.
    """
    ndim, count = shapes.shape
    largest = max(
        int(np.abs(first).max()) + int(np.abs(steps).max(axis=1) @ shapes.max(axis=1))
        for first, steps in linears
    )
    table = np.zeros(
        (3 + 4 * len(linears), count), np.int32 if max(largest, shapes.max()) < 2**31 else np.int64
    )
    table[:3] = 1
    table[3 - ndim : 3] = shapes
    for at, (first, steps) in enumerate(linears):
        table[3 + 4 * at], table[7 + 4 * at - ndim : 7 + 4 * at] = first, steps
    for inner, outer in ((1, 0), (2, 1), (1, 0)):  # a sorting network, in which all long axes are equal
        swapped = table[inner] < np.minimum(table[outer], _LONG_ROW)
        for first, second in zip(table[inner::4], table[outer::4]):
            difference = (first - second) * swapped
            first -= difference
            second += difference
    return table


def _cut(table: Any, axis: int, limit: int) -> Any:
    if table[axis].max() <= limit:
        return table
    origins, pieces = repeated(-(-table[axis].astype(np.int64) // limit))
    table, skipped = table.take(origins, axis=1), pieces * limit
    table[axis] = np.minimum(table[axis] - skipped, limit)
    table[3::4] += table[4 + axis :: 4] * skipped
    return table
