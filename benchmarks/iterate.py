"""Time a step of `iterate` beside the peers' one-step kernels.

python -m benchmarks.iterate [--device NAME]
"""

import sys
from dataclasses import dataclass
from functools import partial

import numpy as np

import ndrange as nd
from benchmarks.harness import Row, Trial, argument_parser, median_seconds, peer, run_rows
from benchmarks.steps import five_point, nine_point, seven_point


@dataclass(frozen=True)
class Case:
    name: str
    body: object
    shape: tuple
    dtype: str
    steps: int = 64

    @property
    def interior(self):
        return tuple(slice(1, n - 1) for n in self.shape)

    @property
    def arrays(self):
        return self.body.__code__.co_argcount - len(self.shape)


def cases(device):
    plane, cube = (16386, 514) if device.kind == "gpu" else (8194, 514)
    return [
        Case("5pt-f64", five_point, (plane, plane), "f8"),
        Case("5pt-f64-odd", five_point, (plane * 3 // 4 + 1, plane - 1235), "f8"),
        Case("9pt-f32", nine_point, (plane, plane), "f4"),
        Case("7pt-f64", seven_point, (cube,) * 3, "f8"),
        Case("7pt-f64-odd", seven_point, (401, 333, 449), "f8"),
        Case("5pt-128", five_point, (130, 130), "f8", 10_000),
    ]


@nd.kernel
def noise(i, flat, seed):
    flat[i] = nd.random.uniform(seed, i)


def inputs(case, device):
    arrays = [nd.empty(case.shape, case.dtype, device=device) for _ in range(case.arrays)]
    for seed, array in enumerate(arrays):
        noise[array.size](array.reshape(-1), seed)
    return arrays


def loop(step, count, new, old, *rest):
    for _ in range(count):
        step(new, old, *rest)
        new, old = old, new
    return new, old


def check(case, device, advance):
    """Against separate launches, which the tests compare with the Python loop."""
    want = loop(nd.kernel(case.body)[case.interior], 18, *inputs(case, device))[1]
    got = advance(18, *inputs(case, device))[1]
    sample = tuple(slice(None, None, max(n // 61, 1)) for n in case.shape)
    np.testing.assert_allclose(nd.to_numpy(got[sample]), nd.to_numpy(want[sample]), rtol=1e-4)


def fused_seconds(case, device):
    launch = nd.kernel(case.body)[case.interior]
    check(case, device, launch.iterate)
    run = partial(launch.iterate, case.steps, *inputs(case, device))
    return median_seconds(Trial(run, nd.synchronize, None)) / case.steps


def stepwise_seconds(case, device, make_step):
    """`make_step(case)` gives a function that launches one step, and one that adapts an array for it."""
    step, adapt = make_step(case) or (None, None)
    if step is None:
        return None
    check(case, device, lambda count, *arrays: loop(step, count, *map(adapt, arrays)) and arrays[:2])
    count = 2 if case.steps < 100 else 1000
    run = partial(loop, step, count, *map(adapt, inputs(case, device)))
    return median_seconds(Trial(run, nd.synchronize, None)) / count


def rows(device):
    makers = {"Numba parallel, fastmath": "numba_cpu"}
    if device.kind == "gpu":
        makers = {"Numba-CUDA": "numba_cuda", "torch.compile": "torch_compile", "Triton": "triton_jit"}
    for case in cases(device):
        steps = {"ndrange, a launch a step": lambda case: (nd.kernel(case.body)[case.interior], lambda x: x)}
        steps |= {
            label: lambda case, name=name: getattr(peer("steps"), name)(case)
            for label, name in makers.items()
        }
        entries = {label: partial(stepwise_seconds, case, device, make) for label, make in steps.items()}
        moved = case.arrays * np.dtype(case.dtype).itemsize * int(np.prod(np.subtract(case.shape, 2)))
        yield Row(case.name, {"ndrange iterate": partial(fused_seconds, case, device)}, entries, moved)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    sys.exit(run_rows(list(rows(nd.device(options.device))), options))
