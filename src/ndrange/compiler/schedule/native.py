"""The schedule of a host function: its body, once."""

from dataclasses import replace

from ndrange.compiler.analysis.body import Body
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.ir.builder import Builder
from ndrange.compiler.ir.nodes import Program
from ndrange.compiler.ir.rewrite import remove_dead_code
from ndrange.compiler.passes.finish import Finisher
from ndrange.compiler.passes.lower import Lowering
from ndrange.compiler.target import Target


def build_native(traced: Program, target: Target) -> Program:
    lowered, finished = Builder(), Builder()
    Lowering(Sharing()).emit(lowered, Body(traced.body), [()])
    Finisher(finished, target).run(lowered.block.nodes)
    return replace(traced, body=remove_dead_code(finished.block.nodes))
