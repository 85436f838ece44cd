"""Time ndrange beside Numba on the CPU: python -m benchmarks.cpu [rows]."""

import sys

from benchmarks.harness import (
    Row,
    argument_parser,
    cold_compile_seconds,
    import_row,
    peer,
    peer_entries,
    run_rows,
)
from benchmarks.ours import cold_compile_entries, steady_entries
from benchmarks.workloads import LAUNCH, SMOKE_TEST_WORKS, throughput_works

WORKS = throughput_works(box=(256, 512, 512), stencil_side=384, transcendental_length=2**23)
NUMBA = "Numba parallel, fastmath"


def rows(works):
    peers = {NUMBA: "numba_cpu"}
    for work in works:
        yield Row(work.name, steady_entries(["cpu"], work), peer_entries(peers, work), work.bytes_moved)
    yield Row("launch", steady_entries(["cpu"], LAUNCH), peer_entries(peers, LAUNCH))
    yield Row(
        "compile", cold_compile_entries(["cpu"]), {NUMBA: lambda: cold_compile_seconds(peer("numba_cpu"))}
    )
    yield import_row(["numba"])


if __name__ == "__main__":
    options = argument_parser(__doc__).parse_args()
    sys.exit(run_rows(list(rows(SMOKE_TEST_WORKS if options.smoke else WORKS)), options))
