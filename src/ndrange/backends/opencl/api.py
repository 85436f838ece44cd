"""The calls that pyopencl lacks, or that take plain addresses, from the loader that it is linked with."""

import ctypes
import functools
from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import pyopencl as cl

from ndrange.core.errors import DeviceError

_P, _N = c_void_p, c_size_t
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "clGetDeviceInfo": (c_int, _P, c_uint, _N, _P, _P),
    "clSVMAlloc": (_P, _P, c_uint64, _N, c_uint),
    "clSVMFree": (None, _P, _P),
    "clEnqueueSVMMemcpy": (c_int, _P, c_uint, _P, _P, _N, c_uint, _P, _P),
    "clSetKernelExecInfo": (c_int, _P, c_uint, _N, _P),
}
_OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)

_loader = ctypes.CDLL(cl._cl.__file__)


@functools.cache
def address(name: str) -> int:
    return int(ctypes.cast(_loader[name], c_void_p).value or 0)


@functools.cache
def function(name: str) -> Any:
    return ctypes.CFUNCTYPE(*_SIGNATURES[name])(address(name))


def failure(what: str, code: int) -> Exception:
    name = next((name for name, value in vars(cl.status_code).items() if value == code), f"error {code}")
    reason = f"{what} failed: {name}"
    return MemoryError(reason) if code in _OUT_OF_MEMORY else DeviceError(reason)


def checked(name: str, *args: Any) -> None:
    if code := function(name)(*args):
        raise failure(name, code)
