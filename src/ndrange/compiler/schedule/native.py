"""The schedule of a host function: its body, once."""

from dataclasses import replace

from ndrange.compiler.analysis.body import Body
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Node, Program
from ndrange.compiler.ir.rewrite import remove_dead_code
from ndrange.compiler.passes.finish import Finisher
from ndrange.compiler.passes.lower import Lowering
from ndrange.compiler.target import Target


class _Unchecked(Finisher):
    def on_check(self, node: Node) -> None:
        """The runtime has nowhere to report to, and divides only by counts that it knows."""


def build_native(traced: Program, target: Target) -> Program:
    lowered, finished = Builder(), Builder()
    Lowering(Sharing()).emit(lowered, Body(traced.body), [()])
    _Unchecked(finished, target).run(lowered.block.nodes)
    return replace(traced, body=remove_dead_code(finished.block.nodes))
