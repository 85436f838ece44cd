"""The general path of a launch: from bound arguments to a plan, compiled code and the driver."""

import functools
from collections.abc import Iterator
from typing import Any

from ndrange.backends.allocation import new_array
from ndrange.backends.driver import Dispatch
from ndrange.backends.foreign import locate
from ndrange.backends.mailbox import Mailbox
from ndrange.compiler.analysis.interior import certain_failure
from ndrange.compiler.printers.parameters import WORD
from ndrange.core.locks import COMPILING
from ndrange.kernel.analysis import Analysis
from ndrange.kernel.binding import Binding
from ndrange.kernel.variant import Variant
from ndrange.planning.plan import Plan
from ndrange.planning.splitting import ceil_div, flat_group_size, split
from ndrange.planning.staging import plan_passing
from ndrange.planning.threads import RESIDENT_GROUPS

observers: list[Any] = []  # of nd.profile


def new_results(binding: Binding) -> list[Any]:
    trace, shape = binding.special.trace, binding.space.shape
    return [new_array(shape, dtype, binding.device, trace.in_fortran_order) for dtype in trace.result_dtypes]


def arrange(structure: Any, arrays: Iterator[Any]) -> Any:
    """Result arrays, nested as the kernel's return value was."""
    if isinstance(structure, tuple):
        return tuple([arrange(item, arrays) for item in structure])
    return None if structure is None else next(arrays)


class Call:
    """A planned and compiled launch over a space that is not empty."""

    def __init__(self, subject: Binding | Analysis, plan: Plan | None = None) -> None:
        self.analysis = analysis = subject if isinstance(subject, Analysis) else Analysis(subject)
        self.binding = binding = analysis.binding
        self.ranges, self.regions = analysis.ranges, analysis.regions
        special, device, plan = binding.special, binding.device, plan or analysis.plan()
        key = (
            device,
            *self.regions[:2],
            analysis.sharing,
            plan.schedule,
            tuple(binding.tables),
            analysis.optimise,
        )
        with COMPILING:
            if key not in special.variants:
                variant = Variant(
                    special.name, self.regions, analysis.sharing, plan.schedule, device, binding.tables
                )
                special.variants[key] = variant
        self.plan = plan
        self.variant: Variant = special.variants[key]
        self.values = binding.values | plan.values | {("messages", 0): self.variant.first_message}
        self._lay_out_tables()
        self.binary = self.variant.binary(self.passing)
        self.kernel_limit = device.kernel_limit(self.binary)
        self.mailbox: Mailbox | None = None
        if hasattr(plan.schedule, "hardware"):
            self.group_shape = plan.schedule.hardware
            self.split = split(plan.threads, plan.items_per_thread, device.limits)
        else:
            self._choose_groups()

    def _choose_groups(self) -> None:
        plan, device = self.plan, self.binding.device
        size = flat_group_size(plan.group_size, self.kernel_limit, plan.items_per_thread, device.limits)
        self.group_shape = size, 1, 1
        self.split = split(ceil_div(plan.threads, size), size * plan.items_per_thread, device.limits)
        if ("stride", 0) in self.variant.parameters.offsets:
            groups = min(self.split.groups, self.split.per_launch, RESIDENT_GROUPS * device.compute_units)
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

    @property
    def is_repeatable(self) -> bool:
        """Whether one parameter block is the whole launch, with no prints for the host to collect at once."""
        prints_now = self.binding.device.driver.on_host and ("log", 0) in self.variant.parameters.offsets
        return self.split.launches == 1 and not prints_now

    def arm(self) -> None:
        """Raise an error that is already certain, and make room for those that are not."""
        if failure := certain_failure(self.regions.general, self.ranges):
            raise failure[0].attr.error(failure[0].attr.render(failure[1]))
        if self.variant.program.messages:
            with COMPILING:
                self.mailbox = self.binding.device.driver.mailbox()
                for name in ("claim", "record", "log"):
                    if (name, 0) in self.variant.parameters.offsets:
                        self.values[name, 0] = getattr(self.mailbox, name).pointer

    def deliver(self) -> None:
        """On the host a launch has finished when it returns, so its messages are due."""
        if self.mailbox and self.binding.device.driver.on_host:
            self.mailbox.deliver()

    def enqueue(self) -> None:
        launch = functools.partial(observers[-1].time, self) if observers else self.binding.device.launch
        for first, count in self.split.pieces():
            launch(self.dispatch(first, count), self.block(first))
            self.deliver()

    def run(self) -> Any:
        self.arm()
        self.results = new_results(self.binding)
        for position, array in enumerate(self.results, len(self.binding.leaves)):
            self.values[position, 0] = locate(array).pointer  # type: ignore[union-attr]
        self.enqueue()
        return arrange(self.binding.special.trace.results, iter(self.results))
