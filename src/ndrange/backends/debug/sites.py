"""What rewritten code calls in place of each operator, subscript and call."""

import cmath
import functools
import math
import operator
from collections.abc import Callable, Collection
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ndrange.backends.debug import memory, numbers, races
from ndrange.backends.debug.items import user_frames
from ndrange.backends.debug.memory import Place, PrivateArray, Watched
from ndrange.backends.debug.typings import Folded, Types
from ndrange.compiler.frontend import source
from ndrange.compiler.frontend.views import ATOMIC_OPERATORS
from ndrange.core.errors import Location
from ndrange.language import atomic, cooperation
from ndrange.language.intrinsics import private_array
from ndrange.language.numerics import TOO_MANY

Function = Callable[..., Any]
_READERS = (min, max, any, all, zip, enumerate, reversed, map, tuple, list, sum, math.prod, math.dist)
_FLOATS = (np.float64, float, np.float32)
_NEVER_RAISE = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_BINARY = (
    *(
        operator.add,
        operator.sub,
        operator.mul,
        operator.truediv,
        operator.floordiv,
        operator.mod,
        operator.pow,
    ),
    *(operator.lshift, operator.rshift, operator.and_, operator.or_, operator.xor),
)


def is_built_in(function: FunctionType) -> bool:
    """Whether a function is ndrange's or NumPy's, which run as they are."""
    return source.is_library(function) or str(function.__module__).startswith("numpy.")


class Site:
    """One expression of the user's code. `name` is the source of the array that it may read."""

    def __init__(
        self, where: Location, name: str, types: Types, rewrite: Callable[[FunctionType], Any]
    ) -> None:
        self.where, self.name, self._rewrite = where, name, rewrite
        self._by_callers = types
        self._types = set[type]().union(*types.values())
        self._only_type = next(iter(self._types)) if len(self._types) == 1 else None

    def types(self) -> Collection[type]:
        """A helper has other types for each place that calls it."""
        if len(self._types) < 2:
            return self._types
        frames = [frame for frame in user_frames() if frame.f_code.co_name not in ("<genexpr>", "<listcomp>")]
        return self._by_callers.get(tuple(frame.f_lineno for frame in frames[:0:-1])) or self._types

    def typed(self, value: Any) -> Any:
        if type(value) is self._only_type and (type(value) is not int or abs(value) < 2**63):
            return value
        return numbers.promoted(value, self.types()) if numbers.is_number(value) else value

    def scalar(self, value: Any) -> Any:
        return memory.scalar(value, self.name, self.where)

    # ---- arrays

    def watched(self, value: Any) -> Any:
        array = memory.as_array(value)
        return value if array is None else Watched(array, self.name, self.where)

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, np.void | np.ndarray) and name in (value.dtype.names or ()):
            return self.watched(value)[name]
        array = None if isinstance(value, np.void) else memory.as_array(value)
        return getattr(value if array is None else array, name)

    def keys(self) -> Any:
        return np.s_

    def target(self, container: Any, key: Any) -> tuple[Any, ...]:
        """The left side of `container[key] += ...`, as it is before the right side runs."""
        array = memory.as_array(container)
        if array is None:
            return container, key, container[key], None
        place = Place(array, key, self.name, self.where)
        return place, key, place.view if place.view.ndim else place.view[()], cooperation.running.item.stores

    def update(self, op: str, target: tuple[Any, ...], operand: Any) -> None:
        place, key, old, stores = target
        if not isinstance(place, Place):
            place[key] = self.binary(op, old, operand)
        elif place.view.ndim or (
            op in ATOMIC_OPERATORS
            and (stores == cooperation.running.item.stores or old.tobytes() == place.view.tobytes())
        ):
            place.update(getattr(operator, f"__{op}__"), operand)
        else:
            place.load()
            place.store(self.binary(op, old, operand))

    # ---- operators

    def in_place(self, op: str, old: Any, operand: Any) -> Any:
        if memory.as_array(old) is None:
            method = getattr(old, f"__i{op}__", None)
            if isinstance(method, MethodType):
                return self.user_code(method)(operand)
            return self.binary(op, old, operand)
        self.update(op, self.target(old, ()), operand)
        return old

    def binary(self, op: str, left: Any, right: Any) -> Any:
        if type(left) in _FLOATS and type(right) in _FLOATS and op in _NEVER_RAISE:
            return _NEVER_RAISE[op](left, right)
        left, right = self.scalar(left), self.scalar(right)
        if numbers.is_number(left) and numbers.is_number(right):
            return numbers.binary(getattr(operator, f"__{op}__"), left, right, self.types())
        method = getattr(left, f"__{op}__", None)
        if isinstance(method, MethodType):
            return self.user_code(method)(right)
        return getattr(operator, f"__{op}__")(left, right)

    # ---- calls

    def user_code(self, function: Any) -> Any:
        """The rewritten form of the user's own function, and anything else as it is."""
        if isinstance(function, FunctionType):
            return self._rewrite(function)
        if isinstance(function, MethodType):
            inner = self.user_code(function.__func__)
            return function if inner is function.__func__ else MethodType(inner, function.__self__)
        if isinstance(function, functools.partial):
            return functools.partial(self.callee(function.func), *function.args, **function.keywords)
        if isinstance(type(function).__call__, FunctionType) and not isinstance(function, type):
            kernel = getattr(function, "python_function", None)
            return self.user_code(kernel or function.__call__)
        return function

    def callee(self, function: Any) -> Any:
        """`breakpoint` and the user's functions are called with no frame in between."""
        module = getattr(function, "__module__", None)
        if function is breakpoint or module == "pdb":
            return function
        rewritten = self.user_code(function)
        if rewritten is not function or (isinstance(function, FunctionType) and not is_built_in(function)):
            return rewritten
        if module == atomic.__name__:
            return functools.partial(self._atomic, function)
        if function is private_array:
            return lambda *args, **kwargs: private_array(*args, **kwargs).view(PrivateArray)
        return functools.partial(self._built_in, function, module)

    def _atomic(self, function: Function, array: Any, index: Any, *args: Any, **kwargs: Any) -> Any:
        place = Place(memory.as_array(array), index, self.name, self.where)
        place.note(races.ATOMIC, place.view)
        return function(place.view, (), *map(self.scalar, args), **kwargs)

    def _folded(self, op: str, values: Any, start: Any = None) -> Any:
        """`sum` or `math.prod`, whose accumulator is no constant and so widens narrow integers."""
        total = int(op == "mul") if start is None else start
        for value in values:
            is_plain = numbers.is_number(total) and numbers.is_number(value)
            total = (
                numbers.binary(getattr(operator, op), total, value)
                if is_plain
                else self.binary(op, total, value)
            )
        return total

    def _built_in(self, function: Function, module: str | None, /, *args: Any, **kwargs: Any) -> Any:
        if function in (isinstance, type, len, print) or (
            isinstance(function, type) and module not in ("builtins", "numpy")
        ):
            return function(*map(memory.placed, args), **kwargs)
        args = tuple(
            self.callee(x) if callable(x) and not isinstance(x, type) else self.scalar(x) for x in args
        )
        kwargs = {key: self.callee(x) if key in ("key", "op") else x for key, x in kwargs.items()}
        if function in _READERS:
            args = tuple(map(self.watched, args))
        if function in (sum, math.prod):
            return self._folded("add" if function is sum else "mul", *args, **kwargs)
        if function in _BINARY or (function is pow and len(args) == 2):
            return self.binary(function.__name__.rstrip("_"), *args)
        if function is divmod:
            return tuple(numbers.binary(op, *args) for op in (operator.floordiv, operator.mod))
        if module in (math.__name__, cmath.__name__):
            result = numbers.mathematical(function, *args, **kwargs)
            is_count = function in (math.factorial, math.perm, math.comb)
            if is_count and result >> 63 and Folded not in self.types():
                raise OverflowError(TOO_MANY)
            return result
        if isinstance(function, np.ufunc) and len(args) == 2 and function is not np.ldexp:
            return numbers.binary(function, args[0], args[1], self.types())
        if isinstance(function, type) and issubclass(function, np.number) and args:
            return numbers.cast(args[0], function)
        if getattr(function, "__name__", "") == "astype":
            return numbers.cast(function.__self__, *args)  # type: ignore[attr-defined]
        result = function(*args, **kwargs)
        is_from_float = (
            function in (int, round) and type(result) is int and isinstance(args[0], float | np.floating)
        )
        return numbers.whole(result) if is_from_float else result
