"""What every contender is given and gives, and ndrange as one.

A contender has `supports(task)`; `compile(task)`, which leaves no large array behind; and
`prepare(task) -> Trial`, on fresh data. A trial's `sample` is read after its first `run`.
"""

from dataclasses import dataclass, replace

import numpy as np

import ndrange as nd
from benchmarks.harness import Trial
from benchmarks.wide.case import STEPS, Case, Data, is_array

SAMPLES = 4096
MESH_BOX = 64


@dataclass(frozen=True)
class Task:
    case: Case
    size: str
    layout: str
    interface: str
    on_gpu: bool

    def problem(self, device, filled=True):
        return self.case.make(Data(device, self.layout, filled), self.case.side(self.size, self.on_gpu))

    def sample(self, result):
        """A lattice of the result's elements. Its steps are odd, so it meets both colours of a chessboard."""
        if self.interface == "mesh":
            result = result[(slice(1, -1),) * result.ndim]  # a field's walls differ from an array's rim
        per_axis = round(SAMPLES ** (1 / result.ndim))
        lattice = result[tuple(slice(None, None, n // per_axis | 1) for n in result.shape)]
        return nd.to_numpy(lattice)


def slices(space):
    return tuple(slice(axis.start, axis.stop) for axis in space)


def trial_of(task, problem, call, synchronize, as_array=lambda result: result):
    """`call` gives the result, or None if it writes `problem.result`."""
    last = [None]

    def run():
        last[0] = None  # as in a loop that has finished with its previous result
        last[0] = call()

    def sample():
        if task.interface == "lazy":
            return np.array([float(last[0])])
        return task.sample(problem.result if last[0] is None else as_array(last[0]))

    return Trial(run, lambda: synchronize(last[0]), sample)


class Contender:
    def __init__(self, device):
        self.device = device
        self._warmed = set()

    def supports(self, task):
        return True

    def compile(self, task):
        """Run the small size, which is enough where code does not depend on shapes."""
        small = replace(task, size="small")
        if small not in self._warmed:
            self._warmed.add(small)
            self.run_once(small)

    def release(self):
        """Give back the device memory that the library keeps for reuse."""

    def run_once(self, task):
        trial = self.prepare(task)
        trial.run()
        trial.synchronize()
        trial.sample()


class Ndrange(Contender):
    def compile(self, task):
        super().compile(task)
        if task.interface == "direct":
            problem = task.problem(self.device, filled=False)
            nd.kernel(task.case.body)[slices(problem.space)].explain(*problem.args)
            del problem
            self.release()

    def release(self):
        if self.device.startswith("cuda"):
            from cuda.bindings import driver

            nd.device(self.device).driver.spares.release()
            nd.synchronize()
            _, device = driver.cuDeviceGet(int(self.device.partition(":")[2] or 0))
            _, pool = driver.cuDeviceGetDefaultMemPool(device)
            driver.cuMemPoolTrimTo(pool, 0)

    def prepare(self, task):
        problem = task.problem(self.device)
        kernel, space, args = nd.kernel(task.case.body), slices(problem.space), problem.args
        if task.interface == "mesh":
            return self._on_mesh(task, problem, kernel)
        launch = kernel[space]
        call = {
            "direct": lambda: launch(*args),
            "lazy": lambda: nd.sum(launch.lazy(*args)),
            "iterate": lambda: launch.iterate(STEPS, *args)[1],
        }[task.interface]
        as_array = (lambda old: old[space]) if task.interface == "iterate" else (lambda result: result)
        return trial_of(task, problem, call, lambda _: nd.synchronize(), as_array)

    def _on_mesh(self, task, problem, kernel):
        """One launch over many boxes, with ghosts filled beforehand. The peers keep their single array."""
        shape = tuple(len(axis) for axis in problem.space)
        box = nd.Box((0,) * len(shape), shape)
        layout = nd.Layout(box, max_box=MESH_BOX, periodic=(True,) * len(shape), device=self.device)

        def as_field(array):
            field = nd.Field(layout, ghosts=1, dtype=array.dtype)
            field.scatter(array[slices(problem.space)])
            field.fill_ghosts()
            return field

        launch, args = kernel[layout], [as_field(x) if is_array(x) else x for x in problem.args]
        return Trial(lambda: launch(*args), nd.synchronize, lambda: task.sample(args[0].gather()))
