"""A device's limits, as data."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    """Per-axis limits are in the driver's order (x, y, z), where x is the fastest axis."""

    max_work_group_size: int
    max_work_item_sizes: tuple[int, int, int]
    max_group_counts: tuple[int, int, int]
    max_items_per_launch: int
    max_parameter_size: int
    local_mem_size: int
    sub_group_sizes: tuple[int, ...]
    compute_units: int
    memory_size: int
    kernel_max_group_size: int  # caps what any compiled kernel reports
    has_float64: bool = True


def in_user_order(native: tuple[int, int, int], ndim: int) -> tuple[int, ...]:
    """The first `ndim` native limits, reversed, since the user's last axis is the fastest."""
    if not 1 <= ndim <= 3:
        raise ValueError(f"groups have 1 to 3 axes, not {ndim}")
    return native[:ndim][::-1]
