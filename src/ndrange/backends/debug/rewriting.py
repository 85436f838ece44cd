"""Compiles the user's functions again, at their own files and lines, so that debuggers still find them.

Each `Site` is a constant of the new code, so frames hold only the user's own variables.
"""

import ast
import copy
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from ndrange.backends.debug.items import rewritten_code
from ndrange.backends.debug.sites import Site, is_built_in
from ndrange.backends.debug.typings import Key, Types, key_of
from ndrange.compiler.frontend import source
from ndrange.compiler.frontend.expressions import OPERATORS
from ndrange.core.errors import Location


class Rewriter:
    """For one set of argument types."""

    def __init__(self, types: dict[Key, Types]) -> None:
        self.types = types
        self._code: dict[tuple[CodeType, str], CodeType] = {}

    def __call__(self, function: FunctionType) -> FunctionType:
        old = function.__code__
        if old in rewritten_code or is_built_in(function):
            return function
        if (old, old.co_filename) not in self._code:
            self._code[old, old.co_filename] = _Transformer(self, old).compile(source.definition(function))
        code = self._code[old, old.co_filename]
        cells = dict(zip(old.co_freevars, function.__closure__ or ()))
        closure = tuple(cells[name] for name in code.co_freevars)
        new = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
        new.__kwdefaults__ = function.__kwdefaults__
        return new


class _Transformer(ast.NodeTransformer):
    def __init__(self, rewriter: Rewriter, code: CodeType) -> None:
        self.rewriter, self.code = rewriter, code
        self.constants: dict[str, Any] = {}

    def compile(self, definition: source.Definition) -> CodeType:
        node = copy.deepcopy(definition)
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        if isinstance(node, ast.FunctionDef):
            node.decorator_list = []
        # An outer function makes the closure's variables free again.
        module = ast.parse(f"def outer({', '.join(self.code.co_freevars)}): pass")
        outer = module.body[0]
        assert isinstance(outer, ast.FunctionDef)
        outer.body = [self.visit(node if isinstance(node, ast.stmt) else ast.Expr(node))]
        if isinstance(node, ast.FunctionDef):
            node.name = f"<{node.name}>"  # or it would hide a global of its own name
        whole = compile(ast.fix_missing_locations(module), self.code.co_filename, "exec", dont_inherit=True)
        inner = next(_code_in(next(_code_in(whole))))
        return self._with_constants(
            inner.replace(co_name=self.code.co_name, co_qualname=self.code.co_qualname)
        )

    def _with_constants(self, code: CodeType) -> CodeType:
        def replaced(constant: Any) -> Any:
            if isinstance(constant, CodeType):
                return self._with_constants(constant)
            return self.constants.get(constant, constant) if isinstance(constant, str) else constant

        rewritten_code.add(new := code.replace(co_consts=tuple(map(replaced, code.co_consts))))
        return new

    def _constant(self, value: Any) -> ast.Constant:
        self.constants[placeholder := f"\0site {len(self.constants)}"] = value
        return ast.Constant(placeholder)

    def _site(self, node: ast.expr, named: ast.expr | None = None, as_operand: bool = False) -> Any:
        """A maker of calls to the methods of a new site. `node` and `named` must not be rewritten yet."""
        file = self.code.co_filename
        types = self.rewriter.types.get(key_of(file, node, as_operand), {})
        name = ast.unparse(named) if named else "an element"
        site = self._constant(Site(Location(file, node.lineno), name, types, self.rewriter))

        def call(method: str, *args: Any) -> ast.expr:
            operands = [ast.Constant(arg) if isinstance(arg, str) else arg for arg in args]
            made = ast.Call(ast.Attribute(copy.copy(site), method, ast.Load()), operands, [])
            for each in (made, made.func):
                each.lineno = each.end_lineno = node.lineno
                each.col_offset = each.end_col_offset = node.col_offset
            return made

        return call

    def visit(self, node: Any) -> Any:
        is_typed = (
            isinstance(
                node,
                ast.Name | ast.Subscript | ast.Attribute | ast.Call | ast.IfExp | ast.BoolOp | ast.UnaryOp,
            )
            and key_of(self.code.co_filename, node) in self.rewriter.types
        )
        return self._site(node)("typed", super().visit(node)) if is_typed else super().visit(node)

    def _watched(self, node: ast.expr) -> ast.expr:
        return self._site(node, node)("watched", self.visit(node))  # type: ignore[no-any-return]

    def visit_arg(self, node: ast.arg) -> ast.arg:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return self.visit(
            ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)
        )

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        unpacks = all(isinstance(target, ast.Tuple | ast.List) for target in node.targets)
        node.value = self._watched(node.value) if unpacks else self.visit(node.value)
        node.targets = [self.visit(target) for target in node.targets]
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        iterable, node.iter = self._watched(node.iter), ast.Constant(None)
        self.generic_visit(node)
        node.iter = iterable
        return node

    visit_comprehension = visit_For

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        node.value = self._watched(node.value) if isinstance(node.ctx, ast.Load) else self.visit(node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.value, node.slice = self._watched(node.value), self.visit(node.slice)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if isinstance(node.ctx, ast.Load):
            return self._site(node, node.value)("attribute", self.visit(node.value), node.attr)
        field = ast.Subscript(self._watched(node.value), ast.Constant(node.attr), node.ctx)
        return ast.copy_location(field, node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        site = self._site(node, node.args[0] if node.args else None)
        self.generic_visit(node)
        node.func = site("callee", node.func)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        site = self._site(node.right, as_operand=True)
        return site("binary", OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        op, target = OPERATORS[type(node.op)], node.target
        if isinstance(target, ast.Name):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            value = self._site(node.value, target, True)(
                "in_place", op, self.visit(old), self.visit(node.value)
            )
            return ast.copy_location(ast.Assign([target], value), node)
        site = self._site(node.value, target.value, as_operand=True)
        key: Any = (
            target.attr
            if isinstance(target, ast.Attribute)
            else ast.Subscript(site("keys"), self.visit(target.slice), ast.Load())
        )
        update = site("update", op, site("target", self.visit(target.value), key), self.visit(node.value))
        return ast.copy_location(ast.Expr(update), node)


def _code_in(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))
