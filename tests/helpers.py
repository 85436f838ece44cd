"""Run a function as a kernel and compare it with the plain Python loop."""

import cmath
import dataclasses
import functools
import hashlib
import inspect
import itertools
import linecache
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

import ndrange as nd

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
INTEGERS = SIGNED + UNSIGNED
FLOATS = ["float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEX]

UNWRITTEN = 77

# One kernel for each function, so that a test which loops over sizes compiles once.
as_kernel = functools.cache(nd.kernel)


def blank(shape, dtype="int64"):
    """An output in which both a lost write and a stray one show."""
    return np.full(shape, UNWRITTEN, dtype)


def small_integers(shape, dtype="float64", seed=0):
    """Values whose sums and products are exact, so that fusing and order cannot matter."""
    return np.random.default_rng(seed).integers(0, 10, shape).astype(dtype)


class View:
    """An argument that stands for `cut(parent)`, cut wherever the parent lives."""

    def __init__(self, parent, cut):
        self.parent = parent
        self.cut = cut if isinstance(cut, Callable) else lambda array: array[cut]


class Placement:
    """Maps every array in nested arguments to a counterpart, keeping aliasing and views."""

    def __init__(self, convert):
        self._convert = convert
        self._placed = {}

    def __call__(self, value):
        if isinstance(value, View):
            return value.cut(self(value.parent))
        if isinstance(value, np.ndarray):
            if id(value) not in self._placed:
                self._placed[id(value)] = value, self._convert(value)
            return self._placed[id(value)][1]
        if dataclasses.is_dataclass(value):
            fields = {field.name: self(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return dataclasses.replace(value, **fields)
        if isinstance(value, dict):
            return {name: self(item) for name, item in value.items()}
        if isinstance(value, tuple | list):
            items = [self(item) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return value

    def pairs(self):
        return list(self._placed.values())


def on_device(device):
    return Placement(lambda array: nd.asarray(array, device=device))


def axis_ranges(space):
    if isinstance(space, nd.Box):
        return [range(lo, hi) for lo, hi in zip(space.lo, space.hi, strict=True)]
    return [
        range(axis.start or 0, axis.stop, axis.step or 1) if isinstance(axis, slice) else range(axis)
        for axis in (space if isinstance(space, tuple) else (space,))
    ]


def python_loop(body, space, *args, **kwargs):
    """The reference: call `body` once per index, and collect what it returns."""
    ranges = axis_ranges(space)
    with np.errstate(all="ignore"):
        values = [body(*index, *args, **kwargs) for index in itertools.product(*ranges)]
    if not values or values[0] is None:
        return None
    shape = tuple(map(len, ranges))
    if isinstance(values[0], tuple):
        return tuple(np.array(column).reshape(shape) for column in zip(*values, strict=True))
    return np.array(values).reshape(shape)


def run(device, body, space, *args, **kwargs):
    """Launch on the device, leave the results in the NumPy arguments, and give what the kernel returns."""
    place = on_device(device)
    returned = as_kernel(body)[space].on(device)(*place(args), **place(kwargs))
    nd.synchronize()
    for host, placed in place.pairs():
        if placed is not host and host.flags.writeable:
            host[...] = nd.to_numpy(placed)
    if isinstance(returned, tuple):
        return tuple(map(nd.to_numpy, returned))
    return None if returned is None else nd.to_numpy(returned)


def check(device, body, space, *args, ulp=0, **kwargs):
    """Assert that the kernel leaves every array, and returns, what the Python loop does."""
    copies = Placement(np.array)
    want = python_loop(body, space, *copies(args), **copies(kwargs))
    got = run(device, body, space, *args, **kwargs)
    for number, (array, copy) in enumerate(copies.pairs()):
        assert_same(array, copy, ulp, f"{body.__name__}[{space}], array {number}")
    if isinstance(want, tuple):
        assert isinstance(got, tuple)
        for number, (got_part, want_part) in enumerate(zip(got, want, strict=True)):
            assert_same(got_part, want_part, ulp, f"returned array {number}")
    elif want is not None:
        assert_same(got, want, ulp, "returned array")


def matches(got, want, ulp):
    """Per element: within `ulp`, keeping NaN, infinities and the sign of a real zero."""
    if want.dtype.names:
        fields = [matches(got[name], want[name], ulp) for name in want.dtype.names]
        return np.logical_and.reduce([same.reshape(*want.shape, -1).all(axis=-1) for same in fields])
    same = got == want
    if want.dtype.kind in "fc":
        with np.errstate(all="ignore"):
            same |= np.isfinite(want) & (np.abs(got - want) <= ulp * np.spacing(np.abs(want)))
        if want.dtype.kind == "f":
            same &= (want != 0) | (got != 0) | (np.signbit(got) == np.signbit(want))
        same |= np.isnan(got) & np.isnan(want)
    return same


def assert_same(got, want, ulp=0, what="the array"):
    got = got if isinstance(got, np.ndarray) else nd.to_numpy(got)
    want = want if isinstance(want, np.ndarray) else np.array(want, got.dtype)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), what
    wrong = [tuple(at) for at in np.argwhere(~matches(got, want, ulp)).tolist()]
    if wrong:
        shown = "; ".join(f"{list(at)} is {got[at]!r}, not {want[at]!r}" for at in wrong[:5])
        raise AssertionError(f"{what}: {len(wrong)} of {want.size} differ: {shown}")


def define(source, name="body"):
    """The function `name` from source text, registered so that `inspect` finds it."""
    filename = f"<generated-{hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    scope = {"__name__": "generated", "np": np, "nd": nd, "math": math, "cmath": cmath}
    exec(compile(source, filename, "exec"), scope)
    return scope[name]


def check_expressions(device, expressions, ulp=0, **inputs):
    """Check many expressions of the inputs' elements in one kernel, since compiling is what costs.

    An expression is text, or a pair of that and the text of its reference. Results are stored in the
    widest type of their kind, so that one computed at the wrong width shows.
    """
    pairs = [(text, text) if isinstance(text, str) else text for text in expressions]
    count = len(next(iter(inputs.values())))
    items = [{name: array[i] for name, array in inputs.items()} for i in range(count)]
    scope = {"np": np, "math": math, "cmath": cmath}
    with np.errstate(all="ignore"):
        references = [compile(reference, reference, "eval") for _, reference in pairs]
        wanted = [np.array([eval(code, scope, item) for item in items]) for code in references]

    wide = {"b": "int64", "i": "int64", "u": "uint64", "f": "float64", "c": "complex128"}
    targets = [wide[want.dtype.kind] for want in wanted]
    outputs = {dtype: blank((len(pairs), count), dtype) for dtype in targets}
    parameters = [f"out_{dtype}" for dtype in outputs] + [f"all_{name}" for name in inputs]
    lines = [f"def body(i, {', '.join(parameters)}):"]
    lines += [f"    {name} = all_{name}[i]" for name in inputs]
    lines += [f"    out_{targets[row]}[{row}, i] = {text}" for row, (text, _) in enumerate(pairs)]
    run(device, define("\n".join(lines) + "\n"), count, *outputs.values(), *inputs.values())

    faults = []
    for row, ((text, _), want) in enumerate(zip(pairs, wanted, strict=True)):
        stored = outputs[targets[row]][row]
        with np.errstate(all="ignore"):
            got = stored.astype(want.dtype)
        right = matches(got, want, ulp) & matches(got.astype(stored.dtype), stored, 0)
        for i in np.flatnonzero(~right)[:2]:
            operands = {name: items[i][name] for name in compile(text, "", "eval").co_names if name in inputs}
            faults.append(f"{text} with {operands} is {stored[i]}, not {want[i]!r}")
    assert not faults, "\n".join(faults)


def all_pairs(values):
    """Two arrays that hold every ordered pair of the values."""
    return np.repeat(values, len(values)), np.tile(values, len(values))


def marked_lines(function, marker):
    """The numbers of the function's lines that end in the comment `# marker`."""
    lines, first = inspect.getsourcelines(function)
    return tuple(first + k for k, line in enumerate(lines) if line.rstrip().endswith(f"# {marker}"))


def location(function, marker="here"):
    """The `file:line` that a message about the marked line must hold."""
    (line,) = marked_lines(function, marker)
    return f"{Path(function.__code__.co_filename).name}:{line}"
