"""Prints a scalar program as C, in one of the GPU dialects. No name or text of the user's appears in it."""

import itertools
import math
import re

import numpy as np

from ndrange.compiler.ir.nodes import Label, Node, Program, Var
from ndrange.compiler.ir.types import BOOL, F16, F32, F64, I16, LOCAL, U8, U32, U64, Type, number_type
from ndrange.compiler.printers.dialects import OFFSET_BIAS, OFFSET_BITS, Dialect
from ndrange.compiler.printers.parameters import WORD, Parameters
from ndrange.core.errors import Location

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"},
    **{"shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!="},
}
_WRAPPING = ("add", "sub", "mul", "shl", "neg")


def print_c(
    program: Program,
    parameters: Parameters,
    dialect: Dialect,
    name: str,
    table_bytes: int,
    staged: bool,
    sub_group_size: int,
    required_sub_group: int | None = None,
) -> str:
    """With `staged`, the kernel takes one pointer to the parameter block in place of the block itself.

    `sub_group_size` is the most lanes that the kernel will use together.
    """
    printer = _Printer(parameters, dialect)
    printer.block(program.body)
    body = "\n".join(printer.declarations + printer.lines)
    fields = [printer.field(k, node) for k, node in enumerate(parameters.values)]
    fields += [f"u64 tables[{table_bytes // WORD}];"] * bool(table_bytes)
    arguments, prologue = _interface(program, parameters, dialect, staged, bool(fields))
    bounds = dialect.resident_bounds if program.resident_groups else dialect.bounds
    bounds = bounds.format(size=program.group_size, groups=program.resident_groups) * bool(program.group_size)
    if required_sub_group and printer.uses_sub_groups:
        bounds += dialect.required_sub_group.format(size=required_sub_group)
    types = {"f16": "unsigned short", "f32": "float"} | ({"f64": "double"} if printer.uses_float64 else {})
    for bits, c in {8: "char", 16: "short", 32: "int", 64: dialect.long}.items():
        types |= {f"i{bits}": f"signed {c}", f"u{bits}": f"unsigned {c}"}
    return "\n".join(
        [
            *(f"typedef {c}{dialect.alias} {ours};" for ours, c in types.items()),
            *[f"#define SUB_GROUP_SIZE {sub_group_size}"] * printer.uses_sub_groups,
            *(text for key, text in dialect.helpers.items() if key in body),
            *printer.vectors.values(),
            f"typedef struct {{ {' '.join(fields or ['u64 unused;'])} }} Values;",
            dialect.kernel.format(name=name, bounds=bounds, parameters=", ".join(arguments)) + " {",
            *prologue,
            body,
            "}\n",
        ]
    )


def _interface(
    program: Program, parameters: Parameters, dialect: Dialect, staged: bool, has_values: bool
) -> tuple[list[str], list[str]]:
    """The kernel's parameters, and the lines that then define each pointer and `values`."""
    space = dialect.spaces["global"]
    pointers = [
        f"{space}char* {dialect.restrict + ' ' if node.attr in program.unaliased else ''}p{k}"
        for k, node in enumerate(parameters.pointers)
    ]
    if not staged:
        by_value = [f"{dialect.by_value} Values by_value"] * has_values
        return pointers + by_value, ["  const Values* values = &by_value;"] * has_values
    arguments, prologue = [f"const {space}char* block"], []
    for k, pointer in enumerate(pointers):
        word = f"((const {space}u64*)block)[{k}]"
        if dialect.buffers:
            arguments.append(f"{space}char* b{k}")
            prologue.append(
                f"  {pointer} = b{k} + ((i64)({word} % (1ul << {OFFSET_BITS})) - {OFFSET_BIAS}l);"
            )
        else:
            prologue.append(f"  {pointer} = ({space}char*){word};")
    values = f"const {space}Values*"
    return arguments, [*prologue, f"  {values} values = ({values})(block + {WORD * len(pointers)});"]


def c_name(python_name: str) -> str:
    """A kernel's name as profilers will show it."""
    return "nd_" + re.sub(r"[^A-Za-z0-9]+", "_", python_name).strip("_")[:60]


class _Printer:
    def __init__(self, parameters: Parameters, dialect: Dialect) -> None:
        self.dialect = dialect
        self.uses_sub_groups = self.uses_float64 = False
        self.declarations: list[str] = []
        self.lines: list[str] = []
        self.vectors: dict[str, str] = {}
        self.names: dict[Node | Var | Label, str] = {}
        self.read: set[object] = set()  # parameters
        self.counter = itertools.count()
        self.depth = 1
        self.where: Location | None = None
        self.parameters = {node.attr: f"p{k}" for k, node in enumerate(parameters.pointers)}
        for k, node in enumerate(parameters.values):
            is_table = node.type.kind == "p"
            self.parameters[node.attr] = (
                f"(({self.type(node.type)})values + values->w{k})" if is_table else f"values->w{k}"
            )

    def field(self, position: int, node: Node) -> str:
        # OpenCL has no bool among parameters. A word that only the host reads needs no type of its own.
        is_word = node.type.kind == "p" or node.attr not in self.read
        type = U64 if is_word else U8 if node.type is BOOL else node.type
        return f"{type.name} w{position}{f', pad{position}[{WORD // type.size - 1}]' * (type.size < WORD)};"

    # ---- names and lines

    def type(self, type: Type, lanes: int = 1) -> str:
        self.uses_float64 |= type is F64
        if lanes > 1 and self.dialect.vector_names:
            return f"{self.dialect.vector_names[type.name]}{lanes}"
        if lanes > 1:
            name = f"{type.name}x{lanes}"
            aligned = f"__attribute__((aligned({lanes * type.size})))"
            self.vectors[name] = f"typedef struct {aligned} {{ {type.name} e[{lanes}]; }} {name};"
            return name
        return f"{self.dialect.spaces[type.name]}char*" if type.kind == "p" else type.name

    def line(self, text: str) -> None:
        self.lines.append("  " * min(self.depth, 12) + text)

    def name(self, node: Node) -> str:
        self.uses_float64 |= node.type is F64
        if node.op == "const":
            return self.constant(node)
        if node.op == "param":
            self.read.add(node.attr)
            return self.parameters[node.attr]
        if node.op == "thread":
            query, axis = node.attr
            self.uses_sub_groups |= query == "sub_group_size"
            return f"(i64){self.dialect.threads[query].format(axis=axis, letter='xyz'[axis])}"
        if node not in self.names:
            assert node.op == "scratch", node
            name, space = (
                f"s{next(self.counter)}",
                self.dialect.local_array + " " if node.type is LOCAL else "",
            )
            self.declarations.append(
                f"  {space}u64 {name}[{-(-node.attr // WORD)}] __attribute__((aligned(16)));"
            )
            self.names[node] = f"({self.type(node.type)}){name}"
            if node.type is LOCAL and self.dialect.expose_local:
                self.declarations.append("  " + self.dialect.expose_local.format(name))
        return self.names[node]

    def constant(self, node: Node) -> str:
        type, value = node.type, node.attr
        if type.kind != "f":
            digits = f"{value % 2**64}ul" if abs(value) >= 2**31 else str(int(value))
            return f"({self.type(type)}){digits}"
        with np.errstate(over="ignore"):
            exact = type.dtype.type(value)
        if type is not F16 and math.isfinite(exact):
            return f"({float(exact).hex()}{'f' * (type is F32)})"
        bits = f"{exact.view(f'u{type.size}')}{'ul' if type.size == 8 else 'u'}"
        return f"(f16){bits}" if type is F16 else self.dialect.reinterpret[type.name].format(bits)

    def slot(self, var: Var) -> str:
        if var not in self.names:
            self.names[var] = name = f"x{next(self.counter)}"
            self.declarations.append(f"  {self.type(var.type)} {name} = 0;")
        return self.names[var]

    def block(self, nodes: list[Node]) -> None:
        for node in nodes:
            if (
                node.where
                and node.where != self.where
                and node.op in ("load", "store", "atomic", "math", "if", "for")
            ):
                self.where = node.where
                self.lines.append(
                    f'#line {node.where.line} "{re.sub(r"[^A-Za-z0-9_./ <>-]", "_", node.where.file)}"'
                )
            args = [self.name(arg) for arg in node.args]
            handler = self.binary if node.op in _OPERATORS else getattr(self, "on_" + node.op)
            text = handler(node, *args)
            if text is not None:
                self.names[node] = name = f"v{next(self.counter)}"
                self.line(f"{self.type(node.type, node.lanes)} {name} = {text};")

    def nested(self, head: str, nodes: list[Node], tail: str = "}") -> None:
        self.line(head + "{")
        self.depth += 1
        self.block(nodes)
        self.depth -= 1
        self.line(tail)

    # ---- values

    def wrapping(self, node: Node) -> str:
        """The cast that makes integer overflow wrap, where C leaves it undefined."""
        if node.op not in _WRAPPING or not node.type.is_integer:
            return ""
        return f"({(U64 if node.type.size == 8 else U32).name})"

    def binary(self, node: Node, a: str, b: str) -> str:
        if node.op == "or" and node.type is BOOL:
            return f"{a} {self.dialect.either} {b}"
        cast = self.wrapping(node)
        return self.rounded(node.op, node, a, b) or f"{cast}{a} {_OPERATORS[node.op]} {cast}{b}"

    def rounded(self, name: str, node: Node, *args: str) -> str | None:
        if node.type is not F32 or name not in self.dialect.float32:
            return None
        self.uses_float64 = True
        return self.dialect.float32[name].format(*args)

    def on_neg(self, node: Node, x: str) -> str:
        return self.dialect.negate_short.format(x) if node.type is I16 else f"-{self.wrapping(node)}{x}"

    def on_not(self, node: Node, x: str) -> str:
        return f"{'!' if node.type is BOOL else '~'}{x}"

    def on_select(self, node: Node, condition: str, a: str, b: str) -> str:
        return f"{condition} ? {a} : {b}"

    def on_mulhi(self, node: Node, a: str, b: str) -> str:
        return f"{self.dialect.integer_math[f'mulhi{node.type.bits}']}({a}, {b})"

    def on_cast(self, node: Node, x: str) -> str:
        if F16 in (node.type, node.args[0].type):
            return f"{'to' if node.type is F16 else 'from'}_half({x})"
        return f"({node.type.name}){x}"

    def on_bitcast(self, node: Node, x: str) -> str:
        source, target = node.args[0].type, node.type
        if "f" not in (source.kind, target.kind) or target.size == 2:
            return f"({self.type(target)}){x}"
        bits = number_type("u", target.size).name
        if target.kind == "f":
            return self.dialect.reinterpret[target.name].format(f"({bits}){x}")
        return self.dialect.reinterpret[bits].format(x)

    def on_math(self, node: Node, *args: str) -> str:
        type = node.type
        if type.kind == "f":
            function = node.attr + self.dialect.float_suffix * (type is F32)
            return self.rounded(node.attr, node, *args) or f"{function}({', '.join(args)})"
        bits = max(type.bits, 32)
        excess = f" - {bits - type.bits}" * (node.attr == "clz")
        return f"{self.dialect.integer_math[f'{node.attr}{bits}']}((u{bits}){args[0]}){excess}"

    def on_offset(self, node: Node, pointer: str, distance: str) -> str:
        return f"{pointer} + {distance}"

    def on_pack(self, node: Node, *values: str) -> str:
        if self.dialect.vector_names:
            return f"({self.type(node.type, node.lanes)})({', '.join(values)})"
        return f"{{{{{', '.join(values)}}}}}"

    def on_extract(self, node: Node, vector: str, lane: str) -> str:
        position = node.args[1].attr
        return f"{vector}.s{position:x}" if self.dialect.vector_names else f"{vector}.e[{position}]"

    def on_shuffle(self, node: Node, value: str, lane: str) -> str:
        self.uses_sub_groups = True
        return self.dialect.shuffle.format(value, lane)

    def on_match(self, node: Node, value: str) -> str:
        return f"matching_lanes({value})"

    # ---- memory

    def on_get(self, node: Node) -> str:
        return self.slot(node.attr)

    def on_set(self, node: Node, value: str) -> None:
        copied = self.dialect.copy.format(value) if node.args[0].op == "get" else value
        self.line(f"{self.slot(node.attr)} = {copied};")

    def element(self, node: Node, type: Type, pointer: str) -> str:
        space = self.dialect.spaces[node.args[0].type.name]
        return f"*({self.type(type, node.lanes)} {space}*)({pointer} + {node.attr.displacement})"

    def on_load(self, node: Node, pointer: str) -> str:
        return self.element(node, node.type, pointer)

    def on_store(self, node: Node, pointer: str, value: str) -> None:
        self.line(f"{self.element(node, node.args[1].type, pointer)} = {value};")

    def on_atomic(self, node: Node, pointer: str, *operands: str) -> str:
        operator, type = node.attr.operator, node.type
        if type.is_integer and operator not in ("min", "max"):  # signed forms are often missing
            type = number_type("u", type.size)
        atomics = self.dialect.atomics
        return (atomics.get(f"{operator} {type.name}") or atomics[operator]).format(
            f"({pointer} + {node.attr.displacement})",
            *(f"({type.name}){operand}" for operand in operands),
            type=self.dialect.spaces[node.args[0].type.name] + type.name,
        )

    def on_barrier(self, node: Node) -> None:
        self.line(((node.attr and self.dialect.sub_group_barrier) or self.dialect.barrier) + ";")

    def on_prefetch(self, node: Node, pointer: str) -> None:
        if self.dialect.prefetch:
            self.line(self.dialect.prefetch.format(f"{pointer} + {node.attr.displacement}") + ";")

    def on_pin(self, node: Node, value: str) -> None:
        if template := self.dialect.pins.get(node.args[0].type.name):
            self.line(template.format(value) + ";")

    def on_fence(self, node: Node) -> None:
        self.line(self.dialect.fence + ";")

    # ---- control

    def on_if(self, node: Node, condition: str) -> None:
        self.nested(f"if ({condition}) ", node.blocks[0])
        if node.blocks[1]:
            self.nested("else ", node.blocks[1])

    def on_for(self, node: Node, start: str, stop: str) -> None:
        self.names[node] = k = f"k{next(self.counter)}"
        self.nested(
            f"for (i64 {k} = {start}; {k} {'<' if node.attr > 0 else '>'} {stop}; {k} += {node.attr}) ",
            node.blocks[0],
        )

    def on_loop(self, node: Node) -> None:
        if node.attr:
            self.line("#pragma unroll 1")
        self.nested("for (;;) ", node.blocks[0])

    def on_scope(self, node: Node) -> None:
        self.names[node.attr] = label = f"end{next(self.counter)}"
        self.nested("", node.blocks[0], f"}} {label}:;")

    def on_exit(self, node: Node) -> None:
        self.line(f"goto {self.names[node.attr]};")
