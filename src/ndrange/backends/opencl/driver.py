"""An OpenCL device, with one in-order queue."""

import atexit
import ctypes
import functools
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ndrange.backends.driver import Binary, Dispatch, Driver, NativeLaunch, Status
from ndrange.backends.fork import ForkGuard
from ndrange.backends.opencl import api, queries
from ndrange.backends.opencl.memory import Memory, NumberedBuffers, SharedVirtualMemory
from ndrange.backends.staging import Slot, Stager
from ndrange.compiler.ir.nodes import Program, floating, walk
from ndrange.compiler.ir.types import GLOBAL, LOCAL
from ndrange.compiler.printers.c import print_c
from ndrange.compiler.printers.parameters import WORD, Parameters
from ndrange.compiler.target import Target
from ndrange.core import settings
from ndrange.core.cache import cached
from ndrange.core.errors import DeviceError
from ndrange.core.limits import Limits
from ndrange.language.native import call, memory
from ndrange.planning.staging import Passing

_CALLS = ("clSetKernelArgSVMPointer", "clSetKernelArg", "clEnqueueNDRangeKernel", "clFlush")
# Words of a launch's job; the whole size and the group's take three each.
_SET_POINTER, _SET, _ENQUEUE, _FLUSH, _QUEUE, _KERNEL, _FORKED = range(7)
_POINTERS, _BUFFERS, _VALUE_BYTES, _ERROR, _SIZES = range(7, 12)
_LAUNCH = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64)

Method = TypeVar("Method", bound=Callable[..., Any])


def _native_launch(block: int, job_address: int) -> int:
    """The block holds pointers or buffers, then values. The GIL guards the kernel's arguments."""
    job = memory(job_address)
    if memory(job[_FORKED])[0]:
        return Status.REFUSED
    kernel, count, error = job[_KERNEL], job[_POINTERS] + job[_BUFFERS], np.int32(0)
    for k in range(count):
        if k < job[_POINTERS]:
            error = error or call(job[_SET_POINTER], np.int32, kernel, np.int32(k), memory(block)[k])
        else:
            error = error or call(job[_SET], np.int32, kernel, np.int32(k), WORD, block + WORD * k)
    if job[_VALUE_BYTES] and not error:
        error = call(job[_SET], np.int32, kernel, np.int32(count), job[_VALUE_BYTES], block + WORD * count)
    whole, group = job_address + WORD * _SIZES, job_address + WORD * (_SIZES + 3)
    if not error:
        error = call(
            job[_ENQUEUE], np.int32, job[_QUEUE], kernel, np.int32(3), 0, whole, group, np.int32(0), 0, 0
        )
    if not error:
        error = call(job[_FLUSH], np.int32, job[_QUEUE])
    job[_ERROR] = error
    return Status.REFUSED if error else Status.DONE


@functools.cache
def _launcher() -> int:
    from ndrange.backends.cpu.jit import native

    return native(_native_launch)


def _exclusive(method: Method) -> Method:
    """One thread at a time, and with ndrange's errors in place of pyopencl's."""

    @functools.wraps(method)
    def wrapper(self: "OpenClDriver", *args: Any) -> Any:
        self.forked.check(self.name)
        with self.lock:
            try:
                return method(self, *args)
            except cl.Error as error:
                raise DeviceError(f"{self.name}: {str(error)[:2000]}") from None

    return cast(Method, wrapper)


def _is_complete(event: cl.Event) -> bool:
    return event.command_execution_status <= cl.command_execution_status.COMPLETE  # errors are negative


class _Slot(Slot):
    def __init__(self, queue: cl.CommandQueue, nbytes: int) -> None:
        # A copy from pageable memory would wait for the queue.
        pinned = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
        mapped: Any = cl.enqueue_map_buffer(
            queue, pinned, cl.map_flags.WRITE, 0, (nbytes,), np.dtype(np.uint8)
        )
        self.host = mapped[0]
        self.device = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, nbytes)
        self.argument = self.device.int_ptr.to_bytes(WORD, "little")
        self.copied: Any = None  # the queue is in order, so the next copy cannot overtake the kernel

    def is_idle(self) -> bool:
        return self.copied is None or _is_complete(self.copied)

    def wait(self) -> None:
        self.copied.wait()


class OpenClDriver(Driver):
    kind = "gpu"
    indexable_parameters = False  # a struct that is passed by value is in private memory
    target = Target("opencl")

    def __init__(self, device: cl.Device, ordinal: int, forked: ForkGuard) -> None:
        self.device, self.forked = device, forked
        self.name = f"opencl:{ordinal}"
        self.description = f"{device.name.strip()}, {device.platform.name}"
        self.limits = queries.limits_of(device)
        self.emulated = queries.is_emulated(device)
        self.has_pointers = queries.has_shared_virtual_memory(device)
        self.lock = threading.RLock()
        self._stager = Stager(lambda nbytes: _Slot(self._idle_queue, nbytes))
        self._binaries: dict[tuple[str, bool], Binary] = {}

    @cached_property
    def context(self) -> cl.Context:
        """Listing devices does not create it."""
        return cl.Context([self.device])

    @cached_property
    def queue(self) -> cl.CommandQueue:
        properties = cl.command_queue_properties.PROFILING_ENABLE
        queue = cl.CommandQueue(self.context, self.device, properties)
        self.is_started = True
        atexit.register(self.wait)  # a runtime on the CPU crashes if it is unloaded in mid-kernel
        return queue

    @cached_property
    def _idle_queue(self) -> cl.CommandQueue:
        """For mapping new buffers, which need not wait for any work."""
        return cl.CommandQueue(self.context, self.device)

    # ---- memory

    @cached_property
    def memory(self) -> Memory:
        return (SharedVirtualMemory if self.has_pointers else NumberedBuffers)(self.queue)

    @_exclusive
    def allocate(self, nbytes: int) -> tuple[int, Any]:
        try:
            return self.memory.allocate(nbytes)
        except MemoryError as error:
            raise MemoryError(f"{self.name} is out of memory: {error}") from None

    @_exclusive
    def upload(self, pointer: int, source: NDArray[Any]) -> None:
        self.memory.upload(pointer, source)

    @_exclusive
    def download(self, target: NDArray[Any], pointer: int) -> None:
        self.memory.download(target, pointer)

    # ---- kernels

    def narrowed_sub_groups(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        return (1,) if sizes == (1,) else super().narrowed_sub_groups(sizes)

    def sub_group_bounds(self, limits: Limits) -> tuple[int, int]:
        if limits.sub_group_sizes == (1,):
            return 1, 1
        least, most = super().sub_group_bounds(limits)
        has_short_rows = limits.max_work_item_sizes[0] < min(
            limits.max_work_group_size, limits.kernel_max_group_size
        )
        return 1 if has_short_rows else least, most

    @_exclusive
    def compile(
        self, name: str, program: Program, parameters: Parameters, passing: Passing, limits: Limits
    ) -> Binary:
        if not self.has_pointers:
            self._require_direct_pointers(program, parameters)
        sizes, optimise = limits.sub_group_sizes, settings.optimising()
        source = print_c(
            *(program, parameters, queries.dialect_of(self.device, limits), name, passing.table_bytes),
            staged=passing.staged or not self.has_pointers,
            sub_group_size=self.sub_group_bounds(limits)[1],
            required_sub_group=None if sizes == self.limits.sub_group_sizes else max(sizes),
        )
        if (source, optimise) not in self._binaries:
            kernel = cl.Kernel(self._build(source, queries.options_of(self.device, optimise)), name)
            limit, local = (
                kernel.get_work_group_info(query, self.device)
                for query in (
                    cl.kernel_work_group_info.WORK_GROUP_SIZE,
                    cl.kernel_work_group_info.LOCAL_MEM_SIZE,
                )
            )
            if not any(node.type is LOCAL for node in floating(program.body, "scratch")):
                local = 0  # NVIDIA's driver reports one byte
            self._binaries[source, optimise] = Binary(source, kernel, limit, max(local, program.local_bytes))
        return self._binaries[source, optimise]

    def _require_direct_pointers(self, program: Program, parameters: Parameters) -> None:
        most = self.limits.max_parameter_size // WORD - 1
        is_indirect = any(
            node.type is GLOBAL and node.op in ("bitcast", "load") for node in walk(program.body)
        )
        if is_indirect or len(parameters.pointers) > most:
            raise DeviceError(
                f"{self.name} has no shared virtual memory, so a kernel there cannot take a long tuple of "
                f"arrays, or more than {most} in all: stack them into one array"
            )

    def _build(self, source: str, options: list[str]) -> Any:
        """pyopencl's own wrapper would add a second cache, and print the compiler's remarks."""
        device, context = self.device, self.context
        fresh: list[Any] = []

        def built(*content: Any) -> Any:
            program = cl._cl._Program(context, *content)
            try:
                program._build(" ".join(options).encode(), [device])
            except cl.Error:
                log = str(program.get_build_info(device, cl.program_build_info.LOG))
                raise DeviceError(f"{self.name} could not compile the kernel:\n{log[:2000]}") from None
            return program

        def compile_source() -> bytes:
            fresh.append(built(source))
            (binary,) = cast(list[bytes], fresh[0].get_info(cl.program_info.BINARIES))
            return binary

        versions = device.platform.name, device.platform.version, device.name, device.driver_version
        binary = cached(("opencl", *versions, *options, source), compile_source)
        return fresh[0] if fresh else built([device], [binary])

    def _job(self, dispatch: Dispatch, pointers: int, buffers: int, value_bytes: int) -> Any:
        return (ctypes.c_int64 * (_SIZES + 6))(
            *map(api.address, _CALLS),
            *(self.queue.int_ptr, dispatch.binary.handle.int_ptr, ctypes.addressof(self.forked)),
            *(pointers, buffers, value_bytes, 0),
            *(count * size for count, size in zip(dispatch.groups, dispatch.group_size)),
            *dispatch.group_size,
        )

    def launch(self, dispatch: Dispatch, block: bytes) -> None:
        # The launcher is compiled outside the driver's lock, which is always taken after the compiler's.
        self._launch(_LAUNCH(_launcher()), dispatch, dispatch.parameters.completed(block))

    @_exclusive
    def _launch(self, launcher: Any, dispatch: Dispatch, block: bytes) -> None:
        pointers = len(dispatch.parameters.pointers)
        if dispatch.staged or not self.has_pointers:
            slot = self._stager.take(len(block))
            slot.host.data[: len(block)] = block
            slot.copied = cl.enqueue_copy(self.queue, slot.device, slot.host[: len(block)], is_blocking=False)
            block = slot.argument + self.memory.reach(dispatch.binary.handle, block[: WORD * pointers])
            job = self._job(dispatch, 0, len(block) // WORD, 0)
        else:
            job = self._job(dispatch, pointers, 0, len(block) - WORD * pointers)
        if launcher(block, ctypes.addressof(job)):
            raise api.failure(f"a launch on {self.name}", job[_ERROR])

    def native_launch(self, dispatch: Dispatch, block_bytes: int) -> NativeLaunch | None:
        if dispatch.staged or not self.has_pointers or dispatch.parameters.derived:
            return None
        pointers = len(dispatch.parameters.pointers)
        job = self._job(dispatch, pointers, 0, block_bytes - WORD * pointers)
        return NativeLaunch(_launcher(), ctypes.addressof(job), job)

    @_exclusive
    def finish(self) -> None:
        self.queue.finish()
        self.memory.trim()

    @_exclusive
    def mark(self, stream: int = 0) -> Any:
        return cl.enqueue_marker(self.queue)

    def is_past(self, mark: Any) -> bool:
        self.queue.flush()
        return _is_complete(mark)

    @_exclusive
    def seconds_between(self, start: Any, end: Any) -> float:
        end.wait()
        return float(max(end.profile.end - start.profile.end, 0) * 1e-9)


def opencl_drivers() -> list[Driver]:
    """GPUs first, and otherwise in an order that does not depend on the loader's."""
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:
        platforms = []
    usable = [
        device
        for platform in dict.fromkeys(platforms)  # the loader lists one twice if two settings name it
        for device in platform.get_devices()
        if device.available
        and device.compiler_available
        and device.address_bits == 64
        and device.endian_little
    ]
    if not usable:
        raise DeviceError(
            "no OpenCL device was found: install your GPU's runtime (intel-opencl-icd for Intel's), "
            "or pocl-opencl-icd to use the CPU"
        )
    usable.sort(key=lambda device: (queries.is_emulated(device), device.platform.name))
    forked = ForkGuard()
    return [OpenClDriver(device, ordinal, forked) for ordinal, device in enumerate(usable)]
