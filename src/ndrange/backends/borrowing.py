"""Keeps other libraries' arrays alive while work on them is in flight."""

import contextlib
from collections import deque
from typing import Any

_held: deque[tuple[Any, Any, Any]] = deque()


def hold(driver: Any, stream: int, owners: Any) -> None:
    """Keep `owners` until the work now in a stream has ended. A graph's arrays are the user's to keep."""
    if not driver.is_capturing(stream):
        release_finished()
        _held.append((driver, driver.mark(stream), owners))


def release_finished() -> None:
    with contextlib.suppress(IndexError):  # it is empty
        while True:
            driver, mark, _ = entry = _held.popleft()
            if not driver.is_past(mark):
                _held.appendleft(entry)
                return
