"""CuPy, torch.compile and JAX, on each kernel's one array-style formulation.

A direct result is a new array in the layout that the library likes, and JAX, which has no strides,
gets dense copies of the inputs. Neither the copy nor a store into the caller's array is timed.
"""

import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks.wide.case import STEPS, is_array
from benchmarks.wide.contender import Contender, slices, trial_of

COMMON = (
    *(
        "amax",
        "arange",
        "arcsin",
        "argmin",
        "clip",
        "cos",
        "cumsum",
        "exp",
        "log",
        "maximum",
        "minimum",
        "roll",
    ),
    *("sin", "sqrt", "stack", "sum", "where", "zeros_like", "uint8", "int16", "int32", "float64"),
)


def namespace(module, **others):
    return SimpleNamespace(**{name: getattr(module, name) for name in COMMON} | others)


class ArrayPeer(Contender):
    """A subclass has `xp`, `array` and `synchronize`."""

    def supports(self, task):
        return task.case.array is not None

    def operands(self, case, args):
        return case.operands(self.xp, *args) if case.operands else args

    def compiled(self, function, task):
        return function

    def as_array(self, result):
        return result

    def formulation(self, task, problem):
        values, space = partial(task.case.array, self.xp), slices(problem.space)
        if task.interface == "lazy":
            return self.compiled(lambda *args: values(*args).sum(), task)
        if task.interface != "iterate":
            return self.compiled(lambda *args: values(*args), task)

        def step(new, *rest):
            new[space] = values(new, *rest)

        step = self.compiled(step, task)

        def iterate(new, old, *rest):
            for _ in range(STEPS):
                step(new, old, *rest)
                new, old = old, new
            return old

        return iterate

    def bound(self, task, problem):
        args = [self.array(x) if is_array(x) else x for x in problem.args]
        return partial(self.formulation(task, problem), *self.operands(task.case, args))

    def prepare(self, task):
        problem = task.problem(self.device)
        values = self.bound(task, problem)
        call = (lambda: float(values())) if task.interface == "lazy" else values
        region = slices(problem.space) if task.interface == "iterate" else ...
        return trial_of(task, problem, call, self.synchronize, lambda result: self.as_array(result)[region])


class Cupy(ArrayPeer):
    def __init__(self, device):
        super().__init__(device)
        import cupy
        import cupyx.scipy.sparse
        import cupyx.scipy.special

        def add_at(target, index, values):
            cupy.add.at(target, index, values)
            return target

        self.array = cupy.asarray
        self.release = cupy.get_default_memory_pool().free_all_blocks
        self.synchronize = lambda result: cupy.cuda.runtime.deviceSynchronize()
        self.xp = namespace(
            cupy,
            add_at=add_at,
            astype=lambda x, dtype: x.astype(dtype),
            bincount=lambda x, bins: cupy.bincount(x, minlength=bins),
            csr=lambda data, indices, indptr, shape: cupyx.scipy.sparse.csr_matrix(
                (data, indices, indptr), shape=shape
            ),
            erf=cupyx.scipy.special.erf,
            pad_edge=lambda x: cupy.pad(x, 1, mode="edge"),
            transposed=lambda x: x.T.copy(order="F" if x.flags.f_contiguous else "C"),
        )

    def supports(self, task):
        return super().supports(task) and not task.case.needs_fusion


class Torch(ArrayPeer):
    def __init__(self, device):
        super().__init__(device)
        import torch

        warnings.filterwarnings("ignore", module="torch")
        warnings.filterwarnings("ignore", message="Sparse")
        # All the tasks go through the same few lambdas, each task being one more compilation of them.
        torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 4096
        self.torch, self.array = torch, torch.from_dlpack
        self.xp = namespace(
            torch,
            add_at=lambda target, index, values: target.index_add(0, index, values),
            arange=lambda start, stop: torch.arange(start, stop, device=device),
            astype=lambda x, dtype: x.to(dtype),
            bincount=lambda x, bins: torch.bincount(x, minlength=bins),
            csr=lambda data, indices, indptr, shape: torch.sparse_csr_tensor(indptr, indices, data, shape),
            erf=torch.erf,
            pad_edge=lambda x: torch.nn.functional.pad(x[None], (1, 1, 1, 1), mode="replicate")[0],
            transposed=lambda x: x.T.contiguous() if x.stride(1) == 1 else x.contiguous().T,
        )
        self._functions = {}

    def compiled(self, function, task):
        if task not in self._functions:
            self._functions[task] = self.torch.compile(function, dynamic=False)
        return self._functions[task]

    def compile(self, task):
        self.run_once(task)
        self.release()

    def release(self):
        if self.device != "cpu":
            self.torch.cuda.empty_cache()

    def synchronize(self, result):
        if self.device != "cpu":
            self.torch.cuda.synchronize()

    def as_array(self, result):
        return result.numpy() if self.device == "cpu" else result


class Jax(ArrayPeer):
    def __init__(self, device):
        super().__init__(device)
        import jax
        import jax.numpy as jnp
        from jax.experimental.sparse import BCSR

        jax.config.update("jax_enable_x64", True)
        self.jax = jax
        self.xp = namespace(
            jnp,
            add_at=lambda target, index, values: target.at[index].add(values),
            astype=jnp.astype,
            bincount=lambda x, bins: jnp.bincount(x, length=bins),
            csr=lambda data, indices, indptr, shape: BCSR((data, indices, indptr), shape=shape),
            erf=jax.lax.erf,
            pad_edge=lambda x: jnp.pad(x, 1, mode="edge"),
            transposed=jnp.transpose,
        )
        self._executables = {}

    def array(self, x):
        if self.device == "cpu":
            return self.jax.device_put(np.array(x, order="C"))
        import cupy

        dense = cupy.array(cupy.asarray(x), order="C")
        cupy.cuda.runtime.deviceSynchronize()
        return self.jax.dlpack.from_dlpack(dense)

    def as_array(self, result):
        if self.device == "cpu":
            return np.asarray(result)
        import cupy

        return cupy.from_dlpack(result)

    def synchronize(self, result):
        self.jax.block_until_ready(result)

    def formulation(self, task, problem):
        if task.interface != "iterate":
            return super().formulation(task, problem)
        space = slices(problem.space)

        def iterate(new, old, *rest):
            def step(_, u):
                return u.at[space].set(task.case.array(self.xp, u, u, *rest))

            return self.jax.lax.fori_loop(0, STEPS, step, old)

        return iterate

    def executable(self, task, problem):
        """Compiled from shapes alone, with the scalars as constants."""
        key = task.case, task.size, task.interface
        if key not in self._executables:
            function = self.formulation(task, problem)

            def of_arrays(*arrays):
                given = iter(arrays)
                args = [next(given) if is_array(x) else x for x in problem.args]
                return function(*self.operands(task.case, args))

            shapes = [self.jax.ShapeDtypeStruct(x.shape, x.dtype) for x in problem.args if is_array(x)]
            self._executables[key] = self.jax.jit(of_arrays).lower(*shapes).compile()
        return self._executables[key]

    def compile(self, task):
        self.executable(task, task.problem("cpu", filled=False))

    def bound(self, task, problem):
        arrays = [self.array(x) for x in problem.args if is_array(x)]
        call = partial(self.executable(task, task.problem("cpu", filled=False)), *arrays)
        # On the CPU, calls that do not depend on each other could overlap.
        return (lambda: call().block_until_ready()) if self.device == "cpu" else call
