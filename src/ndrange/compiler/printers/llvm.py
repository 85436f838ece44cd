"""Prints a program as LLVM IR, for the CPU."""

import itertools
import struct
from collections.abc import Sequence

import numpy as np

from ndrange.compiler.ir.nodes import COLD, Access, Label, Node, Program, Var, const
from ndrange.compiler.ir.types import BOOL, F16, F32, F64, I32, I64, VOID, Type
from ndrange.compiler.printers.parameters import Parameters
from ndrange.compiler.target import Target

ENTRY = "ndrange_kernel"

_FLOATS = {F16: "half", F32: "float", F64: "double"}
_INTRINSICS = ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign")
_VECTOR_ISAS = {64: "e", 32: "d", 16: "b"}  # libmvec's letter for each width
# Instructions for floats, signed and unsigned integers. A multiply and an add may fuse.
_INSTRUCTIONS = {
    "add": ("fadd contract", "add", "add"),
    "sub": ("fsub contract", "sub", "sub"),
    "mul": ("fmul contract", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("frem", "srem", "urem"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    **{op: ("", op, op) for op in ("and", "or", "xor", "shl")},
}


def vector_symbol(name: str, arity: int, type: Type, width: int) -> str:
    return f"_ZGV{_VECTOR_ISAS[width]}N{width // type.size}{'v' * arity}_{name}{'f' * (type is F32)}"


def print_llvm(program: Program, parameters: Parameters, target: Target) -> str:
    return _Printer(parameters, target).function(program)


def _type(type: Type, lanes: int = 1) -> str:
    name = {"p": "ptr", "b": "i1", "v": "void"}.get(type.kind) or _FLOATS.get(type) or f"i{type.bits}"
    return name if lanes == 1 else f"<{lanes} x {name}>"


def _suffix(type: Type, lanes: int) -> str:
    name = "p0" if type.kind == "p" else f"{'f' if type.kind == 'f' else 'i'}{type.bits}"
    return name if lanes == 1 else f"v{lanes}{name}"


def _constant(node: Node) -> str:
    type, value = node.type, node.attr
    if type.kind == "p":
        text = f"inttoptr (i64 {value} to ptr)" if value else "null"
    elif type is F16:
        text = f"0xH{np.float16(value).view(np.uint16):04X}"
    elif type.kind == "f":
        with np.errstate(over="ignore"):
            text = "0x" + struct.pack(">d", type.dtype.type(value)).hex()
    else:
        text = str(value).lower()
    return text if node.lanes == 1 else f"splat ({_type(type)} {text})"


def _shuffle_mask(lanes: Sequence[int]) -> str:
    return f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"


class _Printer:
    def __init__(self, parameters: Parameters, target: Target) -> None:
        self.parameters = parameters
        self.target = target
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.names: dict[Node | Var | Label, str] = {}
        self.counter = itertools.count()

    def function(self, program: Program) -> str:
        self.block(program.body)
        arguments = ", ".join(f"i64 %a{k}" for k in range(program.arguments))
        bits = 8 * self.target.vector_bytes
        widths = f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        return "\n".join(
            [
                f"define i64 @{ENTRY}({arguments}) #0 {{",
                "  %parameters = inttoptr i64 %a0 to ptr",
                *self.entry,
                *self.lines,
                "  unreachable\n}",
                *self.declarations.values(),
                f"attributes #0 = {{ nounwind {widths} }}",
                "attributes #1 = { nounwind willreturn memory(none) }",
                "!0 = !{}\n!1 = !{i32 1}\n",
            ]
        )

    # ---- names and lines

    def fresh(self) -> str:
        return f"%v{next(self.counter)}"

    def let(self, text: str, lines: list[str] | None = None) -> str:
        name = self.fresh()
        (self.lines if lines is None else lines).append(f"  {name} = {text}")
        return name

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def start(self, label: str) -> None:
        self.lines.append(f"{label[1:]}:")

    def leave(self, text: str, then: str | None = None) -> None:
        self.do(text)
        self.start(then or self.fresh())

    def name(self, node: Node) -> str:
        if node.op == "const":
            return _constant(node)
        if node not in self.names:
            if node.op == "param":
                at = self.let(
                    f"getelementptr i8, ptr %parameters, i64 {self.parameters.offsets[node.attr]}", self.entry
                )
                self.names[node] = self.let(f"load {_type(node.type)}, ptr {at}", self.entry)
            elif node.op == "scratch":
                self.names[node] = self.let(f"alloca [{node.attr} x i8], align 64", self.entry)
            else:
                assert node.op == "argument", node
                self.names[node] = f"%a{node.attr}"
        return self.names[node]

    def typed(self, node: Node) -> str:
        return f"{_type(node.type, node.lanes)} {self.name(node)}"

    def slot(self, var: Var) -> str:
        if var not in self.names:
            type = _type(var.type, var.lanes)
            self.names[var] = self.let(f"alloca {type}", self.entry)
            self.entry.append(f"  store {type} zeroinitializer, ptr {self.names[var]}")
        return self.names[var]

    def call(self, name: str, returns: str, *args: tuple[str, str], attributes: str = "") -> str:
        self.declarations[name] = (
            f"declare {returns} @{name}({', '.join(type.split(' align')[0] for type, _ in args)}){attributes}"
        )
        return f"call {returns} @{name}({', '.join(f'{type} {value}' for type, value in args)})"

    def pair(self, node: Node) -> tuple[str, str]:
        return _type(node.type, node.lanes), self.name(node)

    def block(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node.op in _INSTRUCTIONS:
                a, b = node.args
                result = self.let(
                    f"{_INSTRUCTIONS[node.op]['fiu'.find(a.type.kind)]} {self.typed(a)}, {self.name(b)}"
                )
            else:
                result = getattr(self, "on_" + node.op)(node)
            if result:
                self.names[node] = result

    # ---- values

    def on_neg(self, node: Node) -> str:
        (x,) = node.args
        if x.type.kind == "f":
            return self.let(f"fneg {self.typed(x)}")
        return self.let(f"sub {self.typed(const(0, x.type, x.lanes))}, {self.name(x)}")

    def on_not(self, node: Node) -> str:
        return self.let(f"xor {self.typed(node.args[0])}, {_constant(const(-1, node.type, node.lanes))}")

    def on_select(self, node: Node) -> str:
        return self.let("select " + ", ".join(map(self.typed, node.args)))

    def on_mulhi(self, node: Node) -> str:
        assert node.type.kind == "u"
        double = Type("double", "u", 2 * node.type.size)
        wide = _type(double, node.lanes)
        a, b = (self.let(f"zext {self.typed(x)} to {wide}") for x in node.args)
        product = self.let(f"mul {wide} {a}, {b}")
        high = self.let(f"lshr {wide} {product}, {_constant(const(node.type.bits, double, node.lanes))}")
        return self.let(f"trunc {wide} {high} to {_type(node.type, node.lanes)}")

    def on_cast(self, node: Node) -> str:
        (x,), target = node.args, node.type
        source, result = x.type, _type(target, node.lanes)
        if source.kind == "f" and target.kind == "f":
            how = "fpext" if target.size > source.size else "fptrunc"
        elif source.kind == "f":
            unsure = self.let(f"fpto{'si' if target.kind == 'i' else 'ui'} {self.typed(x)} to {result}")
            return self.let(f"freeze {result} {unsure}")
        elif target.kind == "f":
            how = "sitofp" if source.kind == "i" else "uitofp"
        elif source is BOOL or target.size > source.size:
            how = "sext" if source.kind == "i" else "zext"
        else:
            how = "trunc" if target.size < source.size else "bitcast"
        return self.let(f"{how} {self.typed(x)} to {result}")

    def on_bitcast(self, node: Node) -> str:
        (x,) = node.args
        how = "ptrtoint" if x.type.kind == "p" else "inttoptr" if node.type.kind == "p" else "bitcast"
        return self.let(f"{how} {self.typed(x)} to {_type(node.type, node.lanes)}")

    def on_offset(self, node: Node) -> str:
        return self.let("getelementptr i8, " + ", ".join(map(self.typed, node.args)))

    def splat(self, element: Type, value: str, lanes: int) -> str:
        type = _type(element, lanes)
        first = self.let(f"insertelement {type} poison, {_type(element)} {value}, i32 0")
        return self.let(f"shufflevector {type} {first}, {type} poison, <{lanes} x i32> zeroinitializer")

    def on_splat(self, node: Node) -> str:
        return self.splat(node.type, self.name(node.args[0]), node.lanes)

    def pack(self, type: Type, values: Sequence[str]) -> str:
        vector = "poison"
        for lane, value in enumerate(values):
            vector = self.let(
                f"insertelement {_type(type, len(values))} {vector}, {_type(type)} {value}, i32 {lane}"
            )
        return vector

    def on_pack(self, node: Node) -> str:
        if all(arg.op == "const" for arg in node.args):
            return f"<{', '.join(map(self.typed, node.args))}>"
        return self.pack(node.type, [self.name(arg) for arg in node.args])

    def spread_mask(self, node: Node) -> str:
        """Each lane tests one bit of the operands. LLVM would move a short mask's bits one at a time."""
        words = [self.let(f"zext {' '.join(self.mask_bits(mask))} to i32") for mask in node.args]
        bits = self.let(f"or i32 {words[0]}, {self.let(f'shl i32 {words[1]}, {node.args[0].lanes}')}")
        type, tested = _type(I32, node.lanes), ", ".join(f"i32 {I32.wrap(1 << at)}" for at in node.attr)
        kept = self.let(f"and {type} {self.splat(I32, bits, node.lanes)}, <{tested}>")
        return self.let(f"icmp ne {type} {kept}, zeroinitializer")

    def on_permute(self, node: Node) -> str:
        if node.type is BOOL and len(node.args) == 2 and node.args[0].lanes <= 16:
            return self.spread_mask(node)
        lanes, pieces = node.args[0].lanes, [self.name(arg) for arg in node.args]
        while len(pieces) > 2:
            pieces = self.join(node.type, lanes, pieces + ["poison"] * (len(pieces) % 2))
            lanes *= 2
        type = _type(node.type, lanes)
        return self.let(
            f"shufflevector {type} {pieces[0]}, {type} {(*pieces, 'poison')[1]}, {_shuffle_mask(node.attr)}"
        )

    def join(self, element: Type, lanes: int, pieces: list[str]) -> list[str]:
        """Each pair of vectors, end to end."""
        type, mask = _type(element, lanes), _shuffle_mask(range(2 * lanes))
        return [
            self.let(f"shufflevector {type} {a}, {type} {b}, {mask}")
            for a, b in zip(pieces[::2], pieces[1::2])
        ]

    def on_extract(self, node: Node) -> str:
        return self.let("extractelement " + ", ".join(map(self.typed, node.args)))

    def mask_bits(self, mask: Node) -> tuple[str, str]:
        return f"i{mask.lanes}", self.let(f"bitcast {self.typed(mask)} to i{mask.lanes}")

    def on_any(self, node: Node) -> str:
        return self.let(f"icmp ne {' '.join(self.mask_bits(node.args[0]))}, 0")

    def on_first_true(self, node: Node) -> str:
        type, bits = self.mask_bits(node.args[0])
        wide = self.let(f"zext {type} {bits} to i128")
        position = self.let(self.call("llvm.cttz.i128", "i128", ("i128", wide), ("i1", "true")))
        return self.let(f"trunc i128 {position} to i32")

    def on_math(self, node: Node) -> str:
        name, type, lanes = node.attr, node.type, node.lanes
        args = [self.pair(arg) for arg in node.args]
        if name in (*_INTRINSICS, "popcount", "clz"):
            intrinsic = {"popcount": "ctpop", "clz": "ctlz"}.get(name, name)
            args += [("i1", "false")] * (name == "clz")
            return self.let(self.call(f"llvm.{intrinsic}.{_suffix(type, lanes)}", _type(type, lanes), *args))
        width = min(self.target.vector_bytes, lanes * type.size)
        if width >= 16 and (symbol := vector_symbol(name, len(args), type, width)) in self.target.vector_math:
            return self.vector_call(symbol, node, width // type.size)
        results = []
        for lane in range(lanes):
            if lanes > 1:
                args = [
                    (_type(x.type), self.let(f"extractelement {self.typed(x)}, i32 {lane}"))
                    for x in node.args
                ]
            results.append(
                self.let(self.call(name + "f" * (type is F32), _type(type), *args, attributes=" #1"))
            )
        return self.pack(type, results) if lanes > 1 else results[0]

    def vector_call(self, symbol: str, node: Node, count: int) -> str:
        """One call for each register's worth of lanes."""
        piece, results = _type(node.type, count), []
        for first in range(0, node.lanes, count):
            mask = _shuffle_mask(range(first, first + count))
            args = [
                (piece, self.let(f"shufflevector {self.typed(x)}, {self.typed(x)}, {mask}"))
                for x in node.args
            ]
            results.append(self.let(self.call(symbol, piece, *args, attributes=" #1")))
        while len(results) > 1:
            results = self.join(node.type, count, results)
            count *= 2
        return results[0]

    def on_call(self, node: Node) -> str | None:
        if node.attr:
            text = self.call(node.attr, _type(node.type), *map(self.pair, node.args))
        else:
            function = self.let(f"inttoptr {self.typed(node.args[0])} to ptr")
            text = f"call {_type(node.type)} {function}({', '.join(map(self.typed, node.args[1:]))})"
            text += " cold" * (node.attr == COLD)
        return self.do(text) if node.type is VOID else self.let(text)  # type: ignore[func-returns-value]

    # ---- memory

    def on_get(self, node: Node) -> str:
        return self.let(f"load {_type(node.type, node.lanes)}, ptr {self.slot(node.attr)}")

    def on_set(self, node: Node) -> None:
        self.do(f"store {self.typed(node.args[0])}, ptr {self.slot(node.attr)}")

    def address(self, node: Node, type: Type) -> tuple[str, str]:
        """The pointer of an access: one for adjacent lanes, else one for each."""
        access, pointer = node.attr, node.args[0]
        if node.lanes == 1 or access.step in (None, type.size):
            return _type(pointer.type, pointer.lanes), self.let(
                f"getelementptr i8, {self.typed(pointer)}, i64 {access.displacement}"
            )
        offsets = ", ".join(f"i32 {access.displacement + lane * access.step}" for lane in range(node.lanes))
        spread = self.let(f"getelementptr i8, {self.typed(pointer)}, {_type(I32, node.lanes)} <{offsets}>")
        return _type(pointer.type, node.lanes), spread

    def masked_call(self, node: Node, type: Type, pointer: tuple[str, str], value: tuple[str, str]) -> str:
        is_load, is_adjacent = node.op == "load", pointer[0] == "ptr"
        kind = node.op if is_adjacent else "gather" if is_load else "scatter"
        pointers = _suffix(node.args[0].type, 1 if is_adjacent else node.lanes)
        name = f"llvm.masked.{kind}.{_suffix(type, node.lanes)}.{pointers}"
        mask = self.pair(node.args[-1] if node.attr.masked else const(True, BOOL, node.lanes))
        place = f"{pointer[0]} align {_alignment(node.attr, type)}", pointer[1]
        return (
            self.call(name, value[0], place, mask, value)
            if is_load
            else self.call(name, "void", value, place, mask)
        )

    def load_each(self, node: Node, pointers: tuple[str, str]) -> str:
        """Separate loads beat a gather instruction, whose stream the hardware does not prefetch."""
        element, vector, result = _type(node.type), _type(node.type, node.lanes), "poison"
        for lane in range(node.lanes):
            pointer = self.let(f"extractelement {pointers[0]} {pointers[1]}, i32 {lane}")
            value = self.let(f"load {element}, ptr {pointer}, align {_alignment(node.attr, node.type)}")
            result = self.let(f"insertelement {vector} {result}, {element} {value}, i32 {lane}")
        return result

    def on_load(self, node: Node) -> str:
        type, pointer = _type(node.type, node.lanes), self.address(node, node.type)
        if pointer[0] != "ptr" and not node.attr.masked:
            return self.load_each(node, pointer)
        if node.attr.masked:
            return self.let(self.masked_call(node, node.type, pointer, (type, "zeroinitializer")))
        invariant = ", !invariant.load !0" * node.attr.constant
        return self.let(f"load {type}, ptr {pointer[1]}, align {_alignment(node.attr, node.type)}{invariant}")

    def on_store(self, node: Node) -> None:
        value = node.args[1]
        pointer = self.address(node, value.type)
        if node.attr.masked or pointer[0] != "ptr":
            self.do(self.masked_call(node, value.type, pointer, self.pair(value)))
            return
        store = f"store {self.typed(value)}, ptr {pointer[1]}, align "
        if node.attr.streaming == value.type.size and node.lanes == 1:
            bits = self.let(f"bitcast {self.typed(value)} to i{value.type.bits}")
            self.do(
                f"store i{value.type.bits} {bits}, ptr {pointer[1]}, align {value.type.size}, !nontemporal !1"
            )
            return
        if not node.attr.streaming or node.lanes * value.type.size % 64:
            self.do(f"{store}{_alignment(node.attr, value.type)}")
            return
        # Only whole cache lines stream. `volatile` keeps the optimiser from merging the two stores.
        low_bits = self.let(
            f"and i64 {self.let(f'ptrtoint ptr {pointer[1]} to i64')}, {node.attr.streaming - 1}"
        )
        whole, partial, after = self.fresh(), self.fresh(), self.fresh()
        self.leave(f"br i1 {self.let(f'icmp eq i64 {low_bits}, 0')}, label {whole}, label {partial}", whole)
        self.do(f"{store}{node.attr.streaming}, !nontemporal !1")
        self.leave(f"br label {after}", partial)
        self.do(f"store volatile{store.removeprefix('store')}1")
        self.leave(f"br label {after}", after)

    def on_atomic(self, node: Node) -> str | None:
        operator, type, pointer = node.attr.operator, node.type, self.address(node, node.type)[1]
        operands = ", ".join(map(self.typed, node.args[1:]))
        if operator == "load":
            return self.let(f"load atomic {_type(type)}, ptr {pointer} seq_cst, align {type.size}")
        if operator == "compare_exchange":
            both = self.let(f"cmpxchg ptr {pointer}, {operands} seq_cst seq_cst")
            return self.let(f"extractvalue {{{_type(type)}, i1}} {both}, 0")
        name = {"exchange": "xchg", "store": "xchg"}.get(operator, operator)
        unsigned = "u" * (operator in ("min", "max") and type.kind == "u")
        return self.let(f"atomicrmw {unsigned}{name} ptr {pointer}, {operands} seq_cst")

    def on_prefetch(self, node: Node) -> None:
        read, first_level, data = (("i32", str(value)) for value in (0, 3, 1))
        self.do(self.call("llvm.prefetch.p0", "void", self.address(node, I64), read, first_level, data))

    def on_fence(self, node: Node) -> None:
        self.do("fence seq_cst")

    # ---- control

    def on_if(self, node: Node) -> None:
        then, otherwise, after = self.fresh(), self.fresh(), self.fresh()
        self.leave(f"br {self.typed(node.args[0])}, label {then}, label {otherwise}", then)
        for block, following in zip(node.blocks, (otherwise, after)):
            self.block(block)
            self.leave(f"br label {after}", following)

    def on_for(self, node: Node) -> None:
        counter, head, body, after = self.slot(Var(I64)), self.fresh(), self.fresh(), self.fresh()
        self.do(f"store {self.typed(node.args[0])}, ptr {counter}")
        self.leave(f"br label {head}", head)
        value = self.names[node] = self.let(f"load i64, ptr {counter}")
        more = self.let(f"icmp {'slt' if node.attr > 0 else 'sgt'} i64 {value}, {self.name(node.args[1])}")
        self.leave(f"br i1 {more}, label {body}, label {after}", body)
        self.block(node.blocks[0])
        self.do(f"store i64 {self.let(f'add nsw i64 {value}, {node.attr}')}, ptr {counter}")
        self.leave(f"br label {head}", after)

    def on_loop(self, node: Node) -> None:
        head = self.fresh()
        self.leave(f"br label {head}", head)
        self.block(node.blocks[0])
        self.leave(f"br label {head}")

    def on_scope(self, node: Node) -> None:
        end = self.names[node.attr] = self.fresh()
        self.block(node.blocks[0])
        self.leave(f"br label {end}", end)

    def on_exit(self, node: Node) -> None:
        self.leave(f"br label {self.names[node.attr]}")

    def on_return(self, node: Node) -> None:
        self.leave(f"ret {self.typed(node.args[0])}")


def _alignment(access: Access, type: Type) -> int:
    return type.size if access.aligned else 1
