"""CUDA C with one item a thread, launched by CuPy."""

import cupy
import numpy as np

from benchmarks.peers import tensors

KERNELS = {"triad": "b[i] + 3 * c[i]", "transcendental": "exp(b[i]) * sin(c[i]) + log(b[i])"}
C_TYPES = {"float64": "double", "float32": "float", "uint8": "unsigned char"}
GROUP = 256
SOURCE = """
extern "C" __global__ void apply({type}* a, const {type}* b, const {type}* c, long long n) {{
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i < n) a[i] = {value};
}}
"""


def prepare(work):
    kernel = cupy.RawKernel(SOURCE.format(type=C_TYPES[work.dtype], value=KERNELS[work.kernel]), "apply")
    (n,), arrays = work.space, tensors.output_and_inputs(work)
    grid, arguments = (-(-n // GROUP),), (*map(cupy.from_dlpack, arrays), np.int64(n))
    return tensors.trial(lambda: kernel(grid, (GROUP,), arguments), work, arrays[0])
