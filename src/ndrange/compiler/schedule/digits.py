"""The device's half of `planning.divider`."""

from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Node, param


def divide(b: Builder, number: Node, divisor: str, position: int) -> tuple[Node, Node]:
    """The quotient and remainder of an unsigned number by a parameter, given its `magic` and `shift`."""
    magic, shift = (param(name, position, number.type) for name in ("magic", "shift"))
    quotient = b.op("shr", b.op("mulhi", b.op("shl", number, 1), magic), shift)
    return quotient, b.sub(number, b.mul(quotient, b.cast(param(divisor, position), number.type)))
