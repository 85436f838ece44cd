"""Any OpenCL device, and the route to Intel GPUs."""

import importlib.util

from ndrange.backends.driver import Driver
from ndrange.core.errors import DeviceError


def drivers() -> list[Driver]:
    if importlib.util.find_spec("pyopencl") is None:
        raise DeviceError("pyopencl is missing: install ndrange with its [opencl] extra")
    from ndrange.backends.opencl.driver import opencl_drivers

    return opencl_drivers()
