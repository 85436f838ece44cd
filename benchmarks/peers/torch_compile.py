"""Each function returns a new tensor, so that PyTorch chooses the layout of its output."""

import torch

from benchmarks.harness import Trial
from benchmarks.peers import tensors

KERNELS = ("seven_point", "twenty_five_point", "transcendental")


@torch.compile(dynamic=False, fullgraph=True)
def star(u, radius):
    def shifted(axis, distance):
        starts = [radius + distance * (k == axis) for k in range(3)]
        return u[tuple(slice(start, start + n - 2 * radius) for start, n in zip(starts, u.shape))]

    total = shifted(0, 0)
    for d in range(1, radius + 1):
        total = total + 0.1 / d * sum(shifted(axis, -d) + shifted(axis, d) for axis in range(3))
    return total


@torch.compile(dynamic=False, fullgraph=True)
def transcendental(b, c):
    return torch.exp(b) * torch.sin(c) + torch.log(b)


def prepare(work):
    inputs = tensors.inputs(work)

    def run():
        return star(*inputs, work.radius) if work.radius else transcendental(*inputs)

    return Trial(run, torch.cuda.synchronize, lambda: run()[work.sample].cpu().numpy())
