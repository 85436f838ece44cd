"""AMD GPUs: the table of names for `gpu_driver`, and hiprtc. It needs ROCm 6 or later."""

import ctypes
import functools
import os
import subprocess
import sys
from pathlib import Path

from ndrange.backends import rtc
from ndrange.backends.driver import Driver
from ndrange.backends.gpu_api import Api, Vendor
from ndrange.backends.gpu_driver import gpu_drivers
from ndrange.core.cache import cached
from ndrange.core.errors import DeviceError
from ndrange.core.limits import AMD_MI300

SYMBOLS = {
    "init": "hipInit",
    "device_count": "hipGetDeviceCount",
    "device_name": "hipDeviceGetName",
    "device_memory": "hipDeviceTotalMem",
    "device_attribute": "hipDeviceGetAttribute",
    "device_properties": "hipGetDevicePropertiesR0600",
    "retain_context": "hipDevicePrimaryCtxRetain",
    "get_context": "hipCtxGetCurrent",
    "set_context": "hipCtxSetCurrent",
    "synchronize": "hipDeviceSynchronize",
    "default_pool": "hipDeviceGetDefaultMemPool",
    "set_pool_attribute": "hipMemPoolSetAttribute",
    "trim_pool": "hipMemPoolTrimTo",
    "allocate": "hipMallocAsync",
    "free": "hipFreeAsync",
    "allocate_host": "hipHostMalloc",
    "free_host": "hipHostFree",
    "allocate_unpooled": "hipMalloc",
    "free_unpooled": "hipFree",
    "upload": "hipMemcpyHtoDAsync",
    "download": "hipMemcpyDtoHAsync",
    "wait_for_stream": "hipStreamSynchronize",
    "is_capturing": "hipStreamIsCapturing",
    "swap_capture_mode": "hipThreadExchangeStreamCaptureMode",
    "load_module": "hipModuleLoadData",
    "get_function": "hipModuleGetFunction",
    "function_attribute": "hipFuncGetAttribute",
    "launch": "hipModuleLaunchKernel",
    "create_event": "hipEventCreateWithFlags",
    "destroy_event": "hipEventDestroy",
    "record_event": "hipEventRecord",
    "query_event": "hipEventQuery",
    "wait_for_event": "hipEventSynchronize",
    "milliseconds": "hipEventElapsedTime",
    "stream_wait_event": "hipStreamWaitEvent",
    "error_string": "hipDrvGetErrorString",
}
# Values of hipDeviceAttribute_t, and the layout of hipDeviceProp_tR0600.
ATTRIBUTES = {
    **{"max_threads": 56, "group_x": 26, "group_y": 27, "group_z": 28},
    **{"grid_x": 29, "grid_y": 30, "grid_z": 31},
    **{"local_bytes": 74, "sub_group_size": 87, "compute_units": 63},
}
PROPERTIES_BYTES, ARCHITECTURE_OFFSET = 1472, 1160
LAUNCH_END = 3


@functools.cache
def _runtime() -> ctypes.CDLL:
    """The copy that PyTorch or CuPy has loaded, or else the system's."""
    folder = Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib")
    names = [f"libamdhip64.so{version}" for version in (".7", ".6", "")]
    reason = "libamdhip64 is missing: install ROCm 6 or later, and set ROCM_PATH if it is not found"
    for path, mode in (
        *((each, os.RTLD_NOLOAD) for each in names),
        *((str(folder / each), 0) for each in names),
        *((each, 0) for each in names),
    ):
        try:
            return ctypes.CDLL(path, mode)
        except OSError as error:
            if os.path.isabs(path) and os.path.exists(path):
                reason = f"{path} cannot be loaded: {error}"
    raise DeviceError(reason)


@functools.cache
def _address(symbol: str) -> int:
    try:
        return int(ctypes.cast(_runtime()[symbol], ctypes.c_void_p).value or 0)
    except AttributeError:
        raise DeviceError(f"libamdhip64 has no {symbol}: install ROCm 6 or later") from None


def _runtime_folder() -> Path:
    found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the path
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(_address("hipInit")), found)
    return Path(os.fsdecode(found[0] or b"")).parent


def compile_code_object(folder: Path, source: str, architecture: str, optimise: bool = True) -> bytes:
    """With the hiprtc in `folder`, and no GPU.

    It gets a process of its own, since it aborts on an unknown architecture or beside another LLVM.
    """
    path = next((each.resolve() for each in sorted(folder.glob("libhiprtc.so*"))), None)
    if path is None:
        raise DeviceError(f"libhiprtc is missing from {folder}: install ROCm 6 or later")
    options = [f"--offload-arch={architecture}", "-O3" if optimise else "-O0", "-fno-strict-aliasing", "-w"]

    def build() -> bytes:
        command = [sys.executable, "-I", "-S", rtc.__file__, str(path), "hiprtc", "Code", *options]
        done = subprocess.run(command, input=source.encode(), capture_output=True)
        if done.returncode:
            log = done.stderr.decode(errors="replace")[:2000]
            raise DeviceError(f"hiprtc could not compile the kernel for {architecture}:\n{log}")
        return done.stdout

    return cached(("hiprtc", str(path), str(path.stat().st_mtime), *options, source), build)


def _architecture(api: Api, ordinal: int) -> str:
    api.device_properties(properties := ctypes.create_string_buffer(PROPERTIES_BYTES), ordinal)
    return ctypes.string_at(ctypes.addressof(properties) + ARCHITECTURE_OFFSET).decode()


def drivers() -> list[Driver]:
    # HIP has no query for these two limits, which all of AMD's GPUs share.
    limits = AMD_MI300["max_items_per_launch"], AMD_MI300["max_parameter_size"]
    compile = functools.partial(compile_code_object, _runtime_folder())
    return gpu_drivers(
        Vendor("hip", SYMBOLS, _address, ATTRIBUTES, LAUNCH_END, *limits, _architecture, compile)
    )
