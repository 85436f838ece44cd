"""CUDA's and HIP's C interfaces, which differ in little but their names."""

import ctypes
from collections.abc import Callable, Mapping
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass
from typing import Any

from ndrange.core.errors import DeviceError

_P, _N = c_void_p, c_size_t
# The arguments of each call. A POINTER in first place is its result.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "init": (c_uint,),
    "device_count": (POINTER(c_int),),
    "device_name": (c_char_p, c_int, c_int),
    "device_memory": (POINTER(_N), c_int),
    "device_attribute": (POINTER(c_int), c_int, c_int),
    "device_properties": (_P, c_int),  # HIP's alone
    "retain_context": (POINTER(_P), c_int),
    "get_context": (POINTER(_P),),
    "set_context": (_P,),
    "synchronize": (),
    "default_pool": (POINTER(_P), c_int),
    "set_pool_attribute": (_P, c_int, _P),
    "trim_pool": (_P, _N),
    "allocate": (POINTER(_P), _N, _P),
    "free": (_P, _P),
    "allocate_host": (POINTER(_P), _N, c_uint),
    "free_host": (_P,),
    "allocate_unpooled": (POINTER(_P), _N),
    "free_unpooled": (_P,),
    "upload": (_P, _P, _N, _P),
    "download": (_P, _P, _N, _P),
    "wait_for_stream": (_P,),
    "is_capturing": (_P, _P),
    "swap_capture_mode": (_P,),
    "load_module": (POINTER(_P), c_char_p),
    "get_function": (POINTER(_P), _P, c_char_p),
    "function_attribute": (POINTER(c_int), c_int, _P),
    "launch": (_P, *[c_uint] * 7, _P, _P, _P),
    "create_event": (POINTER(_P), c_uint),
    "destroy_event": (_P,),
    "record_event": (_P, _P),
    "query_event": (_P,),
    "wait_for_event": (_P,),
    "milliseconds": (POINTER(c_float), _P, _P),
    "stream_wait_event": (_P, _P, c_uint),
    "error_string": (c_int, _P),
}
OUT_OF_MEMORY, NOT_READY = 2, 600
EVENT_WITH_TIMING, EVENT_WITHOUT_TIMING = 0, 2
CAPTURE_MODE_RELAXED = 2
HOST_PORTABLE_AND_MAPPED = 3
POOL_RELEASE_THRESHOLD = 4
FUNCTION_MAX_THREADS, FUNCTION_SHARED_BYTES = 0, 1


def result_type(name: str) -> Any:
    pointee = getattr(next(iter(SIGNATURES[name]), None), "_type_", None)
    return pointee if isinstance(pointee, type) else None


@dataclass(frozen=True)
class Vendor:
    """The table of names, and the few things that a table cannot say."""

    name: str  # of the back end, and of its C dialect
    symbols: Mapping[str, str]  # by key of SIGNATURES
    resolve: Callable[[str], int]  # the address of a symbol
    attributes: Mapping[str, int]  # device attributes, by the names that `GpuDriver` asks for
    launch_end: int  # closes the `extra` list of a launch
    max_items_per_launch: int
    max_parameter_size: int
    architecture: Callable[["Api", int], str]
    compile: Callable[[str, str, bool], bytes]  # (source, architecture, optimise), through the disk cache


class Api:
    """`api.allocate(nbytes, stream)` calls the vendor's function, raises on failure and gives its result."""

    def __init__(self, vendor: Vendor) -> None:
        self.vendor = vendor

    def address(self, name: str) -> int:
        return self.vendor.resolve(self.vendor.symbols[name])

    def unchecked(self, name: str) -> Any:
        return ctypes.CFUNCTYPE(c_int, *SIGNATURES[name])(self.address(name))

    def failure(self, name: str, code: int) -> Exception:
        text = c_char_p()
        self.unchecked("error_string")(code, byref(text))
        reason = f"{self.vendor.symbols[name]} failed: {(text.value or b'error %d' % code).decode()}"
        return MemoryError(reason) if code == OUT_OF_MEMORY else DeviceError(reason)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function, kind = self.unchecked(name), result_type(name)

        def checked(*args: Any) -> Any:
            result = kind() if kind else None
            if code := function(*args) if result is None else function(result, *args):
                raise self.failure(name, code)
            return None if result is None else result.value or 0

        setattr(self, name, checked)
        return checked
