"""Launches on CUDA and HIP as native code, since each call through ctypes costs about a microsecond."""

import ctypes
import functools
import struct
from typing import Any

import numpy as np

from ndrange.backends.driver import Status
from ndrange.language.native import call, memory, stack

BUFFER_POINTER, BUFFER_SIZE = 1, 2  # keys of a launch's `extra` list
CALLS = ("launch", "get_context", "upload", "record_event")

# Words of a job: the driver's, the launch's (the grid and the group take three each), and a staging slot's.
_LAUNCH, _GET_CONTEXT, _UPLOAD, _RECORD, _CONTEXT, _END, _FORKED = range(7)
_FUNCTION, _STREAM, _BYTES, _GRID = range(7, 11)
_HOST, _DEVICE, _EVENT, _STAGED_BYTES = range(16, 20)

pack_staged_job = struct.Struct("20Q").pack


def _enqueue(block: int, job_address: int) -> Any:
    job, extra = memory(job_address), stack(5)
    for k, word in enumerate((BUFFER_POINTER, block, BUFFER_SIZE, job_address + 8 * _BYTES, job[_END])):
        memory(extra)[k] = word
    shape = tuple(np.int32(job[_GRID + k]) for k in range(6))
    return call(job[_LAUNCH], np.int32, job[_FUNCTION], *shape, np.int32(0), job[_STREAM], 0, extra)


def direct(block: int, job_address: int) -> int:
    """Gives a Status. What it refuses, the general path tries again and explains."""
    job, current = memory(job_address), stack(1)
    if memory(job[_FORKED])[0]:
        return Status.REFUSED
    call(job[_GET_CONTEXT], np.int32, current)
    if memory(current)[0] != job[_CONTEXT]:
        return Status.REFUSED
    interpreter = call("PyEval_SaveThread", np.int64)  # a full queue blocks
    error = _enqueue(block, job_address)
    call("PyEval_RestoreThread", None, interpreter)
    return Status.REFUSED if error else Status.DONE


def _staged(block: int, job_address: int) -> int:
    """Gives the vendor's error code. The event is recorded even then, since the copy may be under way."""
    job = memory(job_address)
    call("memcpy", np.int64, job[_HOST], block, job[_STAGED_BYTES])
    error = call(job[_UPLOAD], np.int32, job[_DEVICE], job[_HOST], job[_STAGED_BYTES], job[_STREAM])
    if not error:
        error = _enqueue(job_address + 8 * _DEVICE, job_address)
    recorded = call(job[_RECORD], np.int32, job[_EVENT], job[_STREAM])
    return int(error or recorded)


@functools.cache
def staged_launcher() -> Any:
    """A function of (block, job), both bytes."""
    from ndrange.backends.cpu.jit import native

    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p)(native(_staged))
