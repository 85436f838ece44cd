"""Time ndrange beside its peers on a GPU: python -m benchmarks.gpu [rows] [--device NAME]."""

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

WORKS = throughput_works(box=(512, 512, 1024), stencil_side=512, transcendental_length=2**27)
KERNEL_LANGUAGES = {"Numba-CUDA": "numba_cuda", "Triton": "triton_jit", "CuPy raw C": "cupy_raw"}
THROUGHPUT_PEERS = {
    "device copy, same bytes": "device_copy",
    "torch.compile": "torch_compile",
} | KERNEL_LANGUAGES
FOREIGN_ARRAYS = {
    "ndrange on CuPy arrays": "on_cupy_arrays",
    "ndrange on PyTorch tensors": "on_torch_tensors",
}


def rows(works, devices):
    for work in works:
        yield Row(
            work.name, steady_entries(devices, work), peer_entries(THROUGHPUT_PEERS, work), work.bytes_moved
        )
    launch_peers = peer_entries(FOREIGN_ARRAYS | KERNEL_LANGUAGES, LAUNCH)
    launch_peers["cuLaunchKernel from C"] = lambda: peer("c_launch").seconds_per_launch()
    yield Row("launch", steady_entries(devices, LAUNCH), launch_peers)
    compile_peers = {"Numba-CUDA": lambda: cold_compile_seconds(peer("numba_cuda"))}
    yield Row("compile", cold_compile_entries(devices), compile_peers)
    yield import_row()


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--device", action="append", help="repeatable (default: cuda:0); peers use cuda:0")
    options = parser.parse_args()
    works = SMOKE_TEST_WORKS if options.smoke else WORKS
    sys.exit(run_rows(list(rows(works, options.device or ["cuda:0"])), options))
