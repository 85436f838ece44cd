"""CUB, built by nvcc and called on CuPy's arrays. Its output and scratch are allocated once, untimed."""

import ctypes
import functools
import subprocess
from pathlib import Path

import cupy

from benchmarks.harness import SCRATCH

GIVES_A_COUNT = ("copy_if", "partition", "unique")


@functools.cache
def library():
    source, built = Path(__file__).with_suffix(".cu"), SCRATCH / "cub.so"
    flags = ["-O3", "-std=c++17", "-arch=native", "--shared", "-Xcompiler", "-fPIC"]
    subprocess.run(["nvcc", *flags, source, "-o", built], check=True)
    return ctypes.CDLL(str(built))


def call(name, *columns):
    """Several columns are interleaved, which is how CUB likes its pairs."""
    x = cupy.stack(columns, axis=1) if len(columns) > 1 else columns[0]
    function, needed = getattr(library(), name), ctypes.c_size_t()
    y, count = cupy.empty_like(x), cupy.zeros(1, cupy.int64)
    args = ctypes.byref(needed), *(ctypes.c_void_p(a.data.ptr) for a in (x, y, count)), len(x)
    assert function(None, *args) == 0
    scratch = cupy.empty(needed.value, cupy.uint8)

    def run():
        assert function(ctypes.c_void_p(scratch.data.ptr), *args) == 0
        return count.item() if name in GIVES_A_COUNT else (x, y)  # ndrange gives the host the count too

    return run
