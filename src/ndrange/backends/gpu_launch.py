"""Launches on CUDA and HIP as native code, since each call through ctypes costs about a microsecond."""

import ctypes
import functools
import struct
from typing import Any

import numpy as np

from ndrange.backends.driver import Status
from ndrange.language.native import call, memory, stack

BUFFER_POINTER, BUFFER_SIZE = 1, 2  # keys of a launch's `extra` list
CALLS = ("launch", "get_context", "upload", "record_event", "stream_wait_event")

# Words of a job: the driver's, the launch's (the grid and the group take three each), and a staging slot's.
_LAUNCH, _GET_CONTEXT, _UPLOAD, _RECORD, _WAIT, _CONTEXT, _END, _FORKED = range(8)
_FUNCTION, _STREAM, _BYTES, _GRID = range(8, 12)
_HOST, _DEVICE, _EVENT, _COPY_STREAM, _STAGED_BYTES = range(17, 22)

pack_launch = struct.Struct(f"{_HOST}Q").pack
pack_slot = struct.Struct("4Q").pack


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
    """Gives the vendor's error code. The copy has a stream of its own, so that it overlaps earlier kernels."""
    job = memory(job_address)
    event, nbytes = job[_EVENT], job[_STAGED_BYTES]
    call("memcpy", np.int64, job[_HOST], block, nbytes)
    error = (
        call(job[_UPLOAD], np.int32, job[_DEVICE], job[_HOST], nbytes, job[_COPY_STREAM])
        or call(job[_RECORD], np.int32, event, job[_COPY_STREAM])
        or call(job[_WAIT], np.int32, job[_STREAM], event, np.int32(0))
        or _enqueue(job_address + 8 * _DEVICE, job_address)
        or call(job[_RECORD], np.int32, event, job[_STREAM])
    )
    return int(error)


@functools.cache
def staged_launcher() -> Any:
    """A function of (block, job), both bytes."""
    from ndrange.backends.cpu.jit import native

    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p)(native(_staged))
