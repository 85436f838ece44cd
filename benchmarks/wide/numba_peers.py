"""Numba and Numba-CUDA, from the source of the kernel's body, with the changes that their users make."""

import ast
import inspect
import math
import warnings
from functools import cache, partial
from types import FunctionType

import numba
import numpy as np

from benchmarks.wide.case import STEPS, is_array
from benchmarks.wide.contender import Contender, slices, trial_of

SHORT_AXIS = 4
BLOCK_THREADS = 256
WIDEST_BLOCK = {1: 256, 2: 64, 3: 64}


class Rewriter(ast.NodeTransformer):
    """Gives float literals the kernel's type, which Numba would not, and makes shared updates atomic."""

    def __init__(self, real, atomic):
        self.real, self.atomic = real, atomic

    def visit_Constant(self, node):
        if type(node.value) is float and self.real is np.float32:
            return ast.parse(f"np.float32({node.value!r})", mode="eval").body
        return node

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if isinstance(node.target, ast.Subscript) and ast.unparse(node.target.value) == self.atomic:
            index, value = ast.unparse(node.target.slice), ast.unparse(node.value)
            return ast.parse(f"cuda.atomic.add({self.atomic}, ({index}), {value})").body[0]
        return node


def jitted(function, jit, real, atomic=None, **names):
    """The function and the helpers that it calls, rewritten and compiled by `jit`."""
    scope = {"np": np, "__name__": __name__, **names}
    for name in set(function.__code__.co_names) & set(function.__globals__):
        value = function.__globals__[name]
        if isinstance(value, FunctionType):
            value = jitted(value, jit, real, **names)
        scope[name] = real(value) if type(value) is float else value
    scope["int"] = np.int64  # Numba's own int() keeps a narrow unsigned type
    tree = Rewriter(real, atomic).visit(ast.parse(inspect.getsource(function)))
    return jit(defined(ast.unparse(tree), function.__name__, scope))


def defined(source, name, scope):
    exec(source, scope)
    return scope[name]


def parameters(case, ndim):
    return list(inspect.signature(case.body).parameters)[ndim:]


def slowest_first(ndim, layout):
    return tuple(range(ndim))[:: -1 if layout == "fortran" else 1]


def item_statement(case, starts, outcome, arguments):
    """The call of the body for indices i0, i1, ..., and what becomes of its value."""
    indices = [f"i{axis}" for axis in range(len(starts))]
    call = f"body({', '.join(indices + arguments)})"
    place = ", ".join(f"{index} - {start}" for index, start in zip(indices, starts))
    return {"none": call, "store": f"values[{place}] = {call}", "sum": f"total += {call}"}[outcome]


@cache
def cpu_driver(case, starts, short_stops, order, outcome):
    """prange on the slowest axis. Starts and short extents are literals, as they would be by hand."""
    names = parameters(case, len(starts))
    stops = [stop or f"n{axis}" for axis, stop in enumerate(short_stops)]
    signature = [f"n{axis}" for axis in range(len(starts))] + ["values"] * (outcome == "store") + names
    outer, start, stop = order[0], starts[order[0]], stops[order[0]]
    lines = [f"def driver({', '.join(signature)}):", " total = 0.0"]
    if case.shared:
        lines += [
            f" copies = np.empty((THREADS,) + {case.shared}.shape, {case.shared}.dtype)",
            " for t in prange(THREADS):",
            "  mine = copies[t]",
            "  mine[:] = 0",
            f"  count, part = {stop} - {start}, np.int64(t)",
            f"  for i{outer} in range({start} + part * count // THREADS,"
            f" {start} + (part + 1) * count // THREADS):",
        ]
    else:
        # prange's index is unsigned, which would turn `i - 1` into a float.
        lines += [f" for outer in prange({stop} - {start}):", f"   i{outer} = np.int64(outer) + {start}"]
    for depth, axis in enumerate(order[1:], 3):
        lines.append(f"{' ' * depth}for i{axis} in range({starts[axis]}, {stops[axis]}):")
    arguments = ["mine" if name == case.shared else name for name in names]
    lines.append(" " * (len(order) + 2) + item_statement(case, starts, outcome, arguments))
    if case.shared:
        lines += [
            f" for r in prange(len({case.shared})):",
            "  for s in range(THREADS):",
            f"   {case.shared}[r] += copies[s, r]",
        ]
    lines.append(" return total" if outcome == "sum" else " return None")
    jit = partial(numba.njit, fastmath=True, error_model="numpy")
    # Counting references to the arrays at each call would cost far more than a loop written in place.
    body = jitted(case.body, jit(forceinline=True, _nrt=False), case.real)
    scope = {"body": body, "prange": numba.prange, "np": np, "THREADS": numba.get_num_threads()}
    return jit(parallel=True)(defined("\n".join(lines), "driver", scope))


@cache
def cuda_driver(cuda, case, starts, order, outcome):
    """One item to a thread, with the fastest axis on x."""
    ndim, names = len(starts), parameters(case, len(starts))
    signature = [f"n{axis}" for axis in range(ndim)] + ["values"] * (outcome == "store") + names
    lines = [f"def driver({', '.join(signature)}):"]
    for axis, x in zip(reversed(order), "xyz"):
        lines.append(
            f" i{axis} = cuda.blockIdx.{x} * cuda.blockDim.{x} + cuda.threadIdx.{x} + {starts[axis]}"
        )
    lines.append(f" if {' and '.join(f'i{axis} < n{axis}' for axis in range(ndim))}:")
    lines.append("  " + item_statement(case, starts, outcome, names))
    body = jitted(case.body, cuda.jit(device=True, fastmath=True), case.real, case.shared, cuda=cuda)
    scope = {"body": body, "cuda": cuda, "__name__": __name__}
    return cuda.jit(fastmath=True)(defined("\n".join(lines), "driver", scope))


def block_shape(extents):
    """For extents given fastest first."""
    x = min(extents[0], WIDEST_BLOCK[len(extents)])
    y = 64 if x <= SHORT_AXIS else BLOCK_THREADS // x
    return (x, y, 1)[: len(extents)]


class NumbaPeer(Contender):
    def prepare(self, task):
        problem = task.problem(self.device)
        real = task.case.real
        args = [self.array(x) if is_array(x) else real(x) if type(x) is float else x for x in problem.args]
        starts, stops = zip(*((axis.start, axis.stop) for axis in problem.space))
        order = slowest_first(len(starts), task.layout)
        launch = self.launcher(task, problem, starts, stops, order)
        if task.interface != "iterate":
            return trial_of(task, problem, partial(launch, *args), self.synchronize)

        def iterate():
            new, old, *rest = args
            for _ in range(STEPS):
                launch(new, old, *rest)
                new, old = old, new
            return problem.args[1 if old is args[1] else 0]

        return trial_of(task, problem, iterate, self.synchronize, lambda old: old[slices(problem.space)])


def storing(launch, xp, task, problem, as_argument):
    """A launch that gives a new array of the body's values."""
    shape = tuple(len(axis) for axis in problem.space)

    def run(*args):
        values = xp.empty(shape, task.case.real, order="F" if task.layout == "fortran" else "C")
        launch(as_argument(values), *args)
        return values

    return run


class Numba(NumbaPeer):
    def array(self, x):
        return x

    def synchronize(self, result):
        pass

    def launcher(self, task, problem, starts, stops, order):
        outcome = "sum" if task.interface == "lazy" else "store" if problem.result is None else "none"
        short_stops = tuple(stop if stop <= SHORT_AXIS else None for stop in stops)
        launch = partial(cpu_driver(task.case, starts, short_stops, order, outcome), *stops)
        return storing(launch, np, task, problem, self.array) if outcome == "store" else launch


class NumbaCuda(NumbaPeer):
    """CuPy allocates and sums the values that a body returns."""

    def __init__(self, device):
        super().__init__(device)
        np.row_stack = np.vstack  # numba-cuda still names it; NumPy 2.5 removed it
        import cupy
        from numba import cuda

        warnings.filterwarnings("ignore", message=".*Grid size")
        self.cuda, self.cupy = cuda, cupy

    def array(self, x):
        # Built anew because as_cuda_array drops the fields of a record type.
        view = self.cuda.as_cuda_array(x, sync=False)
        return type(view)(view.shape, view.strides, x.dtype, gpu_data=view.gpu_data)

    def synchronize(self, result):
        self.cuda.synchronize()

    def launcher(self, task, problem, starts, stops, order):
        outcome = "store" if problem.result is None else "none"
        extents = [len(problem.space[axis]) for axis in reversed(order)]
        block = block_shape(extents)
        grid = tuple(math.ceil(n / size) for n, size in zip(extents, block))
        launch = partial(cuda_driver(self.cuda, task.case, starts, order, outcome)[grid, block], *stops)
        if outcome == "none":
            return launch
        if task.interface != "lazy":
            return storing(launch, self.cupy, task, problem, self.array)
        values = self.cupy.empty(extents[::-1], task.case.real)
        scratch = self.array(values.T if task.layout == "fortran" else values)

        def launch_and_sum(*args):
            launch(scratch, *args)
            return float(values.sum())

        return launch_and_sum
