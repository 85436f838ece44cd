"""New arrays on any device."""

import math
from typing import Any

from ndrange.backends.device import Device
from ndrange.core.memory import DeviceArray, DType, Geometry, dense_strides


def new_array(shape: tuple[int, ...], dtype: DType, device: Device, fortran: bool = False) -> Any:
    """Uninitialised and contiguous: a NumPy array on the host, else an nd.Array."""
    if device.driver.on_host:
        array_type = device.driver.array_type
        return array_type(shape, dtype, order="F") if fortran else array_type(shape, dtype)
    pointer, owner = device.allocate(math.prod(shape) * dtype.itemsize)
    geometry = Geometry(dtype, shape, dense_strides(shape, dtype.itemsize, fortran), True, device)
    return DeviceArray.public_type(pointer, geometry, owner)
