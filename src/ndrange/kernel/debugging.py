"""Launches on the debug device. They are compiled first, so that the same code is refused."""

import functools
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

from ndrange.backends.debug import numbers
from ndrange.backends.debug.items import run_items
from ndrange.backends.debug.rewriting import Rewriter
from ndrange.backends.debug.typings import Typist
from ndrange.backends.device import Device
from ndrange.compiler.frontend.inputs import History
from ndrange.compiler.frontend.trace import with_constants_as_needed
from ndrange.core.locks import COMPILING
from ndrange.core.space import Form, Space
from ndrange.kernel.binding import Binding
from ndrange.kernel.call import arrange, new_results
from ndrange.kernel.specialisation import Locator, Specialisation

_MAX_TRACES = 16


class _Debugged(Specialisation):
    rewriter: Rewriter


@functools.lru_cache(maxsize=256)
def _traces(code: CodeType, identity: int, form: Form) -> tuple[History, list[_Debugged]]:
    return History(), []


def bind(function: FunctionType, space: Space, device: Device, args: Any, kwargs: Any) -> Binding:
    locator = Locator()
    history, known = _traces(function.__code__, id(function.__code__), space.form)
    with COMPILING:
        special = next((s for s in known if s.match(function, args, kwargs, locator) is not None), None)
        if special is None:
            typist, trace = with_constants_as_needed(
                Typist, locator, history, function, space.form, args, kwargs
            )
            special = _Debugged(trace, function)
            special.rewriter = Rewriter(typist.types())
            known[:] = special, *known[: _MAX_TRACES - 1]
    return Binding(special, special.match(function, args, kwargs, locator), locator, space, device)


def run(function: FunctionType, binding: Binding, args: Any, kwargs: Any) -> Any:
    special, axes, results = binding.special, binding.space.axes, new_results(binding)
    assert isinstance(special, _Debugged)
    body = special.rewriter(function)
    has_barriers = "barrier" in special.body.ops
    items = run_items(
        lambda *index: body(*index, *args, **kwargs), binding.space, has_barriers, special.rewriter
    )
    for item in items:
        position = tuple(axis.index(index) for axis, index in zip(axes, item.point))
        for array, value in zip(results, _flattened([item.result])):
            array[position] = numbers.stored(value, array.dtype) if numbers.is_number(value) else value
    return arrange(special.trace.results, iter(results))


def _flattened(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flattened(value) if isinstance(value, tuple | list) else (value,)
