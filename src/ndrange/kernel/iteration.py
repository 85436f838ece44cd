"""Time stepping: fused where possible, else in a native loop, and in Python where that is quickest."""

import contextlib
import functools
import operator
from typing import Any

from ndrange.backends import foreign, registry
from ndrange.compiler.analysis.stencil import NotFusable
from ndrange.core import settings
from ndrange.core.space import Space
from ndrange.kernel.alternation import alternate
from ndrange.kernel.call import Call, observers
from ndrange.kernel.fusion import Stages, plan_fusion

# Estimated seconds of a job, below which planning, or even looking up an earlier plan, would not be repaid.
PLANNING_SECONDS = 10e-3
LOOKUP_SECONDS = 2e-3
_MAX_PLANS = 8  # for one trace


def iterate(
    launch: Any, steps: int, new: Any, old: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    steps = operator.index(steps)
    if steps < 0:
        raise ValueError(f"the number of steps cannot be negative ({steps})")
    turns = (new, old, *args), (old, new, *args)
    stages = (
        _find_plan(launch, steps, turns, kwargs) if steps > 2 and isinstance(launch.space, Space) else None
    )
    for stage in stages or ():
        stage()
    for step in range(0 if stages else steps):
        launch(*turns[step % 2], **kwargs)
    return (old, new) if steps % 2 else (new, old)


def _step_seconds(size: int, is_on_host: bool) -> float:
    if not is_on_host:
        return 4e-6 + 4e-12 * size
    alone, threaded = 0.4e-6 + 0.3e-9 * size, 5e-6 + 0.5e-9 * size / registry.device("cpu").compute_units
    return min(alone, threaded)


def _find_plan(launch: Any, steps: int, turns: Any, kwargs: dict[str, Any]) -> Stages | None:
    size = launch.space.size
    seconds = steps * _step_seconds(size, foreign.family_of(turns[0][0]) is foreign.NUMPY)
    if not size or seconds < LOOKUP_SECONDS or launch.is_debugged(turns[0], kwargs):
        return None
    # Each turn may use members of `new` and `old` that the other does not.
    bindings = [launch._bind(launch.space, turn, kwargs) for turn in turns]
    if any(
        each.special.trace.results is not None
        or any(type(p.located) is foreign.Borrowed for p in each.arrays)
        for each in bindings
    ):
        return None
    plans = bindings[0].special.iterations
    key = steps, bool(observers), settings.optimising(), *[each.fingerprint() for each in bindings]
    stages: Stages | None = plans.get(key)
    if stages is None and (seconds >= PLANNING_SECONDS or key in plans):
        stages = _plan([Call(each) for each in bindings], steps)
    if len(plans) >= _MAX_PLANS and key not in plans:
        plans.clear()
    plans[key] = stages
    return stages


def _plan(calls: list[Call], steps: int) -> Stages:
    for made in calls:
        made.arm()
    stages: Stages = []
    done = 0
    if not (observers and calls[0].binding.device.driver.on_host):  # a profile cannot see space-time tiles
        with contextlib.suppress(NotFusable):
            stages, done = plan_fusion(calls[0].analysis).stages(calls[1].analysis, steps)
    if done < steps:
        stages.append(functools.partial(alternate, calls[::-1] if done % 2 else calls, steps - done))
    for made in calls:
        made.binding.release()
    return stages
