"""ndrange itself, on CuPy's arrays."""

import cupy

from benchmarks import kernels
from benchmarks.ours import launcher
from benchmarks.peers import tensors

KERNELS = ("triad",)


def prepare(work):
    arrays = tensors.output_and_inputs(work)
    return tensors.trial(launcher(kernels.triad, work, *map(cupy.from_dlpack, arrays)), work, arrays[0])
