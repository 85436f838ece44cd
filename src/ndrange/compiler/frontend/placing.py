"""The meaning of `language.placing`, in IR."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ndrange.compiler.frontend.context import Context
from ndrange.compiler.frontend.conversions import index_of
from ndrange.compiler.frontend.values import Struct, View, python_int
from ndrange.language import placing


@dataclass(frozen=True)
class _Unplaced:
    """Arguments are captured before a kernel's first line, when nothing yet says which box it is in."""

    settle: Any
    argument: Any


def _settled(cx: Context, value: Any) -> Any:
    if isinstance(value, _Unplaced):
        view = cx.call(value.settle, [value.argument, cx.place], {})
        return replace(view, name=view.name.rpartition(".")[0])  # the user's name, less our member's
    if isinstance(value, Struct):
        return Struct(value.cls, _settled(cx, value.fields))
    if isinstance(value, dict):
        return {key: _settled(cx, item) for key, item in value.items()}
    return type(value)([_settled(cx, item) for item in value]) if type(value) in (tuple, list) else value


def _when_placed(cx: Context, settle: Any, argument: Any) -> Any:
    value = _Unplaced(settle, argument)
    return value if cx.place is None else _settled(cx, value)


def _call_in_place(cx: Context, place: Any, indices: Any, function: Any, args: Any, kwargs: Any) -> Any:
    outer = cx.item, cx.place
    cx.item, cx.place = tuple(index_of(cx, index) for index in indices), place
    try:
        return cx.call(
            function, [*map(python_int, cx.item), *_settled(cx, args).values()], _settled(cx, kwargs)
        )
    finally:
        cx.item, cx.place = outer


def _window(cx: Context, view: View, origins: tuple[Any, ...], extents: tuple[Any, ...]) -> View:
    axes = [
        replace(axis, origin=index_of(cx, origin), extent=index_of(cx, extent))
        for axis, origin, extent in zip(view.axes, origins, extents)
    ]
    return replace(view, axes=(*axes, *view.axes[len(axes) :]), checked=True)


PLACING: dict[Any, Callable[..., Any]] = {
    placing.call_in_place: _call_in_place,
    placing.when_placed: _when_placed,
    placing.window: _window,
}
