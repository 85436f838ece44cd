"""The last pass: errors and prints become stores, and accesses that the target lacks are built from others.

A message is [id << 8 | payload length, payload...]. The first thread to swap a 1 into `claim` writes its
error to `record`. The print log is a count of the words used, and then the messages.
"""

from collections.abc import Sequence
from typing import Any

from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Access, Label, Message, Node, Var, const, param
from ndrange.compiler.ir.rewrite import Rewriter
from ndrange.compiler.ir.types import (
    BOOL,
    F16,
    F32,
    GLOBAL,
    I64,
    LOCAL,
    U8,
    U32,
    U64,
    VOID,
    Type,
    number_type,
)
from ndrange.compiler.passes.lower import combine
from ndrange.compiler.target import Target
from ndrange.core.errors import CompileError

RECORD_WORDS = 64
LOG_WORDS = 1 << 20

_RUNTIME = Access(frozenset({"runtime"}))
_INTEGER_ATOMICS = ("add", "and", "or", "xor", "min", "max", "exchange", "compare_exchange", "load", "store")


class Finisher(Rewriter):
    def __init__(self, b: Builder, target: Target, failure_stops: bool = True) -> None:
        super().__init__(b)
        self.target, self.failure_stops = target, failure_stops
        self.messages: dict[Message, int] = {}
        self.failure = Var(I64)  # the header of its message, counting ids from 1; or 0
        self.payload: list[Var] = []
        self.abandon: Label | None = None

    def guarded(self, block: list[Node]) -> Node:
        """Emit a block that may fail, and the report. Gives whether it failed."""
        b = self.b
        b.set(self.failure, const(0))
        with b.scope() as self.abandon:
            self.run(block)
        if not any(message.error for message in self.messages):
            return const(False, BOOL)
        failure = b.get(self.failure)
        failed = b.op("ne", failure, 0)
        with b.when(failed):
            claim = _RUNTIME._replace(operator="exchange", element=U32)
            before = b.emit("atomic", U32, (param("claim", type=GLOBAL), const(1, U32)), claim)
            with b.when(b.op("eq", before, 0)):
                words = [
                    b.add(b.op("shl", b.sub(param("messages"), 1), 8), failure),
                    *map(b.get, self.payload),
                ]
                self._write(param("record", type=GLOBAL), words)
        return failed

    def _number(self, message: Message) -> int:
        return self.messages.setdefault(message, len(self.messages))

    def _word(self, value: Node) -> Node:
        b = self.b
        return b.cast(
            b.bitcast(value, number_type("u", value.type.size)) if value.type.kind == "f" else value, U64
        )

    def _write(self, pointer: Node, words: Sequence[Node]) -> None:
        for k, word in enumerate(words):
            self.b.emit("store", VOID, (pointer, self._word(word)), _RUNTIME._replace(displacement=8 * k))

    def _fail(self, message: Message, payload: Sequence[Node]) -> None:
        assert self.abandon is not None, message.where
        self.payload += [Var(U64) for _ in payload[len(self.payload) :]]
        self.b.set(self.failure, const(self._number(message) + 1 << 8 | len(payload)))
        for var, value in zip(self.payload, payload):
            self.b.set(var, self._word(value))
        if self.failure_stops:
            self.b.exit(self.abandon)

    def on_failed(self, node: Node) -> Node:
        return self.b.op("ne", self.b.get(self.failure), 0)

    def on_fail(self, node: Node) -> None:
        self._fail(node.attr, self.args(node))

    def on_check(self, node: Node) -> None:
        condition, *payload = self.args(node)
        with self.b.when(self.b.op("not", condition)):
            is_first = const(True, BOOL) if self.failure_stops else self.b.op("not", self.on_failed(node))
            with self.b.when(is_first):
                self._fail(node.attr, payload)

    def on_print(self, node: Node) -> None:
        b, log, payload = self.b, param("log", type=GLOBAL), self.args(node)
        count = 1 + len(payload)
        used = b.emit("atomic", U64, (log, const(count, U64)), _RUNTIME._replace(operator="add", element=U64))
        with b.when(b.op("lt", used, LOG_WORDS - count)):
            header = b.add(b.op("shl", b.add(param("messages"), self._number(node.attr)), 8), len(payload))
            self._write(b.op("offset", log, b.mul(b.add(b.cast(used, I64), 1), 8)), [header, *payload])

    # ---- unaligned elements, which only CPUs can reach directly

    def _bytes(self, node: Node, type: Type) -> list[Access] | None:
        if node.attr.aligned or self.target.is_cpu:
            return None
        return [
            node.attr._replace(displacement=node.attr.displacement + k, aligned=True)
            for k in range(type.size)
        ]

    def on_load(self, node: Node) -> Any:
        b, pieces = self.b, self._bytes(node, node.type)
        if pieces is None:
            return self.copy(node)
        bits = const(0, number_type("u", node.type.size))
        for k, access in enumerate(pieces):
            bits = b.op(
                "or", bits, b.op("shl", b.cast(b.emit("load", U8, self.args(node), access), bits.type), 8 * k)
            )
        return b.bitcast(bits, node.type)

    def on_store(self, node: Node) -> None:
        b, pieces = self.b, self._bytes(node, node.args[1].type)
        if pieces is None:
            self.copy(node)
            return
        pointer, value = self.args(node)
        bits = b.bitcast(value, number_type("u", value.type.size))
        for k, access in enumerate(pieces):
            b.emit("store", VOID, (pointer, b.cast(b.op("shr", bits, 8 * k), U8)), access)

    # ---- atomics

    def on_update(self, node: Node) -> Node:
        b, access = self.b, node.attr
        type, operator = access.element, access.operator
        pointer, *operands = self.args(node)
        if access.exclusive or (
            self.target.is_cpu and pointer.type is LOCAL
        ):  # a CPU thread runs a whole group
            plain = access._replace(operator="", element=None)
            old = b.emit("load", type, (pointer,), plain)
            b.emit("store", VOID, (pointer, combine(b, operator, old, operands)), plain)
            return old
        if not access.aligned:
            assert node.where is not None
            raise CompileError(
                "items share this element, but it is not aligned, so it cannot be updated atomically: "
                "copy the array, or give its record dtype align=True",
                node.where,
            )
        if operator == "sub":
            operator, operands = (
                "add",
                [b.op("neg", b.cast(operands[0], F32) if operands[0].type is F16 else operands[0])],
            )
        if type.size >= 4 or self.target.is_cpu:
            if type.is_integer and operator in _INTEGER_ATOMICS:
                return self._atomic(operator, type, pointer, access, *(b.cast(x, type) for x in operands))
            if operator in ("exchange", "compare_exchange", "load", "store"):
                bits = number_type("u", type.size)
                return b.bitcast(
                    self._atomic(operator, bits, pointer, access, *(b.bitcast(x, bits) for x in operands)),
                    type,
                )
            if operator == "add" and type.kind == "f" and self.target.dialect in ("cuda", "hip"):
                return self._atomic(operator, type, pointer, access, b.cast(operands[0], type))
        return self._retry(operator, type, pointer, access, operands)

    on_atomic = on_update

    def _atomic(self, operator: str, type: Type, pointer: Node, access: Access, *operands: Node) -> Node:
        return self.b.emit(
            "atomic", type, (pointer, *operands), access._replace(operator=operator, element=type)
        )

    def _retry(
        self, operator: str, type: Type, pointer: Node, access: Access, operands: Sequence[Node]
    ) -> Node:
        """A compare-and-exchange loop, on the whole 32-bit word where narrower ones are missing."""
        b = self.b
        word = bits = number_type("u", type.size)
        shift = const(0, word)
        if type.size < 4 and not self.target.is_cpu:
            pointer = b.op("offset", pointer, const(access.displacement))
            within = b.op("and", b.bitcast(pointer, I64), 3)
            pointer, access = b.op("offset", pointer, b.op("neg", within)), access._replace(displacement=0)
            word, shift = U32, b.cast(b.mul(within, 8), U32)
        seen, result = b.variable(self._atomic("load", word, pointer, access)), Var(type)
        with b.scope() as done, b.loop(rolled=True):
            expected = b.get(seen)
            old_bits = b.cast(b.op("shr", expected, shift), bits)
            b.set(result, b.bitcast(old_bits, type))
            new_bits = b.bitcast(combine(b, operator, b.get(result), operands), bits)
            with b.when(b.op("eq", new_bits, old_bits)):
                b.exit(done)
            wanted = b.op("xor", expected, b.op("shl", b.cast(b.op("xor", old_bits, new_bits), word), shift))
            b.set(seen, self._atomic("compare_exchange", word, pointer, access, expected, wanted))
            with b.when(b.op("eq", b.get(seen), expected)):
                b.exit(done)
        return b.get(result)
