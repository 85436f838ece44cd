"""A stable radix sort, least significant digit first, for devices with work-groups.

Where groups may wait for each other, a pass is one launch whose tiles look back at earlier ones. Elsewhere
a pass counts each tile's digits, scans the counts, and then distributes.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndrange.algorithms.scans import exclusive_scan
from ndrange.algorithms.sorting.tiles import (
    digit_bits,
    digit_of,
    distribute,
    local_array,
    rounds_per_tile,
    widest_of,
)
from ndrange.arrays import elementwise
from ndrange.backends.allocation import new_array
from ndrange.backends.device import Device
from ndrange.compiler.printers.dialects import DIALECTS
from ndrange.core.space import Groups
from ndrange.kernel.kernel import Kernel, kernel
from ndrange.kernel.launch import Launch
from ndrange.language import atomic, group
from ndrange.language.intrinsics import unchecked
from ndrange.language.voting import matching_lanes
from ndrange.planning.splitting import ceil_div

GROUP_SIZES = (256, 64, 32)
_LOOK_BACK = 4  # tiles read at once, since each read is a trip to the shared cache
_SURVEY_ROUNDS = 8
_SURVEY_GROUPS = 8  # per compute unit
_SKIPPING_BYTES = 8 << 20  # of keys, past which a wait to learn the constant digits costs little
_TICKETS, _TOTALS = 0, 1  # rows of the look-back table
_INT64, _UINT32, _UINT64 = np.dtype(np.int64), np.dtype(np.uint32), np.dtype(np.uint64)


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
            total = self.table[self.totals, digit] if digit < radix else counted ^ counted
            word += group.scan(total, np.add) - total + counted
        if digit < radix:
            atomic.store(self.table, (self.first + tile, digit), word)

    def start(self, tile: int, count: Any) -> Any:
        digit, counted = group.local_id(), _flag(self.table)
        if tile == 0:
            return (atomic.load(self.table, (self.first, digit)) & counted - 1) - count
        start, row = counted ^ counted, self.first + tile - 1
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
    ticket = local_array(1, table.dtype)
    if me == 0:  # numbering tiles as they start means that those waited for are running
        ticket[0] = atomic.add(table, (_TICKETS, place), 1)
    group.barrier()
    tile, header = int(ticket[0]), _TOTALS + 8 * keys.itemsize // bits
    if me < 1 << bits:
        table[header + (1 - int(turn)) * group.count() + tile, me] = 0
    carry = _LookBack(table, header + int(turn) * group.count(), _TOTALS + int(place))
    distribute(tile, keys, out, columns, place * bits, vote, carry)


@functools.lru_cache(maxsize=256)
def _launch(code: Kernel, groups: int, size: int, device: Device) -> Launch:
    return code[Groups(groups, size)].on(device)


@functools.cache
def _vote(device: Device) -> Any:
    dialect = DIALECTS[device.driver.target.dialect]
    has_vote = "matching_lanes(" in dialect.helpers and device.driver.sub_group_bounds(device.limits) == (
        32,
        32,
    )
    return matching_lanes if has_vote else None


def _reused(spare: Any, n: int, dtype: Any, device: Device) -> Any:
    if dtype is None:
        return None
    return spare if spare is not None and spare.dtype == dtype else new_array((n,), dtype, device)


def radix_sort(
    keys: Any, values: Sequence[Any], keep_keys: bool, size: int, device: Device
) -> tuple[Any, list[Any]]:
    """New sorted keys, or None, and values. A value of None stands for the keys' positions.

    Raises GroupTooLarge if the compiled kernels cannot run in groups of `size`.
    """
    n, bits, vote = len(keys), digit_bits(size), _vote(device)
    positions = np.uint32(0) if n <= 2**32 else np.uint64(0)
    current = [keys, *(positions if value is None else value for value in values)]
    tile = size * rounds_per_tile(max(each.itemsize for each in current), bool(values), vote is not None)
    tiles, places = ceil_div(n, tile), list(range(8 * keys.itemsize // bits))
    one_sweep, may_skip = device.driver.forward_progress, keys.nbytes >= _SKIPPING_BYTES and len(places) > 1
    counter = _UINT32 if n + tile < 2**30 else _UINT64
    if one_sweep or may_skip:
        table = new_array((_TOTALS + len(places) + 2 * tiles * one_sweep, 1 << bits), counter, device)
        elementwise.fill[table.shape].on(device)(target=table, value=counter.type(0))
        # No group may count 2**32 keys.
        groups = min(ceil_div(n, size * _SURVEY_ROUNDS), _SURVEY_GROUPS * device.compute_units + (n >> 31))
        _launch(survey, groups, size, device)(keys, table)
    if may_skip:
        totals = np.empty((_TOTALS + len(places), 1 << bits), counter)
        device.driver.download(totals, table.pointer)
        places = [place for place in places if totals[_TOTALS + place].max() < n] or [0]
    if not one_sweep:
        table = new_array((tiles << bits,), counter, device)

    spare: list[Any] = [None] * len(current)
    for turn, place in enumerate(places):
        dtypes = [each.dtype for each in current]
        if place == places[-1]:
            dtypes = [keys.dtype if keep_keys else None, *(_INT64 if v is None else v.dtype for v in values)]
        targets = [_reused(old, n, dtype, device) for old, dtype in zip(spare, dtypes)]
        columns = tuple(zip(current[1:], targets[1:]))
        if one_sweep:
            _launch(one_sweep_pass, tiles, size, device)(
                current[0], targets[0], columns, np.uint32(place), vote, table, np.uint32(turn % 2)
            )
        else:
            _launch(count_tiles, tiles, size, device)(current[0], columns, np.uint32(place), vote, table)
            exclusive_scan(table, out=table, device=device)
            _launch(scanned_pass, tiles, size, device)(
                current[0], targets[0], columns, np.uint32(place), vote, table
            )
        spare, current = current if turn else spare, targets
    return current[0], current[1:]
