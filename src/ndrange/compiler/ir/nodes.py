"""IR nodes. A node is an operation and also the value it gives, visible to the end of its block.

Floating values, which stand in no block:
    const                    attr: the value
    param                    attr: a key that the host binds at each launch
    index                    attr: an axis of the space's box; schedules substitute it
    thread                   attr: (query, axis), which is "group" or "item" in a kernel, and the
                             hardware's own after scheduling
    scratch                  attr: bytes of private or local memory
    argument                 attr: a position in a native function's signature

Pure values. Integers wrap, and operands have one type:
    add sub mul div neg      div truncates integers, and needs a divisor other than 0 and -1
    rem floordiv mod mulhi   rem goes with div; floordiv and mod floor, and never trap
    and or xor not shl shr   shift counts are below the width
    lt le eq ne select
    cast bitcast             a float that does not fit its integer gives any value
    math                     attr: the C name of a function
    within                   (value, low, high): the value, promised to be in that range
    address                  (pointer, subscript, stride, ...), until lowered to `offset`
    offset                   (pointer, bytes)
    splat pack extract any first_true     between scalars and vectors
    permute                  attr: for each lane, its place in the operands laid end to end

Effects:
    get set                  attr: a Var, which carries values across joins
    load store update atomic attr: an Access; a vector access may end with a mask
    prefetch                 (pointer), a hint; attr: an Access
    pin                      (value), a hint that it be worked out by here
    subscript                (index, extent, wrap, item...): adds `wrap` to a negative index, and fails
                             if it is then out of range; attr: a Message
    check fail print         ([condition,] payload...); attr: a Message
    failed                   whether this item has failed, where failing does not stop it
    barrier fence shuffle match call return

Control:
    if                       (condition), two blocks
    for                      (start, stop), attr: a constant step; the node is the counter
    loop                     repeats its block until an exit; attr: whether to forbid unrolling
    scope exit               attr: a Label; exit jumps to the end of the scope
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ndrange.compiler.ir.types import BOOL, I64, Type
from ndrange.core.errors import Location

FLOATING = frozenset({"const", "param", "index", "thread", "scratch", "argument"})
COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
PURE = COMPARISONS | {
    *("add", "sub", "mul", "div", "neg", "rem", "floordiv", "mod", "mulhi"),
    *("and", "or", "xor", "not", "shl", "shr", "select", "cast", "bitcast", "math"),
    *("within", "address", "offset", "splat", "pack", "permute", "extract", "any", "first_true"),
}
WRITES = frozenset({"store", "update", "atomic"})
MEMORY = WRITES | {"load"}

COLD = ""  # the attr of a call through a pointer that is seldom made; another call's is None or a name

next_serial = itertools.count().__next__


class Node:
    __slots__ = ("args", "attr", "blocks", "lanes", "op", "serial", "type", "where")

    def __init__(
        self,
        op: str,
        type: Type,
        args: tuple["Node", ...] = (),
        attr: Any = None,
        lanes: int = 1,
        blocks: tuple[list["Node"], ...] = (),
        where: Location | None = None,
    ) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.attr = attr
        self.lanes = lanes
        self.blocks = blocks
        self.where = where
        self.serial = next_serial()

    def __repr__(self) -> str:
        return f"{self.attr!r}" if self.op == "const" else f"%{self.serial}:{self.op}"


@dataclass(eq=False, slots=True)
class Var:
    type: Type
    lanes: int = 1


class Label:
    __slots__ = ("uses",)

    def __init__(self) -> None:
        self.uses = 0


class Access(NamedTuple):
    """How a memory operation reaches its element."""

    buffers: frozenset[Any]  # the arguments that the pointer may come from
    displacement: int = 0
    aligned: bool = True  # to the element's size
    exact: bool = True  # distinct subscripts name distinct elements of one array
    operator: str = ""  # of an update or atomic
    element: Type | None = None  # of an update, whose operand may be wider
    constant: bool = False  # nothing writes this memory during the launch
    step: int | None = None  # bytes between lanes, when one pointer serves them all
    phase: tuple[int, int] = (1, 0)  # the pointer is `phase[1]` modulo `phase[0]`
    streaming: int = 0  # a store bypasses the cache if its address is a multiple of this
    masked: bool = False
    checked: bool = False  # each of its subscripts is checked or proven
    combined: bool = False  # updates of one element may be merged before they are made
    exclusive: bool = False  # no other thread makes this update, though other lanes may


@dataclass(frozen=True, eq=False, slots=True)
class Message:
    """An error or a print. Only `render`'s words leave the device; the text stays on the host."""

    error: type[Exception] | None
    where: Location
    render: Callable[[Sequence[int]], str]


@dataclass(slots=True)
class Program:
    """A scheduled kernel or a native function, ready to print."""

    body: list[Node]
    arguments: int = 0  # 64-bit words that a native function takes
    group_size: int | None = None  # when the code needs exactly this many items in a group
    resident_groups: int = 0  # that a compute unit should have room for, which caps registers
    local_bytes: int = 0  # where the compiler below does not report them
    messages: list[Message] = field(default_factory=list)
    unaliased: frozenset[Any] = frozenset()  # pointer parameters that need no ordering against the others


def const(value: Any, type: Type = I64, lanes: int = 1) -> Node:
    if type.kind == "f":
        value = float(value)
        return _const(value.hex(), value, type, lanes)  # the text tells -0.0 from 0.0
    return _const("", bool(value) if type is BOOL else type.wrap(int(value)), type, lanes)


@functools.lru_cache(maxsize=1 << 14)
def _const(_text: str, value: Any, type: Type, lanes: int) -> Node:
    return Node("const", type, attr=value, lanes=lanes)


@functools.cache
def param(name: str, axis: int = 0, type: Type = I64) -> Node:
    """A value that the launch's plan supplies."""
    return Node("param", type, attr=(name, axis))


@functools.cache
def index(axis: int) -> Node:
    return Node("index", I64, attr=axis)


@functools.cache
def thread(query: str, axis: int = 0) -> Node:
    return Node("thread", I64, attr=(query, axis))


def is_cheap(node: Node) -> bool:
    """Whether running it for nothing costs less than a branch."""
    if node.op == "math":
        return node.attr in ("fabs", "copysign", "floor", "trunc", "ceil", "rint")
    return node.op in PURE and node.op not in ("div", "rem", "floordiv", "mod")


def walk(block: Iterable[Node]) -> Iterator[Node]:
    """Every node of a block and of those within it, in order."""
    for node in block:
        yield node
        for inner in node.blocks:
            yield from walk(inner)


def floating(block: Iterable[Node], op: str) -> list[Node]:
    """The floating values of one kind that a block uses, in order of first use."""
    return list({arg: None for node in walk(block) for arg in node.args if arg.op == op})
