"""`searchsorted`."""

from typing import Any

import numpy as np

from ndrange.algorithms.inputs import Where
from ndrange.algorithms.sorting.operands import Operands
from ndrange.algorithms.sorting.order import insertion_point
from ndrange.backends.allocation import new_array
from ndrange.kernel.kernel import kernel
from ndrange.language.intrinsics import convert, unchecked


@kernel
def search(i: int, keys: Any, queries: Any, dtype: Any, side: Any, out: Any) -> None:
    out[i] = insertion_point(unchecked(keys), 0, len(keys), convert(queries[i], dtype), side is not None)


def searchsorted(a: Any, v: Any, side: str = "left", *, device: Where = None) -> Any:
    """As `np.searchsorted`: where each of `v` belongs in the sorted `a`. A scalar gives a host scalar."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    operands = Operands(device, a, v)
    keys, queries = operands.stored(a, "a"), operands.stored(v, "v")
    for name, array in (("a", keys), ("v", queries)):
        if isinstance(array, tuple) or array.dtype.names is not None:
            raise TypeError(f"`{name}` must hold numbers, not tuples or records")
    if keys.ndim != 1:
        raise ValueError(f"`a` must have one axis, but has shape {keys.shape}")
    out = new_array((queries.size,), np.dtype(np.int64), operands.device)
    search[queries.size].on(operands.device)(
        keys,
        queries if queries.ndim == 1 else queries.reshape(-1),
        np.promote_types(keys.dtype, queries.dtype),
        True if side == "right" else None,  # which of the two is known when compiling
        out,
    )
    out = operands.finish(out)
    return out if queries.ndim == 1 else out.reshape(queries.shape) if queries.ndim else out[0]
