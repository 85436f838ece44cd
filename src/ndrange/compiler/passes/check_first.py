"""Moves subscript checks ahead of the loads before them, since no load can start until its check is done."""

import itertools
from typing import Any

from ndrange.compiler.ir.nodes import PURE, Node
from ndrange.compiler.ir.rewrite import Rewriter, brought_forward

_AT_ONCE = 8  # checks; each holds a register until its load


class CheckFirst(Rewriter):
    def on_for(self, node: Node) -> None:
        """Left as it is, for `unroll` to overlap the loads of several iterations."""
        plain = Rewriter(self.b)
        plain.values, plain.labels = self.values, self.labels
        plain.on_for(node)

    def run(self, block: Any) -> None:
        for has_no_effect, group in itertools.groupby(block, lambda n: n.op in (*PURE, "load", "subscript")):
            nodes = list(group)
            ends = [at + 1 for at, node in enumerate(nodes) if has_no_effect and node.op == "subscript"]
            cuts = [0, *ends[_AT_ONCE - 1 :: _AT_ONCE], len(nodes)]
            for start, stop in itertools.pairwise(cuts):
                super().run(brought_forward("subscript", nodes[start:stop]))
