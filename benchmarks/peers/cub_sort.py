"""CUB's radix sort and histogram, on CuPy arrays. Its output and scratch are allocated outside the timing."""

import ctypes
import functools
import subprocess
from pathlib import Path

import cupy as cp

from benchmarks.harness import SCRATCH


@functools.cache
def library():
    source, built = Path(__file__).with_suffix(".cu"), SCRATCH / "cub_sort.so"
    subprocess.run(
        ["nvcc", "-O2", "-arch=native", "-shared", "-Xcompiler=-fPIC", source, "-o", built], check=True
    )
    return ctypes.CDLL(built)


def _prepared(name, result, *arrays):
    function, size = getattr(library(), f"{name}_{arrays[0].dtype}"), ctypes.c_size_t()
    args = *(ctypes.c_void_p(array.data.ptr) for array in arrays), ctypes.c_size_t(len(arrays[0]))
    function(None, ctypes.byref(size), *args)
    scratch = cp.empty(size.value, "u1")

    def run(_kept=arrays):
        assert function(ctypes.c_void_p(scratch.data.ptr), ctypes.byref(size), *args) == 0
        return result

    return run


def sort(keys):
    out = cp.empty_like(keys)
    return _prepared("sort", out, keys, out)


def argsort(keys):
    """With 32-bit positions that are made beforehand, which is less work than `argsort` does."""
    positions, order = cp.arange(len(keys), dtype="u4"), cp.empty(len(keys), "u4")
    return _prepared("pairs", order, keys, cp.empty_like(keys), positions, order)


def histogram(x):
    counts = cp.empty(256, "u4")
    return _prepared("histogram", counts, x, counts)


def pairs(keys):
    assert keys.itemsize == 4
    moved = cp.empty_like(keys)
    return _prepared("pairs", moved, keys, cp.empty_like(keys), keys.copy(), moved)
