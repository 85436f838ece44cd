"""Time stepping: fused where possible, else in a native loop, and in Python where that is quickest."""

import contextlib
import ctypes
import operator
from typing import Any

import numpy as np

from ndrange.backends.cpu import jit
from ndrange.backends.driver import Status
from ndrange.compiler.analysis.stencil import NotFusable
from ndrange.core.space import Space
from ndrange.kernel import call as general_path
from ndrange.kernel.analysis import Analysis
from ndrange.kernel.call import Call
from ndrange.kernel.fusion import plan_fusion
from ndrange.language.native import call, memory

MIN_ITEMS = 1 << 23  # over all steps; less is done before planning would be
_LAUNCH_ITEMS = 1 << 14  # what one launch from Python is counted as
_FUNCTION, _BLOCK, _JOB, _DIRECTION_WORDS = range(4)


def iterate(
    launch: Any, steps: int, new: Any, old: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    steps = operator.index(steps)
    if steps < 0:
        raise ValueError(f"the number of steps cannot be negative ({steps})")
    forward, backward = (new, old, *args), (old, new, *args)
    size, done = launch.space.size if isinstance(launch.space, Space) else 1, 0
    if (
        size
        and steps > 1
        and steps * (size + _LAUNCH_ITEMS) >= MIN_ITEMS
        and not launch.is_debugged(forward, kwargs)
    ):
        calls = [launch.prepare(operands, kwargs)[1] for operands in (forward, backward)]
        if None not in calls:
            done = _run_planned(calls, steps)
    for step in range(done, steps):
        launch(*(backward if step % 2 else forward), **kwargs)
    return (old, new) if steps % 2 else (new, old)


def _run_planned(calls: list[Call], steps: int) -> int:
    """Gives how many steps are done."""
    for made in calls:
        made.arm()
    driver, done = calls[0].binding.device.driver, 0
    is_observed = bool(general_path.observers)
    if not (is_observed and driver.on_host):
        forward: Analysis = calls[0].analysis
        with contextlib.suppress(NotFusable):
            done = plan_fusion(forward).run(calls[1].analysis, steps)
    if is_observed or done == steps:
        return done
    return done + _run_natively(calls[::-1] if done % 2 else calls, steps - done)


def _loop(directions: int, steps: int) -> int:
    """Gives the number of steps that succeeded."""
    for step in range(steps):
        direction = memory(directions + 8 * _DIRECTION_WORDS * (step & 1))
        if call(direction[_FUNCTION], np.int64, direction[_BLOCK], direction[_JOB]) != Status.DONE:
            return step
        if step & 63 == 63:  # let other threads and Ctrl-C in
            call("PyEval_RestoreThread", None, call("PyEval_SaveThread", np.int64))
            if call("PyErr_CheckSignals", np.int32):
                return step
    return steps


def _run_natively(calls: list[Call], steps: int) -> int:
    driver, words, kept = calls[0].binding.device.driver, [], []
    for made in calls:
        if not made.is_repeatable or made.binding.special.trace.results is not None:
            return 0
        block = made.block(0)
        native = driver.native_launch(made.dispatch(0, made.split.groups), len(block))
        if native is None:
            return 0
        words += native.function, id(block) + bytes.__basicsize__ - 1, native.job
        kept += block, native
    loop = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)(jit.native(_loop))
    done = int(loop((ctypes.c_int64 * len(words))(*words), steps))
    calls[done % 2].deliver()
    return done
