"""One driver for CUDA and HIP. ndrange's own arrays live on the default stream."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ndrange.backends import gpu_api
from ndrange.backends.driver import Binary, Dispatch, Driver, NativeLaunch, Status
from ndrange.backends.gpu_api import Api, Vendor
from ndrange.backends.mailbox import SharedWords
from ndrange.backends.staging import Slot, Stager
from ndrange.compiler.ir.nodes import Program
from ndrange.compiler.printers.c import print_c
from ndrange.compiler.printers.dialects import DIALECTS
from ndrange.compiler.printers.parameters import Parameters
from ndrange.compiler.target import Target
from ndrange.core import settings
from ndrange.core.errors import DeviceError
from ndrange.core.limits import Limits
from ndrange.language.native import call, memory, stack
from ndrange.planning.staging import Passing

_BUFFER_POINTER, _BUFFER_SIZE = 1, 2  # keys of a launch's `extra` list
# Words of a native launch's job; the grid and the group take three each.
_LAUNCH, _GET_CONTEXT, _CONTEXT, _END, _FUNCTION, _STREAM, _BYTES, _FORKED, _GRID = range(9)

_forked = ctypes.c_int64()
Method = TypeVar("Method", bound=Callable[..., Any])


def _native_launch(block: int, job_address: int) -> int:
    job, extra = memory(job_address), stack(5)
    if memory(job[_FORKED])[0]:
        return Status.REFUSED
    call(job[_GET_CONTEXT], np.int32, extra)
    if memory(extra)[0] != job[_CONTEXT]:
        return Status.REFUSED
    for k, word in enumerate((_BUFFER_POINTER, block, _BUFFER_SIZE, job_address + 8 * _BYTES, job[_END])):
        memory(extra)[k] = word
    shape = tuple(np.int32(job[_GRID + k]) for k in range(6))
    interpreter = call("PyEval_SaveThread", np.int64)  # a full queue blocks
    error = call(job[_LAUNCH], np.int32, job[_FUNCTION], *shape, np.int32(0), job[_STREAM], 0, extra)
    call("PyEval_RestoreThread", None, interpreter)
    return Status.REFUSED if error else Status.DONE


def _in_context(method: Method) -> Method:
    """Run with the device's context current, and leave another library's as it was."""

    @functools.wraps(method)
    def wrapper(self: "GpuDriver", *args: Any) -> Any:
        if _forked.value:
            raise DeviceError(
                f"{self.name} cannot be used after a fork: start processes with the 'spawn' method"
            )
        before = self.api.get_context()
        if before == self.context:
            return method(self, *args)
        self.api.set_context(self.context)
        try:
            return method(self, *args)
        finally:
            if before:
                self.api.set_context(before)

    return cast(Method, wrapper)


class _Allocation:
    __slots__ = ("driver", "pointer")

    def __init__(self, driver: "GpuDriver", pointer: int) -> None:
        self.driver, self.pointer = driver, pointer

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing() and not _forked.value:
            self.driver.free(self.pointer)


class _Slot(Slot):
    def __init__(self, driver: "GpuDriver", nbytes: int) -> None:
        self.api, self.query = driver.api, driver.api.unchecked("query_event")
        self.host = self.api.allocate_host(nbytes, gpu_api.HOST_PORTABLE_AND_MAPPED)
        self.device, self.owner = driver.allocate(nbytes)
        self.event = self.api.create_event(gpu_api.EVENT_WITHOUT_TIMING)
        self.api.record_event(self.event, 0)  # the allocation is ordered on the default stream
        self.stream = 0

    def is_idle(self) -> bool:
        return bool(self.query(self.event) != gpu_api.NOT_READY)

    def wait(self) -> None:
        self.api.wait_for_event(self.event)


class GpuDriver(Driver):
    kind = "gpu"
    forward_progress = True

    def __init__(self, api: Api, ordinal: int) -> None:
        vendor = api.vendor

        def attribute(name: str) -> Any:
            return api.device_attribute(vendor.attributes[name], ordinal)

        self.api, self.ordinal = api, ordinal
        self.name = f"{vendor.name}:{ordinal}"
        self.architecture = vendor.architecture(api, ordinal)
        api.device_name(product := ctypes.create_string_buffer(256), 256, ordinal)
        self.description = f"{product.value.decode()}, {self.architecture}"
        self.target = Target(vendor.name)
        self.limits = Limits(
            max_work_group_size=attribute("max_threads"),
            max_work_item_sizes=(attribute("group_x"), attribute("group_y"), attribute("group_z")),
            max_group_counts=(attribute("grid_x"), attribute("grid_y"), attribute("grid_z")),
            max_items_per_launch=vendor.max_items_per_launch,
            max_parameter_size=vendor.max_parameter_size,
            local_mem_size=attribute("local_bytes"),
            sub_group_sizes=(attribute("sub_group_size"),),
            compute_units=attribute("compute_units"),
            memory_size=api.device_memory(ordinal),
            kernel_max_group_size=attribute("max_threads"),
        )
        self._stager = Stager(functools.partial(_Slot, self))
        self._binaries: dict[tuple[str, bool], Binary] = {}

    @cached_property
    def context(self) -> int:
        """The primary context, which CuPy and PyTorch use too. Listing devices does not create it."""
        return int(self.api.retain_context(self.ordinal))

    # ---- memory

    @cached_property
    def _pool(self) -> int:
        pool = int(self.api.default_pool(self.ordinal))
        # Keep freed memory for reuse, but leave most of the device to other libraries.
        kept = ctypes.c_uint64(self.limits.memory_size // 4)
        self.api.set_pool_attribute(pool, gpu_api.POOL_RELEASE_THRESHOLD, ctypes.byref(kept))
        return pool

    @_in_context
    def allocate(self, nbytes: int) -> tuple[int, Any]:
        pool, size = self._pool, max(nbytes + -nbytes % 16, 16)
        try:
            pointer = self.api.allocate(size, 0)
        except MemoryError:
            self.api.synchronize()
            self.api.trim_pool(pool, 0)
            try:
                pointer = self.api.allocate(size, 0)
            except MemoryError:
                raise MemoryError(f"{self.name} is out of memory: {nbytes} bytes were asked for") from None
        return pointer, _Allocation(self, pointer)

    @_in_context
    def free(self, pointer: int) -> None:
        self.api.free(pointer, 0)

    @_in_context
    def upload(self, pointer: int, source: NDArray[Any]) -> None:
        self.api.upload(pointer, source.ctypes.data, source.nbytes, 0)
        self.api.wait_for_stream(0)  # a pinned source is read later otherwise

    @_in_context
    def download(self, target: NDArray[Any], pointer: int) -> None:
        self.api.download(target.ctypes.data, pointer, target.nbytes, 0)
        self.api.wait_for_stream(0)

    @_in_context
    def mapped_words(self, count: int) -> SharedWords:
        pointer = self.api.allocate_host(8 * count, gpu_api.HOST_PORTABLE_AND_MAPPED)
        words = np.frombuffer((ctypes.c_uint64 * count).from_address(pointer), np.uint64)
        words.fill(0)

        def read(n: int) -> NDArray[np.uint64]:
            if words[0]:
                self.wait()  # a kernel on another stream may still be writing the rest
                return words[:n]
            return np.zeros(1, np.uint64)

        return SharedWords(pointer, read, lambda n: words[:n].fill(0))

    # ---- kernels

    def narrowed_sub_groups(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        """A shuffle can work on any power-of-two part of a warp."""
        (width,) = self.limits.sub_group_sizes
        return (max((size for size in sizes if size <= width and size.bit_count() == 1), default=width),)

    def sub_group_bounds(self, limits: Limits) -> tuple[int, int]:
        return limits.sub_group_sizes[0], limits.sub_group_sizes[0]

    @_in_context
    def compile(
        self, name: str, program: Program, parameters: Parameters, passing: Passing, limits: Limits
    ) -> Binary:
        api, optimise = self.api, settings.optimising()
        dialect, width = DIALECTS[api.vendor.name], max(limits.sub_group_sizes)
        source = print_c(program, parameters, dialect, name, passing.table_bytes, passing.staged, width)
        if (source, optimise) not in self._binaries:
            module = api.load_module(api.vendor.compile(source, self.architecture, optimise))
            function = api.get_function(module, name.encode())
            limit, local = (
                api.function_attribute(a, function)
                for a in (gpu_api.FUNCTION_MAX_THREADS, gpu_api.FUNCTION_SHARED_BYTES)
            )
            self._binaries[source, optimise] = Binary(source, function, limit, local)
        return self._binaries[source, optimise]

    @_in_context
    def launch(self, dispatch: Dispatch, block: bytes) -> None:
        api, (stream, *others) = self.api, dispatch.streams or (0,)
        self.order([stream], others)
        if dispatch.staged:
            with self._stager.slot(len(block)) as slot:
                assert isinstance(slot, _Slot)
                if slot.stream != stream:
                    api.stream_wait_event(stream, slot.event, 0)
                ctypes.memmove(slot.host, block, len(block))
                api.upload(slot.device, slot.host, len(block), stream)
                self._enqueue(dispatch, slot.device.to_bytes(8, "little"), stream)
                api.record_event(slot.event, stream)
                slot.stream = stream
        else:
            self._enqueue(dispatch, block, stream)
        self.order(others, [stream])

    def _enqueue(self, dispatch: Dispatch, block: bytes, stream: int) -> None:
        extra = (ctypes.c_size_t * 6)(
            _BUFFER_POINTER, 0, _BUFFER_SIZE, 0, self.api.vendor.launch_end, len(block)
        )
        extra[1], extra[3] = id(block) + bytes.__basicsize__ - 1, ctypes.addressof(extra) + 40
        self.api.launch(
            dispatch.binary.handle, *dispatch.groups, *dispatch.group_size, 0, stream, None, extra
        )

    def order(self, later: Sequence[int], earlier: Sequence[int]) -> None:
        if later and earlier:
            self._order(later, earlier)

    @_in_context
    def _order(self, later: Sequence[int], earlier: Sequence[int]) -> None:
        for source in earlier:
            event = self.api.create_event(gpu_api.EVENT_WITHOUT_TIMING)
            self.api.record_event(event, source)
            for stream in later:
                self.api.stream_wait_event(stream, event, 0)
            self.api.destroy_event(event)

    def native_launch(self, dispatch: Dispatch, block_bytes: int) -> NativeLaunch | None:
        from ndrange.backends.cpu.jit import native

        if dispatch.staged or len(dispatch.streams) > 1:
            return None
        api, (stream,) = self.api, dispatch.streams or (0,)
        job = (ctypes.c_size_t * (_GRID + 6))(
            *(api.address("launch"), api.address("get_context"), self.context, api.vendor.launch_end),
            *(dispatch.binary.handle, stream, block_bytes, ctypes.addressof(_forked)),
            *dispatch.groups,
            *dispatch.group_size,
        )
        return NativeLaunch(native(_native_launch), ctypes.addressof(job), job)

    def wait(self) -> None:
        if "context" in self.__dict__ and not _forked.value:
            self._wait()

    @_in_context
    def _wait(self) -> None:
        self.api.synchronize()


def gpu_drivers(vendor: Vendor) -> list[Driver]:
    api = Api(vendor)
    api.init(0)
    os.register_at_fork(after_in_child=lambda: setattr(_forked, "value", 1))
    count = api.device_count()
    if not count:
        raise DeviceError("the driver found no GPU")
    return [GpuDriver(api, ordinal) for ordinal in range(count)]
