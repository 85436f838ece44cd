"""Time reductions, scans and selection beside their peers: python -m benchmarks.algorithms [rows]."""

import functools
import math
import sys
from typing import NamedTuple

import numpy as np

import ndrange as nd
from benchmarks.harness import Row, Trial, argument_parser, median_seconds, peer, run_rows

FULL_SIZE = {"cpu": 2**26, "gpu": 2**28}
CHECKED = 1 << 20  # elements of the same input on which ndrange's answer is compared with NumPy's


@nd.kernel
def _random(i, seed, like):
    word = nd.random.bits(seed, i, dtype=np.uint32)
    if like.dtype.kind == "f":
        return np.float32(word) / 2**31 - 1
    return word | 1 if like.dtype.kind == "u" else np.int32(word >> 31)


@nd.kernel
def product(i, j, a, b):
    return a[i, j] * b[i, j]


def compose(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


def multiply(a, b):
    return a * b


def is_positive(v):
    return v > 0


def composed(scales, offsets):
    """By doubling, since NumPy has no scan with an operator of one's own."""
    scales, offsets, distance = scales.copy(), offsets.copy(), 1
    while distance < len(scales):
        pairs = (scales[:-distance], offsets[:-distance]), (scales[distance:], offsets[distance:])
        scales[distance:], offsets[distance:] = compose(*pairs)
        distance *= 2
    return scales, offsets


def interior(*arrays):
    """A square's worth of each array, and the space of its interior."""
    side = math.isqrt(len(arrays[0]))
    return slice(1, side - 1), [array[: side * side].reshape(side, side) for array in arrays]


def our_box_dot(x, y, out):
    inner, squares = interior(x, y)
    return functools.partial(nd.sum, product[inner, inner].lazy(*squares), out=out[:1])


def array_box_dot(xp, x, y, out):
    inner, (a, b) = interior(x, y)
    return lambda: (a[inner, inner] * b[inner, inner]).sum()


def array_unique(xp, x, out):
    return lambda: x[xp.concatenate([xp.ones(1, bool), x[1:] != x[:-1]])]


class Case(NamedTuple):
    """`ours(*inputs, out)` and `arrays(np or cupy, *inputs, out)` each give the function to time."""

    dtype: str
    inputs: int
    bytes_per_element: float
    ours: object
    arrays: object
    cub: str | None = None
    numba: str | None = None
    torch: object = None


def _reduction(name, dtype, result, cub, view=lambda x: x, bytes_per_element=4):
    def ours(x, out):
        return functools.partial(getattr(nd, name), view(x), out=nd.empty_like(x[:1], result))

    def arrays(xp, x, out):
        return getattr(view(x), name)

    return Case(dtype, 1, bytes_per_element, ours, arrays, cub, "total" if name == "sum" and cub else None)


def _scan(dtype, cub, view=lambda x: x, bytes_per_element=8):
    return Case(
        dtype,
        1,
        bytes_per_element,
        lambda x, out: functools.partial(nd.inclusive_scan, view(x), out=out[: len(view(x))]),
        lambda xp, x, out: functools.partial(xp.cumsum, view(x), dtype=dtype, out=out[: len(view(x))]),
        cub,
    )


CASES = {
    "sum-i32": _reduction("sum", "i4", "i8", "sum_i32"),
    "sum-f32": _reduction("sum", "f4", "f4", "sum_f32"),
    "sum-odd-start": _reduction("sum", "f4", "f4", None, lambda x: x[1:]),
    "sum-strided": _reduction("sum", "f4", "f4", None, lambda x: x[::2], 2),
    "sum-to-host": Case(
        "f4", 1, 4, lambda x, out: lambda: nd.sum(x), lambda xp, x, out: lambda: float(xp.sum(x))
    ),
    "argmax-f32": _reduction("argmax", "f4", "i8", None),
    "dot-f32": Case(
        "f4",
        2,
        8,
        lambda x, y, out: functools.partial(nd.sum, nd.map(multiply, x, y), out=out[:1]),
        lambda xp, x, y, out: lambda: xp.dot(x, y),
        numba="dot",
    ),
    "box-dot-f32": Case("f4", 2, 8, our_box_dot, array_box_dot),
    "reduce-op-i32": Case(
        "i4",
        1,
        4,
        lambda x, out: functools.partial(nd.reduce, x, lambda a, b: a + b, out=out[:1]),
        lambda xp, x, out: lambda: x.sum(dtype="i4"),
        "sum_i32",
    ),
    "scan-i32": _scan("i4", "scan_i32"),
    "scan-f32": _scan("f4", "scan_f32"),
    "scan-strided": _scan("i4", None, lambda x: x[::2], 4),
    "scan-pairs": Case(
        "u4",
        2,
        16,
        lambda x, y, out: functools.partial(nd.inclusive_scan, (x, y), compose, out=(out, nd.empty_like(y))),
        None,
        "scan_pairs",
    ),
    "copy_if-f32": Case(
        "f4",
        1,
        6,
        lambda x, out: lambda: nd.copy_if(x, is_positive),
        lambda xp, x, out: lambda: x[x > 0],
        "copy_if",
        torch=lambda x: x[x > 0],
    ),
    "unique-i32": Case(
        "i4",
        1,
        6,
        lambda x, out: lambda: nd.unique(x),
        array_unique,
        "unique",
        torch=lambda x: x.unique_consecutive(),
    ),
    "partition-f32": Case(
        "f4",
        1,
        8,
        lambda x, out: lambda: nd.partition(x, is_positive)[0],
        lambda xp, x, out: lambda: xp.concatenate([x[(keep := x > 0)], x[~keep]]),
        "partition",
        torch=lambda x: sys.modules["torch"].cat([x[(keep := x > 0)], x[~keep]]),
    ),
}


@functools.lru_cache(maxsize=2)
def make_arrays(dtype, count, n, device):
    like = nd.empty(1, dtype, device=device)
    return (*(_random[n](seed, like) for seed in range(count)), nd.zeros(n, dtype, device=device))


def verify(case, n, device):
    arrays = make_arrays.__wrapped__(case.dtype, case.inputs, min(n, CHECKED), device)
    host = [nd.to_numpy(array) for array in arrays]
    expected = case.arrays(np, *host)() if case.arrays else composed(*host[:2])
    result = case.ours(*arrays)()
    found = [nd.to_numpy(part) for part in result] if isinstance(result, tuple) else nd.to_numpy(result)
    tolerance = 0.1 if case.dtype == "f4" and case.cub not in ("copy_if", "partition") else 0
    np.testing.assert_allclose(np.ravel(found), np.ravel(expected), rtol=0, atol=tolerance)


def row(name, case, n, device):
    def arrays(convert=lambda array: array):
        return map(convert, make_arrays(case.dtype, case.inputs, n, device))

    def timed(make_call):
        return lambda: median_seconds(Trial(make_call(), device.synchronize, None))

    def ours():
        verify(case, n, device)
        return case.ours(*arrays())

    def on_gpu(label):
        import cupy

        if label == "PyTorch":
            import torch

            return functools.partial(case.torch, next(arrays(torch.from_dlpack)))
        shared = list(arrays(cupy.asarray))
        return peer("cub").call(case.cub, *shared[:-1]) if label == "CUB" else case.arrays(cupy, *shared)

    def numba():
        return functools.partial(getattr(peer("numba_reductions"), case.numba), *list(arrays())[:-1])

    if device.kind == "gpu":
        present = {"CUB": case.cub, "CuPy": case.arrays, "PyTorch": case.torch}
        peers = {label: functools.partial(on_gpu, label) for label in present if present[label]}
    else:
        peers = {"NumPy": lambda: case.arrays(np, *arrays())} if case.arrays else {}
        peers |= {"Numba parallel, fastmath": numba} if case.numba else {}
    timings = {label: timed(make) for label, make in peers.items()}
    return Row(name, {"ndrange": timed(ours)}, timings, int(n * case.bytes_per_element))


def rows(sizes, device):
    for n in sizes:
        for name, case in CASES.items():
            yield row(f"{name} {n:.0e}" if len(sizes) > 1 else name, case, n, device)
    yield row("sum-256", CASES["sum-to-host"], 256, device)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--device", default="cpu", help="peers on a GPU use cuda:0")
    parser.add_argument("--size", type=float, action="append", help="elements, such as 1e6 (repeatable)")
    options = parser.parse_args()
    chosen = nd.device(options.device)
    sizes = [1001] if options.smoke else [int(n) for n in options.size or [FULL_SIZE[chosen.kind]]]
    sys.exit(run_rows(list(rows(sizes, chosen)), options))
