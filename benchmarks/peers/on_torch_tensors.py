"""ndrange itself, on PyTorch's tensors."""

from benchmarks import kernels
from benchmarks.ours import launcher
from benchmarks.peers import tensors

KERNELS = ("triad",)


def prepare(work):
    arrays = tensors.output_and_inputs(work)
    return tensors.trial(launcher(kernels.triad, work, *arrays), work, arrays[0])
