"""Time sorts, searches and histograms beside NumPy, or CuPy and CUB: python -m benchmarks.sorting."""

import functools
import importlib
import sys

import numpy as np

import ndrange as nd
from benchmarks.harness import Row, Trial, argument_parser, median_seconds, peer, run_rows

BINS = 256, (-4.0, 4.0)
SAMPLES = 1000
CUB_TYPES = ("u1", "u4", "i8", "f4", "f8")


def random_keys(i, dtype):
    if dtype.kind == "f":
        return nd.random.normal(1, i, dtype=np.float32 if dtype.itemsize < 8 else np.float64).astype(dtype)
    return nd.random.bits(1, i, dtype=np.uint64).astype(dtype)


def skewed_keys(i, dtype):
    """Each bit is set one time in sixteen."""
    a, b = nd.random.bits(1, i, dtype=np.uint64), nd.random.bits(2, i, dtype=np.uint64)
    return (a & b & (a & b) >> 32).astype(dtype)


KEYS = {
    "random": nd.kernel(random_keys),
    "skewed": nd.kernel(skewed_keys),
    "sorted": nd.kernel(lambda i, dtype: np.int64(i).astype(dtype)),
    "constant": nd.kernel(lambda i, dtype: np.int64(1).astype(dtype)),
}
# Each takes a module like NumPy, the keys, and the keys sorted.
CALLS = {
    "sort": lambda xp, x, _: xp.sort(x),
    "argsort": lambda xp, x, _: xp.argsort(x, stable=True) if xp is np else xp.argsort(x),
    "pairs": lambda xp, x, _: nd.sort_by_key(x, x)[1] if xp is nd else pairs(xp, x),
    "search": lambda xp, x, ordered: xp.searchsorted(ordered, x),
    "histogram": lambda xp, x, _: xp.histogram(x, *BINS)[0],
}


def pairs(xp, x):
    order = CALLS["argsort"](xp, x, None)
    return (x[order], x[order])[1]


class Case:
    def __init__(self, task, dtype, n, kind, device):
        self.task, self.dtype, self.n, self.kind, self.device = task, dtype, n, kind, device
        self.expected = None

    @functools.lru_cache(maxsize=1)  # noqa: B019
    def inputs(self):
        x = KEYS[self.kind][self.n].on(self.device)(np.dtype(self.dtype))
        return x, nd.sort(x) if self.task == "search" else None

    def seconds(self, run):
        """Every contender must give what the first gave."""
        step = 1 if self.task == "histogram" else self.n // SAMPLES + 1
        sample = nd.to_numpy(run()[::step])
        self.expected = sample if self.expected is None else self.expected
        # CUB's histogram rounds differently beside an edge.
        np.testing.assert_allclose(sample, self.expected, rtol=0, atol=64 * (self.task == "histogram"))
        return median_seconds(Trial(run, self.device.synchronize, None))

    def through(self, name):
        xp = importlib.import_module(name)
        inputs = [x if x is None or xp is nd else xp.asarray(x) for x in self.inputs()]
        return self.seconds(lambda: CALLS[self.task](xp, *inputs))

    def through_cub(self):
        if self.task == "search" or self.dtype not in (["f4"] if self.task == "histogram" else CUB_TYPES):
            return None
        cub = peer("cub_sort")
        return self.seconds(getattr(cub, self.task)(cub.cp.asarray(self.inputs()[0])))

    def row(self):
        size = f"2^{self.n.bit_length() - 1}" if self.n.bit_count() == 1 else str(self.n)
        name = "-".join([self.task, self.dtype, size, *[self.kind] * (self.kind != "random")])
        if self.device.driver.on_host:
            peers = {"NumPy": lambda: self.through("numpy")}
        else:
            peers = {"CuPy": lambda: self.through("cupy"), "CUB": self.through_cub}
        return Row(name, {"ndrange": lambda: self.through("ndrange")}, peers)


def cases(on_host, smoke):
    large, medium = (2**12, 2**12) if smoke else (2**24, 2**22) if on_host else (2**27, 2**27)
    sizes = [100] if smoke else [100, 1001, 10_007, 100_003, 1_000_003, 10_000_019]
    for task, n in (("sort", large), ("argsort", medium)):
        yield task, "u4", n, "random"
        for size in sizes + [10**9] * (not on_host and not smoke):
            yield task, "u4", size, "random"
        for dtype in ("u1", "f2", "f4", "i8", "f8"):
            yield task, dtype, n, "random"
        for kind in ("sorted", "constant", "skewed"):
            yield task, "u4", n, kind
        yield task, "i8", n, "sorted"
    yield "pairs", "u4", medium, "random"
    for size in (sizes[0], medium // 4):
        yield "search", "f4", size, "random"
    for dtype, size, kind in (("f4", large, "random"), ("f4", large, "constant"), ("f8", large, "random")):
        yield "histogram", dtype, size, kind
    yield "histogram", "u1", large, "skewed"
    yield "histogram", "f4", 1001, "random"


def main(arguments=None):
    parser = argument_parser(__doc__)
    parser.add_argument("--device", default="cpu", help="the peers need cpu or cuda:0 (default: cpu)")
    options = parser.parse_args(arguments)
    device = nd.device(options.device)
    rows = [Case(*case, device).row() for case in cases(device.driver.on_host, options.smoke)]
    return run_rows(rows, options)


if __name__ == "__main__":
    sys.exit(main())
