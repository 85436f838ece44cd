"""Timing, and the table of results.

A contender is a module or an object with `KERNELS`, the names of the kernels it has, and
`prepare(work) -> Trial`.
"""

import argparse
import importlib
import importlib.util
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from benchmarks.workloads import COLD_COMPILE, LAUNCH

BATCHES = 5
SHORTEST_BATCH_SECONDS = 0.005
COLD_COMPILES = 3
IMPORTS = 5

_scratch = tempfile.TemporaryDirectory(prefix="ndrange-benchmarks-")
SCRATCH = Path(_scratch.name)


@dataclass(frozen=True)
class Trial:
    run: Callable[[], object]
    synchronize: Callable[[], object]
    sample: Callable[[], object] | None  # the output at `work.sample`, as a NumPy array


@dataclass(frozen=True)
class Row:
    """Each entry measures one contender and gives seconds, or None where it lacks the kernel."""

    name: str
    ours: dict[str, Callable[[], float]]
    peers: dict[str, Callable[[], float | None]]
    bytes_moved: int | None = None


def seconds_per_call(trial, calls):
    run = trial.run
    start = time.perf_counter()
    for _ in range(calls):
        run()
    trial.synchronize()
    return (time.perf_counter() - start) / calls


def median_seconds(trial):
    """Warm up, then time batches that are long enough to hide the cost of synchronising."""
    seconds_per_call(trial, 4)
    calls = 2
    while calls * seconds_per_call(trial, calls) < SHORTEST_BATCH_SECONDS:
        calls *= 3
    return statistics.median(seconds_per_call(trial, calls) for _ in range(BATCHES))


def steady_seconds(contender, work):
    if work.kernel not in contender.KERNELS:
        return None
    trial = contender.prepare(work)
    seconds = median_seconds(trial)
    if trial.sample:
        work.verify(trial.sample())
    return seconds


def peer(name):
    return importlib.import_module(f"benchmarks.peers.{name}")


def peer_entries(peers, work):
    """`peers` maps labels to module names. Importing is part of the entry, since it may fail."""
    return {label: lambda name=name: steady_seconds(peer(name), work) for label, name in peers.items()}


def unseen_copy(module):
    """The module with the 7-point weight changed in its last digits, so that no cache knows the kernel."""
    digits = random.randrange(1000, 10_000)
    source = Path(module.__file__).read_text()
    assert "0.1 * (" in source
    path = SCRATCH / f"{module.__name__.replace('.', '_')}_{digits}.py"
    path.write_text(source.replace("0.1 * (", f"0.1000000000000{digits} * ("))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    copy = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    return copy


def cold_compile_seconds(module, as_contender=lambda module: module):
    """The first call of a new kernel less a later call, once another kernel has warmed the compiler."""
    seconds_per_call(as_contender(module).prepare(LAUNCH), 1)
    times = []
    for _ in range(COLD_COMPILES):
        trial = as_contender(unseen_copy(module)).prepare(COLD_COMPILE)
        trial.synchronize()
        first = seconds_per_call(trial, 1)
        times.append(first - min(seconds_per_call(trial, 1) for _ in range(4)))
        COLD_COMPILE.verify(trial.sample())
    return statistics.median(times)


def import_seconds(module_name):
    """What importing the module adds to importing NumPy, in a new process."""
    program = (
        f"import numpy, time; t = time.perf_counter(); import {module_name}; print(time.perf_counter() - t)"
    )
    command = [sys.executable, "-c", program]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(IMPORTS))


def import_row(peer_modules=()):
    peers = {name: partial(import_seconds, name) for name in peer_modules}
    return Row("import", {"ndrange": partial(import_seconds, "ndrange")}, peers)


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("rows", nargs="*", help="names or patterns of rows, such as 'triad-*' (default: all)")
    parser.add_argument("--list", action="store_true", help="name the rows and stop")
    parser.add_argument("--no-peers", action="store_true", help="time only ndrange")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, to check that everything runs")
    return parser


def format_seconds(seconds):
    return f"{seconds * 1e6:.2f} µs" if seconds < 1e-4 else f"{seconds * 1e3:.3f} ms"


def print_line(row, contender, seconds="", rate="", ratio=""):
    # Line by line, so that a run which is cut short still leaves its figures.
    print(f"{row:28}{contender:30}{seconds:>12}{rate:>9}{ratio:>15}".rstrip(), flush=True)


def run_row(row, with_peers):
    """Print the row, and say whether all of ndrange's entries worked."""
    baseline, worked = None, True
    for label, measure in (row.ours | row.peers if with_peers else row.ours).items():
        try:
            seconds = measure()
        except Exception as error:
            reason = " ".join(str(error).split())[:200]
            print_line(row.name, label, f"failed: {type(error).__name__}: {reason}")
            worked &= label not in row.ours
            continue
        if seconds is None:
            continue
        rate = f"{row.bytes_moved / seconds / 1e9:.1f}" if row.bytes_moved else ""
        print_line(
            row.name, label, format_seconds(seconds), rate, f"{seconds / baseline:.2f}x" if baseline else ""
        )
        if label == next(iter(row.ours)):
            baseline = seconds
    return worked


def run_rows(rows, options):
    """Time the chosen rows, and give the exit status."""
    names = [row.name for row in rows]
    if options.list:
        print("\n".join(names))
        return 0
    for pattern in options.rows:
        if not any(fnmatch(name, pattern) for name in names):
            sys.exit(f"No row matches {pattern!r}. The rows are: {', '.join(names)}")
    os.environ["NDRANGE_CACHE_DIR"] = str(SCRATCH / "cache")
    print_line("row", "contender", "time", "GB/s", "time / first")
    chosen = [row for row in rows if any(fnmatch(row.name, pattern) for pattern in options.rows or ["*"])]
    worked = [run_row(row, not options.no_peers) for row in chosen]
    return int(not all(worked))
