"""The kernel language's departures from Python's arithmetic, on Python's and NumPy's own scalars."""

import cmath
import math
import operator
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ndrange.backends.debug.typings import Folded
from ndrange.language.intrinsics import convert

_PYTHON = (bool, int, float, complex)
_NUMPY = (np.number, np.bool)
_SINGLE = {float: np.float32, complex: np.complex64}
_DIVISIONS = (operator.floordiv, operator.mod, np.floor_divide, np.remainder, np.divmod, np.fmod)
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_UFUNC_NAMES = {
    "pow": "power",
    **{f"a{name}{h}": f"arc{name}{h}" for name in ("sin", "cos", "tan") for h in ("", "h")},
}


def is_number(value: Any) -> bool:
    return type(value) in _PYTHON or isinstance(value, _NUMPY)


def cast(value: Any, dtype: Any) -> Any:
    """`np.int32(value)` and its kin: integers wrap and floats saturate."""
    target = np.dtype(dtype)
    if target.kind in "iu" and isinstance(value, float | np.floating):
        limits = np.iinfo(target)
        value = 0 if math.isnan(value) else int(min(max(float(value), limits.min), limits.max))
    return convert(value, target)


def stored(value: Any, dtype: np.dtype[Any]) -> Any:
    """What an element holds once `value` is stored in it."""
    if type(value) is dtype.type:
        return value
    if dtype.kind in "iu" and isinstance(value, float | np.floating):
        value = whole(int(value), dtype == np.uint64)
    return convert(value, dtype)


def whole(value: int, unsigned: bool = False) -> int:
    if not (0 <= value < 2**64 if unsigned else -(2**63) <= value < 2**63):
        raise OverflowError("cannot convert an infinite or too large float to a 64-bit integer")
    return value


def promoted(value: Any, types: Collection[type]) -> Any:
    """A number in the narrowest of the types that compiled code has for it."""
    cls = type(value)
    if cls is int and Folded in types:
        return value
    if cls is int and int in types:
        return (value + 2**63) % 2**64 - 2**63
    if cls in types:
        return value
    wider = [int if each is Folded else each for each in types]
    wider = [each for each in wider if np.result_type(each, value) == each]
    if not wider:
        return value
    best = min(wider, key=lambda each: (_RANKS[np.dtype(each).kind], np.dtype(each).itemsize))
    return best(value) if best in _PYTHON else convert(value, best)


def operands(left: Any, right: Any, results: Collection[type]) -> tuple[Any, Any]:
    """A Python int widens a narrower integer, unless it is a constant and so the result is narrow."""
    if type(right) is int and isinstance(left, np.integer):
        return operands(right, left, results)[::-1]
    if type(left) is int and isinstance(right, np.integer):
        keeps_type = type(right) in results or (right.dtype.kind == "u" and right.itemsize >= 4)
        return convert(left, right.dtype if keeps_type else np.int64), right
    return left, right


def binary(op: Callable[[Any, Any], Any], left: Any, right: Any, results: Collection[type] = ()) -> Any:
    if type(left) not in _PYTHON or type(right) not in _PYTHON or isinstance(op, np.ufunc):
        left, right = operands(left, right, results)
        if op in _DIVISIONS and not right and np.result_type(left, right).kind in "biu":
            raise ZeroDivisionError("integer division or modulo by zero")
        return op(left, right)
    if isinstance(left, int) and isinstance(right, int) and op is not operator.truediv:
        if Folded in results or (op is operator.pow and right < 0 and float in results):
            return op(left, right)
        if op is operator.pow and right < 0:
            raise ValueError("integers to negative integer powers are not allowed")
        if op is operator.lshift:
            right = min(right, 64)
        exact = pow(left, right, 2**64) if op is operator.pow else op(left, right)
        return exact if type(exact) is bool else promoted(exact, (int,))
    wide = np.result_type(left, right, 0.0).type
    if op is operator.pow and complex in results:
        wide = np.complex128
    return op(wide(left), wide(right)).item()


def mathematical(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A function of `math` or `cmath`, which keeps single precision and gives IEEE results."""
    name = function.__name__
    if name in ("floor", "ceil", "trunc"):
        return whole(function(args[0].item() if isinstance(args[0], np.generic) else args[0]))
    try:
        result = function(*args, **kwargs)
    except (ValueError, ArithmeticError) as error:
        if name in ("gamma", "lgamma"):
            is_pole = name == "lgamma" or isinstance(error, OverflowError) or args[0] == 0
            result = math.copysign(math.inf, args[0] if name == "gamma" else 1) if is_pole else math.nan
        elif name == "log" and len(args) == 2:
            result = binary(operator.truediv, *(mathematical(function, x) for x in args))
        elif name == "remainder":
            result = math.nan
        elif isinstance(ufunc := getattr(np, _UFUNC_NAMES.get(name, name), None), np.ufunc):
            first = complex(args[0]) if function.__module__ == cmath.__name__ else float(args[0])
            result = ufunc(first, *args[1:]).item()
        else:
            raise
    strong = [type(x) for x in args if isinstance(x, np.generic)]
    if not strong or not set(strong) <= set(_SINGLE.values()):
        return result

    def single(value: Any) -> Any:
        return _SINGLE[type(value)](value) if type(value) in _SINGLE else value

    return tuple(map(single, result)) if isinstance(result, tuple) else single(result)
