"""Any OpenCL device, and the route to Intel GPUs."""

import importlib

from ndrange.backends.driver import Driver
from ndrange.core.errors import DeviceError


def drivers() -> list[Driver]:
    try:
        importlib.import_module("pyopencl")
    except ImportError as error:
        raise DeviceError(f"{error}: install ndrange with its [opencl] extra") from None
    from ndrange.backends.opencl.driver import opencl_drivers

    return opencl_drivers()
