"""Which memory the items of a launch share, and so which updates need to be atomic."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ndrange.compiler.analysis.body import AXES, COUNTER, DATA, Body, element_type, terms
from ndrange.compiler.analysis.ranges import Range, Ranges
from ndrange.compiler.ir.nodes import PURE, Node
from ndrange.compiler.ir.types import F16
from ndrange.core.errors import CompileError

_COMBINABLE = ("add", "sub", "mul", "and", "or", "xor", "min", "max")


class Sharing(NamedTuple):
    constant: frozenset[Any] = frozenset()  # buffers that nothing in the launch writes
    owned: frozenset[Any] = frozenset()  # updated, but each element by one item only
    summed: frozenset[Any] = frozenset()  # only updated, at fixed elements, so threads can total privately
    combined: frozenset[Any] = frozenset()  # only updated, by one operator, so updates can be merged first
    write_only: frozenset[Any] = frozenset()  # stored to, and never read
    alone: frozenset[Any] = frozenset()  # sharing no bytes with another buffer


def find_sharing(
    body: Body,
    ranges: Ranges,
    overlaps: Mapping[Any, frozenset[Any]],
    repeating: frozenset[Any],
    within_group: Ranges | None = None,
) -> Sharing:
    """`overlaps` gives the other buffers that each may share bytes with; `repeating` ones overlap themselves.

    A launch over groups also gives the ranges within one group, which decide for its local arrays.
    """
    touched, none = body.touched, frozenset[Any]()
    others = {buffer: overlaps.get(buffer, none) & touched.keys() for buffer in (*touched, *body.updates)}
    owned = frozenset(
        buffer
        for buffer, updates in body.updates.items()
        if buffer not in repeating
        and not others[buffer] & body.updates.keys()
        and _is_owned(updates, ranges if buffer in touched else within_group or ranges)
    )
    for buffer, updates in body.updates.items():
        for node in updates:
            if node.attr.operator == "own" and buffer not in owned:
                assert node.where is not None
                raise CompileError(
                    "items may share this element, but a complex `*=`, or an update whose right side writes "
                    "the same array, cannot be atomic: write `a[k] = a[k] * z`, "
                    "or compute the right side first",
                    node.where,
                )
    if within_group is None:
        _refuse_contended_stores(body, ranges)
    combined = frozenset(
        buffer
        for buffer, updates in body.updates.items()
        if within_group is None
        and buffer not in owned
        and not others[buffer]
        and _can_combine(body, updates, touched[buffer])
    )
    return Sharing(
        frozenset(
            buffer for buffer in touched if buffer not in body.written and not others[buffer] & body.written
        ),
        owned,
        frozenset(
            buffer for buffer in combined if all(_is_fixed(node.args[0]) for node in body.updates[buffer])
        ),
        combined,
        frozenset(buffer for buffer in touched if touched[buffer] == {"store"} and not others[buffer]),
        frozenset(buffer for buffer in touched if not others[buffer]),
    )


def _is_owned(updates: list[Node], ranges: Ranges) -> bool:
    """Whether the subscripts of these updates, taken together, tell which item made them."""
    if ranges.box.size == 1:
        return True
    addresses = list({node.args[0]: None for node in updates})
    if len({address.args[0] for address in addresses}) > 1 or not all(node.attr.exact for node in updates):
        return False
    if addresses[0].args[0].op not in ("param", "scratch"):
        return False
    columns: dict[Node, list[Node]] = {}
    for address in addresses:
        for subscript, stride in terms(address):
            columns.setdefault(stride, []).append(subscript)
    open_axes = {axis for axis, extent in enumerate(ranges.box.shape) if extent > 1}
    for subscripts in columns.values():
        if len(subscripts) == len(addresses):
            open_axes -= _axes_told_by(subscripts, ranges)
    return not open_axes


def _axes_told_by(subscripts: list[Node], ranges: Ranges) -> set[int]:
    forms = [ranges.of(node.args[0] if node.op == "subscript" else node) for node in subscripts]
    if len({form.slopes for form in forms}) > 1:
        return set()
    whole = Range(forms[0].slopes, min(form.low for form in forms), max(form.high for form in forms))
    low, high = whole.over(ranges.box)
    for node in subscripts:
        if node.op == "subscript" and low < 0 and high - low >= ranges.bounds(node.args[1])[0]:
            return set()  # a negative index may wrap onto another item's
    # Like digits of a number: each slope must clear everything that the smaller ones can add.
    reach, shape = whole.high - whole.low, ranges.box.shape
    digits = sorted(
        (abs(slope), axis) for axis, slope in enumerate(whole.slopes) if slope and shape[axis] > 1
    )
    for slope, axis in digits:
        if slope <= reach:
            return set()
        reach += slope * (shape[axis] - 1)
    return {axis for _, axis in digits}


def _can_combine(body: Body, updates: list[Node], kinds: set[str]) -> bool:
    return (
        kinds <= {"update", "atomic"}
        and len({{"sub": "add"}.get(node.attr.operator, node.attr.operator) for node in updates}) == 1
        and all(
            node.attr.operator in _COMBINABLE
            and node not in body.used
            and element_type(node) is not F16
            and len(node.attr.buffers) == 1
            for node in updates
        )
    )


def _is_fixed(node: Node, depth: int = 8) -> bool:
    """Whether a value is a pure function of the launch's parameters."""
    if node.op in ("const", "param"):
        return True
    return node.op in PURE and depth > 0 and all(_is_fixed(arg, depth - 1) for arg in node.args)


def _refuse_contended_stores(body: Body, ranges: Ranges) -> None:
    varying = sum(1 << axis for axis, extent in enumerate(ranges.box.shape) if extent > 1)
    for node in body.unconditional:
        if node.op == "store" and node.attr.buffers <= body.written and varying:
            address, value = node.args
            if body.sources(address) & (AXES | DATA | COUNTER):
                continue
            if body.sources(value) & varying or _reads(value, address):
                assert node.where is not None
                raise CompileError(
                    "every item stores its own value to this one element: "
                    "use `+=`, nd.atomic or a reduction, or store under `if i == 0:`",
                    node.where,
                )


def _reads(value: Node, address: Node, depth: int = 4) -> bool:
    """Whether `value` is a sum or product that includes the element at `address`."""
    if value.op in ("add", "sub", "mul", "cast") and depth:
        return any(
            (arg.op == "load" and arg.args[0] is address) or _reads(arg, address, depth - 1)
            for arg in value.args
        )
    return False
