import math

import numpy as np
from numba import float32, njit, prange, uint8

from benchmarks.harness import Trial

jit = njit(parallel=True, fastmath=True)


# The casts keep float32 arithmetic in float32, which Numba's own literals would not.
@jit
def triad(a, b, c):
    for i in prange(a.size):
        a[i] = b[i] + uint8(3) * c[i]


@jit
def box_triad(a, b, c):
    for i in prange(a.shape[0]):
        for j in range(a.shape[1]):
            for k in range(a.shape[2]):
                a[i, j, k] = b[i, j, k] + uint8(3) * c[i, j, k]


@jit
def seven_point(out, u):
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            for k in range(1, u.shape[2] - 1):
                across = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                out[i, j, k] = u[i, j, k] + 0.1 * (across + u[i, j, k - 1] + u[i, j, k + 1])


@jit
def twenty_five_point(out, u):
    for i in prange(4, u.shape[0] - 4):
        for j in range(4, u.shape[1] - 4):
            for k in range(4, u.shape[2] - 4):
                total = u[i, j, k]
                for d in range(1, 5):
                    across = u[i - d, j, k] + u[i + d, j, k] + u[i, j - d, k] + u[i, j + d, k]
                    total += float32(0.1 / d) * (across + u[i, j, k - d] + u[i, j, k + d])
                out[i, j, k] = total


@jit
def transcendental(a, b, c):
    for i in prange(a.size):
        a[i] = math.exp(b[i]) * math.sin(c[i]) + math.log(b[i])


KERNELS = {k.__name__: k for k in [triad, box_triad, seven_point, twenty_five_point, transcendental]}


def prepare(work):
    kernel, out = KERNELS[work.kernel], np.zeros(work.shape, work.dtype)
    arrays = out, *map(work.host_input, work.seeds)
    return Trial(lambda: kernel(*arrays), lambda: None, lambda: out[work.interior][work.sample])
