"""`sort`, `argsort` and `sort_by_key`."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ndrange.algorithms.elements import each
from ndrange.algorithms.inputs import Where, flat
from ndrange.algorithms.sorting.columns import sort_columns
from ndrange.algorithms.sorting.operands import Operands
from ndrange.backends.allocation import new_array


def _shape_of(keys: Any) -> tuple[int, ...]:
    shape, *others = [array.shape for array in flat(keys)]
    for other in others:
        if other != shape:
            raise ValueError(f"the keys must have one shape, but have {shape} and {other}")
    return tuple(shape)


def _along_axis(x: Any, axis: int | None, gives_order: bool, where: Where) -> Any:
    operands = Operands(where, x)
    keys = operands.stored(x, "x")
    shape, device = _shape_of(keys), operands.device
    if axis is None:
        keys = each(lambda array: array.reshape(-1), keys)
        shape, axis = _shape_of(keys), 0
    axis = normalize_axis_index(axis, len(shape))
    if 0 in shape:
        dtypes = np.dtype(np.int64) if gives_order else each(lambda array: array.dtype, keys)
        return each(lambda dtype: new_array(shape, dtype, device), dtypes)
    if len(shape) > 1:
        axes = [*range(axis), *range(axis + 1, len(shape)), axis]
        keys = each(lambda array: array.transpose(axes).reshape(-1), keys)
    result, columns = sort_columns(keys, [None] * gives_order, not gives_order, shape[axis], device)
    if gives_order:
        (result,) = columns
    if len(shape) > 1:
        moved, back = [shape[k] for k in axes], [axes.index(k) for k in range(len(shape))]
        result = each(lambda array: array.reshape(moved).transpose(back), result)
    return operands.finish(result)


def sort(x: Any, axis: int | None = -1, *, device: Where = None) -> Any:
    """As `np.sort(x, axis, stable=True)`: a new array, with NaN last. A tuple sorts member by member."""
    return _along_axis(x, axis, False, device)


def argsort(x: Any, axis: int | None = -1, *, device: Where = None) -> Any:
    """As `np.argsort(x, axis, stable=True)`: int64 positions, which ascend among equal keys."""
    return _along_axis(x, axis, True, device)


def sort_by_key(keys: Any, values: Any, *, device: Where = None) -> tuple[Any, Any]:
    """`keys[order], values[order]` for the stable order of the keys. Either may be a tuple of arrays."""
    operands = Operands(device, keys, values)
    keys, values = operands.stored(keys, "keys"), operands.stored(values, "values")
    shape, columns = _shape_of(keys), flat(values)
    if len(shape) != 1:
        raise ValueError(
            f"the keys must have one axis, but have shape {shape}: flatten them, or use nd.argsort"
        )
    for column in columns:
        if column.shape[:1] != shape:
            raise ValueError(f"there are {shape[0]} keys, but values of shape {column.shape}")
    if not shape[0]:
        keys, values = each(
            lambda array: new_array(array.shape, array.dtype, operands.device), (keys, values)
        )
        return keys, values
    keys, columns = sort_columns(keys, columns, True, shape[0], operands.device)
    keys, values = operands.finish((keys, each(lambda _: columns.pop(0), values)))
    return keys, values
