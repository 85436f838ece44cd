"""ndrange as a contender."""

import math
from dataclasses import dataclass
from functools import partial
from types import ModuleType

import ndrange as nd
from benchmarks import kernels
from benchmarks.harness import Trial, cold_compile_seconds, steady_seconds
from benchmarks.workloads import pattern


@nd.kernel
def fill_with_pattern(i, flat, seed, scale):
    flat[i] = pattern(i, seed) * scale


@dataclass(frozen=True)
class Ndrange:
    device: str
    module: ModuleType = kernels

    KERNELS = ("triad", "box_triad", "seven_point", "twenty_five_point", "transcendental")

    def input(self, work, seed):
        flat = nd.empty(math.prod(work.shape), dtype=work.dtype, device=self.device)
        fill_with_pattern[flat.shape](flat, seed, work.scale)
        return flat.reshape(work.shape)

    def prepare(self, work):
        out = nd.zeros(work.shape, dtype=work.dtype, device=self.device)
        run = launcher(
            getattr(self.module, work.kernel), work, out, *(self.input(work, s) for s in work.seeds)
        )
        return Trial(run, nd.synchronize, lambda: nd.to_numpy(out[work.interior][work.sample].copy()))


def launcher(kernel, work, *arrays):
    """Subscripts the kernel at every call, as users do."""
    if len(work.space) == 1:
        (n,), (a, b, c) = work.space, arrays
        return lambda: kernel[n](a, b, c)
    space = work.interior
    return lambda: kernel[space](*arrays)


def steady_entries(devices, work):
    return {f"ndrange {name}": partial(steady_seconds, Ndrange(name), work) for name in devices}


def cold_compile_entries(devices):
    return {
        f"ndrange {name}": partial(cold_compile_seconds, kernels, partial(Ndrange, name)) for name in devices
    }
