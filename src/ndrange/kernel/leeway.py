"""How far an integer argument may move before a launch needs a new plan.

A step counter used as a subscript changes at every launch. Planning again with an interval in its place
shows a range over which one recording serves.
"""

from typing import Any

from ndrange.compiler.frontend.kinds import ScalarKind
from ndrange.core.errors import CompileError
from ndrange.kernel.analysis import Analysis
from ndrange.kernel.call import Call

_MAX_EXPONENT = 31
_MAX_INTEGERS = 3


def find_leeway(made: Call) -> dict[Any, tuple[int, int]]:
    """Closed intervals, for the integers that the plan used and that have changed since it was last asked."""
    special, values = made.binding.special, made.binding.values
    scalars = (key for key in made.ranges.consulted if isinstance(key[0], int))
    used = sorted(key for key in scalars if isinstance(special.trace.leaves[key[0]].kind, ScalarKind))
    moving = [key for key in used if special.last_integers.get(key, values[key]) != values[key]]
    special.last_integers = {key: values[key] for key in used}
    intervals: dict[Any, tuple[int, int]] = {}
    for key in moving[:_MAX_INTEGERS]:
        for direction in (1, -1):
            found = low, high = intervals.get(key, (values[key], values[key]))
            holds, fails = -1, _MAX_EXPONENT + 1
            while fails - holds > 1:
                exponent = (holds + fails) // 2
                wider = (low, high + (1 << exponent)) if direction > 0 else (low - (1 << exponent), high)
                if _serves(made, intervals | {key: wider}):
                    holds, found = exponent, wider
                else:
                    fails = exponent
            intervals[key] = found
    return intervals


def _serves(made: Call, intervals: dict[Any, tuple[int, int]]) -> bool:
    try:
        loose = Analysis(made.binding, intervals)
    except CompileError:  # an update that cannot be atomic is no longer proven the item's own
        return False
    return (loose.regions, loose.sharing) == (
        made.regions,
        made.analysis.sharing,
    ) and loose.plan() == made.plan
