"""What can be known about an item's IR before any launch."""

from collections import defaultdict
from functools import cached_property
from typing import Any

from ndrange.compiler.ir.builder import split_constant
from ndrange.compiler.ir.nodes import COMPARISONS, MEMORY, PURE, WRITES, Node, Var, walk
from ndrange.compiler.ir.types import GLOBAL, I64, PRIVATE, Type

AXES = 0xFF  # one bit for each axis of the space
DATA = 0x100  # comes from memory or a variable
COUNTER = 0x200  # comes from a loop's counter
CHECKED = 0x400  # comes from a subscript that may fail

_LINEAR = frozenset({"add", "sub", "neg", "mul", "address", "within"})


def element_type(access: Node) -> Type:
    type: Type = access.attr.element or (access.type if access.op == "load" else access.args[1].type)
    return type


def terms(address: Node) -> list[tuple[Node, Node]]:
    """The (subscript, stride) pairs of an address."""
    return list(zip(address.args[1::2], address.args[2::2]))


def walker(address: Node, size: int) -> Node | None:
    """The loop whose counter moves an address from one element of `size` bytes to the next."""
    for subscript, stride in terms(address):
        counter = split_constant(subscript)[0]
        if counter and counter.op == "for" and (stride.op, stride.attr) == ("const", size):
            return counter
    return None


class Body:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.all = list(walk(nodes))
        self.ops = {node.op for node in self.all}
        self.used = {arg for node in self.all for arg in node.args}
        self.accesses = [node for node in self.all if node.op in MEMORY and node.args[0].type is GLOBAL]
        self.written = frozenset().union(*(node.attr.buffers for node in self.accesses if node.op in WRITES))
        self.derived: dict[Any, Body] = {}  # by the assumptions that gave each
        self._sources: dict[Node | Var, int] = defaultdict(int)
        self._tangled: dict[Node, int] = defaultdict(int)
        while self._propagate(nodes, 0):
            pass

    def sources(self, node: Node) -> int:
        """What a value depends on: bits of AXES, DATA, COUNTER and CHECKED."""
        if node.op == "thread":
            return AXES | DATA
        return 1 << node.attr if node.op == "index" else self._sources[node]

    def tangled(self, node: Node) -> int:
        """The axes on which a value depends other than linearly."""
        return self._tangled[node]

    def is_affine(self, node: Node) -> bool:
        """Whether a value follows linearly from the indices and the parameters alone."""
        return bool(self.sources(node) & AXES) and not self.sources(node) & ~AXES and not self.tangled(node)

    def restrictable(self, unaliased: frozenset[Any]) -> frozenset[Any]:
        """The pointers that may be `restrict`. NVRTC takes a choice between two such for read-only."""
        chosen = (node.attr.buffers for node in self.accesses if len(node.attr.buffers) > 1)
        return frozenset((buffer.leaf, 0) for buffer in unaliased.difference(*chosen))

    def _propagate(self, block: list[Node], control: int) -> bool:
        changed = False
        for node in block:
            found = tangled = 0
            for arg in node.args[:2] if node.op == "subscript" else node.args:
                found |= self.sources(arg)
                tangled |= self._tangled[arg]
            if node.op == "set":
                changed |= bool((found | control) & ~self._sources[node.attr] & AXES)
                self._sources[node.attr] |= found | control
            elif node.op == "get":
                found = self._sources[node.attr] | DATA
            elif node.op == "for":
                found |= COUNTER
            elif node.op == "subscript":
                found |= CHECKED
            elif node.op not in PURE:
                found |= DATA if node.op == "load" and node.args[0].type is GLOBAL else DATA | AXES
            is_product = node.op == "mul" and all(map(self.sources, node.args))
            self._sources[node] = found
            self._tangled[node] = tangled if node.op in _LINEAR and not is_product else found & AXES
            for inner in node.blocks:
                changed |= self._propagate(inner, control | (found & AXES if node.args else 0))
        return changed

    @cached_property
    def conditions(self) -> list[Node]:
        """Comparisons and remainders of indices, which may come out one way over most of a space."""
        tests = [n for n in self.all if (n.op in COMPARISONS or n.op == "mod") and n.args[0].type is I64]
        found = [node for node in tests if self.sources(node) & AXES and not self.sources(node) & DATA]
        periods = {node.args[1] for node in found if node.op == "mod"}  # each is tested against zero
        return found + [n for n in tests if n.op == "ne" and n.args[0] in periods and not self.sources(n)]

    @cached_property
    def subscripts(self) -> list[Node]:
        return [node for node in self.all if node.op == "subscript"]

    @cached_property
    def unconditional(self) -> list[Node]:
        """The nodes that every item runs before anything else can stop it."""
        found = []
        for node in self.nodes:
            if any(inner.op in ("check", "fail", "exit") for inner in walk([node])):
                break
            found.append(node)
        return found

    @cached_property
    def addresses(self) -> dict[Node, Node]:
        """One access for each address, a write if there is one."""
        return {node.args[0]: node for node in sorted(self.accesses, key=lambda node: node.op in WRITES)}

    @cached_property
    def updates(self) -> dict[Any, list[Node]]:
        """The atomic accesses of each buffer."""
        found = defaultdict(list)
        for node in self.all:
            is_shared = node.op in ("update", "atomic") and node.args[0].type is not PRIVATE
            for buffer in node.attr.buffers if is_shared else ():
                found[buffer].append(node)
        return dict(found)

    @cached_property
    def plainly_updated(self) -> frozenset[Any]:
        """Buffers that nd.atomic never touches. It must stay atomic against other launches too."""
        return frozenset(
            buffer for buffer, nodes in self.updates.items() if all(node.op == "update" for node in nodes)
        )

    @cached_property
    def touched(self) -> dict[Any, set[str]]:
        """The kinds of access to each buffer."""
        found = defaultdict(set)
        for node in self.accesses:
            for buffer in node.attr.buffers:
                found[buffer].add(node.op)
        return dict(found)

    @cached_property
    def private_bytes(self) -> int:
        return sum(node.attr for node in self.used if node.op == "scratch" and node.type is PRIVATE)

    @cached_property
    def indices_only_address(self) -> bool:
        """Whether the indices serve only to compute addresses, linearly."""
        for node in self.all:
            uses = node.args[1:] if node.op in MEMORY else node.args
            is_linear = node.op in _LINEAR and not self.tangled(node)
            if not is_linear and any(self.sources(arg) & AXES & ~self.tangled(arg) for arg in uses):
                return False
        return True

    @cached_property
    def may_run_in_lock_step(self) -> bool:
        """Items that may wait for each other, or that print, run one by one."""
        if any(node.op == "bitcast" and node.args[0].type is PRIVATE for node in self.all):
            return False  # it compares addresses, which would change with the lanes' arrays interleaved
        waits = ("load", "exchange", "compare_exchange")
        return "print" not in self.ops and not any(
            n.op == "atomic" and n.attr.operator in waits for n in self.all
        )

    @cached_property
    def is_straight(self) -> bool:
        """Whether every item makes the same accesses, with no loop."""
        nested = (node for outer in self.nodes if outer.op == "if" for node in walk([outer]))
        return (
            self.may_run_in_lock_step
            and not self.ops & {"for", "loop", "scope"}
            and not any(node.op in MEMORY for node in nested)
            and all(node.args[0].type is GLOBAL for node in self.all if node.op in MEMORY)
        )

    @cached_property
    def reach(self) -> dict[int, int]:
        """For each axis, how far apart along it an item's loads from one array lie."""
        offsets = defaultdict(list)
        for node in self.accesses:
            for subscript, stride in terms(node.args[0]) if node.op == "load" else ():
                base, offset = split_constant(subscript)
                if base is not None:
                    offsets[node.args[0].args[0], base, stride].append(offset)
        reach: dict[int, int] = defaultdict(int)
        for (_, base, _), found in offsets.items():
            axes = self.sources(base) & AXES
            if axes.bit_count() == 1 and not self.tangled(base):
                axis = axes.bit_length() - 1
                reach[axis] = max(reach[axis], max(found) - min(found))
        return reach
