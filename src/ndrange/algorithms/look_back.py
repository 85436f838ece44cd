"""The carry of a one-pass scan, for devices where a group may wait for an earlier one. Kernel code.

Each tile publishes its total, and later its prefix. A tile looks back to the nearest prefix and folds the
totals after it from left to right. That is how every prefix is made, so the bits never depend on timing.

`status` has a row for each tile and a last one for the ticket. Each word holds 32 bits of a value under
a tag that says which launch and stage wrote it, so readers need no fence and launches need no clearing.
"""

from typing import Any

import numpy as np

from ndrange.algorithms.tuning import LOOK_BACK_WINDOWS
from ndrange.language import atomic, cooperation, group, subgroup
from ndrange.language.aggregates import from_parts, get, parts_of, put
from ndrange.language.intrinsics import convert, unchecked


def words_for(dtypes: tuple[Any, ...]) -> int:
    return sum(1 + (dtype.itemsize == 8) for dtype in dtypes)


def _bits_type(part: Any) -> Any:
    return np.uint64 if part.itemsize == 8 else np.uint32 if part.itemsize == 4 else np.uint16


def _to_words(value: Any) -> tuple[Any, ...]:
    words: tuple[Any, ...] = ()
    for part in parts_of(value):
        bits = part.view(_bits_type(part)) if part.dtype.kind == "f" else convert(part, _bits_type(part))
        words += (np.uint32(bits), np.uint32(bits >> 32)) if part.itemsize == 8 else (np.uint32(bits),)
    return words


def _from_words(like: Any, words: tuple[Any, ...]) -> Any:
    parts: tuple[Any, ...] = ()
    for part in parts_of(like):
        bits = convert(words[0], _bits_type(part))
        if part.itemsize == 8:
            bits, words = bits | np.uint64(words[1]) << 32, words[1:]
        parts += (bits.view(part.dtype) if part.dtype.kind == "f" else convert(bits, part.dtype),)
        words = words[1:]
    return from_parts(like, parts)


def take_ticket(status: Any) -> tuple[int, Any]:
    """This group's tile, and this launch's tag for a total. Earlier tiles belong to running groups."""
    tiles, shared = len(status) - 1, group.array(1, np.uint64)
    if group.local_id() == 0:
        shared[0] = ticket = atomic.add(status, (tiles, 0), 1)
        if int(np.uint32(ticket)) == tiles - 1:  # the upper half counts launches
            atomic.add(status, (tiles, 0), 2**32 - tiles)
    group.barrier()
    return int(np.uint32(shared[0])), np.uint32(shared[0] >> 32) * 2 + 2


def _publish(status: Any, tile: int, value: Any, tag: Any) -> None:
    if subgroup.lane() == 0:
        for k, word in enumerate(_to_words(value)):
            atomic.store(status, (tile, k), np.uint64(tag) << 32 | np.uint64(word))


def _peek(status: Any, tile: int, like: Any, total_tag: Any) -> tuple[Any, Any]:
    """A tile's value, and 0 if that is a total, 1 if it is a prefix, or more if it is not ready."""
    words = tuple(atomic.load(status, (tile, k)) for k in range(len(_to_words(like))))
    tag, is_whole = np.uint32(words[0] >> 32), True
    for word in words[1:]:
        is_whole = is_whole & (np.uint32(word >> 32) == tag)
    return _from_words(like, tuple(np.uint32(word) for word in words)), tag - total_tag if is_whole else 2


def _fold_before(status: Any, tile: int, like: Any, op: Any, tag: Any) -> Any:
    """Each lane watches one tile of a window. Windows that hold only totals are kept, and passed."""
    width, lane = subgroup.present(), subgroup.lane()
    widest = cooperation.sub_group_bounds()[1]
    kept = tuple(unchecked(group.array(LOOK_BACK_WINDOWS * widest, part.dtype)) for part in parts_of(like))
    window = 0
    while True:
        value, stage = _peek(status, max(tile - 1 - window * width - lane, 0), like, tag)
        nearest = subgroup.reduce(np.int32(2 * (width if stage == 0 else lane) + (stage == 1)), min)
        if nearest & 1:
            break
        if nearest == 2 * width and window < LOOK_BACK_WINDOWS:
            put(kept, window * width + lane, value)
            window += 1
    carry = subgroup.take(value, nearest >> 1)
    for source in range(width - 1, -1, -1):
        total = subgroup.take(value, source)
        carry = op(carry, total) if source < nearest >> 1 else carry
    while window > 0:
        window -= 1
        value = get(kept, window * width + lane, like)
        for source in range(width - 1, -1, -1):
            carry = op(carry, subgroup.take(value, source))
    return carry


def publish_total(status: Any, tile: int, tag: Any, total: Any) -> None:
    if subgroup.id() == 0 and tile > 0:
        _publish(unchecked(status), tile, total, tag)


def carry_into(status: Any, tile: int, tag: Any, total: Any, op: Any, init: Any) -> Any:
    """The fold of `init` and all earlier tiles, for every item. With neither, it is any value."""
    status, shared = unchecked(status), tuple(group.array(1, part.dtype) for part in parts_of(total))
    if subgroup.id() == 0:
        if tile == 0:
            carry, prefix = (total, total) if init is None else (init, op(init, total))
        else:
            carry = _fold_before(status, tile, total, op, tag)
            prefix = op(carry, total)
        _publish(status, tile, prefix, tag + 1)
        if subgroup.lane() == 0:
            put(shared, 0, carry)
    group.barrier()
    return get(shared, 0, total)
