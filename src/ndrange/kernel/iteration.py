"""Time stepping: fused where possible, else in a native loop, and in Python where that is quickest."""

import contextlib
import operator
from typing import Any

from ndrange.compiler.analysis.stencil import NotFusable
from ndrange.core.space import Space
from ndrange.kernel.alternation import alternate
from ndrange.kernel.call import Call, observers
from ndrange.kernel.fusion import plan_fusion

MIN_ITEMS = 1 << 23  # over all steps; less is done before planning would be
_LAUNCH_ITEMS = 1 << 12  # what one launch from Python is counted as


def iterate(
    launch: Any, steps: int, new: Any, old: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    steps = operator.index(steps)
    if steps < 0:
        raise ValueError(f"the number of steps cannot be negative ({steps})")
    turns = (new, old, *args), (old, new, *args)
    size = launch.space.size if isinstance(launch.space, Space) else 1
    is_long = (
        steps > 2 and steps * (size + _LAUNCH_ITEMS) >= MIN_ITEMS and not launch.is_debugged(turns[0], kwargs)
    )
    calls = [launch.prepare(operands, kwargs)[1] for operands in turns] if is_long else [None]
    if all(made and made.binding.special.trace.results is None for made in calls):
        _run_planned(calls, steps)
    else:
        for step in range(steps):
            launch(*turns[step % 2], **kwargs)
    return (old, new) if steps % 2 else (new, old)


def _run_planned(calls: list[Call], steps: int) -> None:
    for made in calls:
        made.arm()
    done = 0
    if not (observers and calls[0].binding.device.driver.on_host):  # a profile cannot see space-time tiles
        with contextlib.suppress(NotFusable):
            done = plan_fusion(calls[0].analysis).run(calls[1].analysis, steps)
    alternate(calls[::-1] if done % 2 else calls, steps - done)
