"""What planning decides for one launch."""

from typing import Any, NamedTuple

from ndrange.compiler.passes.lower import MAX_DISPLACEMENT
from ndrange.core.box import Box

MAX_32_BIT = 2**31 - 16 * MAX_DISPLACEMENT  # bytes or threads that 32-bit arithmetic can count
STACK_BYTES = 1 << 20  # for the private arrays of all the items that one CPU thread holds at once


class Plan(NamedTuple):
    schedule: Any  # hashable, with `build`; launches with equal schedules share their code
    values: dict[Any, int]  # the schedule's parameters
    threads: int  # GPU threads, or CPU tiles
    items_per_thread: int
    index_bits: int = 64
    workers: int = 0  # CPU threads to use; 0 is the caller's, without releasing the GIL
    group_size: int = 1  # the most GPU threads to a group, unless the schedule has a shape of its own


def box_values(box: Box, interior: Box) -> dict[Any, int]:
    values = {}
    for name, corner in (
        ("lo", box.lo),
        ("hi", box.hi),
        ("inner_lo", interior.lo),
        ("inner_hi", interior.hi),
    ):
        for axis, value in enumerate(corner):
            values[name, axis] = value
    return values
