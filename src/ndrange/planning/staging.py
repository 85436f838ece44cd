"""Whether a parameter block goes with its launch, or through device memory."""

from typing import NamedTuple

from ndrange.core.limits import Limits

_MIN_TABLE_BYTES = 256


class Passing(NamedTuple):
    staged: bool
    table_bytes: int  # the room that the kernel declares for tables; 0 when staged, as any size then fits


def plan_passing(word_bytes: int, table_bytes: int, limits: Limits, indexable: bool = True) -> Passing:
    """`indexable` says whether the device can index a table where it lies among the parameters."""
    room = (limits.max_parameter_size - word_bytes) // 8 * 8
    if table_bytes > room or (table_bytes and not indexable):
        return Passing(True, 0)
    # Powers of two, so that a table may grow without a new kernel each time.
    return Passing(
        False, table_bytes and min(room, max(1 << (table_bytes - 1).bit_length(), _MIN_TABLE_BYTES))
    )
