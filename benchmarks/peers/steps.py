"""One time step in each peer. Each function gives a launcher, and a function that adapts an array for it."""

import numpy as np

from benchmarks.steps import five_point


def numba_cpu(case):
    from numba import njit, prange

    body = njit(case.body, fastmath=True, inline="always")

    def plane(new, old):
        for i in prange(1, old.shape[0] - 1):
            for j in range(1, old.shape[1] - 1):
                body(i, j, new, old)

    def weighted_plane(new, old, kappa):
        for i in prange(1, old.shape[0] - 1):
            for j in range(1, old.shape[1] - 1):
                body(i, j, new, old, kappa)

    def cube(new, old):
        for i in prange(1, old.shape[0] - 1):
            for j in range(1, old.shape[1] - 1):
                for k in range(1, old.shape[2] - 1):
                    body(i, j, k, new, old)

    step = cube if len(case.shape) == 3 else weighted_plane if case.arrays == 3 else plane
    return njit(step, parallel=True, fastmath=True), np.asarray


def numba_cuda(case):
    from benchmarks.peers.numba_cuda import cuda

    body = cuda.jit(case.body, device=True)

    def plane(new, old):
        x, y = cuda.grid(2)
        if y < old.shape[0] - 2 and x < old.shape[1] - 2:
            body(y + 1, x + 1, new, old)

    def weighted_plane(new, old, kappa):
        x, y = cuda.grid(2)
        if y < old.shape[0] - 2 and x < old.shape[1] - 2:
            body(y + 1, x + 1, new, old, kappa)

    def cube(new, old):
        x, y, z = cuda.grid(3)
        if z < old.shape[0] - 2 and y < old.shape[1] - 2 and x < old.shape[2] - 2:
            body(z + 1, y + 1, x + 1, new, old)

    step = cube if len(case.shape) == 3 else weighted_plane if case.arrays == 3 else plane
    group = (64, 4, 1)[: len(case.shape)]
    grid = tuple(-(-(n - 2) // size) for n, size in zip(reversed(case.shape), group))
    return cuda.jit(step)[grid, group], lambda array: cuda.as_cuda_array(array, sync=False)


class Shifted:
    """Lets a loop body run on whole tensors: index 0 is the interior, and index -1 is it moved by one."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __getitem__(self, offsets):
        return self.tensor[tuple(slice(1 + by, n - 1 + by) for by, n in zip(offsets, self.tensor.shape))]

    def __setitem__(self, offsets, value):
        self[offsets].copy_(value)


def torch_compile(case):
    import torch

    def step(*tensors):
        case.body(*[0] * len(case.shape), *map(Shifted, tensors))

    torch.compiler.reset()
    return torch.compile(step, dynamic=False), torch.from_dlpack


def triton_jit(case):
    import torch

    from benchmarks.peers import triton_jit

    if case.body is not five_point:
        return None
    rows, columns = case.shape
    block = min(1024, 1 << (columns - 3).bit_length())
    grid = -(-(columns - 2) // block), rows - 2
    return (lambda new, old: triton_jit.five_point[grid](new, old, columns, block)), torch.from_dlpack
