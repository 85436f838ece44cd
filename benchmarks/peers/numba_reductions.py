from numba import float32, njit, prange

jit = njit(parallel=True, fastmath=True)


@jit
def total(x):
    return x.sum()


@jit
def dot(x, y):
    result = float32(0)
    for i in prange(x.size):
        result += x[i] * y[i]
    return result
