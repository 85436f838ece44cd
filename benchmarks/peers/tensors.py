"""Device data for every GPU peer. PyTorch makes it, because its kernels need no compiling."""

import math

import torch

from benchmarks.harness import Trial
from benchmarks.workloads import pattern

DEVICE = "cuda"


def inputs(work):
    flat_index = torch.arange(math.prod(work.shape), device=DEVICE).reshape(work.shape)
    return [pattern(flat_index, seed).to(getattr(torch, work.dtype)) * work.scale for seed in work.seeds]


def output_and_inputs(work):
    tensors = inputs(work)
    return [torch.zeros_like(tensors[0]), *tensors]


def trial(run, work, out):
    return Trial(run, torch.cuda.synchronize, lambda: out[work.interior][work.sample].cpu().numpy())
