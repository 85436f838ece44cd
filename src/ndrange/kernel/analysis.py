"""What is known of one launch before it is planned."""

from typing import Any

from ndrange.compiler.analysis.interior import find_regions
from ndrange.compiler.analysis.ranges import Ranges, group_ranges
from ndrange.compiler.analysis.sharing import find_sharing
from ndrange.compiler.passes.polish import polish
from ndrange.core import settings
from ndrange.core.errors import CompileError
from ndrange.core.locks import COMPILING
from ndrange.kernel.binding import Binding
from ndrange.planning.groups import ownership_ranges, plan_groups
from ndrange.planning.plan import Plan
from ndrange.planning.simd import plan_simd
from ndrange.planning.threads import plan_threads


class Analysis:
    def __init__(self, binding: Binding, intervals: dict[Any, tuple[int, int]] | None = None) -> None:
        """`intervals` stand in for the values of some integer arguments."""
        values = binding.values | intervals if intervals else binding.values
        self.binding, self.optimise = binding, settings.optimising()
        box, group, within_group = binding.space.box, binding.space.form.group, None
        if group is None:
            self.ranges = Ranges(values, box)
        else:
            self.ranges = group_ranges(values, box, group)
            within_group = group_ranges(values, box, group, by_item=True)
            within_group.consulted = self.ranges.consulted
        self.overlaps = overlaps = binding.overlaps()
        self._refuse_overlapped_updates()
        with COMPILING:
            self.regions = find_regions(binding.special.body, self.ranges, may_have_rim=group is None)
            if self.optimise and group is None:
                written, target = binding.special.body.written, binding.device.driver.target
                changing = written.union(*(overlaps[buffer] for buffer in written & overlaps.keys()))
                general, inner = (polish(body, target, changing) for body in self.regions[:2])
                self.regions = self.regions._replace(general=general, inner=inner)
        owners = ownership_ranges(self.regions.general, self.ranges) if group else self.ranges
        self.sharing = find_sharing(
            self.regions.general, owners, self.overlaps, binding.repeating(), within_group
        )

    def _refuse_overlapped_updates(self) -> None:
        for updated, written, where in self.binding.special.trace.apart:
            if any(self.overlaps.get(buffer, frozenset()) & written for buffer in updated):
                raise CompileError(
                    "the right side of this update writes to an array that overlaps the one updated: "
                    "compute the right side first",
                    where,
                )

    def largest_span(self) -> int:
        """Of any array or result, in bytes."""
        itemsizes = (dtype.itemsize for dtype in self.binding.special.trace.result_dtypes)
        return max(self.binding.largest_span(), self.binding.space.size * max(itemsizes, default=0))

    def plan(self) -> Plan:
        device, group = self.binding.device, self.binding.space.form.group
        regions, ranges, target, limits = self.regions, self.ranges, device.driver.target, device.limits
        if group:
            return plan_groups(
                regions.general, ranges, group.size, self.largest_span(), target, limits, self.optimise
            )
        if target.is_cpu:
            return plan_simd(regions, ranges, self.sharing, target, limits, self.optimise)
        return plan_threads(regions, ranges, self.largest_span(), limits, self.optimise, self.sharing)
