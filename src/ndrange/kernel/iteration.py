"""Time stepping."""

import operator
from typing import Any


def iterate(
    launch: Any, steps: int, new: Any, old: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    if operator.index(steps) < 0:
        raise ValueError(f"the number of steps cannot be negative ({steps})")
    for _ in range(steps):
        launch(new, old, *args, **kwargs)
        new, old = old, new
    return new, old
