"""The general path of a launch: from bound arguments to a plan, compiled code and the driver."""

from collections.abc import Iterator
from typing import Any

from ndrange.backends.allocation import new_array
from ndrange.backends.driver import Dispatch
from ndrange.backends.foreign import locate
from ndrange.backends.mailbox import Mailbox
from ndrange.compiler.analysis.interior import certain_failure, find_regions
from ndrange.compiler.analysis.ranges import Ranges, group_ranges
from ndrange.compiler.analysis.sharing import find_sharing
from ndrange.compiler.printers.parameters import WORD
from ndrange.compiler.schedule.threads import GROUP_SIZE
from ndrange.core import settings
from ndrange.core.locks import COMPILING
from ndrange.kernel.binding import Binding
from ndrange.kernel.variant import Variant
from ndrange.planning.groups import plan_groups
from ndrange.planning.simd import plan_simd
from ndrange.planning.splitting import ceil_div, flat_group_size, split
from ndrange.planning.staging import plan_passing
from ndrange.planning.threads import plan_threads

_RESIDENT_GROUPS = 8  # per compute unit, when threads keep private totals


def new_results(binding: Binding) -> list[Any]:
    return [
        new_array(binding.space.shape, dtype, binding.device) for dtype in binding.special.trace.result_dtypes
    ]


def arrange(structure: Any, arrays: Iterator[Any]) -> Any:
    """Result arrays, nested as the kernel's return value was."""
    if isinstance(structure, tuple):
        return tuple([arrange(item, arrays) for item in structure])
    return None if structure is None else next(arrays)


class Call:
    """A planned and compiled launch over a space that is not empty."""

    def __init__(self, binding: Binding) -> None:
        self.binding, space = binding, binding.space
        special, device, optimise = binding.special, binding.device, settings.optimising()
        driver, limits = device.driver, device.limits
        group = space.form.group
        ranges = (
            Ranges(binding.values, space.box)
            if group is None
            else group_ranges(binding.values, space.box, group)
        )
        within_group = group and group_ranges(binding.values, space.box, group, by_item=True)
        self.ranges = ranges
        if within_group:
            within_group.consulted = ranges.consulted
        with COMPILING:
            self.regions = regions = find_regions(special.body, ranges, may_have_rim=group is None)
            sharing = find_sharing(
                regions.general, ranges, binding.overlaps(), binding.repeating(), within_group
            )
            result_bytes = space.size * max(
                (dtype.itemsize for dtype in special.trace.result_dtypes), default=0
            )
            span = 0 if driver.target.is_cpu else max(binding.largest_span(), result_bytes)
            if group:
                plan = plan_groups(regions.general, ranges, group.size, span, driver.target, limits, optimise)
            elif driver.target.is_cpu:
                plan = plan_simd(regions, ranges, sharing, driver.target, limits, optimise)
            else:
                plan = plan_threads(regions, ranges, span, limits, optimise)
            key = (
                device,
                regions.general,
                regions.inner,
                sharing,
                plan.schedule,
                tuple(binding.tables),
                optimise,
            )
            if key not in special.variants:
                special.variants[key] = Variant(
                    special.name, regions, sharing, plan.schedule, device, binding.tables
                )
        self.plan = plan
        self.variant: Variant = special.variants[key]
        self.values = binding.values | plan.values | {("messages", 0): self.variant.first_message}
        self._lay_out_tables()
        self.binary = self.variant.binary(self.passing)
        self.kernel_limit = device.kernel_limit(self.binary)
        self.mailbox: Mailbox | None = None
        if group:
            self.group_shape = plan.schedule.hardware
            self.split = split(plan.threads, plan.items_per_thread, limits)
        else:
            self._choose_groups()

    def _choose_groups(self) -> None:
        plan, device = self.plan, self.binding.device
        wanted = 1 if device.driver.target.is_cpu else GROUP_SIZE
        size = flat_group_size(wanted, self.kernel_limit, plan.items_per_thread, device.limits)
        self.group_shape = size, 1, 1
        self.split = split(ceil_div(plan.threads, size), size * plan.items_per_thread, device.limits)
        if ("stride", 0) in self.variant.parameters.offsets:
            groups = min(self.split.groups, self.split.per_launch, _RESIDENT_GROUPS * device.compute_units)
            self.split, self.values["stride", 0] = self.split._replace(groups=groups), groups * size

    def _lay_out_tables(self) -> None:
        parameters, device = self.variant.parameters, self.binding.device
        self.table_data, start = bytearray(), WORD * len(parameters.values)
        for key in parameters.tables:
            self.values[key] = start + len(self.table_data)
            self.table_data += self.binding.tables[key].tobytes()
            self.table_data += bytes(-len(self.table_data) % WORD)
        on_host = sum(table.nbytes for table in self.binding.owners)
        self.argument_bytes = parameters.size + len(self.table_data) + on_host
        table_bytes = self.argument_bytes - parameters.size
        self.passing = plan_passing(
            parameters.size, table_bytes, device.limits, device.driver.indexable_parameters
        )
        if on_host:
            self.passing = self.passing._replace(table_bytes=0)
        self.table_data += bytes(max(self.passing.table_bytes - len(self.table_data), 0))

    def dispatch(self, first: int, count: int) -> Dispatch:
        grid, group = (count, 1, 1), self.group_shape
        parameters, streams = self.variant.parameters, self.binding.streams()
        return Dispatch(
            self.binary, parameters, self.passing.staged, grid, group, first, self.plan.workers, streams
        )

    def block(self, first: int) -> bytes:
        self.values["first_group", 0] = first
        return self.variant.parameters.pack(self.values) + self.table_data

    def run(self) -> Any:
        binding, offsets = self.binding, self.variant.parameters.offsets
        driver = binding.device.driver
        if failure := certain_failure(self.regions.general, self.ranges):
            raise failure[0].attr.error(failure[0].attr.render(failure[1]))
        self.results = new_results(binding)
        for position, array in enumerate(self.results, len(binding.leaves)):
            self.values[position, 0] = locate(array).pointer  # type: ignore[union-attr]
        if self.variant.program.messages:
            with COMPILING:
                self.mailbox = driver.mailbox()
                for name in ("claim", "record", "log"):
                    if (name, 0) in offsets:
                        self.values[name, 0] = getattr(self.mailbox, name).pointer
        for first, count in self.split.pieces():
            binding.device.launch(self.dispatch(first, count), self.block(first))
            if self.mailbox and driver.on_host:
                self.mailbox.deliver()
        return arrange(binding.special.trace.results, iter(self.results))
