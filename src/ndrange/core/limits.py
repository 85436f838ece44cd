"""A device's limits, as data."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any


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


def _named(**limits: Any) -> Mapping[str, Any]:
    return MappingProxyType(limits)


# For `device.restricted(**INTEL_PVC)` and so on, so their per-axis limits are in the user's order.
INTEL_PVC = _named(
    max_work_group_size=1024,
    kernel_max_group_size=512,  # what a kernel that needs many registers is allowed
    max_work_item_sizes=(1024, 1024, 1024),
    max_items_per_launch=2**32 - 1,
    max_parameter_size=2048,
    local_mem_size=128 << 10,
    sub_group_sizes=(16, 32),
)
AMD_MI300 = _named(
    max_work_group_size=1024,
    max_work_item_sizes=(1024, 1024, 1024),
    max_group_counts=(65535, 65535, 2**31 - 1),
    max_items_per_launch=2**32 - 1,
    max_parameter_size=4096,
    local_mem_size=64 << 10,
    sub_group_sizes=(64,),
)
NVIDIA = _named(
    max_work_group_size=1024,
    max_work_item_sizes=(64, 1024, 1024),
    max_group_counts=(65535, 65535, 2**31 - 1),
    max_parameter_size=32764,
    local_mem_size=48 << 10,
    sub_group_sizes=(32,),
)
