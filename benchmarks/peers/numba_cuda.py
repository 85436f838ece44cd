import math
import warnings

import numpy as np

from benchmarks.peers import tensors

if not hasattr(np, "row_stack"):
    np.row_stack = np.vstack  # numba-cuda still names it; NumPy 2.5 removed it

from numba import cuda, float32, uint8

warnings.filterwarnings("ignore", message=".*Grid size")  # the launch row is small on purpose

GROUPS = {1: (256,), 3: (64, 4, 1)}


# The casts keep float32 arithmetic in float32, which Numba's own literals would not.
@cuda.jit
def triad(a, b, c):
    i = cuda.grid(1)
    if i < a.size:
        a[i] = b[i] + uint8(3) * c[i]


@cuda.jit
def box_triad(a, b, c):
    k, j, i = cuda.grid(3)
    if i < a.shape[0] and j < a.shape[1] and k < a.shape[2]:
        a[i, j, k] = b[i, j, k] + uint8(3) * c[i, j, k]


@cuda.jit
def seven_point(out, u):
    x, y, z = cuda.grid(3)
    i, j, k = z + 1, y + 1, x + 1
    if i < u.shape[0] - 1 and j < u.shape[1] - 1 and k < u.shape[2] - 1:
        across = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
        out[i, j, k] = u[i, j, k] + 0.1 * (across + u[i, j, k - 1] + u[i, j, k + 1])


@cuda.jit
def twenty_five_point(out, u):
    x, y, z = cuda.grid(3)
    i, j, k = z + 4, y + 4, x + 4
    if i < u.shape[0] - 4 and j < u.shape[1] - 4 and k < u.shape[2] - 4:
        total = u[i, j, k]
        for d in range(1, 5):
            across = u[i - d, j, k] + u[i + d, j, k] + u[i, j - d, k] + u[i, j + d, k]
            total += float32(0.1 / d) * (across + u[i, j, k - d] + u[i, j, k + d])
        out[i, j, k] = total


@cuda.jit
def transcendental(a, b, c):
    i = cuda.grid(1)
    if i < a.size:
        a[i] = math.exp(b[i]) * math.sin(c[i]) + math.log(b[i])


KERNELS = ("triad", "box_triad", "seven_point", "twenty_five_point", "transcendental")


def prepare(work):
    kernel, group = globals()[work.kernel], GROUPS[len(work.space)]
    grid = tuple(-(-n // size) for n, size in zip(reversed(work.space), group))
    owners = tensors.output_and_inputs(work)
    arrays = [cuda.as_cuda_array(tensor) for tensor in owners]
    return tensors.trial(lambda: kernel[grid, group](*arrays), work, owners[0])
