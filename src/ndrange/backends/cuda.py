"""NVIDIA GPUs: the table of names for `gpu_driver`, and NVRTC."""

import ctypes
import functools
import importlib.util

from ndrange.backends.driver import Driver
from ndrange.backends.gpu_api import Api, Vendor
from ndrange.backends.gpu_driver import gpu_drivers
from ndrange.backends.rtc import Rejected, runtime_compile
from ndrange.core.cache import cached
from ndrange.core.errors import DeviceError
from ndrange.core.limits import NVIDIA

_INSTALL = "install ndrange with its [cuda] extra"
_API_VERSION = 12010  # picks the signature of each entry point; also the first with 32 KB of parameters

SYMBOLS = {
    "init": "cuInit",
    "device_count": "cuDeviceGetCount",
    "device_name": "cuDeviceGetName",
    "device_memory": "cuDeviceTotalMem",
    "device_attribute": "cuDeviceGetAttribute",
    "retain_context": "cuDevicePrimaryCtxRetain",
    "get_context": "cuCtxGetCurrent",
    "set_context": "cuCtxSetCurrent",
    "synchronize": "cuCtxSynchronize",
    "default_pool": "cuDeviceGetDefaultMemPool",
    "set_pool_attribute": "cuMemPoolSetAttribute",
    "trim_pool": "cuMemPoolTrimTo",
    "allocate": "cuMemAllocAsync",
    "free": "cuMemFreeAsync",
    "allocate_host": "cuMemHostAlloc",
    "free_host": "cuMemFreeHost",
    "allocate_unpooled": "cuMemAlloc",
    "free_unpooled": "cuMemFree",
    "upload": "cuMemcpyHtoDAsync",
    "download": "cuMemcpyDtoHAsync",
    "wait_for_stream": "cuStreamSynchronize",
    "is_capturing": "cuStreamIsCapturing",
    "swap_capture_mode": "cuThreadExchangeStreamCaptureMode",
    "load_module": "cuModuleLoadData",
    "get_function": "cuModuleGetFunction",
    "function_attribute": "cuFuncGetAttribute",
    "launch": "cuLaunchKernel",
    "create_event": "cuEventCreate",
    "destroy_event": "cuEventDestroy",
    "record_event": "cuEventRecord",
    "query_event": "cuEventQuery",
    "wait_for_event": "cuEventSynchronize",
    "milliseconds": "cuEventElapsedTime",
    "stream_wait_event": "cuStreamWaitEvent",
    "error_string": "cuGetErrorString",
}
_ATTRIBUTES = {
    "max_threads": "MAX_THREADS_PER_BLOCK",
    **{f"group_{axis}": f"MAX_BLOCK_DIM_{axis.upper()}" for axis in "xyz"},
    **{f"grid_{axis}": f"MAX_GRID_DIM_{axis.upper()}" for axis in "xyz"},
    "local_bytes": "MAX_SHARED_MEMORY_PER_BLOCK",
    "sub_group_size": "WARP_SIZE",
    "compute_units": "MULTIPROCESSOR_COUNT",
    "major": "COMPUTE_CAPABILITY_MAJOR",
    "minor": "COMPUTE_CAPABILITY_MINOR",
}


@functools.cache
def _nvrtc() -> tuple[ctypes.CDLL, str]:
    from cuda import pathfinder

    try:
        path = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
    except pathfinder.DynamicLibNotFoundError:
        raise DeviceError(f"NVRTC is missing: {_INSTALL}") from None
    library, major, minor = ctypes.CDLL(path), ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return library, f"{major.value}.{minor.value}"


def compile_cubin(source: str, architecture: str, optimise: bool = True) -> bytes:
    """Needs no driver."""
    library, version = _nvrtc()
    options = [f"-arch={architecture}", "--minimal", "-w", "-lineinfo" if optimise else "-G"]
    try:
        return cached(
            ("nvrtc", version, *options, source),
            lambda: runtime_compile(library, "nvrtc", "CUBIN", source, options),
        )
    except Rejected as log:
        raise DeviceError(f"NVRTC could not compile the kernel for {architecture}:\n{log}") from None


def _architecture(api: Api, ordinal: int) -> str:
    return "sm_" + "".join(
        str(api.device_attribute(api.vendor.attributes[part], ordinal)) for part in ("major", "minor")
    )


def drivers() -> list[Driver]:
    if importlib.util.find_spec("cuda") is None or importlib.util.find_spec("cuda.bindings") is None:
        raise DeviceError(f"cuda-bindings is missing: {_INSTALL}")
    from cuda.bindings import driver

    @functools.cache
    def resolve(symbol: str) -> int:
        try:
            status, address, _ = driver.cuGetProcAddress(symbol.encode(), _API_VERSION, 0)
        except RuntimeError:
            raise DeviceError("no NVIDIA driver was found: install one for CUDA 13 or later") from None
        if status or not address:
            raise DeviceError(f"the NVIDIA driver has no {symbol}: install one for CUDA 13 or later")
        return int(address)

    attributes = {
        key: int(getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"))
        for key, name in _ATTRIBUTES.items()
    }
    parameter_bytes = NVIDIA["max_parameter_size"]  # it has no query, and holds for all that CUDA 13 supports
    return gpu_drivers(
        Vendor("cuda", SYMBOLS, resolve, attributes, 0, 2**62, parameter_bytes, _architecture, compile_cubin)
    )
