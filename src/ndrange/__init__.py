"""Write a loop body once in Python; run it at the hardware's limit on CPUs and GPUs."""

from ndrange.arrays.array import Array
from ndrange.arrays.constructors import arange, asarray, empty, empty_like, full, to_numpy, zeros, zeros_like
from ndrange.backends.device import Device
from ndrange.backends.registry import device, devices, synchronize, unavailable
from ndrange.core.box import Box
from ndrange.core.errors import CompileError, DeviceError, LaunchError
from ndrange.kernel.explanation import Explanation
from ndrange.kernel.kernel import Kernel, kernel
from ndrange.kernel.launch import Launch
from ndrange.language import atomic, random
from ndrange.language.intrinsics import private_array

__version__ = "0.1.0"

__all__ = [
    "Array",
    "Box",
    "CompileError",
    "Device",
    "DeviceError",
    "Explanation",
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
    "kernel",
    "private_array",
    "random",
    "synchronize",
    "to_numpy",
    "unavailable",
    "zeros",
    "zeros_like",
]
