"""Each math function's largest error in ulp: python -m benchmarks.accuracy [DEVICE ...]. Needs mpmath."""

import math
import sys

import mpmath
import numpy as np

import ndrange as nd

SAMPLES, SLOW_SAMPLES = 200_000, 2000
# NumPy's name for each function, and a range for its arguments.
BY_NUMPY = {
    **dict.fromkeys(["sqrt", "cbrt", "log", "log2", "log10", "log1p", "hypot"], (0, 1e30)),
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "cosh", "tanh"], (-80, 80)),
    **dict.fromkeys(["sin", "cos", "tan", "arctan", "arcsinh", "arctan2"], (-1e9, 1e9)),
    **dict.fromkeys(["arcsin", "arccos", "arctanh"], (-0.9999, 0.9999)),
    "arccosh": (1, 1e9),
    "power": (0, 10),
}
BY_MPMATH = {"erf": (-5, 5), "erfc": (-5, 9), "gamma": (0, 30), "lgamma": (3, 1000)}


def arguments(low, high, count, dtype, seed):
    """Half are spread evenly over the range, and half over its orders of magnitude."""
    rng = np.random.default_rng(seed)
    scale = np.where(np.arange(count) % 2, 1, (max(high, 1) * 1e6) ** -rng.random(count))
    return (max(low, 0) + (rng.uniform(low, high, count) - max(low, 0)) * scale).astype(dtype)


def applied(i, function, arrays):
    return function(*(array[i] for array in arrays))


def largest_error(name, dtype, device):
    if name in BY_NUMPY:
        function = getattr(np, name)
        inputs = [arguments(*BY_NUMPY[name], SAMPLES, dtype, seed) for seed in range(function.nin)]
        exact = function(*(x.astype(np.longdouble) for x in inputs))
    else:
        function, inputs = getattr(math, name), [arguments(*BY_MPMATH[name], SLOW_SAMPLES, dtype, 0)]
        with mpmath.workdps(25):
            reference = getattr(mpmath, name.replace("lgamma", "loggamma"))
            exact = np.array([str(reference(float(x))) for x in inputs[0]], np.longdouble)
    with np.errstate(over="ignore"):
        rounded = np.abs(exact).astype(dtype)
    normal = np.isfinite(rounded) & (rounded >= np.finfo(dtype).tiny)
    got = nd.kernel(applied)[len(exact)](function, [nd.asarray(x, device=device) for x in inputs])
    return np.max(np.abs(nd.to_numpy(got)[normal] - exact[normal]) / np.spacing(rounded[normal]))


if __name__ == "__main__":
    for device in sys.argv[1:] or ["cpu"]:
        for dtype in ("float32", "float64"):
            errors = (f"{name} {largest_error(name, dtype, device):.1f}" for name in BY_NUMPY | BY_MPMATH)
            print(f"{device}, {dtype}: {', '.join(errors)}", flush=True)
