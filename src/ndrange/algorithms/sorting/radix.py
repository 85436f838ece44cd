"""A stable radix sort, least significant digit first, for devices with work-groups.

Where groups may wait for each other, a pass is one launch whose tiles look back at earlier ones. Elsewhere
a pass counts each tile's digits, scans the counts, and then distributes.
"""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndrange.algorithms.scans import exclusive_scan
from ndrange.algorithms.sorting.tiles import (
    TEAM,
    digit_bits,
    digit_of,
    distribute,
    local_array,
    rounds_per_tile,
    widest_of,
)
from ndrange.arrays.array import Array
from ndrange.backends.device import Device
from ndrange.compiler.printers.dialects import DIALECTS
from ndrange.core.memory import DType, Geometry, dense_strides
from ndrange.core.space import Groups
from ndrange.kernel.kernel import Kernel, kernel
from ndrange.kernel.launch import Launch
from ndrange.language import atomic, group
from ndrange.language.intrinsics import unchecked, within
from ndrange.language.voting import matching_lanes
from ndrange.planning.groups import GroupTooLarge
from ndrange.planning.splitting import ceil_div

_GROUP_SIZES = (256, 64, 32)
_LOOK_BACK = 4  # tiles read at once, since each read is a trip to the shared cache
_SURVEY_ROUNDS = 8
_SURVEY_GROUPS = 8  # per compute unit
_SKIPPING_BYTES = 8 << 20  # of keys, past which a wait to learn the constant digits costs little
_TICKETS, _TOTALS = 0, 1  # rows of the look-back table
_ALIGNMENT = 256
_POSITIONS = object()


class _Scanned(NamedTuple):
    """`table` holds where each digit of each tile starts."""

    table: Any

    def announce(self, tile: int, count: Any) -> None:
        pass

    def start(self, tile: int, count: Any) -> Any:
        return self.table[group.local_id() * group.count() + tile]


class _LookBack(NamedTuple):
    """Row `first + tile` holds 0, then the tile's counts, then its runs' ends. The top two bits say which."""

    table: Any
    first: int
    totals: int  # the row with the count of each digit over all tiles

    def announce(self, tile: int, count: Any) -> None:
        digit, radix, counted = group.local_id(), 1 << digit_bits(group.size()), _flag(self.table)
        word = count + counted
        if tile == 0:
            total = self.table[self.totals, digit] if digit < radix else self.table.dtype.type(0)
            word += group.scan(total, np.add) - total + counted
        if digit < radix:
            atomic.store(self.table, (self.first + tile, digit), word)

    def start(self, tile: int, count: Any) -> Any:
        digit, counted = group.local_id(), _flag(self.table)
        if tile == 0:
            return (atomic.load(self.table, (self.first, digit)) & counted - 1) - count
        start, row = self.table.dtype.type(0), self.first + tile - 1
        while row >= self.first:
            rows = tuple(max(row - k, self.first) for k in range(_LOOK_BACK))
            for word in tuple(atomic.load(self.table, (each, digit)) for each in rows):
                if word == 0:
                    break
                start += word & counted - 1
                row -= 1
                if word >= 2 * counted:
                    row = -1
                    break
        atomic.store(self.table, (self.first + tile, digit), start + count + 2 * counted)
        return start


def _flag(table: Any) -> Any:
    return table.dtype.type(1) << 8 * table.itemsize - 2


def _count_digits(keys: Any, first: int, rounds: int, shifts: Any, counts: Any) -> None:
    at = first + group.local_id()

    def count(key: Any) -> None:
        for place, shift in enumerate(shifts):
            atomic.add(counts[place], digit_of(key, shift), 1)

    if first + rounds * group.size() <= len(keys):
        for key in tuple(unchecked(keys)[at + k * group.size()] for k in range(rounds)):
            count(key)
    else:
        for position in range(at, len(keys), group.size()):
            count(unchecked(keys)[position])


def _cleared_counts(places: int) -> Any:
    radix = 1 << digit_bits(group.size())
    counts = local_array((places, radix), np.uint32)
    if group.local_id() < radix:
        for place in range(places):
            counts[place, group.local_id()] = 0
    group.barrier()
    return counts


@kernel
def survey(_: int, keys: Any, table: Any) -> None:
    """Count every digit of every key."""
    bits, tile = digit_bits(group.size()), group.size() * _SURVEY_ROUNDS
    shifts = tuple(np.uint32(shift) for shift in range(0, 8 * keys.itemsize, bits))
    counts = _cleared_counts(len(shifts))
    for first in range(group.id() * tile, len(keys), group.count() * tile):
        _count_digits(keys, first, _SURVEY_ROUNDS, shifts, counts)
    group.barrier()
    if group.local_id() < 1 << bits:
        for place in range(len(shifts)):
            atomic.add(unchecked(table), (_TOTALS + place, group.local_id()), counts[place, group.local_id()])


@kernel
def count_tiles(_: int, keys: Any, columns: Any, place: Any, vote: Any, table: Any) -> None:
    rounds = rounds_per_tile(widest_of(keys, columns), len(columns) > 0, vote is not None)
    bits, counts = digit_bits(group.size()), _cleared_counts(1)
    _count_digits(keys, group.id() * group.size() * rounds, rounds, (place * bits,), counts)
    group.barrier()
    if group.local_id() < 1 << bits:
        unchecked(table)[group.local_id() * group.count() + group.id()] = counts[0, group.local_id()]


@kernel
def scanned_pass(_: int, keys: Any, out: Any, columns: Any, place: Any, vote: Any, table: Any) -> None:
    shift = place * digit_bits(group.size())
    distribute(group.id(), keys, out, columns, shift, vote, _Scanned(unchecked(table)))


@kernel
def one_sweep_pass(
    _: int, keys: Any, out: Any, columns: Any, place: Any, vote: Any, table: Any, turn: Any
) -> None:
    """Passes take turns with two sets of rows, and each clears the other's."""
    table, bits, me = unchecked(table), digit_bits(group.size()), group.local_id()
    ticket, turn = local_array(1, table.dtype), within(turn, 0, 2)
    if me == 0:  # numbering tiles as they start means that those waited for are running
        ticket[0] = atomic.add(table, (_TICKETS, within(int(place), 0, 16)), 1)
    group.barrier()
    tile, header = int(ticket[0]), _TOTALS + 8 * keys.itemsize // bits
    if me < 1 << bits:
        table[header + (1 - turn) * group.count() + tile, me] = 0
    carry = _LookBack(table, header + turn * group.count(), _TOTALS + int(place))
    distribute(tile, keys, out, columns, place * bits, vote, carry)


@kernel
def clear(row: int, digit: int, table: Any) -> None:
    table[row, digit] = 0


def _vote_of(device: Device) -> Any:
    has_vote = "matching_lanes(" in DIALECTS[device.driver.target.dialect].helpers
    return (
        matching_lanes if has_vote and device.driver.sub_group_bounds(device.limits) == (TEAM, TEAM) else None
    )


class _RadixSort:
    """The launches and the layout of the scratch. `dtypes` are the keys', then each column's."""

    def __init__(self, n: int, dtypes: tuple[Any, ...], keep_keys: bool, size: int, device: Device) -> None:
        self.n, self.device, self.vote = n, device, _vote_of(device)
        self.positions = np.uint32(0) if n <= 2**32 else np.uint64(0)
        self.moving = [self._dense((n,), self.positions.dtype if d is _POSITIONS else d) for d in dtypes]
        self.results = [self._dense((n,), np.dtype(np.int64) if d is _POSITIONS else d) for d in dtypes]
        self.keep_keys, bits = keep_keys, digit_bits(size)
        self.places = [np.uint32(place) for place in range(8 * dtypes[0].itemsize // bits)]
        widest = max(geometry.dtype.itemsize for geometry in self.moving)
        tile = size * rounds_per_tile(widest, len(dtypes) > 1, self.vote is not None)
        tiles, self.one_sweep = ceil_div(n, tile), device.driver.forward_progress
        self.may_skip = len(self.places) > 1 and n * dtypes[0].itemsize >= _SKIPPING_BYTES
        counter = np.dtype(np.uint32 if n + tile < 2**30 else np.uint64)
        rows = _TOTALS + len(self.places) + 2 * tiles * self.one_sweep
        spares = [*self.moving, *self.moving[:1] * (not keep_keys)] * (len(self.places) > 1)
        counts = self._dense((0 if self.one_sweep else tiles << bits,), counter)
        self.parts = [self._dense((rows, 1 << bits), counter), counts, *spares]
        lengths = (ceil_div(part.span()[1], _ALIGNMENT) * _ALIGNMENT for part in self.parts)
        *self.offsets, self.scratch_bytes = itertools.accumulate(lengths, initial=0)

        def launch(code: Kernel, groups: int) -> Launch:
            return Launch(code.python_function, Groups(groups, size), device)

        # No group may count 2**32 keys.
        groups = min(ceil_div(n, size * _SURVEY_ROUNDS), _SURVEY_GROUPS * device.compute_units + (n >> 31))
        self.clear, self.survey = clear[rows, 1 << bits].on(device), launch(survey, groups)
        self.count = launch(count_tiles, tiles)
        self.distribute = launch(one_sweep_pass if self.one_sweep else scanned_pass, tiles)

    def _dense(self, shape: tuple[int, ...], dtype: DType) -> Geometry:
        return Geometry(dtype, shape, dense_strides(shape, dtype.itemsize), True, self.device)

    def _varying_places(self, keys: Any, table: Array) -> list[Any]:
        if self.one_sweep or self.may_skip:
            self.clear(table)
            self.survey(keys, table)
        if not self.may_skip:
            return self.places
        totals = np.empty((_TOTALS + len(self.places), table.shape[1]), table.dtype)
        self.device.driver.download(totals, table.pointer)
        return list(itertools.compress(self.places, totals[_TOTALS:].max(axis=1) < self.n)) or self.places[:1]

    def _new(self, geometry: Geometry) -> Array:
        pointer, owner = self.device.allocate(self.n * geometry.dtype.itemsize)
        return Array(pointer, geometry, owner)

    def run(self, keys: Any, values: Sequence[Any]) -> tuple[Any, list[Any]]:
        pointer, owner = self.device.allocate(self.scratch_bytes)
        table, counts, *spares = [
            Array(pointer + at, part, owner) for at, part in zip(self.offsets, self.parts)
        ]
        results = [self._new(geometry) for geometry in self.results[not self.keep_keys :]]
        moving = self.moving[not self.keep_keys :]
        borrowed = [Array(each.pointer, geometry, each.owner) for each, geometry in zip(results, moving)]
        last: list[Any] = results if self.keep_keys else [None, *results]
        # Passes write by turns to the results' memory and to the spares. Keys not kept have a second spare.
        targets = spares[len(self.moving) :] + borrowed, spares[: len(self.moving)]
        sources: list[Any] = [keys, *[self.positions if value is None else value for value in values]]
        places = self._varying_places(keys, table)
        for left, place in zip(reversed(range(len(places))), places):
            target = targets[left % 2] if left else last
            columns = tuple(zip(sources[1:], target[1:]))
            if self.one_sweep:
                self.distribute(sources[0], target[0], columns, place, self.vote, table, left % 2)
            else:
                self.count(sources[0], columns, place, self.vote, counts)
                exclusive_scan(counts, out=counts, device=self.device)
                self.distribute(sources[0], target[0], columns, place, self.vote, counts)
            sources = target
        return last[0], last[1:]


_planned = functools.lru_cache(maxsize=64)(_RadixSort)


def radix_sort(
    keys: Any, values: Sequence[Any], keep_keys: bool, device: Device
) -> tuple[Any, list[Any]] | None:
    """New sorted keys, or None, and values. A value of None stands for the keys' positions.

    Gives None if the device's limits leave no room for the kernels.
    """
    # Not None itself, which NumPy takes to equal float64.
    dtypes = keys.dtype, *[_POSITIONS if value is None else value.dtype for value in values]
    for size in _GROUP_SIZES:
        # Only compiling tells which groups a kernel allows. The input is never written.
        with contextlib.suppress(GroupTooLarge):
            return _planned(len(keys), dtypes, keep_keys, size, device).run(keys, values)
    return None
