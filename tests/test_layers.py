"""Imports point down only."""

import ast
from pathlib import Path

import pytest

import ndrange

LAYERS = [
    "core",
    "language",
    "compiler",
    "planning",
    "backends",
    "kernel",
    "arrays",
    "algorithms",
    "mesh",
    "cli",
]
ROOT = Path(ndrange.__file__).parent


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_only_those_below_it(layer):
    allowed = {f"ndrange.{name}" for name in LAYERS[: LAYERS.index(layer) + 1]}
    upward = []
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = (
                    [node.module]
                    if isinstance(node, ast.ImportFrom)
                    else [alias.name for alias in node.names]
                )
                packages = {
                    ".".join(module.split(".")[:2]) for module in modules if module.startswith("ndrange")
                }
                upward += [f"{path.relative_to(ROOT)} imports {name}" for name in packages - allowed]
    assert not upward
