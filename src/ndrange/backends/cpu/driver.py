"""The CPU as a device. A group is one tile of the space, which one thread runs."""

import ctypes
import math
import os
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndrange.backends.cpu import jit
from ndrange.backends.cpu.pool import Pool
from ndrange.backends.driver import Binary, Dispatch, Driver, NativeLaunch
from ndrange.backends.mailbox import Mailbox, SharedWords
from ndrange.compiler.ir.nodes import Program
from ndrange.compiler.printers.llvm import print_llvm
from ndrange.compiler.printers.parameters import Parameters
from ndrange.core import settings
from ndrange.core.limits import Limits
from ndrange.planning.staging import Passing

_GROUP_LIMIT = 1024
_UNLIMITED = 2**62
_LAUNCH = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64)


class CpuDriver(Driver):
    name = kind = "cpu"
    on_host = True

    def __init__(self) -> None:
        threads = settings.thread_count()
        self.target = jit.target()
        self.description = f"{jit.host()[0]}, {threads} threads, {8 * self.target.vector_bytes}-bit vectors"
        self.limits = Limits(
            max_work_group_size=_GROUP_LIMIT,
            max_work_item_sizes=(_GROUP_LIMIT,) * 3,
            max_group_counts=(_UNLIMITED,) * 3,
            max_items_per_launch=_UNLIMITED,
            max_parameter_size=_UNLIMITED,
            local_mem_size=256 << 10,
            sub_group_sizes=(1,),
            compute_units=threads,
            memory_size=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
            kernel_max_group_size=_GROUP_LIMIT,
        )

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.limits.compute_units)

    def allocate(self, nbytes: int) -> tuple[int, Any]:
        owner = np.empty(nbytes, np.uint8)
        return owner.ctypes.data, owner

    def upload(self, pointer: int, source: NDArray[Any]) -> None:
        ctypes.memmove(pointer, source.ctypes.data, source.nbytes)

    def download(self, target: NDArray[Any], pointer: int) -> None:
        ctypes.memmove(target.ctypes.data, pointer, target.nbytes)

    def shared_words(self, count: int) -> SharedWords:
        words = np.zeros(count, np.uint64)
        return SharedWords(words.ctypes.data, lambda n: words[:n], lambda n: words[:n].fill(0))

    def mailbox(self) -> Mailbox:
        """One for each launch, so that an error is raised in the thread that caused it."""
        return Mailbox(self.shared_words, self.shared_words)

    def compile(
        self, name: str, program: Program, parameters: Parameters, passing: Passing, limits: Limits
    ) -> Binary:
        source = print_llvm(program, parameters, self.target)
        return Binary(source, jit.load(source, settings.optimising()), _GROUP_LIMIT, program.local_bytes)

    def native_launch(self, dispatch: Dispatch, block_bytes: int = 0) -> NativeLaunch:
        count = math.prod(dispatch.groups)
        if not dispatch.workers and count == 1:
            return NativeLaunch(dispatch.binary.handle, dispatch.first_group, None)
        job = self.pool.job(dispatch.binary.handle, dispatch.first_group, count, dispatch.workers)
        return NativeLaunch(self.pool.runner, ctypes.addressof(job), job)

    def launch(self, dispatch: Dispatch, block: bytes) -> None:
        native = self.native_launch(dispatch)
        _LAUNCH(native.function)(block, native.job)

    def finish(self) -> None:
        pass


def drivers() -> list[Driver]:
    return [CpuDriver()]
