"""Launches on CUDA and HIP as native code, since each call through ctypes costs about a microsecond."""

import ctypes
import functools
import struct
from typing import Any

import numpy as np

from ndrange.backends.driver import Status
from ndrange.language.native import call, memory, stack

BUFFER_POINTER, BUFFER_SIZE = 1, 2  # keys of a launch's `extra` list
CALLS = ("launch", "get_context", "set_context", "record_event")

# A kernel brings a staged block from pinned memory, since launching one is cheaper than starting a copy.
FETCH_NAME, _FETCH_GROUP = "nd_fetch_arguments", 256
FETCH_SOURCE = f"""
struct __attribute__((aligned(16))) Piece {{ long long words[2]; }};
extern "C" __global__ void {FETCH_NAME}(Piece* target, const Piece* source, unsigned long long bytes) {{
  unsigned long long k = blockIdx.x * {_FETCH_GROUP}ull + threadIdx.x;
  if (16 * k < bytes) target[k] = source[k];
}}
"""

# Words of a job: the driver's, and the launch's, whose grid and group take three each.
_LAUNCH, _GET_CONTEXT, _SET_CONTEXT, _RECORD, _CONTEXT, _END, _FORKED = range(7)
_FUNCTION, _STREAM, _BYTES, _GRID = range(7, 11)
# A staged launch's go on with its slot's, and end with the three arguments of the fetch.
_FETCH, _EVENT, _DEVICE, _HOST, _STAGED_BYTES = range(16, 21)

pack_launch = struct.Struct(f"{_FETCH}Q").pack
pack_slot = struct.Struct("4Q").pack


def _enqueue(job: Any, function: int, shape: tuple[int, ...], block: int, nbytes: int) -> Any:
    extra = stack(6)
    for k, word in enumerate((BUFFER_POINTER, block, BUFFER_SIZE, extra + 40, job[_END], nbytes)):
        memory(extra)[k] = word
    sizes = tuple(np.int32(size) for size in shape)
    return call(job[_LAUNCH], np.int32, function, *sizes, np.int32(0), job[_STREAM], 0, extra)


def _enqueue_kernel(job: Any, block: int) -> Any:
    return _enqueue(job, job[_FUNCTION], tuple(job[_GRID + k] for k in range(6)), block, job[_BYTES])


def _current_context(job: Any) -> Any:
    current = stack(1)
    call(job[_GET_CONTEXT], np.int32, current)
    return memory(current)[0]


def direct(block: int, job_address: int) -> int:
    """Gives a Status. What it refuses, the general path tries again and explains."""
    job = memory(job_address)
    if memory(job[_FORKED])[0] or _current_context(job) != job[_CONTEXT]:
        return Status.REFUSED
    interpreter = call("PyEval_SaveThread", np.int64)  # a full queue blocks
    error = _enqueue_kernel(job, block)
    call("PyEval_RestoreThread", None, interpreter)
    return Status.REFUSED if error else Status.DONE


def _staged(block: int, job_address: int) -> int:
    """Gives the vendor's error code."""
    job, arguments = memory(job_address), job_address + 8 * _DEVICE
    before, nbytes = _current_context(job), job[_STAGED_BYTES]
    if before != job[_CONTEXT]:
        call(job[_SET_CONTEXT], np.int32, job[_CONTEXT])
    call("memcpy", np.int64, job[_HOST], block, nbytes)
    shape = nbytes // (16 * _FETCH_GROUP) + 1, 1, 1, _FETCH_GROUP, 1, 1
    error = (
        _enqueue(job, job[_FETCH], shape, arguments, 24)
        or _enqueue_kernel(job, arguments)
        or call(job[_RECORD], np.int32, job[_EVENT], job[_STREAM])
    )
    if before and before != job[_CONTEXT]:
        call(job[_SET_CONTEXT], np.int32, before)
    return int(error)


@functools.cache
def staged_launcher() -> Any:
    """A function of (block, job), both bytes."""
    from ndrange.backends.cpu.jit import native

    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p)(native(_staged))
