"""`ndrange devices`."""

from collections.abc import Callable, Iterable
from typing import Any

from rich.console import Console
from rich.table import Table

import ndrange as nd


def _count(number: int) -> str:
    """Large limits are nearly all powers of two, or one less, and read better so."""
    if number >= 2**24:
        if number.bit_count() == 1:
            return f"2^{number.bit_length() - 1}"
        if (number + 1).bit_count() == 1:
            return f"2^{number.bit_length()}-1"
    return f"{number:,}"


def _per_axis(numbers: Iterable[int]) -> str:
    return " x ".join(map(_count, numbers))


def size_text(size: int) -> str:
    if size >= 2**50:
        return f"{_count(size)} B"
    for unit, name in ((2**30, "GiB"), (2**20, "MiB")):
        if size >= unit:
            return f"{size / unit:,.1f} {name}"
    return f"{size:,} B"


# Each limit goes under the name of its attribute, so that the table says what to type.
LIMITS: dict[str, Callable[[Any], str]] = {
    "compute_units": lambda device: _count(device.compute_units),
    "memory_size": lambda device: size_text(device.memory_size),
    "local_mem_size": lambda device: size_text(device.local_mem_size),
    "max_parameter_size": lambda device: size_text(device.max_parameter_size),
    "max_work_group_size": lambda device: _count(device.max_work_group_size),
    "max_work_item_sizes(3)": lambda device: _per_axis(device.max_work_item_sizes(3)),
    "max_group_counts(3)": lambda device: _per_axis(device.max_group_counts(3)),
    "max_items_per_launch": lambda device: _count(device.max_items_per_launch),
    "sub_group_sizes": lambda device: ", ".join(map(str, device.sub_group_sizes)),
    "has_float64": lambda device: str(device.has_float64),
}


def devices() -> None:
    """List each device with its limits, and say why any back end is unavailable."""
    console = Console(markup=False, highlight=False)  # reasons hold brackets, as in ndrange[cuda]
    for device in nd.devices():
        table = Table(device.name, device.description)
        for name, describe in LIMITS.items():
            table.add_row(name, describe(device))
        console.print(table)
    for backend, reason in nd.unavailable().items():
        console.print(f"{backend} is unavailable: {reason}", soft_wrap=True)
