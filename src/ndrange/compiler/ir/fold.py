"""The value of each pure operation on constants."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndrange.compiler.ir.types import BOOL, Type

_SHARED: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "select": lambda condition, a, b: a if condition else b,
}
_INTEGER: dict[str, Callable[..., Any]] = _SHARED | {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shl": lambda a, b: a << (b & 63),
    "shr": lambda a, b: a >> (b & 63),
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
}
_FLOAT: dict[str, Callable[..., Any]] = _SHARED | {"div": operator.truediv}
_EXACT_MATH = {"sqrt": np.sqrt, "fabs": np.fabs, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc}


def evaluate(op: str, type: Type, attr: Any, operand: Type, values: Sequence[Any]) -> Any:
    """The result, or None when the operation is left to the device. `operand` types the last value."""
    if op == "cast":
        return _cast(values[0], operand, type)
    if op == "bitcast":
        return np.array(values[0], operand.dtype).view(type.dtype).item()
    if operand.kind == "f":
        function = _EXACT_MATH.get(attr) if op == "math" else _FLOAT.get(op)
        if function is None:
            return None
        with np.errstate(all="ignore"):
            return function(*map(operand.dtype.type, values)).item()
    function = _INTEGER.get(op)
    if function is None:
        return None
    if op == "not" and type is BOOL:
        return not values[0]
    return function(*values) if type is BOOL else type.wrap(function(*values))


def _cast(value: Any, source: Type, type: Type) -> Any:
    if type is BOOL:
        return value != 0
    if type.kind == "f":
        with np.errstate(all="ignore"):
            return np.array(value, source.dtype).astype(type.dtype).item()
    return type.wrap(int(value)) if math.isfinite(value) else 0
