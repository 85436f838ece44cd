"""Write a loop body once in Python; run it at the hardware's limit on CPUs and GPUs."""

import importlib
from typing import TYPE_CHECKING, Any

from ndrange.arrays.array import Array
from ndrange.arrays.constructors import arange, asarray, empty, empty_like, full, to_numpy, zeros, zeros_like
from ndrange.backends.device import Device
from ndrange.backends.registry import device, devices, synchronize, unavailable
from ndrange.core import limits
from ndrange.core.box import Box
from ndrange.core.errors import CompileError, DeviceError, LaunchError
from ndrange.core.space import Groups
from ndrange.kernel.explanation import Explanation
from ndrange.kernel.kernel import Kernel, kernel
from ndrange.kernel.launch import Launch
from ndrange.language import atomic, group, random, subgroup
from ndrange.language.intrinsics import private_array

if TYPE_CHECKING:
    from ndrange.algorithms import *  # noqa: F403
    from ndrange.mesh import *  # noqa: F403

__version__ = "0.1.0"

__all__ = [
    "Array",
    "Box",
    "CompileError",
    "Device",
    "DeviceError",
    "Explanation",
    "Groups",
    "Kernel",
    "Launch",
    "LaunchError",
    "arange",
    "asarray",
    "atomic",
    "device",
    "devices",
    "empty",
    "empty_like",
    "full",
    "group",
    "kernel",
    "limits",
    "private_array",
    "random",
    "subgroup",
    "synchronize",
    "to_numpy",
    "unavailable",
    "zeros",
    "zeros_like",
]

# Imported on first use, to keep `import ndrange` quick.
_DEFERRED = {
    "algorithms": (
        *("map", "reduce", "sum", "min", "max", "argmin", "argmax", "any", "all", "histogram"),
        *(
            "inclusive_scan",
            "exclusive_scan",
            "scan_by_key",
            "reduce_by_key",
            "copy_if",
            "partition",
            "unique",
        ),
        *("sort", "argsort", "sort_by_key", "searchsorted"),
    ),
    "mesh": ("Layout", "Field", "Dirichlet", "Neumann", "write_plotfile", "read_plotfile", "PlotfileError"),
    "backends.debug.races": ("RaceError",),
    "backends.debug.items": ("BarrierError",),
    "kernel.profiling": ("profile",),
}


def __getattr__(name: str) -> Any:
    for module, names in _DEFERRED.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"ndrange.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'ndrange' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *(name for names in _DEFERRED.values() for name in names)])
