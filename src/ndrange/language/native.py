"""Primitives of the host runtime, which is Python compiled for the CPU. They have no meaning uncompiled."""

from typing import Any

import numpy as np


def memory(address: int, dtype: Any = np.int64) -> Any:
    """The memory at `address`, as an unchecked 1-D array."""
    raise NotImplementedError("only compiled code can address memory")


def stack(words: int) -> int:
    """The address of `words` 64-bit words that last until the function returns."""
    raise NotImplementedError("only compiled code has a stack")


def call(function: str | int, returns: Any, *args: Any) -> Any:
    """Call a C function by name or address. `returns` is a dtype, or None."""
    raise NotImplementedError("only compiled code can call C")
