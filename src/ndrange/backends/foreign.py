"""Finds the memory of arrays, whichever library made them."""

import ctypes
import os
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ndrange.backends import borrowing, registry
from ndrange.backends.debug.array import DebugArray
from ndrange.backends.device import Device
from ndrange.core.memory import DeviceArray, Geometry, check_dtype, dense_strides

_LEGACY_STREAM = 1  # the interchange protocols' name for the default stream, which drivers call 0
_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_ROCM, _DLPACK_MANAGED = 1, 2, 3, 10, 13
_NOT_PLAIN = ("MaskedArray", "MaskedNDArray", "matrix")
_NEVER_ARRAYS = (int, float, complex, str, tuple, list, type, type(None))


class Located(NamedTuple):
    pointer: int
    geometry: Geometry
    stream: int = 0


class Borrowed(Located):
    """Memory that lasts only as long as `owner`, whose library does not wait for launches before it frees."""

    owner: Any


def _borrowed(owner: Any, pointer: int, geometry: Geometry, stream: int = 0) -> Borrowed:
    located = Borrowed(pointer, geometry, stream)
    located.owner = owner
    return located


class Family(NamedTuple):
    """One library's arrays."""

    locate: Callable[[Any], Located]
    # Cheaply gives the address, and a key that is equal only if everything else that `locate` says is.
    probe: Callable[[Any], tuple[int, Any]] | None = None


def _numpy(array: Any) -> Located:
    cls = type(array)
    if cls is not np.ndarray and any(base.__name__ in _NOT_PLAIN for base in cls.__mro__):
        raise TypeError(
            f"a {cls.__name__} does not index like a plain array: pass np.asarray(a) or a.filled()"
        )
    check_dtype(array.dtype)
    pointer, read_only = array.__array_interface__["data"]
    device = registry.device("debug" if cls is DebugArray else "cpu")
    return Located(pointer, Geometry(array.dtype, array.shape, array.strides, not read_only, device))


def _buffer(buffer: Any) -> Located:
    view = np.asarray(memoryview(buffer))  # while it lasts, the buffer cannot be resized or closed
    return _borrowed(view, *_numpy(view))


def _record(record: np.void) -> Located:
    pointer, geometry, _ = _numpy(np.frombuffer(record, record.dtype).reshape(()))
    return Located(pointer, geometry)


def _cupy_probe(array: Any) -> tuple[int, Any]:
    memory = array.data
    stream = sys.modules["cupy"].cuda.get_current_stream(memory.device_id).ptr
    return memory.ptr, (array.dtype, array.shape, array.strides, memory.device_id, stream)


def _cupy(array: Any) -> Located:
    pointer, (dtype, shape, strides, ordinal, stream) = _cupy_probe(array)
    check_dtype(dtype)
    device = registry.device(f"{'hip' if sys.modules['cupy'].cuda.runtime.is_hip else 'cuda'}:{ordinal}")
    return Located(pointer, Geometry(dtype, shape, strides, True, device), _stream(stream))


def _torch_probe(tensor: Any) -> tuple[int, Any]:
    native, ordinal = sys.modules["torch"]._C, tensor.get_device()
    stream = native._cuda_getCurrentRawStream(ordinal) if ordinal >= 0 else 0 if tensor.is_cpu else None
    is_refused = (tensor.requires_grad and native.is_grad_enabled()) or tensor.is_conj() or tensor.is_neg()
    try:
        return tensor.data_ptr(), (tensor.dtype, tensor.shape, tensor.stride(), ordinal, stream, is_refused)
    except RuntimeError:
        raise TypeError("this tensor has no plain memory: pass a dense one, outside torch.func") from None


def _torch(tensor: Any) -> Located:
    torch, name = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError("this tensor requires gradients, which a kernel would drop: pass tensor.detach()")
    if tensor.is_conj() or tensor.is_neg():
        raise TypeError(
            "this tensor is lazily conjugated or negated: pass tensor.resolve_conj().resolve_neg()"
        )
    if tensor.layout != torch.strided or tensor.device.type not in ("cpu", "cuda") or not hasattr(np, name):
        raise TypeError(f"a {tensor.layout} tensor of {name} on {tensor.device} is not supported")
    pointer, (_, shape, strides, ordinal, stream, _) = _torch_probe(tensor)
    dtype = np.dtype(name)
    device = registry.device("cpu" if ordinal < 0 else f"{'hip' if torch.version.hip else 'cuda'}:{ordinal}")
    geometry = Geometry(
        dtype, tuple(shape), tuple(stride * dtype.itemsize for stride in strides), True, device
    )
    return Located(pointer, geometry, _stream(stream))


def _stream(handle: int | None) -> int:
    return 0 if handle in (None, _LEGACY_STREAM) else int(handle or 0)


def _cuda_interface(array: Any) -> Located:
    from cuda.bindings import driver

    interface, device = array.__cuda_array_interface__, registry.device("cuda")
    if interface.get("mask") is not None:
        raise TypeError("masked arrays are not supported: fill the masked elements first")
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype.kind == "V" and "descr" in interface:
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    check_dtype(dtype)
    pointer, read_only = interface["data"]
    if 0 not in shape:
        query = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        failed, ordinal = driver.cuPointerGetAttribute(query, pointer)
        if failed:
            raise TypeError("its __cuda_array_interface__ gives an address that CUDA does not know")
        device = registry.device(f"cuda:{ordinal}")
    strides = tuple(interface.get("strides") or dense_strides(shape, dtype.itemsize))
    geometry = Geometry(dtype, shape, strides, not read_only, device)
    return _borrowed(array, pointer or 0, geometry, _stream(interface.get("stream")))


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _is_versioned(capsule: Any) -> bool:
    return bool(_capsule_name(capsule) == b"dltensor_versioned")


def dlpack_device_field(capsule: Any) -> Any:
    """The (type, id) pair inside a DLPack capsule, writable."""
    tensor = _capsule_pointer(capsule, _capsule_name(capsule)) + 32 * _is_versioned(capsule)
    return (ctypes.c_int32 * 2).from_address(tensor + 8)


def dlpack_code(device: Device) -> tuple[int, int]:
    backend, _, ordinal = device.name.partition(":")
    codes = {"cuda": _DLPACK_CUDA, "hip": _DLPACK_ROCM}
    if backend not in codes:
        raise BufferError(f"arrays on {device.name} cannot be shared through DLPack: use nd.to_numpy")
    return codes[backend], int(ordinal)


def _dlpack(array: Any) -> Located:
    kind, ordinal = array.__dlpack_device__()
    if kind in (_DLPACK_CPU, _DLPACK_PINNED):
        name, options = "cpu", {}
    elif kind in (_DLPACK_CUDA, _DLPACK_MANAGED):
        name, options = f"cuda:{ordinal}", {"stream": _LEGACY_STREAM}
    elif kind == _DLPACK_ROCM:
        name, options = f"hip:{ordinal}", {"stream": 0}
    else:
        raise TypeError(f"DLPack device type {int(kind)} is not supported")
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # a producer from before version 1
        capsule = array.__dlpack__(**options)
    is_versioned = _is_versioned(capsule)
    # NumPy decodes the capsule as if it were the host's. Nothing reads a device's memory through the result.
    dlpack_device_field(capsule)[:] = _DLPACK_CPU, 0
    try:
        view = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    except (RuntimeError, BufferError) as error:
        raise TypeError(
            f"an array of {getattr(array, 'dtype', 'this type')} is not supported: {error}"
        ) from None
    pointer, geometry, _ = _numpy(view)
    # An older capsule cannot say that it is read-only, which JAX's arrays all are.
    is_jax = type(array).__module__.startswith("jax")
    writable = not is_jax and (geometry.writable or not is_versioned)
    return _borrowed(view, pointer, geometry._replace(writable=writable, device=registry.device(name)))


NUMPY = Family(_numpy)
OWN = Family(
    lambda array: Located(array.pointer, array.geometry), lambda array: (array.pointer, array.geometry)
)
_CUPY = Family(_cupy, _cupy_probe)
_families: dict[type, Family | None] = {}


def family_of(value: Any) -> Family | None:
    cls = type(value)
    if cls not in _families:
        if len(_families) > 1024:
            _families.clear()
        _families[cls] = _classify(value)
    return _families[cls]


def _classify(value: Any) -> Family | None:
    libraries = {cls.__module__.partition(".")[0] + "." + cls.__name__ for cls in type(value).__mro__}
    if isinstance(value, np.ndarray | DeviceArray):
        return NUMPY if isinstance(value, np.ndarray) else OWN
    if isinstance(value, np.generic):
        return Family(_record) if isinstance(value, np.void) else None
    if "cupy.ndarray" in libraries:
        return _CUPY
    if "torch.Tensor" in libraries:
        return Family(_torch, _torch_probe)
    if isinstance(value, _NEVER_ARRAYS):
        return None
    if hasattr(type(value), "__dlpack__"):
        return Family(_dlpack)
    if hasattr(value, "__cuda_array_interface__"):
        return Family(_cuda_interface)
    try:
        memoryview(value).release()
    except TypeError:
        return None
    return Family(_buffer)


def locate(value: Any) -> Located | None:
    """Where an array is, or None if `value` is not one."""
    family = family_of(value)
    return family.locate(value) if family else None


def host_view(value: Any) -> Any:
    """A NumPy array on the memory of any library's host array, or None if `value` is not one."""
    located = locate(value)
    if located is None or not located.geometry.device.driver.on_host:
        return None
    return numpy_at(located.pointer, located.geometry, (value, located))


def numpy_at(pointer: int, geometry: Geometry, owner: Any) -> Any:
    interface = {
        "version": 3,
        "data": (pointer or 16, not geometry.writable),
        "shape": geometry.shape,
        "strides": geometry.strides,
        "typestr": f"|V{geometry.dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(geometry.dtype)


class Loan:
    """Another library's device array in use on ndrange's stream. Its own waits once this is dropped."""

    def __init__(self, array: Any, located: Located) -> None:
        self.array, self.located, self.process = array, located, os.getpid()
        if family_of(array) is _CUPY:  # which destroys a stream with its last reference
            self.stream = sys.modules["cupy"].cuda.get_current_stream(array.data.device_id)
        if located.stream:
            located.geometry.device.driver.order([0], [located.stream])

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        driver, stream = self.located.geometry.device.driver, self.located.stream
        if not is_finalizing() and os.getpid() == self.process:
            driver.order([stream] * bool(stream), [0])
            if isinstance(self.located, Borrowed):
                borrowing.hold(driver, 0, self.located)
