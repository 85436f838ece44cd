"""The types that compiled code gives to the expressions of the user's functions.

Python alone cannot tell that a variable was promoted where two branches joined, or that an int is a constant.
"""

import ast
import contextlib
import pdb
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ndrange.compiler.frontend.inputs import History
from ndrange.compiler.frontend.interpreter import Interpreter
from ndrange.compiler.frontend.kinds import Locate
from ndrange.compiler.frontend.values import Host, is_number, python_type
from ndrange.core.errors import CompileError

Key = tuple[Any, ...]
Callers = tuple[int, ...]  # the lines of the calls that led here, outermost first
Types = dict[Callers, set[type]]


class Folded:
    """Stands for the type of an int that the compiler worked out itself, at any width."""


def key_of(file: str, node: ast.expr, as_operand: bool = False) -> Key:
    """The result of an operator goes under its right operand, which serves `x += y` too."""
    return file, type(node), node.lineno, node.col_offset, node.end_lineno, node.end_col_offset, as_operand


class Typist(Interpreter):
    """Compiles as usual, but notes the types and lets debugging calls through."""

    def __init__(self, locate: Locate, history: History | None) -> None:
        super().__init__(locate, history)
        self._notes: list[tuple[Key, Callers, type]] = []
        self._callers: Callers = ()
        self._last: ast.expr | None = None

    def types(self) -> dict[Key, Types]:
        found: dict[Key, Types] = defaultdict(lambda: defaultdict(set))
        for key, callers, cls in self._notes:
            found[key][callers[1:]].add(cls)
        return found

    def _note(self, node: ast.expr | None, value: Any, as_operand: bool = False) -> None:
        if node is not None and is_number(value) and not self.in_library:
            key = key_of(self.frame.function.__code__.co_filename, node, as_operand)
            self._notes.append((key, self._callers, Folded if type(value) is int else python_type(value)))

    def evaluate(self, node: ast.expr) -> Any:
        value = super().evaluate(node)
        self._note(node, value)
        self._last = node
        return value

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self._note(node.target, self.on_Name(node.target))
        super().on_AugAssign(node)

    def binary(self, op: str, left: Any, right: Any) -> Any:
        operand = self._last
        value = super().binary(op, left, right)
        self._note(operand, value, as_operand=True)
        return value

    @contextlib.contextmanager
    def attempt(self) -> Iterator[Callable[[], None]]:
        mark, kept = len(self._notes), list[None]()
        with super().attempt() as keep:
            yield lambda: kept.append(keep())
        if not kept:
            del self._notes[mark:]

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, Host) and any(function.obj is f for f in (breakpoint, pdb.set_trace, print)):
            return None
        before = self._callers
        if self.frame is None or not self.in_library:
            self._callers = (*before, self.where.line)
        try:
            return super().call(function, args, kwargs)
        finally:
            self._callers = before

    def on_Import(self, node: ast.Import) -> None:
        """For the idiom `import pdb; pdb.set_trace()`."""
        if [alias.name for alias in node.names] != ["pdb"]:
            raise CompileError("`import` is not part of the kernel language: move it out of the function")
        self.frame.env[node.names[0].asname or "pdb"] = Host(pdb)
