"""What a benchmark kernel declares, and the data that it is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import ndrange as nd

SIZES = ("small", "cache", "large")
LAYOUTS = ("c", "fortran", "sliced")
INTERFACES = ("direct", "lazy", "iterate", "mesh")
NO_FORTRAN = ("c", "sliced")
STEPS = 8  # of `iterate`
SMALL_ITEMS = 4096
LARGE_OVER_CACHE = 64


@dataclass(frozen=True)
class Problem:
    space: tuple[range, ...]
    args: tuple
    result: object = None  # the view that the kernel writes; None if it returns its values


@dataclass(frozen=True)
class Case:
    body: Callable
    make: Callable  # (data, n) -> Problem
    axes: int  # the work grows as n ** axes
    large: tuple[float, float]  # n ** axes at the large size, on a CPU and on a GPU
    array: Callable | None = None  # (xp, *args) -> the result, in array style
    operands: Callable | None = None  # (xp, *args) -> what `array` takes instead; not timed
    needs_fusion: bool = False  # the temporaries of `array` would not fit in memory
    real: type = np.float64
    shared: str | None = None  # the parameter that several items update with +=
    layouts: tuple[str, ...] = LAYOUTS
    interfaces: tuple[str, ...] = ("direct",)
    outliers: float = 0.0  # the share of results that rounding may send down another branch

    @property
    def name(self):
        return self.body.__name__

    def side(self, size, on_gpu):
        large = self.large[on_gpu]
        items = {"small": SMALL_ITEMS, "cache": large / LARGE_OVER_CACHE, "large": large}[size]
        n = round(items ** (1 / self.axes))
        return n | 1 if size == "large" else round(n / 8) * 8


def case(cases, body, axes, large, **options):
    """Decorates the input maker of `body`, and adds the case to `cases`."""

    def add(make):
        cases.append(Case(body, make, axes, large, **options))
        return make

    return add


def whole(*shape):
    return tuple(range(n) for n in shape)


def interior(out, *args):
    """A problem over all but the rim of its first argument."""
    return Problem(tuple(range(1, n - 1) for n in out.shape), (out, *args), shifted(out, *[0] * out.ndim))


def everywhere(out, *args):
    return Problem(whole(*out.shape), (out, *args), out)


def shifted(a, *offsets):
    """The interior of the leading axes, moved by at most one cell along each."""
    return a[tuple(slice(1 + d, n - 1 + d) for d, n in zip(offsets, a.shape))]


def is_array(x):
    return isinstance(x, np.ndarray | nd.Array)


def scramble(i, seed):
    """A number in [0, 2**31) that looks random."""
    h = ((i & 0x7FFFFFFF) * 1664525 + seed * 1013904223) & 0x7FFFFFFF
    h = ((h ^ (h >> 15)) * 1103515245) & 0x7FFFFFFF
    h = ((h ^ (h >> 13)) * 1597334677) & 0x7FFFFFFF
    return h ^ (h >> 16)


@nd.kernel
def fill(i, flat, seed, low, width):
    flat[i] = flat.dtype.type(low + width * (scramble(i, seed) / 2**31))


@dataclass
class Data:
    """Makes arrays on a device, in a layout. The same calls give the same values on every device."""

    device: str
    layout: str
    filled: bool = True  # compiling needs only the geometry
    seed: int = 0

    def launch(self, kernel, n, *args):
        if self.filled:
            kernel[n](*args)

    def uniform(self, shape, low=0.0, high=1.0, dtype=np.float64, seed=None):
        """Values in [low, high). Each part of a complex number or a record of float64 is drawn alike."""
        shape, dtype = (shape,) if isinstance(shape, int) else shape, np.dtype(dtype)
        stored, view = self._storage(shape)
        flat = nd.empty(math.prod(stored), dtype, device=self.device)
        parts = flat.view(np.float64) if dtype.kind in "cV" else flat
        self.seed += 1
        self.launch(fill, len(parts), parts, seed or self.seed, float(low), float(high - low))
        return view(flat.reshape(stored))

    def zeros(self, shape, dtype=np.float64):
        return self.uniform(shape, 0, 0, dtype)

    def twins(self, shape, dtype=np.float64):
        """Two equal arrays, as time stepping needs for the rim."""
        return (self.uniform(shape, dtype=dtype, seed=1000) for _ in range(2))

    def _storage(self, shape):
        """The shape to allocate, and the function that takes the layout's view of it."""
        if self.layout == "c":
            return shape, lambda a: a
        if self.layout == "fortran":
            return shape[::-1], lambda a: a.T
        long_axes = [n > 5 for n in shape]  # components are never cut
        if len(shape) == 1:
            return (2 * shape[0],), lambda a: a[::2]
        cuts = tuple(slice(1, -2) if is_long else slice(None) for is_long in long_axes)
        return tuple(n + 3 * is_long for n, is_long in zip(shape, long_axes)), lambda a: a[cuts]
