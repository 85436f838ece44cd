"""Time kernels of many kinds beside their peers, and list the worst ratios first."""

import argparse
import itertools
import json
import multiprocessing
import os
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.wide import fluids, held_out, matrices, particles, pointwise, report, stencils, worker
from benchmarks.wide.case import INTERFACES, LAYOUTS, SIZES
from benchmarks.wide.contender import Task

CASES = [case for topic in (stencils, fluids, particles, pointwise, matrices) for case in topic.CASES]
PEERS_ON = {"cpu": ("numba", "torch", "jax"), "cuda:0": ("numba-cuda", "cupy", "torch", "jax")}


def some_of(choices):
    def names(text):
        chosen = [] if text == "none" else text.split(",")
        if unknown := set(chosen) - set(choices):
            raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not among {', '.join(choices)}")
        return chosen

    return {"type": names, "default": list(choices), "help": f"some of {','.join(choices)} (default: all)"}


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    parser.add_argument("kernels", nargs="*", help="names or patterns, such as 'column_*' (default: all)")
    parser.add_argument("--list", action="store_true", help="name the kernels and stop")
    parser.add_argument("--held-out", action="store_true", help="run the kernels kept out of tuning instead")
    parser.add_argument(
        "--device", action="append", help="cpu (default), cuda:0 or opencl:N; may be repeated"
    )
    parser.add_argument("--opencl-gpu", action="store_true", help="give OpenCL the GPU's sizes and peers")
    parser.add_argument("--sizes", **some_of(SIZES))
    parser.add_argument("--layouts", **some_of(LAYOUTS))
    parser.add_argument("--interfaces", **some_of(INTERFACES))
    parser.add_argument("--peers", **some_of(worker.PEERS) | {"default": None}, metavar="A,B|none")
    parser.add_argument("--budget-ms", type=float, default=20, help="the time to spend on each timing")
    parser.add_argument(
        "--jobs", type=int, default=1, help="processes, which compile at once and time in turn"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the rows")
    parser.add_argument(
        "--peers-from", type=Path, metavar="FILE", help="reuse saved times of peers not named"
    )
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.peers is None:
        options.peers = [] if options.peers_from else list(worker.PEERS)
    return options


def tasks_of(case, options, on_gpu):
    """Every layout is launched directly; the other interfaces use C order."""
    return [
        Task(case, size, layout, interface, on_gpu)
        for interface, layout, size in itertools.product(options.interfaces, options.layouts, options.sizes)
        if interface in case.interfaces
        and layout in case.layouts
        and (interface == "direct" or layout == "c")
    ]


def run_device(device, cases, options, saved):
    on_gpu = device.startswith("cuda") or (device.startswith("opencl") and options.opencl_gpu)
    place = "cuda:0" if on_gpu else "cpu"
    places = {"ndrange": device} | {name: place for name in PEERS_ON[place] if name in options.peers}
    os.environ.update(
        JAX_PLATFORMS="cuda" if on_gpu else "cpu",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        XLA_PYTHON_CLIENT_MEM_FRACTION="0.3",
    )

    shares = [[] for _ in range(options.jobs)]
    for tasks in sorted((tasks_of(case, options, on_gpu) for case in cases), key=len, reverse=True):
        min(shares, key=len).extend(tasks)
    with tempfile.TemporaryDirectory(prefix="ndrange-wide-") as name:
        folder = Path(name)
        (folder / "rows").touch()
        fork = multiprocessing.get_context("fork")  # safe, since this process never touches a device
        common = places, options.budget_ms / 1e3, saved, folder
        workers = [fork.Process(target=worker.work, args=(share, *common)) for share in shares if share]
        for process in workers:
            process.start()
        for process in workers:
            process.join()
        done = {report.key(row): row for row in map(json.loads, (folder / "rows").read_text().splitlines())}
    lost = {"faults": {"worker": "its process died"}}
    rows = [report.new_row(task, device) for share in shares for task in share]
    return [done.get(report.key(row), row | lost) for row in rows]


def main():
    options = parse_options()
    cases = held_out.CASES if options.held_out else CASES
    names = [case.name for case in cases]
    for pattern in options.kernels:
        if not any(fnmatch(name, pattern) for name in names):
            sys.exit(f"No kernel matches {pattern!r}. The kernels are: {', '.join(names)}")
    cases = [
        case for case in cases if any(fnmatch(case.name, pattern) for pattern in options.kernels or ["*"])
    ]
    if options.list:
        print("\n".join(case.name for case in cases))
        return 0
    earlier = json.loads(options.peers_from.read_text()) if options.peers_from else []
    saved = {report.key(row): row["seconds"] for row in earlier}
    rows = []
    for device in options.device or ["cpu"]:
        rows += run_device(device, cases, options, saved)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))
    if not rows:
        sys.exit("These kernels have no row with the chosen sizes, layouts and interfaces.")
    report.summarise(rows)
    return int(any(map(report.has_failed, rows)))


if __name__ == "__main__":
    sys.exit(main())
