"""Runs a group on one CPU thread: barriers become the boundaries of loops over its items.

A run is the code between two barriers. What a later run needs is recomputed if it follows from the ids,
and else kept in memory: one slot if all items agree on it, one for each item if not. Where items may
disagree about control flow around a barrier, `waiting` says which construct each has left early.
"""

import contextlib
import itertools
import math
from collections.abc import Callable
from typing import Any

from ndrange.compiler.analysis.divergence import Divergence
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import PURE, Access, Label, Node, Var, const, thread, walk
from ndrange.compiler.ir.rewrite import Rewriter
from ndrange.compiler.ir.types import BOOL, I32, I64, LOCAL, PRIVATE, U8, VOID, Type
from ndrange.compiler.passes.widen import Linear, lane_numbers, widen

_MAX_RECOMPUTED = 8  # depth of operations
_SPILL = Access(frozenset({"spill"}))


def _has_barrier(node: Node) -> bool:
    return any(inner.op == "barrier" for inner in walk([node]))


def _differs(node: Node) -> bool:
    return node.op == "atomic" or node.type is PRIVATE or (node.op == "thread" and node.attr[0] == "item")


class Fission:
    def __init__(self, b: Builder, block: list[Node], size: tuple[int, ...], lanes: int) -> None:
        self.b, self.size, self.lanes = b, size, lanes
        self.flow = Divergence(block, _differs)
        self.known: dict[Node, Node] = {}  # the counters of loops around barriers
        self.labels: dict[Label, Label] = {}
        self.numbers: dict[Any, int] = {}  # of the constructs that an item may be waiting for the end of
        self.slots: dict[Any, Node] = {}
        self.retyped: dict[Var, Var] = {}
        self.waiting, self.jumping, self.found = Var(I32), Var(I32), Var(BOOL)
        self.flow.varying.add(self.waiting)
        self.home: dict[Node, Any] = {}  # the first node of the run that holds each
        self._assign_homes(block)
        self.may_wait = any(self.home[node] is None for node in self.flow.split)
        self._find_crossings(block)
        if self.may_wait:
            self._each_item(lambda item: item.write(self.waiting, const(0, I32)))
        self._block(block)

    # ---- what crosses from one run to another

    def _assign_homes(self, block: list[Node]) -> None:
        for is_boundary, nodes in itertools.groupby(block, _has_barrier):
            run = list(nodes)
            if not is_boundary:
                self.home |= dict.fromkeys(walk(run), run[0])
            for node in run if is_boundary else ():
                self.home[node] = None
                for inner in node.blocks:
                    self._assign_homes(inner)

    def _find_crossings(self, block: list[Node]) -> None:
        self.depth: dict[Node, float] = {}
        self.kept: set[Node | Var] = set()
        first_use: dict[Any, Any] = {}
        for node in walk(block):
            if node.op in PURE:
                self.depth[node] = 1 + max(self._depth(arg) for arg in node.args)
            for arg in node.args:
                if (arg.op == "scratch" and arg.type is PRIVATE) or (
                    self.home.get(arg) not in (None, self.home[node]) and self._depth(arg) > _MAX_RECOMPUTED
                ):
                    self.kept.add(arg)
            if node.op in ("get", "set"):
                first = first_use.setdefault(node.attr, node)
                if first.op == "get" or self.home[first] is not self.home[node]:
                    self.kept.add(node.attr)

    def _depth(self, node: Node) -> float:
        if node not in self.home:  # floating, or computed once for the group, as its ids are
            return 0
        is_counter = node.op == "for" and self.home[node] is None and node not in self.flow.split
        return 0 if is_counter else self.depth.get(node, math.inf)

    def slot(self, key: Any, nbytes: int) -> Node:
        if key not in self.slots:
            self.slots[key] = Node("scratch", LOCAL, attr=nbytes)
        return self.slots[key]

    def variable(self, var: Var) -> Var:
        return self.retyped.setdefault(var, Var(LOCAL)) if var.type is PRIVATE else var

    def number(self, key: Any) -> Node:
        return const(self.numbers.setdefault(key, len(self.numbers) + 1), I32)

    # ---- loops over the items

    def _each_item(self, emit: Callable[["_Item"], Any]) -> None:
        b, (*outer, width), lanes = self.b, self.size, self.lanes
        with contextlib.ExitStack() as loops:
            ids = [loops.enter_context(b.count(0, extent)) if extent > 1 else const(0) for extent in outer]
            first = loops.enter_context(b.count(0, width, lanes)) if width > lanes else const(0)
            if lanes == 1:
                emit(_Item(self, b, [*ids, first]))
                return
            scalar, lane = Builder(), Node("index", I64)
            emit(_Item(self, scalar, [*ids, lane]))
            remaining = b.splat(b.cast(b.sub(width, first), I32), lanes)
            mask = b.op("lt", lane_numbers(b, lanes, I32), remaining) if width % lanes else None
            widen(b, scalar.block.nodes, lanes, {lane: Linear(first, 1)}, mask)

    def _run(self, nodes: list[Node]) -> None:
        b, group = self.b, _Item(self, self.b, [])
        inside = list(walk(nodes))
        variables = list(
            {node.attr: None for node in inside if node.op in ("get", "set") and node.attr in self.kept}
        )
        changed = {node.attr for node in inside if node.op == "set"}
        own_labels = {node.attr for node in inside if node.op == "scope"}
        jumps = {
            n.attr: None
            for n in inside
            if n.op == "exit" and n.attr not in own_labels and n not in self.flow.split
        }
        # Every vector of items starts from the same values of the variables that they all agree on.
        agreed = {var: group.read(var, var.type) for var in variables if var not in self.flow.varying}
        if jumps:
            group.write(self.jumping, const(0, I32))

        def emit(item: _Item) -> None:
            with item.b.when(item.is_active()):
                for var in variables:
                    item.b.set(self.variable(var), agreed.get(var) or item.read(var, var.type))
                with item.b.scope() as item.end:
                    item.own_labels = own_labels
                    item.run(nodes)
                for var in variables if not item.b.block.dead else ():
                    if var in changed:
                        item.write(var, item.b.get(self.variable(var)))

        self._each_item(emit)
        for label in jumps:
            with b.when(b.op("eq", group.read(self.jumping, I32), self.number(label))):
                b.exit(self.labels[label])

    def _any_active(self) -> Node:
        if not self.may_wait:
            return const(True, BOOL)
        group = _Item(self, self.b, [])
        group.write(self.found, const(False, BOOL))

        def emit(item: _Item) -> None:
            with item.b.when(item.is_active()):
                item.write(self.found, const(True, BOOL))

        self._each_item(emit)
        return group.read(self.found, BOOL)

    def _change_waiting(self, change: Callable[["_Item", Node], Node]) -> None:
        self._each_item(lambda item: item.write(self.waiting, change(item, item.read(self.waiting, I32))))

    def _suspend_unless(self, key: Any, condition: Callable[["_Item"], Node]) -> None:
        self._change_waiting(
            lambda item, old: item.b.select(
                item.b.all(item.is_active(), item.b.op("not", condition(item))), self.number(key), old
            )
        )

    def _resume(self, key: Any) -> None:
        self._change_waiting(
            lambda item, old: item.b.select(item.b.op("eq", old, self.number(key)), const(0, I32), old)
        )

    # ---- control flow around barriers

    def _block(self, block: list[Node]) -> None:
        for is_boundary, nodes in itertools.groupby(block, lambda node: self.home[node] is None):
            if not is_boundary:
                self._run(list(nodes))
                continue
            for node in nodes:
                if node.blocks and not self.b.block.dead:
                    with self.b.when(self._any_active()):
                        getattr(self, "_" + node.op)(node)

    def _if(self, node: Node) -> None:
        b, (then, otherwise) = self.b, node.blocks
        if node not in self.flow.split:
            b.branch(
                _Item(self, b, []).value(node.args[0]),
                lambda: self._block(then),
                lambda: self._block(otherwise),
            )
            return
        self._suspend_unless(node, lambda item: item.value(node.args[0]))
        self._block(then)
        self._suspend_unless((node, "done"), lambda item: const(False, BOOL))
        self._resume(node)
        self._block(otherwise)
        self._resume((node, "done"))

    def _for(self, node: Node) -> None:
        b = self.b
        if node not in self.flow.split:
            start, stop = _Item(self, b, []).args(node)
            with b.count(start, stop, node.attr) as self.known[node]:
                self._block(node.blocks[0])
            return
        self.kept.add(node)
        self._each_item(lambda item: item.write(node, item.value(node.args[0])))

        def has_more(item: _Item) -> Node:
            counter, stop = item.read(node, I64), item.value(node.args[1])
            return item.b.op("lt", counter, stop) if node.attr > 0 else item.b.op("lt", stop, counter)

        with b.scope() as done, b.loop():
            self._suspend_unless(node, has_more)
            with b.when(b.op("not", self._any_active())):
                b.exit(done)
            self._block(node.blocks[0])
            self._each_item(lambda item: item.write(node, item.b.add(item.read(node, I64), node.attr)))
        self._resume(node)

    def _loop(self, node: Node) -> None:
        b = self.b
        with b.scope() as done, b.loop():
            self._block(node.blocks[0])
            with b.when(b.op("not", self._any_active())):
                b.exit(done)

    def _scope(self, node: Node) -> None:
        with self.b.scope() as self.labels[node.attr]:
            self._block(node.blocks[0])
        if node in self.flow.split and not self.b.block.dead:
            self._resume(node.attr)


class _Item(Rewriter):
    """Copies code for the item at `ids`. With no ids it stands for the group, and sees what all agree on."""

    def __init__(self, group: Fission, b: Builder, ids: list[Node]) -> None:
        super().__init__(b, {thread("item", axis): id for axis, id in enumerate(ids)})
        self.group = group
        self.rank = const(0)
        for id, extent in zip(ids, group.size):
            self.rank = b.add(b.mul(self.rank, extent), id)
        self.own_labels: set[Label] = set()
        self.end = Label()

    def _place(self, key: Any, nbytes: int) -> Node:
        group = self.group
        if not (key in group.flow.varying or (isinstance(key, Node) and _differs(key))):
            return group.slot(key, nbytes)
        return self.b.op(
            "offset", group.slot(key, nbytes * math.prod(group.size)), self.b.mul(self.rank, nbytes)
        )

    def read(self, key: Any, type: Type) -> Node:
        stored = U8 if type is BOOL else _shared_type(type)
        value = self.b.emit("load", stored, (self._place(key, type.size),), _SPILL)
        return self.b.op("ne", value, 0) if type is BOOL else value

    def write(self, key: Any, value: Node) -> None:
        stored = self.b.cast(value, U8) if value.type is BOOL else value
        self.b.emit("store", VOID, (self._place(key, value.type.size), stored), _SPILL)

    def is_active(self) -> Node:
        return (
            self.b.op("eq", self.read(self.group.waiting, I32), 0)
            if self.group.may_wait
            else const(True, BOOL)
        )

    def value(self, node: Node) -> Node:
        group = self.group
        if node in self.values or node in group.known:
            return self.values.get(node) or group.known[node]
        if node.op == "scratch" and node.type is PRIVATE:
            return self._place(node, node.attr + -node.attr % 8)
        if node not in group.home:
            return const(0, LOCAL) if node.type is PRIVATE else node  # the constant stands for no array yet
        if node in group.kept:
            return self.read(node, node.type)
        return self.b.pure(node.op, _shared_type(node.type), self.args(node), node.attr)

    def run(self, block: Any) -> None:
        for node in block:
            super().run([node])
            if node in self.group.kept and node in self.values:
                self.write(node, self.values[node])

    def copy(self, node: Node) -> Any:
        if node.type is PRIVATE and node.op in PURE:
            return self.b.pure(node.op, LOCAL, self.args(node), node.attr)
        return super().copy(node)

    def on_get(self, node: Node) -> Node:
        return self.b.get(self.group.variable(node.attr))

    def on_set(self, node: Node) -> None:
        self.b.set(self.group.variable(node.attr), self.value(node.args[0]))

    def on_exit(self, node: Node) -> None:
        group = self.group
        if node.attr in self.own_labels:
            super().on_exit(node)
            return
        self.write(group.waiting if node in group.flow.split else group.jumping, group.number(node.attr))
        self.b.exit(self.end)


def _shared_type(type: Type) -> Type:
    """An item's private arrays become its part of the group's memory."""
    return LOCAL if type is PRIVATE else type
