"""What a Python name holds while a function is being compiled.

Besides the classes here, plain Python objects stand for themselves: constants (bool, int, float,
complex, str, None), dtypes, slices, and tuples and lists of any of these values.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ndrange.compiler.ir.nodes import Node, const, next_serial
from ndrange.core.errors import CompileError
from ndrange.core.memory import DType

BOOLEAN, INT64, UINT64, FLOAT64, COMPLEX128 = map(np.dtype, ("?", "i8", "u8", "f8", "c16"))
WEAK_DTYPES: dict[type, DType] = {bool: BOOLEAN, int: INT64, float: FLOAT64, complex: COMPLEX128}
WEAK_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
READERS = ("getitem", "iter", "len", "contains")


@dataclass(frozen=True, eq=False, slots=True)
class Number:
    """A scalar: one IR value, or two for a complex number."""

    dtype: DType
    parts: tuple[Node, ...]
    weak: bool = False  # a Python scalar, not a NumPy one
    literal: bool = False  # a constant of the program, which widens nothing
    outlier: int = 0  # -1 or 2**32 if some path gave this Python int a constant beyond uint32 on that side

    @property
    def node(self) -> Node:
        return self.parts[0]

    @property
    def kind(self) -> str:
        return self.dtype.kind

    @property
    def python_type(self) -> type:
        return WEAK_TYPES[self.kind] if self.weak else self.dtype.type


def python_int(node: Node | int) -> Number:
    return Number(INT64, (node if isinstance(node, Node) else const(node),), weak=True)


def python_bool(node: Node) -> Number:
    return Number(BOOLEAN, (node,), weak=True)


class Buffer(NamedTuple):
    """An array that the host supplies: an input, or one column of a table of arrays."""

    leaf: int
    column: int = -1


@dataclass(frozen=True, eq=False, slots=True)
class Axis:
    """Index k of a view is subscript `start + step * k` along a `stride` of the underlying array."""

    extent: Node
    stride: Node
    start: Node = field(default_factory=lambda: const(0))
    step: Node = field(default_factory=lambda: const(1))
    origin: Node | None = None  # the index of the first element, when negative indices do not wrap


@dataclass(frozen=True, eq=False, slots=True)
class View:
    """An array, a part of one, or with `record` one structured element."""

    name: str
    dtype: DType
    pointer: Node
    axes: tuple[Axis, ...]
    buffers: frozenset[Any]
    fixed: tuple[Node, ...] = ()  # subscript, stride, ... of the axes already indexed
    displacement: int = 0
    alignment: int = 16  # bytes that divide the pointer and every stride, as far as they matter
    exact: bool = True
    checked: bool = True
    record: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Struct:
    """A named tuple or a dataclass."""

    cls: type
    fields: dict[str, Any]


@dataclass(frozen=True, eq=False, slots=True)
class Host:
    """Any other object of the host. `path` says where each launch finds it; None means it is fixed."""

    obj: Any
    path: str | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Method:
    function: Any
    receiver: Any


@dataclass(frozen=True, eq=False, slots=True)
class Primitive:
    """A callable that the compiler made."""

    apply: Callable[..., Any]


@dataclass(eq=False, slots=True)
class Frame:
    """The variables of one call."""

    function: FunctionType  # supplies globals and cells
    path: str | None
    local_names: frozenset[str]
    reassigned: frozenset[str]
    parent: "Frame | None" = None
    node: Any = None
    env: dict[str, Any] = field(default_factory=dict)
    targets: list[Any] = field(default_factory=list)  # the return, then each loop's break and continue
    unbound_reads: set[str] = field(default_factory=set)


@dataclass(frozen=True, eq=False, slots=True)
class Closure:
    """A `def` or `lambda` inside a kernel."""

    node: ast.FunctionDef | ast.Lambda
    frame: Frame
    defaults: dict[str, Any]
    serial: int = field(default_factory=next_serial)


@dataclass(eq=False, slots=True)
class Generator:
    node: ast.GeneratorExp | ast.ListComp
    frame: Frame
    source: Any  # the outermost iterable, which Python evaluates at once
    serial: int = field(default_factory=next_serial)


@dataclass(frozen=True, eq=False, slots=True)
class Indexed:
    """A sequence known by its length and a way to get item k: a range, a zip or a long tuple."""

    length: Node
    item: Callable[[Node], Any]
    python_type: type
    bounds: tuple[Node, Node, int] | None = None  # of a range with a step of 1 or -1
    unroll: bool = False  # items may differ in type
    serial: int = field(default_factory=next_serial)


@dataclass(frozen=True, eq=False, slots=True)
class Text:
    """An f-string: constant strings, and (value, conversion, format) for each field."""

    pieces: tuple[Any, ...]
    serial: int = field(default_factory=next_serial)


@dataclass(frozen=True, eq=False, slots=True)
class MaybeBound:
    """A variable that only some paths have assigned."""

    value: Any
    bound: Node


@dataclass(frozen=True, slots=True)
class Unusable:
    """A value that is an error only if it is read."""

    reason: str


def usable(value: Any, what: str) -> Any:
    if isinstance(value, Unusable):
        raise CompileError(f"{what} {value.reason}")
    return value


def is_number(value: Any) -> bool:
    return isinstance(value, Number) or type(value) in WEAK_DTYPES


def known(value: Any) -> Any:
    """The Python value of a real number that is known while compiling, else None."""
    if isinstance(value, Number):
        return value.node.attr if value.node.op == "const" and value.kind != "c" else None
    return value if type(value) in WEAK_DTYPES else None


def constant_int(value: Any, what: str) -> int:
    number = known(value)
    if not isinstance(number, int):
        raise CompileError(
            f"{what} must be an integer known when the kernel is compiled: use a literal or a global"
        )
    return number


def defines(cls: type, *methods: str) -> bool:
    """Whether a class has Python code for one of these special methods, named without the underscores."""
    return any(hasattr(getattr(cls, f"__{method}__", None), "__code__") for method in methods)


def items_of(value: Any) -> tuple[Any, ...] | None:
    """The items of a tuple, list or named tuple."""
    if isinstance(value, tuple | list):
        return tuple(value)
    if isinstance(value, Struct) and issubclass(value.cls, tuple) and not defines(value.cls, *READERS):
        return tuple(value.fields.values())
    return None


def python_type(value: Any) -> type:
    if isinstance(value, Number | Indexed):
        return value.python_type
    if isinstance(value, View):
        return np.void if value.record else np.ndarray
    if isinstance(value, Struct):
        return value.cls
    if isinstance(value, Closure | Method | Primitive):
        return FunctionType
    return str if isinstance(value, Text) else type(value.obj if isinstance(value, Host) else value)


def describe(value: Any) -> str:
    """The type of a value, for a message."""
    if isinstance(value, View):
        return "a record" if value.record else f"a {len(value.axes)}-D {value.dtype} array"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    return "None" if value is None else python_type(value).__name__
