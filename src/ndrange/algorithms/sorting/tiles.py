"""One group's share of a radix pass: it orders a tile of keys by one digit, and writes each digit's run.

A team is 32 consecutive items, which rank a contiguous part of the tile. Teams vote where the device's
sub-groups are exactly teams. Elsewhere they meet in local memory, which is right at any sub-group size.
"""

from typing import Any

import numpy as np

from ndrange.algorithms.sorting.order import bits_of, from_bits, greatest, ordinal, unsigned
from ndrange.language import atomic, group
from ndrange.language.intrinsics import convert, private_array, unchecked, within
from ndrange.language.voting import sub_group_barrier

TEAM = 32


def digit_bits(size: int) -> int:
    """A group has an item for each value of a digit."""
    return 8 if size >= 256 else 4


def rounds_per_tile(widest: int, has_values: bool, votes: bool) -> int:
    """Keys that each item holds. Registers and local memory bound it."""
    if not votes:
        return 8 if widest <= 4 else 4
    return 18 if widest > 4 else 30 if has_values else 24


def widest_of(keys: Any, columns: Any) -> int:
    widest: int = keys.itemsize
    for source, _ in columns:
        widest = max(widest, source.itemsize)
    return widest


def digit_of(key: Any, shift: Any) -> Any:
    word = ordinal(key)
    wide = word if word.itemsize == 8 else np.uint32(word)
    radix = 1 << digit_bits(group.size())
    digit = convert(wide >> (shift & 8 * wide.itemsize - 1), np.uint32) & radix - 1
    return within(int(digit), 0, radix)  # so no plan depends on `shift`, and one recording serves every pass


def local_array(shape: Any, dtype: Any) -> Any:
    return unchecked(group.array(shape, dtype))


def _stage_by_vote(held: Any, shift: Any, next_slot: Any, staged: Any, vote: Any) -> Any:
    me = np.uint32(1) << np.uint32(group.local_id()) % TEAM

    def stage(key: Any) -> Any:
        digit = digit_of(key, shift)
        slot, peers = next_slot[digit], vote(np.uint32(digit))
        slot += np.uint32(np.bitwise_count(peers & me - 1))
        sub_group_barrier()
        if peers <= me | me - 1:  # the last of them
            next_slot[digit] = slot + 1
        sub_group_barrier()
        staged[slot] = bits_of(key)
        return slot

    return tuple(stage(key) for key in held)


def _stage_by_meeting(held: Any, shift: Any, next_slot: Any, staged: Any, present: Any) -> Any:
    me = np.uint32(1) << np.uint32(group.local_id()) % TEAM
    keys, slots = (unchecked(private_array(len(held), dtype)) for dtype in (held[0].dtype, np.uint32))
    for k, key in enumerate(held):
        keys[k] = key
    k = 0
    while k < len(held):  # unrolled, its barriers take some compilers many seconds
        key = keys[k]
        digit = digit_of(key, shift)
        atomic.or_(present, digit, me)
        group.barrier()
        peers = present[digit]
        slot = next_slot[digit] + np.uint32(np.bitwise_count(peers & me - 1))
        group.barrier()
        if peers <= me | me - 1:
            present[digit], next_slot[digit] = 0, slot + 1
        staged[slot], slots[k] = bits_of(key), slot
        group.barrier()
        k += 1
    return tuple(slots)


def distribute(tile: int, keys: Any, out: Any, columns: Any, shift: Any, vote: Any, carry: Any) -> None:
    """Move a tile of `keys` to `out`, if there is one, and of each column's source to its target.

    A scalar source stands for the keys' positions, in its type.
    `carry.announce(tile, count)` takes the number of keys with this item's digit, as early as it is known.
    `carry.start(tile, count)` later says where they go.
    """
    size, widest = group.size(), widest_of(keys, columns)
    radix, rounds = 1 << digit_bits(size), rounds_per_tile(widest, len(columns) > 0, vote is not None)
    me = np.uint32(group.local_id())
    team, first = me // TEAM, tile * (size * rounds)
    length = np.uint32(min(len(keys) - first, size * rounds))
    mine, is_full = team * (TEAM * rounds) + me % TEAM, length == size * rounds

    def load(source: Any, padding: Any) -> Any:
        at, left = first + int(mine), np.int32(length) - np.int32(mine)
        if is_full:
            return tuple(unchecked(source)[at + TEAM * k] for k in range(rounds))
        return tuple(unchecked(source)[at + TEAM * k] if TEAM * k < left else padding for k in range(rounds))

    # The padding sorts to the end of the last tile, where nothing is written.
    held = load(keys, greatest(keys.dtype))
    next_slot = local_array((size // TEAM, radix), np.uint32)
    present = local_array((size // TEAM, radix), np.uint32) if vote is None else None
    for k in range((radix + TEAM - 1) // TEAM):
        next_slot[team, me % TEAM % radix + k * TEAM] = 0
        if present is not None:
            present[team, me % TEAM % radix + k * TEAM] = 0
    group.barrier()
    for key in held:
        atomic.add(next_slot[team], digit_of(key, shift), 1)
    group.barrier()

    count = np.uint32(0)
    if me < radix:
        for other in range(size // TEAM):
            count += next_slot[other, me]
    carry.announce(tile, count)
    start = group.scan(count, np.add) - count
    if me < radix:
        slot = start
        for other in range(size // TEAM):
            next_slot[other, me], slot = slot, slot + next_slot[other, me]
    group.barrier()

    staged = local_array(size * rounds, unsigned(widest))
    if present is None:
        slots = _stage_by_vote(held, shift, next_slot[team], staged, vote)
    else:
        slots = _stage_by_meeting(held, shift, next_slot[team], staged, present[team])
    displacement = local_array(radix, carry.table.dtype)
    if me < radix:
        displacement[me] = carry.start(tile, count) - start
    group.barrier()

    def write(target: Any, places: Any, values: Any) -> None:
        if is_full:
            for place, value in zip(places, values):
                unchecked(target)[place] = value
        else:
            for k, (place, value) in enumerate(zip(places, values)):
                if me + size * k < length:
                    unchecked(target)[place] = value

    def unstage(dtype: Any) -> Any:
        return tuple(from_bits(staged[int(me) + size * k], dtype) for k in range(rounds))

    held = unstage(keys.dtype)
    places = tuple(displacement[digit_of(key, shift)] + me + size * k for k, key in enumerate(held))
    if out is not None:
        write(out, places, held)
    for source, target in columns:
        if source.ndim == 0:
            values = tuple(convert(first + int(mine) + TEAM * k, source.dtype) for k in range(rounds))
        else:
            values = load(source, from_bits(np.uint8(0), source.dtype))
        group.barrier()
        for slot, value in zip(slots, values):
            staged[slot] = bits_of(value)
        group.barrier()
        write(target, places, unstage(source.dtype))
