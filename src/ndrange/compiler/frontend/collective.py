"""The meaning of `language.cooperation` and `language.aggregates`, in IR."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ndrange.compiler.frontend import joins, views
from ndrange.compiler.frontend.attributes import as_dtype
from ndrange.compiler.frontend.context import Context
from ndrange.compiler.frontend.conversions import index_of
from ndrange.compiler.frontend.flow import Flow
from ndrange.compiler.frontend.primitives import constant_shape
from ndrange.compiler.frontend.tiles import TILES, numeric_shape
from ndrange.compiler.frontend.values import Number, View, python_int
from ndrange.compiler.ir.nodes import Node, const, param, thread
from ndrange.compiler.ir.types import F16, I32, LOCAL, U16, U32, U64
from ndrange.core.errors import CompileError
from ndrange.core.space import GroupForm
from ndrange.language import aggregates, cooperation


def _form(cx: Context) -> GroupForm:
    if cx.group is None:
        raise CompileError(
            "nd.group and nd.subgroup need a launch over groups: write k[nd.Groups(count, size)]"
        )
    return cx.group


def _per_axis(make: Callable[[int], Node]) -> Callable[[Context], Any]:
    return lambda cx: tuple(python_int(make(axis)) for axis in range(len(_form(cx).size)))


def _barrier(cx: Context) -> None:
    _form(cx)
    cx.b.emit("barrier")


def _local_array(cx: Context, shape: Any, dtype: Any) -> View:
    _form(cx)
    return views.scratch("the local array", constant_shape(shape), as_dtype(dtype), LOCAL)


def _exchange_arrays(cx: Context, parts: tuple[Number, ...], count: Any) -> tuple[View, ...]:
    keys = [(position, part.dtype, constant_shape(count)) for position, part in enumerate(parts)]
    for key in keys:
        if key not in cx.exchange_arrays:
            cx.exchange_arrays[key] = replace(_local_array(cx, key[2], key[1]), checked=False)
    return tuple(cx.exchange_arrays[key] for key in keys)


def _sub_group_size(cx: Context) -> Number:
    return python_int(const(1) if _form(cx).sub_groups[1] == 1 else thread("sub_group_size"))


def _shuffle(cx: Context, part: Number, lane: Any) -> Number:
    """Devices shuffle 32 bits at a time."""
    if _form(cx).sub_groups[1] == 1:
        return part
    b, type = cx.b, part.node.type
    source = b.cast(index_of(cx, lane), I32)
    carrier = U64 if type.size == 8 else U16 if type is F16 else U32
    bits = b.bitcast(part.node, carrier) if type.kind == "f" else b.cast(part.node, carrier)
    moved = b.cast(b.emit("shuffle", U32, (b.cast(bits, U32), source)), carrier)
    if type.size == 8:
        high = b.emit("shuffle", U32, (b.cast(b.op("shr", bits, 32), U32), source))
        moved = b.op("or", moved, b.op("shl", b.cast(high, U64), 32))
    node = (
        b.op("ne", moved, 0)
        if type.kind == "b"
        else b.bitcast(moved, type)
        if type.kind == "f"
        else b.cast(moved, type)
    )
    return Number(part.dtype, (node,))


def _parts_of(cx: Context, value: Any) -> tuple[Number, ...]:
    return tuple(Number(node.type.dtype, (node,)) for node in joins.flatten(cx, value, numeric_shape(value)))


def _settled(cx: Flow, value: Any, op: Any) -> Any:
    for _ in range(3):
        with cx.attempt():
            shape = numeric_shape(value, cx.call(op, [value, value], {}))
        is_stable = shape == numeric_shape(value)
        value = joins.rebuild(shape, iter(joins.flatten(cx, value, shape)))
        if is_stable:
            break
    return value


COLLECTIVE: dict[Any, Callable[..., Any]] = {
    **TILES,
    cooperation.group_shape: lambda cx: tuple(map(python_int, _form(cx).size)),
    cooperation.group_counts: _per_axis(lambda axis: param("groups", axis)),
    cooperation.group_ids: _per_axis(lambda axis: thread("group", axis)),
    cooperation.local_ids: _per_axis(lambda axis: thread("item", axis)),
    cooperation.barrier: _barrier,
    cooperation.fence: lambda cx: cx.b.emit("fence") and None,
    cooperation.local_array: _local_array,
    cooperation.exchange_arrays: _exchange_arrays,
    cooperation.sub_group_size: _sub_group_size,
    cooperation.sub_group_bounds: lambda cx: _form(cx).sub_groups,
    cooperation.shuffle_part: _shuffle,
    aggregates.parts_of: _parts_of,
    aggregates.from_parts: lambda cx, like, parts: joins.rebuild(
        numeric_shape(like), (part.node for part in parts)
    ),
    aggregates.settled: _settled,
}
