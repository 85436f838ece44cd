"""Messages with run-time values in them. The device sends the values' bits, and Python formats them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ndrange.compiler.frontend.context import Context, Render
from ndrange.compiler.frontend.values import Host, Number, Struct, Text, describe
from ndrange.compiler.ir.nodes import Message, Node
from ndrange.compiler.ir.types import VOID
from ndrange.core.errors import CompileError

MAX_PAYLOAD = 48  # words in one message

Decode = Callable[[Iterator[int]], Any]
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _decoder(value: Any, payload: list[Node]) -> Decode:
    """Adds a value's IR to `payload`, and gives the function that rebuilds it from words."""
    if isinstance(value, Number):
        payload += value.parts
        dtype, weak, count, size = value.dtype, value.weak, len(value.parts), value.node.type.size

        def decode(words: Iterator[int]) -> Any:
            scalar = np.frombuffer(
                b"".join([next(words).to_bytes(8, "little")[:size] for _ in range(count)]), dtype
            )[0]
            return scalar.item() if weak else scalar

        return decode
    if isinstance(value, Text):
        fields = [(_decoder(item, payload), _CONVERSIONS.get(how), spec) for item, how, spec in value.pieces]
        return lambda words: "".join(
            [format(how(decode(words)) if how else decode(words), spec) for decode, how, spec in fields]
        )
    if isinstance(value, Struct):
        members = {name: _decoder(item, payload) for name, item in value.fields.items()}
        cls = value.cls
        return lambda words: cls(**{name: decode(words) for name, decode in members.items()})
    if isinstance(value, tuple | list):
        items, container = [_decoder(item, payload) for item in value], type(value)
        return lambda words: container([decode(words) for decode in items])
    if value is None or isinstance(value, str | int | float | complex | np.dtype | Host):
        return lambda words: value.obj if isinstance(value, Host) else value
    raise CompileError(f"{describe(value)} cannot be formatted in a kernel: format its elements")


def encode(value: Any) -> tuple[Render, tuple[Node, ...]]:
    """How to render `str(value)`, and the IR values that this needs."""
    payload: list[Node] = []
    decode = _decoder(value, payload)
    if len(payload) > MAX_PAYLOAD:
        raise CompileError(f"one message holds at most {MAX_PAYLOAD} numbers: split it")

    def render(words: Sequence[int]) -> str:
        return str(decode(iter(words)))

    try:
        render([0] * len(payload))
    except (ValueError, TypeError) as error:
        raise CompileError(f"this text cannot be formatted: {error}") from None
    return render, tuple(payload)


def emit_print(cx: Context, *values: Any, sep: Any = None, end: Any = None, flush: Any = False) -> None:
    between, last = " " if sep is None else sep, "\n" if end is None else end
    items = [item for value in values for item in (between, value)][1:] + [last]
    render, payload = encode(Text(tuple((item, ord("s"), "") for item in items)))
    cx.b.emit("print", VOID, payload, Message(None, cx.where, render))
