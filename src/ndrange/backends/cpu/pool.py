"""The thread pool. Its workers and its launch are Python compiled to machine code, and never take the GIL.

Each thread starts on its own run of tiles, so that repeated launches find their data in its cache, and
then takes from the others'. Workers spin briefly between launches, then sleep on a lock.
"""

import ctypes
import functools
import os
import platform
import time
from typing import Any

import numpy as np

from ndrange.backends.cpu import jit
from ndrange.backends.driver import Status
from ndrange.core.errors import DeviceError
from ndrange.core.locks import COMPILING
from ndrange.language import atomic
from ndrange.language.native import call, memory, stack

# Words of the pool. Those that different threads write lie on different cache lines.
_BUSY, _GENERATION, _INSIDE, _STATUS, _JOB, _BLOCK = 0, 16, 32, 48, 49, 50
_SLOTS, _SLOT_WORDS = 64, 32
# Words of one thread's slot.
_NEXT, _END, _ASLEEP, _WAKE, _POOL, _NUMBER = 0, 1, 16, 17, 18, 19
# Words of a job.
_KERNEL, _FIRST, _COUNT, _WORKERS, _JOB_POOL, _JOB_ASK, _JOB_WORDS = range(7)
# Words of a watch, which a thread gives to each tile.
_ASK, _WATCHED, _INTERPRETER, _POLLED = range(4)

_SPINS = 6000
_SIGNAL_NANOSECONDS = 50_000_000
_CLOCK = int(time.CLOCK_MONOTONIC)
_IS_X86 = platform.machine() == "x86_64"


def _pause(spins: int) -> None:
    if spins & 255 == 255:
        call("sched_yield", np.int32)
    elif _IS_X86:
        call("llvm.x86.sse2.pause", None)


def _now() -> Any:
    clock = stack(2)
    call("clock_gettime", np.int32, np.int32(_CLOCK), clock)
    return memory(clock)[0] * 1_000_000_000 + memory(clock)[1]


def _slot(pool: int, number: int) -> int:
    return pool + 8 * (_SLOTS + _SLOT_WORDS * number)


def _is_over(watch_address: int) -> Any:
    """Whether to stop. On the launching thread, it also lets Python handle signals now and then."""
    watch = memory(watch_address)
    shared = memory(watch[_WATCHED])
    if watch[_INTERPRETER] and _now() - watch[_POLLED] > _SIGNAL_NANOSECONDS:
        call("PyEval_RestoreThread", None, watch[_INTERPRETER])
        if call("PyErr_CheckSignals", np.int32):
            atomic.max(shared, _STATUS, Status.INTERRUPTED)
            watch[_INTERPRETER] = 0
        call("PyEval_SaveThread", np.int64)
        watch[_POLLED] = _now()
    return atomic.load(shared, _STATUS)


def _watch(pool: int, interpreter: int) -> int:
    watch = stack(4)
    memory(watch)[_ASK], memory(watch)[_WATCHED] = memory(memory(pool)[_JOB])[_JOB_ASK], pool
    memory(watch)[_INTERPRETER], memory(watch)[_POLLED] = interpreter, _now() if interpreter else 0
    return watch


def _take_tiles(pool: int, me: int, watch: int) -> None:
    shared = memory(pool)
    job = memory(shared[_JOB])
    workers = job[_WORKERS]
    for turn in range(workers):
        slot = memory(_slot(pool, me + turn - (workers if me + turn >= workers else 0)))
        while atomic.load(slot, _NEXT) < slot[_END] and not _is_over(watch):
            tile = atomic.add(slot, _NEXT, 1)
            if tile < slot[_END] and call(job[_KERNEL], np.int64, shared[_BLOCK], tile, watch):
                atomic.max(shared, _STATUS, Status.KERNEL_FAILED)


def _work(own: int) -> None:
    slot = memory(own)
    pool, me = slot[_POOL], slot[_NUMBER]
    shared, served, spins = memory(pool), 0, 0
    while True:
        generation = atomic.load(shared, _GENERATION)  # odd while a launch is open
        if generation & 1 and generation != served:
            atomic.add(shared, _INSIDE, 1)
            if atomic.load(shared, _GENERATION) == generation and me < memory(shared[_JOB])[_WORKERS]:
                _take_tiles(pool, me, _watch(pool, 0))
                spins = 0
            atomic.add(shared, _INSIDE, -1)
            served = generation
        elif spins < _SPINS:
            _pause(spins)
            spins += 1
        else:
            atomic.store(slot, _ASLEEP, 1)
            # Whoever clears the flag decides: if the launcher did, it also releases the lock.
            if atomic.load(shared, _GENERATION) == generation or not atomic.exchange(slot, _ASLEEP, 0):
                call("PyThread_acquire_lock", np.int32, slot[_WAKE], np.int32(1))
            spins = 0


def _run(block: int, job_address: int) -> Any:
    interpreter = call("PyEval_SaveThread", np.int64)
    pool, job = memory(job_address)[_JOB_POOL], stack(_JOB_WORDS)
    for word in range(_JOB_WORDS):
        memory(job)[word] = memory(job_address)[word]
    if memory(job)[_WORKERS] < 2 or atomic.exchange(memory(pool), _BUSY, 1):
        # Another Python thread has the pool, so this one works alone, in a pool of its own.
        pool, memory(job)[_WORKERS] = stack(_SLOTS + _SLOT_WORDS), 1
        memory(pool)[_INSIDE] = 0
    shared, first, count, workers = (
        memory(pool),
        memory(job)[_FIRST],
        memory(job)[_COUNT],
        memory(job)[_WORKERS],
    )
    shared[_JOB], shared[_BLOCK], shared[_STATUS] = job, block, Status.DONE
    for number in range(workers):
        slot = memory(_slot(pool, number))
        slot[_NEXT] = first + _share(count, number, workers)
        slot[_END] = first + _share(count, number + 1, workers)
    atomic.add(shared, _GENERATION, 1)
    for number in range(1, workers):
        slot = memory(_slot(pool, number))
        if atomic.load(slot, _ASLEEP) and atomic.exchange(slot, _ASLEEP, 0):
            call("PyThread_release_lock", None, slot[_WAKE])
    watch = _watch(pool, interpreter)
    _take_tiles(pool, 0, watch)
    atomic.add(shared, _GENERATION, 1)
    spins = 0
    while atomic.load(shared, _INSIDE):
        _pause(spins)
        spins += 1
        if spins > _SPINS:  # another thread has a long tile
            call("usleep", np.int32, np.int32(50))
            _is_over(watch)
    status = shared[_STATUS]
    atomic.store(shared, _BUSY, 0)
    call("PyEval_RestoreThread", None, interpreter)
    return status


def _share(count: int, number: int, workers: int) -> Any:
    return np.int64(np.float64(count) * number / workers)


class Pool:
    """Its memory is never freed, since workers outlive the interpreter."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        words = _SLOTS + _SLOT_WORDS * threads
        allocate = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t, ctypes.c_size_t)(
            ("PyMem_RawCalloc", ctypes.pythonapi)
        )
        self.address = (allocate(words + 16, 8) + 127) & -128
        self.words = np.ctypeslib.as_array((ctypes.c_int64 * words).from_address(self.address))
        self.started = 1
        os.register_at_fork(after_in_child=self._forget_workers)

    def _forget_workers(self) -> None:
        """Launches that were recorded before the fork still run, as one thread takes every tile."""
        self.words[:] = 0
        self.started = 1

    @functools.cached_property
    def runner(self) -> int:
        return jit.native(_run)

    def job(self, kernel: int, first: int, count: int, workers: int) -> ctypes.Array[ctypes.c_int64]:
        """What `runner` takes after the parameter block."""
        if self.started < workers:
            with COMPILING:
                while self.started < workers:
                    self._start(self.started)
                    self.started += 1
        return (ctypes.c_int64 * _JOB_WORDS)(
            kernel, first, count, workers, self.address, jit.native(_is_over)
        )

    def _start(self, number: int) -> None:
        def api(name: str, *args: int) -> int:
            prototype = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, *[ctypes.c_ssize_t] * len(args))
            return int(prototype((name, ctypes.pythonapi))(*args))

        lock = api("PyThread_allocate_lock")
        api("PyThread_acquire_lock", lock, 0)
        slot = self.words[_SLOTS + _SLOT_WORDS * number :]
        slot[_WAKE], slot[_POOL], slot[_NUMBER] = lock, self.address, number
        if api("PyThread_start_new_thread", jit.native(_work), _slot(self.address, number)) == -1:
            raise DeviceError("the system refused another thread: lower NDRANGE_NUM_THREADS")
