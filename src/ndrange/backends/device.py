"""A device as users see it: a driver under a set of limits."""

import dataclasses
import math
import operator
from collections.abc import Iterable
from typing import Any

from ndrange.backends import borrowing
from ndrange.backends.driver import Binary, Dispatch, Driver
from ndrange.core.errors import DeviceError
from ndrange.core.limits import Limits, in_user_order

_LEAST = {"local_mem_size": 0, "max_parameter_size": 8}  # a staged launch passes one pointer


def _limit(name: str, doc: str) -> Any:
    return property(lambda device: getattr(device.limits, name), doc=doc)


class Device:
    """Get one from `nd.device` or `nd.devices`."""

    max_work_group_size: int = _limit("max_work_group_size", "Items in one group. A kernel may allow fewer.")
    max_items_per_launch: int = _limit(
        "max_items_per_launch", "A larger space is split into several launches."
    )
    max_parameter_size: int = _limit("max_parameter_size", "Bytes of arguments past which they are staged.")
    local_mem_size: int = _limit("local_mem_size", "Bytes that one group can share.")
    compute_units: int = _limit("compute_units", "Multiprocessors, or CPU threads.")
    memory_size: int = _limit("memory_size", "Bytes.")
    has_float64: bool = _limit("has_float64", "Without it, a kernel that needs float64 is refused.")

    def __init__(self, driver: Driver, limits: Limits | None = None) -> None:
        self.driver = driver
        self.limits = limits or driver.limits
        self.is_restricted = self.limits != driver.limits
        self.name = driver.name
        self.kind = driver.kind
        self.description = driver.description
        self._hash = hash((driver, self.limits))

    @property
    def sub_group_sizes(self) -> tuple[int, ...]:
        """The sizes that a kernel may find. On OpenCL, a limit on a group's rows can cut sub-groups short."""
        sizes = self.limits.sub_group_sizes
        if self.driver.sub_group_bounds(self.limits)[0] < min(self.driver.limits.sub_group_sizes[0], *sizes):
            return tuple(1 << bit for bit in range(max(sizes).bit_length()))
        return sizes

    def max_work_item_sizes(self, ndim: int) -> tuple[int, ...]:
        """The limit on each axis of one group, last axis fastest."""
        return in_user_order(self.limits.max_work_item_sizes, ndim)

    def max_group_counts(self, ndim: int) -> tuple[int, ...]:
        """The limit on groups along each axis of one launch, last axis fastest."""
        return in_user_order(self.limits.max_group_counts, ndim)

    def restricted(self, **limits: Any) -> "Device":
        """The same hardware and memory under tighter limits, enforced as a driver would.

        Per-axis limits are in the user's order, last axis fastest. A limit that is looser than the
        device's own leaves that in force.
        """
        changes = {name: self._tightened(name, value) for name, value in limits.items()}
        return Device(self.driver, dataclasses.replace(self.limits, **changes))

    def _tightened(self, name: str, value: Any) -> Any:
        if name not in Limits.__slots__:
            raise TypeError(f"{name!r} is not a limit; the limits are {', '.join(Limits.__slots__)}")
        current = getattr(self.limits, name)
        if name == "has_float64":
            if not value and self.driver.target.dialect != "opencl":
                raise ValueError(f"has_float64=False is for OpenCL devices, and {self.name} is not one")
            return current and bool(value)
        may_be_many = isinstance(current, tuple)
        is_many = may_be_many and isinstance(value, Iterable)
        try:
            wanted = tuple(map(operator.index, value if is_many else [value]))
        except TypeError:
            raise TypeError(
                f"{name} takes {'integers' if may_be_many else 'an integer'}, not {value!r}"
            ) from None
        if min(wanted, default=0) < _LEAST.get(name, 1):
            raise ValueError(f"{name}={value!r} leaves no room for any launch")
        if name == "sub_group_sizes":
            return self.driver.narrowed_sub_groups(tuple(sorted(set(wanted))))
        if not may_be_many:
            return min(current, *wanted)
        if len(wanted) > 3:
            raise ValueError(f"{name} has 1 to 3 axes, not {len(wanted)}")
        return tuple(map(min, current, wanted[::-1] + current[len(wanted) :] if is_many else wanted * 3))

    def synchronize(self) -> None:
        """Wait for the device's work, and raise the first error that a kernel met."""
        self.driver.wait()
        borrowing.release_finished()
        self.driver.deliver()

    def allocate(self, nbytes: int) -> tuple[int, Any]:
        if nbytes > self.memory_size:
            raise MemoryError(
                f"{self.name} is out of memory: {nbytes} bytes were asked for, and it has {self.memory_size}"
            )
        return self.driver.allocate(nbytes)

    def kernel_limit(self, binary: Binary) -> int:
        """The largest group that a compiled kernel can run here."""
        return min(binary.max_group_size, self.limits.kernel_max_group_size, self.limits.max_work_group_size)

    def launch(self, dispatch: Dispatch, block: bytes) -> None:
        """Refuses what a driver with these limits would, whatever the planner believed."""
        limits, threads = self.limits, math.prod(dispatch.group_size)
        for what, value, limit in (
            ("bytes of parameters", 8 if dispatch.staged else len(block), limits.max_parameter_size),
            ("items in a group", threads, self.kernel_limit(dispatch.binary)),
            ("items in a launch", threads * math.prod(dispatch.groups), limits.max_items_per_launch),
            ("bytes of local memory", dispatch.binary.local_bytes, limits.local_mem_size),
            *zip(["items along an axis of a group"] * 3, dispatch.group_size, limits.max_work_item_sizes),
            *zip(["groups along an axis"] * 3, dispatch.groups, limits.max_group_counts),
        ):
            if value > limit:
                raise DeviceError(f"{self.name} refused a launch with {value} {what}: its limit is {limit}")
        self.driver.launch(dispatch, block)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.driver is other.driver and self.limits == other.limits

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process finds its own device of this name, and applies the same restrictions."""
        mine, whole = dataclasses.asdict(self.limits), dataclasses.asdict(self.driver.limits)
        return _restored, (self.name, {name: value for name, value in mine.items() if value != whole[name]})

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{'restricted ' * self.is_restricted}device {self.name}: {self.description}>"


def _restored(name: str, changes: dict[str, Any]) -> Device:
    from ndrange.backends import registry

    whole = registry.device(name)
    return Device(whole.driver, dataclasses.replace(whole.limits, **changes)) if changes else whole
