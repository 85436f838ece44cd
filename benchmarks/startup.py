"""Time a new process to its first CPU result, with a warm disk cache: python -m benchmarks.startup."""

import os
import statistics
import subprocess
import sys
import time
from functools import partial

from benchmarks.harness import SCRATCH, Row, argument_parser, run_rows

PROCESSES = 9
NDRANGE = """
import ndrange as nd

@nd.kernel
def triad(i, a, b, c):
    a[i] = b[i] + 3 * c[i]

triad[len(a)](a, b, c)
"""
NUMBA = """
import numba

@numba.njit(cache=True, parallel={parallel})
def triad(a, b, c):
    for i in numba.prange(len(a)):
        a[i] = b[i] + 3 * c[i]

triad(a, b, c)
"""
PROGRAMS = {
    "ndrange": NDRANGE,
    "Numba parallel, cache=True": NUMBA.format(parallel=True),
    "Numba serial, cache=True": NUMBA.format(parallel=False),
    "NumPy alone": "a = b + 3 * c",
}


def seconds_to_result(label, processes):
    """From starting Python until it prints the result. Every contender imports NumPy."""
    script = SCRATCH / f"startup_{list(PROGRAMS).index(label)}.py"
    script.write_text(
        f"import numpy as np\na, b, c = np.ones((3, 2**20))\n{PROGRAMS[label]}\nprint(a[-1], flush=True)"
    )
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(SCRATCH / "bytecode")}
    times = []
    for _ in range(1 + processes):  # the first fills the caches
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, env=settings) as process:
            result = process.stdout.readline()
            times.append(time.perf_counter() - start)
        assert result == b"4.0\n", result
    return statistics.median(times[1:])


if __name__ == "__main__":
    options = argument_parser(__doc__).parse_args()
    entries = {
        label: partial(seconds_to_result, label, 1 if options.smoke else PROCESSES) for label in PROGRAMS
    }
    sys.exit(run_rows([Row("first result", {"ndrange": entries.pop("ndrange")}, entries)], options))
