"""Makes two launches in turn, many times, with no Python between them."""

import ctypes
from collections.abc import Sequence

import numpy as np

from ndrange.backends.cpu import jit
from ndrange.backends.driver import Status
from ndrange.kernel.call import Call, observers
from ndrange.language.native import call, memory

_FUNCTION, _BLOCK, _JOB, _TURN_WORDS = range(4)


def _loop(turns: int, count: int) -> int:
    for done in range(count):
        turn = memory(turns + 8 * _TURN_WORDS * (done & 1))
        if call(turn[_FUNCTION], np.int64, turn[_BLOCK], turn[_JOB]) != Status.DONE:
            return done
        if done & 63 == 63:  # let other threads and Ctrl-C in
            call("PyEval_RestoreThread", None, call("PyEval_SaveThread", np.int64))
            if call("PyErr_CheckSignals", np.int32):
                return done
    return count


def alternate(calls: Sequence[Call], count: int) -> None:
    """`calls` are two armed calls that return no value."""
    natives, done = [], 0
    words: list[int] = []
    for made in calls if not observers and all(made.is_repeatable for made in calls) else ():
        block = made.block(0)
        if native := made.binding.device.driver.native_launch(
            made.dispatch(0, made.split.groups), len(block)
        ):
            words += native.function, id(block) + bytes.__basicsize__ - 1, native.job
            natives.append((native, block))
    if len(natives) == 2:
        loop = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)(jit.native(_loop))
        done = loop((ctypes.c_int64 * len(words))(*words), count)
        calls[done % 2].deliver()
    for turn in range(done, count):
        calls[turn % 2].enqueue()
