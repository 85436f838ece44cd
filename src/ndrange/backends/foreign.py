"""Finds the memory of arrays, whichever library made them."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ndrange.backends import registry
from ndrange.backends.device import Device
from ndrange.core.memory import DeviceArray, Geometry, check_dtype, dense_strides

_LEGACY_STREAM = 1  # the interchange protocols' name for the default stream, which drivers call 0
_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_ROCM = 1, 2, 3, 10
_NEVER_ARRAYS = (int, float, complex, str, bytes, tuple, list, type, type(None))


class Located(NamedTuple):
    pointer: int
    geometry: Geometry
    stream: int = 0


class Family(NamedTuple):
    """One library's arrays."""

    locate: Callable[[Any], Located]
    # Cheaply gives the address, and a key that is equal only if everything else that `locate` says is.
    probe: Callable[[Any], tuple[int, Any]] | None = None


def _numpy(array: Any) -> Located:
    if type(array) is not np.ndarray and type(array).__name__ in ("MaskedArray", "matrix"):
        raise TypeError(
            f"a {type(array).__name__} does not index like a plain array: pass np.asarray(a) or a.filled()"
        )
    check_dtype(array.dtype)
    pointer, read_only = array.__array_interface__["data"]
    return Located(
        pointer, Geometry(array.dtype, array.shape, array.strides, not read_only, registry.device("cpu"))
    )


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
    ordinal = tensor.get_device()
    stream = sys.modules["torch"]._C._cuda_getCurrentRawStream(ordinal) if ordinal >= 0 else 0
    is_plain = not (tensor.requires_grad or tensor.is_conj() or tensor.is_neg())
    return tensor.data_ptr(), (tensor.dtype, tensor.shape, tensor.stride(), ordinal, stream, is_plain)


def _torch(tensor: Any) -> Located:
    torch, name = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError("this tensor requires gradients, which a kernel would drop: pass tensor.detach()")
    if tensor.is_conj() or tensor.is_neg():
        raise TypeError(
            "this tensor is lazily conjugated or negated: pass tensor.resolve_conj().resolve_neg()"
        )
    if (
        tensor.layout != torch.strided
        or tensor.device.type not in ("cpu", "cuda")
        or name not in np.sctypeDict
    ):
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
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("masked arrays are not supported: fill the masked elements first")
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    check_dtype(dtype)
    pointer, read_only = interface["data"]
    strides = tuple(interface.get("strides") or dense_strides(shape, dtype.itemsize))
    geometry = Geometry(dtype, shape, strides, not read_only, registry.device("cuda"))
    return Located(pointer or 0, geometry, _stream(interface.get("stream")))


def dlpack_device_field(capsule: Any) -> Any:
    """The (type, id) pair inside a DLPack capsule, writable."""
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(
        capsule
    )
    get = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    tensor = get(capsule, name) + (32 if name == b"dltensor_versioned" else 0)
    return (ctypes.c_int32 * 2).from_address(tensor + 8)


def dlpack_code(device: Device) -> tuple[int, int]:
    backend, _, ordinal = device.name.partition(":")
    codes = {"cuda": _DLPACK_CUDA, "hip": _DLPACK_ROCM}
    if backend not in codes:
        raise BufferError(f"arrays on {device.name} cannot be shared through DLPack: use nd.to_numpy")
    return codes[backend], int(ordinal)


class _Relabelled:
    """Shows NumPy a device's tensor as if it were the host's, so that NumPy decodes it. Nothing reads it."""

    def __init__(self, array: Any, stream: int) -> None:
        self.array, self.stream = array, stream

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.array.__dlpack__(**(options | {"stream": self.stream}))
        dlpack_device_field(capsule)[:] = _DLPACK_CPU, 0
        return capsule


def _dlpack(array: Any) -> Located:
    kind, ordinal = array.__dlpack_device__()
    if kind in (_DLPACK_CPU, _DLPACK_PINNED):
        return _numpy(np.from_dlpack(array))
    if kind not in (_DLPACK_CUDA, _DLPACK_ROCM):
        raise TypeError(f"DLPack device type {int(kind)} is not supported")
    pointer, geometry, _ = _numpy(
        np.from_dlpack(_Relabelled(array, _LEGACY_STREAM if kind == _DLPACK_CUDA else 0))
    )
    return Located(
        pointer,
        geometry._replace(device=registry.device(f"{'cuda' if kind == _DLPACK_CUDA else 'hip'}:{ordinal}")),
    )


NUMPY = Family(_numpy)
OWN = Family(
    lambda array: Located(array.pointer, array.geometry), lambda array: (array.pointer, array.geometry)
)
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
        return Family(_cupy, _cupy_probe)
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
    return Family(lambda buffer: _numpy(np.asarray(memoryview(buffer))))


def locate(value: Any) -> Located | None:
    """Where an array is, or None if `value` is not one."""
    family = family_of(value)
    return family.locate(value) if family else None
