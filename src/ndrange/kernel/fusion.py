"""Runs several time steps in each pass over memory, where the kernel and the arrays allow it."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from ndrange.compiler.analysis.stencil import NotFusable, Recogniser
from ndrange.compiler.frontend.values import Buffer
from ndrange.compiler.schedule.marching import MarchingSchedule
from ndrange.kernel.alternation import alternate
from ndrange.kernel.analysis import Analysis
from ndrange.kernel.binding import Placed
from ndrange.kernel.call import Call
from ndrange.planning.marching import Memory, choose_marching, plan_marching
from ndrange.planning.simd import plan_simd
from ndrange.planning.skewing import plan_skewing
from ndrange.planning.traffic import find_traffic

_WHOLE = 2**62  # a tile larger than any box

Stages = list[Callable[[], None]]


class Fusion(ABC):
    """Raises NotFusable, with the reason, if the steps must run one by one."""

    depth: int

    def __init__(self, forward: Analysis) -> None:
        self.forward, binding = forward, forward.binding
        self.device, self.box = binding.device, binding.space.box
        if binding.space.form.group or binding.special.trace.results is not None or not forward.optimise:
            raise NotFusable("it is a group kernel, returns a value, or is not being optimised")
        self.new, self.old = (_argument(forward, position) for position in (0, 1))
        if forward.overlaps.keys() & {self.new.buffer, self.old.buffer}:
            raise NotFusable("the two buffers overlap each other or another argument")
        if self.new.located.geometry.may_repeat_elements() or self.old.located.geometry.may_repeat_elements():
            raise NotFusable("a buffer repeats its elements")
        if self.new.leaf.kind != self.old.leaf.kind:
            raise NotFusable("the two buffers differ in type or in the order of their axes")
        self.recogniser = Recogniser(binding.special.body, forward.ranges, self.new.buffer, self.old.buffer)
        self.order = find_traffic(forward.regions, forward.ranges, 1, may_merge=False).order

    @abstractmethod
    def stages(self, backward: Analysis, steps: int) -> tuple[Stages, int]:
        """What takes some or all of the steps, and how many. `backward` has the buffers swapped."""


def _argument(analysis: Analysis, position: int) -> Placed:
    for placed in analysis.binding.arrays:
        if placed.leaf.path == f"args[{position}]" and placed.buffer == Buffer(placed.buffer.leaf):
            return placed
    raise NotFusable("the first two arguments must be plain arrays")


class CacheFusion(Fusion):
    def __init__(self, forward: Analysis) -> None:
        super().__init__(forward)
        self.footprint = self.recogniser.footprint()
        arrays = [placed.located.geometry for placed in forward.binding.arrays]
        item_bytes = sum(
            min(max(g.size // self.box.size, 1), 64) * g.dtype.itemsize
            for g in arrays
            if 2 * g.size >= self.box.size
        )
        self.workers = self.device.compute_units
        self.plan = plan_skewing(self.footprint, self.box, self.order, max(item_bytes, 1), self.workers)
        self.depth = self.plan.depth

    def stages(self, backward: Analysis, steps: int) -> tuple[Stages, int]:
        from ndrange.backends.cpu.skewed import MAX_BLOCK_BYTES, Direction, SkewedRunner

        swapped = CacheFusion(backward)
        if (swapped.footprint, swapped.recogniser.layout) != (self.footprint, self.recogniser.layout):
            raise NotFusable("the kernel indexes the two buffers differently")
        calls = [self._one_box(analysis) for analysis in (self.forward, backward)]
        directions = [
            Direction(made.binary.handle, made.block(0), made.variant.parameters.offsets) for made in calls
        ]
        if max(len(direction.block) for direction in directions) > MAX_BLOCK_BYTES:
            raise NotFusable("the kernel has too many arguments")
        pool = self.device.driver.pool  # type: ignore[attr-defined]
        runner = SkewedRunner(pool, self.workers, self.plan, self.footprint, self.box, self.order, directions)

        def run() -> None:
            done = 0
            for passes in range(-(-steps // self.depth), 0, -1):
                depth = (steps - done) // passes
                if not runner.run(done % 2, depth):
                    for made in calls:
                        made.deliver()
                done += depth

        return [run], steps

    def _one_box(self, analysis: Analysis) -> Call:
        target, limits = self.device.driver.target, self.device.limits
        plan = plan_simd(
            analysis.regions, analysis.ranges, analysis.sharing, target, limits, True, in_cache=True
        )
        for axis in range(self.box.ndim):
            plan.values["tile", axis], plan.values["tiles", axis] = _WHOLE // 2, 1
        made = Call(analysis, plan)
        made.arm()
        return made


class RegisterFusion(Fusion):
    def __init__(self, forward: Analysis) -> None:
        super().__init__(forward)
        if self.new.located.geometry[:3] != self.old.located.geometry[:3]:
            raise NotFusable("the two buffers differ in type, shape or strides")
        self.stencil = self.recogniser.stencil()
        (store, component), fastest = self.stencil.writes[0], self.order[-1]
        step = forward.ranges.byte_slopes(store.args[0])[fastest]
        is_dense = len(self.stencil.writes) == 1 and step == component.type.size and store.attr.aligned
        first = (
            self.new.located.pointer // component.type.size
            + self.box.lo[fastest]
            + dict(self.stencil.layout)[fastest]
        )
        self.memory = Memory(
            self.order, forward.largest_span(), is_dense and not store.attr.displacement, first % 16
        )
        self.depth = self._schedule(2**31).depth

    def _schedule(self, most: int) -> MarchingSchedule:
        if self.device.driver.emulated:  # their compilers are very slow on many barriers
            most = min(most, 3)
        schedule = choose_marching(self.stencil, self.box, self.memory, self.device.limits, most)
        if schedule is None:
            raise NotFusable("no tile that fits the device's registers and local memory would be faster")
        return schedule

    def _passes(self, steps: int) -> Iterator[tuple[Call, int]]:
        """Calls, and how often to make each. An even depth ends in the wrong buffer, so it goes in pairs."""
        most = steps
        while most > 1:
            try:
                schedule = self._schedule(most)
            except NotFusable:
                return
            count = steps // schedule.depth
            count -= count % 2 * (1 - schedule.depth % 2)
            if count:
                made = Call(self.forward, plan_marching(schedule, self.box, self.memory, self.device.limits))
                if (
                    schedule.hardware[0] <= made.kernel_limit
                    and made.binary.local_bytes <= self.device.local_mem_size
                ):
                    yield made, count
                    steps -= count * schedule.depth
            most = min(steps, schedule.depth - 1)

    def stages(self, backward: Analysis, steps: int) -> tuple[Stages, int]:
        buffers, done = (self.old.located.pointer, self.new.located.pointer), 0
        stages: Stages = []
        for made, count in self._passes(steps):
            depth, turns = made.plan.schedule.depth, [made, copy.copy(made)]
            for turn, each in enumerate(turns):
                level = done + turn * depth
                roles = {"source": done + turn, "target": done + turn + 1, "even": level, "odd": level + 1}
                each.values = each.values | {(name, 0): buffers[parity % 2] for name, parity in roles.items()}
            stages.append(functools.partial(alternate, turns, count))
            done += count * depth
        return stages, done


def plan_fusion(forward: Analysis) -> Fusion:
    return CacheFusion(forward) if forward.binding.device.driver.target.is_cpu else RegisterFusion(forward)
