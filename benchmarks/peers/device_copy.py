"""The ceiling for a streaming kernel: a device-to-device copy with the same traffic."""

import torch

from benchmarks.harness import Trial
from benchmarks.peers.tensors import DEVICE

KERNELS = ("triad", "box_triad", "seven_point", "twenty_five_point", "transcendental")


def prepare(work):
    source = torch.randint(0, 2**62, (work.bytes_moved // 16,), device=DEVICE)
    target = torch.empty_like(source)
    return Trial(lambda: target.copy_(source), torch.cuda.synchronize, sample=None)
