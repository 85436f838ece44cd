"""Chooses the group size of a launch over nd.Groups, from what the compiled kernel allows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ndrange.backends import foreign, registry
from ndrange.backends.device import Device
from ndrange.compiler.schedule.groups import local_bytes
from ndrange.core.space import GroupForm, Groups, Space
from ndrange.kernel.binding import Binding
from ndrange.kernel.call import Call
from ndrange.planning.groups import GroupTooLarge, candidate_sizes


def prepare_groups(
    groups: Groups, named: Device | None, args: Sequence[Any], bind: Callable[[Space], Binding]
) -> tuple[Binding, Call | None]:
    # The code depends on the device, which only the code's inputs name for sure: guess, then check.
    arrays = (foreign.locate(arg) for arg in args if foreign.family_of(arg) in (foreign.OWN, foreign.NUMPY))
    device = named or next(
        (found.geometry.device for found in arrays if found and found.geometry.device.kind == "gpu"),
        registry.device(),
    )
    while True:
        refusal = None
        for size in [groups.size] if groups.size else candidate_sizes(len(groups.count), device.limits):
            form = GroupForm(size, device.driver.sub_group_bounds(device.limits))
            binding = bind(
                Space(tuple(range(count * items) for count, items in zip(groups.count, size)), form)
            )
            if binding.device != device:
                device = binding.device
                break
            needed = local_bytes(binding.special.body)
            if needed <= device.local_mem_size:
                if not binding.space.size:
                    return binding, None
                try:
                    made = Call(binding)
                except GroupTooLarge as error:
                    refusal = str(error)
                    continue
                needed = made.binary.local_bytes
                if math.prod(size) > made.kernel_limit:
                    limit = made.kernel_limit
                    refusal = f"a group of {math.prod(size)} items is past this kernel's limit of {limit}"
                    continue
                if needed <= device.local_mem_size:
                    return binding, made
            refusal = (
                f"the kernel needs {needed} bytes of local memory, past the limit of {device.local_mem_size}"
            )
        else:
            raise GroupTooLarge(f"{refusal} on {device.name}")
