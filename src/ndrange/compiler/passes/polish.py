"""The passes that run once on a body whose checks are settled."""

from typing import Any

from ndrange.compiler.analysis.body import DATA, Body
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.rewrite import remove_dead_code
from ndrange.compiler.ir.types import I16, I32
from ndrange.compiler.passes.check_first import CheckFirst
from ndrange.compiler.passes.narrow import Narrower
from ndrange.compiler.passes.straighten import Straightener
from ndrange.compiler.target import Target


def polish(body: Body, target: Target, changing: frozenset[Any]) -> Body:
    """`changing` are the buffers that are written, or that overlap one that is."""
    key = "polished", target.is_cpu, changing if "if" in body.ops else None
    if key not in body.derived:
        nodes = body.nodes
        if "if" in body.ops:
            Straightener(b := Builder(), body, changing).run(nodes)
            nodes = b.block.nodes
        if any(
            node.op == "cast" and node.args[0].type.kind in "biu" and node.args[0].type.size < 8
            for node in body.all
        ):
            Narrower(b := Builder(), (I16, I32) if target.is_cpu else (I32,)).run(nodes)
            nodes = b.block.nodes
        if not target.is_cpu and any(body.sources(node) & DATA for node in body.subscripts):
            CheckFirst(b := Builder()).run(nodes)
            nodes = b.block.nodes
        body.derived[key] = body if nodes is body.nodes else Body(remove_dead_code(nodes))
    return body.derived[key]
