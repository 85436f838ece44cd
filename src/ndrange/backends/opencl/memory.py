"""OpenCL memory under integer addresses: shared virtual memory, or else numbered buffers."""

import ctypes
import itertools
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ndrange.backends.opencl import api, queries
from ndrange.compiler.printers.dialects import OFFSET_BIAS, OFFSET_BITS

_KERNEL_EXEC_INFO_SVM_PTRS = 0x11B6
_ALLOW_UNRESTRICTED_SIZE_INTEL = 1 << 23
_KEPT_ON_A_CPU = 256 << 20


def size_class(nbytes: int) -> int:
    """Rounded up by at most a sixteenth, or 2 MiB, so that arrays of nearly one size share their blocks."""
    step = min(max(1 << nbytes.bit_length() >> 5, 16), 2 << 20)
    return max(nbytes + -nbytes % step, step)


class _Block:
    """A finaliser may run in any thread at any point, so it only leaves a note."""

    __slots__ = ("dropped", "entry")

    def __init__(self, dropped: deque[tuple[int, int]], size: int, pointer: int) -> None:
        self.dropped, self.entry = dropped, (size, pointer)

    def __del__(self) -> None:
        self.dropped.append(self.entry)


class Memory(ABC):
    """Work runs in order, so a dropped block can be reused at once. The caller holds the driver's lock."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue, self.context, self.device = queue, queue.context, queue.device
        self.held_bytes = self._spare_bytes = 0
        self._dropped: deque[tuple[int, int]] = deque()
        self._spare: dict[int, list[int]] = defaultdict(list)
        self._most_spare = (
            _KEPT_ON_A_CPU if queries.is_emulated(self.device) else self.device.global_mem_size // 4
        )

    @abstractmethod
    def _new(self, size: int) -> int | None: ...

    @abstractmethod
    def _free(self, pointer: int) -> None: ...

    @abstractmethod
    def upload(self, pointer: int, source: NDArray[Any]) -> None: ...

    @abstractmethod
    def download(self, target: NDArray[Any], pointer: int) -> None: ...

    @abstractmethod
    def reach(self, kernel: cl.Kernel, pointers: bytes) -> bytes:
        """Let a staged kernel follow the pointers of its block. Gives its further arguments."""

    def allocate(self, nbytes: int) -> tuple[int, Any]:
        size = size_class(nbytes)
        self._collect()
        pointer: int | None
        if self._spare.get(size):
            pointer = self._spare[size].pop()
            self._spare_bytes -= size
        else:
            self.trim()
            if not (pointer := self._reserve(size)):
                self._release_spares()
                pointer = self._reserve(size)
            if not pointer:
                raise MemoryError(
                    f"{nbytes} bytes were asked for, with {self.held_bytes} of {self.device.global_mem_size} "
                    f"in use, and its driver promises only {self.device.max_mem_alloc_size} in one array"
                )
        return pointer, _Block(self._dropped, size, pointer)

    def _reserve(self, size: int) -> int | None:
        # Drivers allocate lazily, and would fail only at some later launch.
        pointer = self._new(size) if self.held_bytes + size <= self.device.global_mem_size else None
        self.held_bytes += size if pointer else 0
        return pointer

    def _collect(self) -> None:
        while self._dropped:
            size, pointer = self._dropped.popleft()
            self._spare[size].append(pointer)
            self._spare_bytes += size

    def trim(self) -> None:
        self._collect()
        if self._spare_bytes > self._most_spare:
            self._release_spares()

    def _release_spares(self) -> None:
        self.queue.finish()
        for pointer in itertools.chain(*self._spare.values()):
            self._free(pointer)
        self._spare.clear()
        self.held_bytes, self._spare_bytes = self.held_bytes - self._spare_bytes, 0


class SharedVirtualMemory(Memory):
    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(queue)
        self._live: set[int] = set()
        self._listed: Any = None  # `_live` as a C array,
        self._told: set[int] = set()  # and the kernels that have been given it

    def _new(self, size: int) -> int | None:
        flags = int(cl.svm_mem_flags.READ_WRITE)
        if size > self.device.max_mem_alloc_size and queries.is_intel_gpu(self.device):
            flags |= _ALLOW_UNRESTRICTED_SIZE_INTEL
        pointer: int | None = api.function("clSVMAlloc")(self.context.int_ptr, flags, size, 0)
        if pointer:
            self._live.add(pointer)
            self._listed = None
        return pointer

    def _free(self, pointer: int) -> None:
        api.function("clSVMFree")(self.context.int_ptr, pointer)
        self._live.remove(pointer)
        self._listed = None

    def _copy(self, target: int, source: int, nbytes: int) -> None:
        api.checked("clEnqueueSVMMemcpy", self.queue.int_ptr, True, target, source, nbytes, 0, None, None)

    def upload(self, pointer: int, source: NDArray[Any]) -> None:
        self._copy(pointer, source.ctypes.data, source.nbytes)

    def download(self, target: NDArray[Any], pointer: int) -> None:
        self._copy(target.ctypes.data, pointer, target.nbytes)

    def reach(self, kernel: cl.Kernel, pointers: bytes) -> bytes:
        """Its tables may hold pointers too, so the kernel is told of every allocation."""
        if self._listed is None:
            self._listed, self._told = (ctypes.c_size_t * len(self._live))(*self._live), set()
        if self._live and kernel.int_ptr not in self._told:
            size = ctypes.sizeof(self._listed)
            api.checked("clSetKernelExecInfo", kernel.int_ptr, _KERNEL_EXEC_INFO_SVM_PTRS, size, self._listed)
            self._told.add(kernel.int_ptr)
        return b""


class NumberedBuffers(Memory):
    """An address is a buffer's number and an offset. A launch passes the buffers that its pointers name."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(queue)
        self._buffers: dict[int, cl.Buffer] = {}
        self._unused: list[int] = []

    def _new(self, size: int) -> int | None:
        try:
            buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
        except cl.Error:
            return None
        number = self._unused.pop() if self._unused else len(self._buffers) + 1
        self._buffers[number] = buffer
        return (number << OFFSET_BITS) + OFFSET_BIAS

    def _free(self, pointer: int) -> None:
        self._buffers.pop(pointer >> OFFSET_BITS).release()
        self._unused.append(pointer >> OFFSET_BITS)

    def _find(self, pointer: int) -> tuple[cl.Buffer, int]:
        number, biased = divmod(pointer, 1 << OFFSET_BITS)
        return self._buffers[number], biased - OFFSET_BIAS

    def upload(self, pointer: int, source: NDArray[Any]) -> None:
        buffer, offset = self._find(pointer)
        cl.enqueue_copy(self.queue, buffer, source.reshape(-1).view(np.uint8), dst_offset=offset)

    def download(self, target: NDArray[Any], pointer: int) -> None:
        buffer, offset = self._find(pointer)
        cl.enqueue_copy(self.queue, target.reshape(-1).view(np.uint8), buffer, src_offset=offset)

    def reach(self, kernel: cl.Kernel, pointers: bytes) -> bytes:
        buffers = (self._buffers.get(word >> OFFSET_BITS) for word in memoryview(pointers).cast("Q"))
        return np.array([0 if each is None else each.int_ptr for each in buffers], np.uint64).tobytes()
