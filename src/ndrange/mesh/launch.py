"""A kernel over a layout."""

import dataclasses
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any, NamedTuple, cast

import numpy as np

from ndrange.arrays.constructors import asarray
from ndrange.backends.device import Device
from ndrange.compiler.analysis.ranges import Ranges
from ndrange.compiler.frontend.source import is_library
from ndrange.core.errors import LaunchError
from ndrange.core.space import Space
from ndrange.kernel.binding import Binding
from ndrange.kernel.call import Call
from ndrange.kernel.explanation import Explanation
from ndrange.kernel.launch import Launch
from ndrange.mesh import items, stepping
from ndrange.mesh.field import Field
from ndrange.mesh.footprint import certain_overreach
from ndrange.mesh.items import RUNNING, Corners, EqualBoxes, OneBox, UnequalBoxes
from ndrange.mesh.layout import Layout

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_MAX_RUNS = 16  # of boxes with one shape, that may get a launch each
_MIN_CELLS_TO_SPLIT = 1 << 23


class _ReturnsValues(Exception):
    """Holds the dtypes that a kernel returns, when its launch was given nowhere to put them."""


class _PartLaunch(Launch):
    """Shows a call to `vet` before planning it. Repeated calls are replayed, and skip both."""

    __slots__ = ("vet",)
    vet: Callable[[dict[str, Any]], None]

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Binding, Call | None]:
        self.vet(kwargs)
        return super().prepare(args, kwargs)

    def is_debugged(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return self.device is not None and self.device.kind == "debug" and not is_library(kwargs["function"])

    def bind(self, **kwargs: Any) -> Binding:
        assert isinstance(self.space, Space)
        return self._bind(self.space, (), kwargs)


class Part(NamedTuple):
    """A run of one batch's slots."""

    running: tuple[Any, int]
    boxes: EqualBoxes | UnequalBoxes | OneBox
    launch: Launch


@dataclasses.dataclass(frozen=True)
class MeshLazy:
    """The values of a launch over a layout, unstored, as input to a reduction."""

    launch: "MeshLaunch"
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def reduce_across(self, local_reduce: Callable[[Any], Any], combine: Callable[[list[Any]], Any]) -> Any:
        return self.launch.reduce([(self.args, self.kwargs)], local_reduce, combine)

    def with_sample(self, use: Callable[[Any], Any]) -> Any:
        """What `use` gives for a plain lazy value with the same types, which must not be run."""
        mesh = self.launch
        return mesh.each(
            lambda launch, **call: use(launch.lazy(**call)), [mesh._probe], self.args, self.kwargs
        )[0]


@functools.lru_cache(maxsize=1024)
def _own_copy(wrapper: Any, code: CodeType, identity: int) -> FunctionType:
    """The wrapper under a kernel's name, with traces and a history of its own."""
    return FunctionType(wrapper.__code__.replace(), wrapper.__globals__, code.co_name)


class MeshLaunch:
    """What `kernel[layout]` gives. Each rank runs its own boxes."""

    def __init__(
        self, function: FunctionType, layout: Layout, growth: tuple[int, ...], device: Device
    ) -> None:
        self.function, self.layout, self.growth, self.device = function, layout, growth, device
        code = function.__code__
        self.names = code.co_varnames[layout.ndim : code.co_argcount]
        self._slots = [range(len(batch.numbers)) for batch in layout.batches]
        # A rank with no boxes launches over an empty space, and so meets the same errors as the others.
        self.parts = self._parts(self._slots) or [self._part(0, range(0))]
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._kin: dict[Any, MeshLaunch] = {}
        self._splits: dict[tuple[int, ...], tuple[list[Part], list[Part]]] = {}
        self._is_vetted = False

    def _space(self, slots: range, shape: Sequence[int]) -> Space:
        return Space((slots, *(range(-more, extent + more) for extent, more in zip(shape, self.growth))))

    def _wrapped(self, wrapper: Any, space: Space) -> _PartLaunch:
        code = self.function.__code__
        return _PartLaunch(_own_copy(wrapper, code, id(code)), space, self.device)

    def _equal_runs(self, batch: int, slots: range) -> list[range]:
        shapes = self.layout.all_boxes.shapes[:, self.layout.batches[batch].numbers[slots.start : slots.stop]]
        changes = np.flatnonzero(np.diff(shapes).any(axis=0)) + 1
        return [slots[start:stop] for start, stop in itertools.pairwise([0, *changes.tolist(), len(slots)])]

    def _parts(self, slots: list[range]) -> list[Part]:
        """One for some slots of each batch. On a CPU, masking padding slows a large one more than a split."""
        parts = []
        for at, (chosen, batch) in enumerate(zip(slots, self.layout.batches)):
            runs, cells = self._equal_runs(at, chosen), len(chosen) * math.prod(batch.shape)
            if len(runs) > _MAX_RUNS or cells < _MIN_CELLS_TO_SPLIT or not self.device.driver.on_host:
                runs = [chosen]
            parts += [self._part(at, run) for run in runs if run]
        return parts

    def _part(self, batch: int, slots: range, wrapper: Any = items.run_item) -> Part:
        layout = self.layout
        numbers, shape = layout.batches[batch]

        def tables() -> tuple[Corners, Any]:
            boxes, lo = layout.all_boxes.taken(numbers), layout.all_boxes.lo
            corners, shapes = (asarray(x.T.copy(), device=layout.device) for x in (boxes.lo, boxes.shapes))
            least, limit = lo.min(axis=1).tolist(), (lo.max(axis=1) + 1).tolist()
            return Corners(corners, tuple(least), tuple(limit)), shapes

        corners, table = layout.remember(("tables", batch), tables)
        shapes = layout.all_boxes.shapes[:, numbers[slots.start : slots.stop]]
        shape = tuple(shapes.max(axis=1).tolist()) if slots else shape
        is_equal = (shapes == shapes[:, :1]).all()
        boxes = EqualBoxes(corners, shape) if is_equal else UnequalBoxes(corners, table, self.growth)
        launch = self._wrapped(wrapper, self._space(slots, shape))
        launch.vet = self._vet
        return Part((layout.signature, batch), boxes, launch)

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Positional arguments go by name too, so that messages can name them."""
        extra = range(len(self.names), len(args))
        names = (*self.names, *(f"argument {at}" for at in extra)) if extra else self.names
        return dict(zip(names, args)), kwargs

    def each(
        self,
        method: Any,
        parts: Iterable[Part],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        into: Any = None,
    ) -> list[Any]:
        """What a method of Launch gives for each part. Meanwhile, fields show kernels that part's batch."""
        arguments, outcomes, outer = self._arguments(args, kwargs), [], RUNNING.get()
        try:
            for running, boxes, launch in parts:
                RUNNING.set(running)
                results = into and _batch_of(into, running[1])
                outcomes.append(
                    method(launch, boxes=boxes, function=self.function, arguments=arguments, results=results)
                )
        finally:
            RUNNING.set(outer)
        return outcomes

    def run(self, parts: Iterable[Part], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Launch some parts, and drop any values that the kernel returns."""
        self.each(Launch.__call__, parts, args, kwargs, into=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the kernel. If it returns a value, gives a Field of them (a tuple of Fields for a tuple)."""
        try:
            self.each(Launch.__call__, self.parts, args, kwargs)
            return None
        except _ReturnsValues as returned:
            dtypes = returned.args[0]
        fields = self._fields_of(dtypes)
        self.each(Launch.__call__, self.parts, args, kwargs, fields)
        return fields

    def _fields_of(self, dtypes: Any) -> Any:
        if isinstance(dtypes, tuple):
            return tuple(map(self._fields_of, dtypes))
        return Field(self.layout, self.growth, dtype=dtypes)

    # ---- analysis

    @cached_property
    def _probe(self) -> Part:
        box = self.layout.all_boxes[0]
        launch = self._wrapped(items.value_of_item, self._space(range(1), box.shape))
        return Part((self.layout.signature, 0), OneBox(box.lo, box.shape), launch)

    def probe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Binding, Ranges]:
        """The kernel bound to the layout's first box, whose cells the host can reason about. Nothing runs.

        Raises the error of a stencil that is wider than the ghosts, on every rank alike.
        """
        try:
            self._signature.bind(*self.growth, *args, **kwargs)
        except TypeError as error:
            indices = f"the first {self.layout.ndim} are the indices of the layout"
            raise TypeError(f"{self.function.__name__}: {error} ({indices})") from None
        (binding,) = self.each(_PartLaunch.bind, [self._probe], args, kwargs)
        ranges = Ranges(binding.values, binding.space.box)
        if failure := certain_overreach(binding.special.body, ranges):
            raise failure[0].attr.error(failure[0].attr.render(failure[1]))
        return binding, ranges

    def _vet(self, call: dict[str, Any]) -> None:
        named, kwargs = call["arguments"]
        dtypes = self.probe(tuple(named.values()), kwargs)[0].special.trace.results
        if dtypes is not None and call["results"] is None:
            raise _ReturnsValues(dtypes)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """Plan and compile this rank's launch, and run nothing."""
        binding, ranges = self.probe(args, kwargs)
        dtypes = binding.special.trace.results
        plans = self.each(
            Launch.explain, self.parts, args, kwargs, () if dtypes is None else self._fields_of(dtypes)
        )
        rhythm = stepping.choose_rhythm(self, args, binding, ranges)
        return dataclasses.replace(
            cast(Explanation, plans[0]),
            space=f"[{self.layout.grow(self.growth) if any(self.growth) else self.layout}]",
            launches=sum(plan.launches for plan in plans),
            group_size=plans[0].group_size[1:],
            items_per_thread=plans[0].items_per_thread[1:],
            interior=None,
            fused_steps=rhythm.steps,
            not_fused=rhythm.obstacle,
        )

    # ---- other forms

    def varied(self, growth: tuple[int, ...], device: Device) -> "MeshLaunch":
        if (growth, device) == (self.growth, self.device):
            return self
        if (growth, device) not in self._kin:
            self._kin[growth, device] = MeshLaunch(self.function, self.layout, growth, device)
        return self._kin[growth, device]

    def split(self, counts: tuple[int, ...]) -> tuple[list[Part], list[Part]]:
        """The parts for the first so many slots of each batch, and those for the rest."""
        if counts not in self._splits:
            first, rest = zip(*((slots[:count], slots[count:]) for slots, count in zip(self._slots, counts)))
            self._splits[counts] = self._parts(list(first)), self._parts(list(rest))
        return self._splits[counts]

    def on(self, device: Device | str) -> "MeshLaunch":
        """The same launch on a restricted form of the layout's device."""
        named, own = self.layout.team.device(device), self.layout.device
        if named.driver is not own.driver and not (named.driver.on_host and own.driver.on_host):
            raise LaunchError(f"the layout is on {own}, not {named}: give nd.Layout the device")
        return self.varied(self.growth, named)

    def iterate(self, steps: int, new: Any, old: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """`steps` rounds of (fill `old`'s ghosts; launch; swap). Gives `(new, old)`: the result is `old`."""
        return stepping.iterate(self, steps, new, old, args, kwargs)

    def lazy(self, /, *args: Any, **kwargs: Any) -> MeshLazy:
        """The values that the launch would give, unstored, as input to a reduction."""
        return MeshLazy(self, args, kwargs)

    @cached_property
    def _equal_parts(self) -> list[Part] | None:
        """The slots in runs of one shape, if those are few. A reduction cannot skip the items in padding."""
        runs = [(at, run) for at, slots in enumerate(self._slots) for run in self._equal_runs(at, slots)]
        if len(runs) > _MAX_RUNS and not any(self.growth):
            return None
        return [self._part(at, run, items.value_of_item) for at, run in runs if run]

    def reduce(
        self, calls: list[Arguments], local_reduce: Callable[[Any], Any], combine: Callable[[list[Any]], Any]
    ) -> Any:
        def partials(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
            if not self._is_vetted:
                self.probe(args, kwargs)
                self._is_vetted = True
            if self._equal_parts is None:
                return [local_reduce(self._stored_values(self(*args, **kwargs)))]
            return self.each(
                lambda launch, **call: local_reduce(launch.lazy(**call)), self._equal_parts, args, kwargs
            )

        by_rank = self.layout.team.together(lambda: [value for call in calls for value in partials(*call)])
        return combine([value for values in by_rank for value in values])

    def _stored_values(self, fields: Any) -> Any:
        return tuple(map(self._stored_values, fields)) if isinstance(fields, tuple) else fields.packed()[:, 0]

    def __repr__(self) -> str:
        return f"<launch {self.function.__name__}[{self.layout!r}]>"


def _batch_of(fields: Any, batch: int) -> Any:
    if isinstance(fields, tuple):
        return tuple(_batch_of(field, batch) for field in fields)
    return fields.batches[batch]
