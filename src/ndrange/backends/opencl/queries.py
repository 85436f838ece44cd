"""What an OpenCL device says of itself."""

import ctypes
import dataclasses

import pyopencl as cl

from ndrange.backends.opencl import api
from ndrange.compiler.printers.dialects import EXPOSED_LOCAL, HIDDEN_COPY, OPENCL, THROUGH_FLOAT64, Dialect
from ndrange.core.limits import Limits

_SUB_GROUP_SIZES_INTEL = 0x4108
_INTEL = 0x8086
# OpenCL has no query for the size of a launch. These hold on every GPU: ids may be 32-bit.
_GROUP_COUNTS, _ITEMS_PER_LAUNCH = (2**31 - 1, 65535, 65535), 2**32 - 1


def is_emulated(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU)


def is_intel_gpu(device: cl.Device) -> bool:
    return device.vendor_id == _INTEL and not is_emulated(device)


def has_shared_virtual_memory(device: cl.Device) -> bool:
    is_recent = not any(each.version.startswith("OpenCL 1.") for each in (device, device.platform))
    return is_recent and bool(device.svm_capabilities & cl.device_svm_capabilities.COARSE_GRAIN_BUFFER)


def _sub_group_sizes(device: cl.Device) -> tuple[int, ...]:
    """Only Intel's extensions list the sizes, without which scratch memory cannot be sized."""
    if not {"cl_intel_subgroups", "cl_intel_required_subgroup_size"} <= set(device.extensions.split()):
        return (1,)
    sizes = (ctypes.c_size_t * 64)()
    api.checked("clGetDeviceInfo", device.int_ptr, _SUB_GROUP_SIZES_INTEL, ctypes.sizeof(sizes), sizes, None)
    return tuple(sorted(size for size in sizes if size.bit_count() == 1)) or (1,)


def limits_of(device: cl.Device) -> Limits:
    x, y, z = device.max_work_item_sizes[:3]
    return Limits(
        max_work_group_size=device.max_work_group_size,
        max_work_item_sizes=(x, y, z),
        max_group_counts=_GROUP_COUNTS,
        max_items_per_launch=_ITEMS_PER_LAUNCH,
        max_parameter_size=device.max_parameter_size,
        local_mem_size=device.local_mem_size,
        sub_group_sizes=_sub_group_sizes(device),
        compute_units=device.max_compute_units,
        memory_size=device.global_mem_size,
        kernel_max_group_size=device.max_work_group_size,
        has_float64="cl_khr_fp64" in device.extensions.split(),
    )


def _rounds_correctly(device: cl.Device) -> bool:
    return bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)


def dialect_of(device: cl.Device, limits: Limits) -> Dialect:
    float32 = THROUGH_FLOAT64 if limits.has_float64 and not _rounds_correctly(device) else {}
    copy = HIDDEN_COPY if is_emulated(device) and "Intel" in device.platform.name else OPENCL.copy
    expose = EXPOSED_LOCAL if "Portable Computing Language" in device.platform.name else ""
    return dataclasses.replace(
        OPENCL, float32=float32, copy=copy, expose_local=expose, buffers=not has_shared_virtual_memory(device)
    )


def options_of(device: cl.Device, optimise: bool) -> list[str]:
    optimise &= device.platform.name != "Oclgrind"  # it cannot interpret all that its optimiser makes
    return [
        *("-cl-std=CL1.2", "-w"),
        *["-cl-fp32-correctly-rounded-divide-sqrt"] * _rounds_correctly(device),
        *["-cl-intel-greater-than-4GB-buffer-required"] * is_intel_gpu(device),
        *["-cl-opt-disable"] * (not optimise),
    ]
