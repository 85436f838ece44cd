"""Looping over sequences and generator expressions, unrolled or at run time."""

import ast
import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ndrange.compiler.frontend import sequences
from ndrange.compiler.frontend.conversions import unnamed
from ndrange.compiler.frontend.flow import Flow, Unreachable
from ndrange.compiler.frontend.values import Axis, Frame, Generator, Indexed, items_of, python_int
from ndrange.compiler.frontend.views import checked_index
from ndrange.compiler.ir.nodes import WRITES, Node, const, walk
from ndrange.core.errors import CompileError

MAX_UNROLL = 4096
_CHOSEN_UNROLL = 64  # iterations unrolled for speed alone,
_UNROLL_BUDGET = 2000  # if they come to no more IR operations than this

Body = Callable[[Any], None]


class Iteration(Flow):
    @abstractmethod
    def evaluate(self, node: ast.expr) -> Any: ...

    @abstractmethod
    def test(self, node: ast.expr) -> Node: ...

    @abstractmethod
    def bind(self, target: ast.expr, value: Any) -> None: ...

    @contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        try:
            yield
        finally:
            self.frame = outer

    def unpack(self, iterable: Any, count: int | None = None) -> tuple[Any, ...]:
        """The items of something whose length is known now, or is checked to be `count`."""
        items = items_of(iterable)
        if items is not None:
            return items
        if count is not None and not isinstance(iterable, Generator):
            sequence = iterable = sequences.as_indexed(self, iterable)
            if sequence.length.op != "const":
                self.check(
                    self.b.op("eq", sequence.length, count), ValueError, f"expected {count} values to unpack"
                )
                # An item of a group runs on after a failed check, and only subscripts hold its accesses back.
                axis = Axis(sequence.length, const(0))
                positions = (checked_index(self, python_int(const(k)), axis, "it") for k in range(count))
                return tuple([sequence.item(position) for position in positions])
        found: list[Any] = []
        self.iterate(iterable, found.append, None)
        return tuple(found)

    def as_sequence(self, generator: Generator) -> Any:
        """For `zip` and its kin, which need a length. Each item is still computed only when asked for."""
        self.consume(generator)
        clause, *others = generator.node.generators
        target, items = clause.target, generator.source
        if others or clause.ifs:
            target, items = self._run_clauses(generator)
        elif isinstance(items, Generator):
            items = self.as_sequence(items)
        source = sequences.as_indexed(self, items)

        def item(k: Node) -> Any:
            value = unnamed(source.item(k))
            with self.within(generator.frame):
                self.bind(target, value)
                return self.evaluate(generator.node.elt)

        return Indexed(source.length, item, tuple, unroll=True)

    def _run_clauses(self, generator: Generator) -> tuple[ast.expr, list[Any]]:
        """A tuple of a generator's variables, and its value for each item."""
        node = copy.copy(generator.node)
        names: list[ast.expr] = [ast.Name(name) for name in sorted(generator.frame.local_names)]
        node.elt = ast.fix_missing_locations(ast.copy_location(ast.Tuple(names), node))
        found: list[Any] = []
        mark = len(self.b.block.nodes)
        self._generate(replace(generator, node=node), 0, generator.source, found.append, None)
        if any(inner.op == "load" or inner.op in WRITES for inner in walk(self.b.block.nodes[mark:])):
            raise CompileError(
                "inside zip, enumerate or map, a generator with `if` or several `for`s cannot take its "
                "variables from an array: loop over indices, or make a tuple of it first"
            )
        return node.elt, found

    def iterate(self, iterable: Any, body: Body, loop: ast.AST | None) -> None:
        """Run `body` on each item. `loop` assigns the variables that change; None means unroll."""
        if isinstance(iterable, Generator):
            self.consume(iterable)
            self._generate(iterable, 0, iterable.source, body, loop)
            return
        sequence = sequences.as_indexed(self, iterable)
        if sequence.length.op != "const":
            self._run_time_loop(sequence, body, loop)
            return
        count = sequence.length.attr
        if loop is None or sequence.unroll:
            self._unroll(sequence, body, range(count))
            return
        first = 0
        if count <= _CHOSEN_UNROLL:
            with self.attempt() as keep:
                try:
                    self._unroll(sequence, body, range(min(count, 1)))
                except Unreachable:
                    keep()
                    raise
                if count <= 1 or count * sum(1 for _ in walk(self.b.block.nodes)) <= _UNROLL_BUDGET:
                    keep()
                    first = 1
        if not first:
            where = self.b.where
            try:
                with self.attempt() as keep:
                    self._run_time_loop(sequence, body, loop)
                    keep()
                    return
            except CompileError:  # the body may need its counter as a constant
                if count > _CHOSEN_UNROLL:
                    raise
                self.b.where = where
        self._unroll(sequence, body, range(first, count))

    def _unroll(self, sequence: Indexed, body: Body, positions: range) -> None:
        if len(positions) > MAX_UNROLL:
            raise CompileError(
                f"a tuple of {len(positions)} items is past the limit of {MAX_UNROLL}: use an array"
            )
        for k in positions:
            body(sequence.item(const(k)))

    def _run_time_loop(self, sequence: Indexed, body: Body, loop: ast.AST | None) -> None:
        if sequence.bounds:
            start, stop, step = sequence.bounds
            self.repeat(loop, lambda: self.b.count(start, stop, step), lambda k: body(python_int(k)))
        else:
            self.repeat(loop, lambda: self.b.count(0, sequence.length), lambda k: body(sequence.item(k)))

    def _generate(
        self, generator: Generator, level: int, iterable: Any, body: Body, loop: ast.AST | None
    ) -> None:
        clauses = generator.node.generators
        clause = clauses[level]

        def proceed(filters: list[ast.expr]) -> None:
            with self.within(generator.frame):
                if filters:
                    condition = self.test(filters[0])
                else:
                    is_last = level + 1 == len(clauses)
                    value = self.evaluate(generator.node.elt if is_last else clauses[level + 1].iter)
            if filters:
                if loop is None and condition.op != "const":
                    raise CompileError("the length of a tuple must be known when the kernel is compiled")
                self.branch(condition, lambda: proceed(filters[1:]), lambda: None)
            elif is_last:
                body(value)
            else:
                self._generate(generator, level + 1, value, body, loop)

        def each(item: Any) -> None:
            with self.within(generator.frame):
                self.bind(clause.target, unnamed(item))
            proceed(clause.ifs)

        self.iterate(iterable, each, loop)
