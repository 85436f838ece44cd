import numpy as np

from benchmarks.groups import BLOCK, ROWS, TILE
from benchmarks.harness import Trial
from benchmarks.peers.numba_cuda import cuda

PADDED = TILE + 1


@cuda.jit
def transpose(out, a):
    tile = cuda.shared.array((TILE, PADDED), np.float32)
    y, x = cuda.threadIdx.y, cuda.threadIdx.x
    top, left = cuda.blockIdx.y * TILE, cuda.blockIdx.x * TILE
    for k in range(0, TILE, ROWS):
        tile[y + k, x] = a[top + y + k, left + x]
    cuda.syncthreads()
    for k in range(0, TILE, ROWS):
        out[left + y + k, top + x] = tile[x, y + k]


@cuda.jit
def matmul(out, a):
    left = cuda.shared.array((BLOCK, BLOCK), np.float32)
    right = cuda.shared.array((BLOCK, BLOCK), np.float32)
    j, i = cuda.grid(2)
    y, x = cuda.threadIdx.y, cuda.threadIdx.x
    total = np.float32(0)
    for block in range(a.shape[1] // BLOCK):
        left[y, x] = a[i, block * BLOCK + x]
        right[y, x] = a[block * BLOCK + y, j]
        cuda.syncthreads()
        for k in range(BLOCK):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    out[i, j] = total


def prepare(name, groups, host):
    a, out = cuda.to_device(host), cuda.device_array_like(host)
    launch = globals()[name][groups.count[::-1], groups.size[::-1]]
    return Trial(lambda: launch(out, a), cuda.synchronize, out.copy_to_host)
