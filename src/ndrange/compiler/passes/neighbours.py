"""Finds the accesses of a block that could be made together."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ndrange.compiler.ir.nodes import MEMORY, PURE, Node, walk
from ndrange.compiler.ir.types import Type


def moved_type(node: Node) -> Type:
    return node.type if node.op == "load" else node.args[1].type


def _only_computes(construct: Node) -> bool:
    return all(node.op in PURE or node.op in ("get", "set", "if") for node in walk([construct]))


def neighbouring_accesses(block: Iterable[Node], is_wanted: Callable[[Node], bool]) -> list[dict[int, Node]]:
    """Groups of loads, or of stores, by displacement from one pointer, that nothing in between can affect.

    The loads of a group may all be made at the first of them, and the stores at the last.
    """
    groups: dict[Any, dict[int, Node]] = defaultdict(dict)
    region = epoch = 0
    last: Any = None
    for node in block:
        if node.op in ("check", "barrier", "fence") or (node.blocks and not _only_computes(node)):
            region = epoch = epoch + 1
        if node.op not in MEMORY:
            continue
        is_plain = node.op in ("load", "store")
        kin = (
            (node.op, node.args[0], moved_type(node), node.attr.masked and node.args[-1])
            if is_plain
            else node
        )
        is_constant = node.op == "load" and node.attr.constant
        if not is_constant:
            # Loads may pass loads. A store may pass only stores to other bytes from the same pointer.
            stream = node.op if node.op == "load" else kin
            if stream != last or (
                node.op == "store" and node.attr.displacement in groups.get((kin, epoch), ())
            ):
                epoch, last = epoch + 1, stream
        if is_plain and is_wanted(node):
            groups[kin, region if is_constant else epoch][node.attr.displacement] = node
    return list(groups.values())
