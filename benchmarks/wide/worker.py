"""One process's share of the rows: compile them all beside the other workers, then time them alone."""

import fcntl
import gc
import importlib
import json
import os
import statistics
import time
from functools import cache

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from benchmarks.harness import BATCHES, seconds_per_call
from benchmarks.wide import report
from benchmarks.wide.contender import Ndrange

PEERS = {
    "numba": ("numba_peers", "Numba"),
    "numba-cuda": ("numba_peers", "NumbaCuda"),
    "cupy": ("array_peers", "Cupy"),
    "torch": ("array_peers", "Torch"),
    "jax": ("array_peers", "Jax"),
}
SETTLE_SECONDS = 0.02  # for the previous contender's threads to stop spinning
TOLERANCE = {np.float32: 2e-4, np.float64: 1e-9}  # of the largest value


@cache
def contender(name, device):
    if name == "ndrange":
        return Ndrange(device)
    module, kind = PEERS[name]
    return getattr(importlib.import_module(f"benchmarks.wide.{module}"), kind)(device)


def median_seconds(trial, budget):
    """Batches that together take about `budget` seconds. A slow call is repeated less."""
    once = min(seconds_per_call(trial, 1) for _ in range(2))
    if once > budget:
        return once
    calls = max(1, int(budget / BATCHES / once))
    seconds_per_call(trial, min(calls, 8))
    return statistics.median(seconds_per_call(trial, calls) for _ in range(BATCHES))


def difference(case, got, want):
    """What is wrong with a peer's sample, or None."""
    if got.shape != want.shape:
        return f"its shape is {got.shape} and ndrange's is {want.shape}"
    if want.dtype.names:
        got, want = structured_to_unstructured(got), structured_to_unstructured(want)
    if want.dtype.kind in "fc":
        if got.dtype != want.dtype:
            return f"its type is {got.dtype} and ndrange's is {want.dtype}"
        equal = np.abs(got - want) <= TOLERANCE[case.real] * np.abs(want).max()
    else:
        equal = got == want
    if np.mean(~equal) <= case.outliers:
        return None
    return (
        f"{np.sum(~equal)} of {equal.size} samples, such as {got[~equal][0]} for ndrange's {want[~equal][0]}"
    )


def describe(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def measure(task, places, failures, budget):
    """The times and faults of one row. ndrange comes first, and each peer is checked against it."""
    seconds, faults, ours = {}, {}, None
    for name, place in places.items():
        if (task, name) in failures:
            faults[name] = failures[task, name]
            continue
        try:
            if not contender(name, place).supports(task):
                continue
            trial = contender(name, place).prepare(task)
            trial.run()
            trial.synchronize()
            sample = trial.sample()
            if name == "ndrange":
                ours = sample
            elif ours is not None and (found := difference(task.case, sample, ours)):
                faults[name] = f"{report.DIFFERS}: {found}"
                continue
            if not task.on_gpu:
                time.sleep(SETTLE_SECONDS)
            seconds[name] = median_seconds(trial, budget)
        except Exception as error:
            faults[name] = describe(error)
        finally:
            trial = None
    return seconds, faults


def work(tasks, places, budget, saved, folder):
    """`places` maps each contender to its device. Rows are appended to a file in `folder`."""
    # The lock is never closed: it must last until this process has given back its device memory.
    lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT)
    fcntl.flock(lock, fcntl.LOCK_SH)
    failures = {}
    for task in tasks:
        for name, place in places.items():
            try:
                if contender(name, place).supports(task):
                    contender(name, place).compile(task)
            except Exception as error:
                failures[task, name] = describe(error)
    gc.collect()
    gc.freeze()  # so that collecting after each large row is quick
    fcntl.flock(lock, fcntl.LOCK_UN)
    fcntl.flock(lock, fcntl.LOCK_EX)
    for task in tasks:
        row = report.new_row(task, places["ndrange"])
        row["seconds"], row["faults"] = measure(task, places, failures, budget)
        report.add_saved_peers(row, saved)
        print(report.line(row), *report.fault_lines(row), sep="\n", flush=True)
        with open(folder / "rows", "a") as rows:
            print(json.dumps(row), file=rows)
        if task.size == "large":
            gc.collect()
            for name in row["seconds"].keys() & places.keys():
                contender(name, places[name]).release()
    os._exit(0)  # the libraries' orderly shutdown would keep the other workers waiting
