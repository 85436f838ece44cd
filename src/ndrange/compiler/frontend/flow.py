"""Branches, jumps and loops over the variables of the current frame."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from ndrange.compiler.frontend import joins, source
from ndrange.compiler.frontend.context import Context
from ndrange.compiler.frontend.joins import UNBOUND
from ndrange.compiler.frontend.values import Frame, Unusable
from ndrange.compiler.ir.builder import Block
from ndrange.compiler.ir.nodes import FLOATING, Label, Node, Var, is_cheap, next_serial
from ndrange.compiler.ir.types import VOID
from ndrange.core.errors import CompileError

_MAX_SPECULATED = 24  # operations that are cheaper to run on both sides than to branch around
_MAX_RETYPINGS = 12
_RESULT = " result"  # joins a construct's value as if it were a variable


class Unreachable(Exception):
    """Control has left, so the code that follows is not compiled."""


class Edge(NamedTuple):
    nodes: list[Node]  # where the edge's conversions go
    env: dict[str, Any]


@dataclass
class Target:
    keeps_variables: bool
    label: Label = field(default_factory=Label)
    edges: list[Edge] = field(default_factory=list)


class Flow(Context):
    frame: Frame

    def branch(self, condition: Node, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Compile both sides, or the one that a constant picks, and join their values and variables."""
        if condition.op == "const":
            return then() if condition.attr else otherwise()
        b, frame, start = self.b, self.frame, next_serial()
        before, node = frame.env, Node("if", VOID, (condition,), where=b.where)
        blocks, edges = [], []
        for side in (then, otherwise):
            frame.env = dict(before)
            with b.inside(Block()) as block:
                try:
                    value = side()
                    edges.append((block, Edge(block.nodes, frame.env | {_RESULT: value})))
                except Unreachable:
                    pass
            blocks.append(block)
        if len(edges) < 2:
            # What the surviving side defines stays visible if it follows the `if`.
            survivor = edges[0][0] if edges else None
            b.place(node, *(Block() if block is survivor else block for block in blocks))
            if survivor is None:
                raise Unreachable
            b.splice(survivor)
            frame.env = edges[0][1].env
            return frame.env.pop(_RESULT)
        sides = [edge for _, edge in edges]
        joined = self._flatten_edges(sides, before, start)
        nodes = [inner for block in blocks for inner in block.nodes]
        if len(nodes) <= _MAX_SPECULATED and all(map(is_cheap, nodes)):
            b.splice(blocks[0])
            b.splice(blocks[1])
            frame.env = self._rebuild(sides, joined, lambda column: b.select(condition, *column))
        else:
            b.place(node, *blocks)
            frame.env = self._rebuild(
                sides, joined, lambda column: self._through_variable(sides, column, start)
            )
        return frame.env.pop(_RESULT)

    def jump(self, target: Target, value: Any = None) -> NoReturn:
        target.edges.append(self._edge(target, value))
        self.b.exit(target.label)
        raise Unreachable

    def _edge(self, target: Target, value: Any) -> Edge:
        pad = Block()
        self.b.place(Node("scope", VOID, attr=Label()), pad)
        return Edge(pad.nodes, (self.frame.env if target.keeps_variables else {}) | {_RESULT: value})

    def scoped(self, body: Callable[[Target], Any], keeps_variables: bool = True) -> Any:
        """Compile `body`, which may jump to its end, and join the values and variables that arrive."""
        b, frame, start = self.b, self.frame, next_serial()
        before, target, depth = dict(frame.env), Target(keeps_variables), len(frame.targets)
        frame.targets.append(target)
        with b.inside(Block()) as block:
            try:
                value = body(target)
                if not target.edges:
                    outcome = [value]
                else:
                    self.jump(target, value)
            except Unreachable:
                outcome = []
            finally:
                del frame.targets[depth:]
        edges = target.edges
        if len(edges) == 1 and block.nodes[-1].op == "exit" and block.nodes[-1].attr is target.label:
            block.nodes.pop()
            block.dead = False
            outcome = [edges[0].env.pop(_RESULT)]
            frame.env = edges.pop().env if keeps_variables else frame.env
            edges = []
        if not edges:
            b.splice(block)
            if not outcome:
                raise Unreachable
            return outcome[0]
        joined = self._flatten_edges(edges, before, start)
        b.place(Node("scope", VOID, attr=target.label), block)
        env = self._rebuild(edges, joined, lambda column: self._through_variable(edges, column, start))
        value = env.pop(_RESULT)
        if keeps_variables:
            frame.env = env
        return value

    def _flatten_edges(self, edges: Sequence[Edge], before: dict[str, Any], start: int) -> dict[str, Any]:
        """For each variable that changed, its common shape and its IR values on each edge."""
        joined = {}
        for name in {name: None for edge in edges for name in edge.env}:
            values = [edge.env.get(name, UNBOUND) for edge in edges]
            old = before.get(name, UNBOUND)
            if any(value is not old for value in values):
                shape = joins.common_shape(values, start)
                rows = []
                for edge, value in zip(edges, values):
                    with self.b.appending_to(edge.nodes):
                        rows.append(joins.flatten(self, value, shape))
                joined[name] = shape, rows
        return joined

    def _rebuild(
        self, edges: Sequence[Edge], joined: dict[str, Any], merge: Callable[[Any], Node]
    ) -> dict[str, Any]:
        changed = {
            name: joins.rebuild(shape, map(merge, zip(*rows))) for name, (shape, rows) in joined.items()
        }
        return edges[0].env | changed

    def _through_variable(self, edges: Sequence[Edge], column: Sequence[Node], start: int) -> Node:
        first = column[0]
        if all(node is first for node in column) and (first.serial < start or first.op in FLOATING):
            return first
        var = Var(first.type)
        for edge, node in zip(edges, column):
            edge.nodes.append(Node("set", VOID, (node,), var))
        return self.b.get(var)

    @contextmanager
    def attempt(self) -> Iterator[Callable[[], None]]:
        """Compile something that is forgotten unless the yielded function is called."""
        frame, kept = self.frame, []
        env, marks = dict(frame.env), [(target, len(target.edges)) for target in frame.targets]
        block = Block()
        try:
            with self.b.inside(block):
                yield lambda: kept.append(True)
        finally:
            if kept:
                self.b.splice(block)
            else:
                frame.env = env
                for target, mark in marks:
                    del target.edges[mark:]

    def repeat(
        self,
        loop: ast.AST | None,
        opener: Callable[[], AbstractContextManager[Any]],
        body: Callable[[Any], None],
    ) -> None:
        """A run-time loop. Its body is compiled again until the variables' types settle."""
        if loop is None:
            raise CompileError("the length of a tuple must be known when the kernel is compiled")
        frame, start = self.frame, next_serial()
        entry, assigned = frame.env, source.assigned_in(loop)
        shapes = {name: joins.common_shape([entry[name]], start, True) for name in assigned if name in entry}
        for _ in range(_MAX_RETYPINGS):
            with self.attempt() as keep:
                slots = {
                    name: [Var(type) for type in joins.leaf_types(shape)] for name, shape in shapes.items()
                }
                self._write(shapes, slots, entry)
                settled = shapes
                with opener() as counter:
                    header = self._read(shapes, slots)
                    frame.env = entry | header
                    outer, self.loop_start = self.loop_start, start
                    try:
                        body(counter)
                    except Unreachable:
                        pass
                    else:
                        settled = self._retype(loop, entry, header, start)
                        if settled == shapes:
                            self._write(shapes, slots, frame.env)
                    finally:
                        self.loop_start = outer
                if settled == shapes:
                    frame.env = entry | self._read(shapes, slots)
                    keep()
                    return
            shapes = settled
        raise CompileError("the types of this loop's variables keep changing: give each one type")

    def _retype(
        self, loop: ast.AST, entry: dict[str, Any], header: dict[str, Any], start: int
    ) -> dict[str, Any]:
        frame, shapes = self.frame, {}
        for name in source.assigned_in(loop):
            is_read_elsewhere = source.reads(frame.node)[name] > source.reads(loop)[name]
            if name in header or (name in frame.env and (is_read_elsewhere or name in frame.unbound_reads)):
                values = [entry.get(name, UNBOUND), frame.env.get(name, UNBOUND)]
                if name in header:
                    values.insert(0, header[name])
                shapes[name] = joins.common_shape(values, start, numbers_vary=True)
                if joins.escaping_scratch(shapes[name], start):
                    reason = "holds a private array from an earlier iteration: make the array before the loop"
                    shapes[name] = joins.Fixed(Unusable(reason))
        return shapes

    def _write(self, shapes: dict[str, Any], slots: dict[str, list[Var]], env: dict[str, Any]) -> None:
        for name, shape in shapes.items():
            for var, node in zip(slots[name], joins.flatten(self, env.get(name, UNBOUND), shape)):
                self.b.set(var, node)

    def _read(self, shapes: dict[str, Any], slots: dict[str, list[Var]]) -> dict[str, Any]:
        return {name: joins.rebuild(shape, map(self.b.get, slots[name])) for name, shape in shapes.items()}
