"""The meaning of `language.voting`, in IR."""

from collections.abc import Callable
from typing import Any

from ndrange.compiler.frontend.values import Number
from ndrange.compiler.ir.types import U32
from ndrange.language import voting

VOTING: dict[Any, Callable[..., Any]] = {
    voting.matching_lanes: lambda cx, x: Number(U32.dtype, (cx.b.emit("match", U32, (x.node,)),)),
    voting.sub_group_barrier: lambda cx: cx.b.emit("barrier", attr="sub_group") and None,
}
