"""Reads one call's inputs: their device, their words, and the memory that they share."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ndrange.backends import registry
from ndrange.backends.device import Device
from ndrange.backends.foreign import Located
from ndrange.compiler.frontend import kinds
from ndrange.compiler.frontend.inputs import Leaf
from ndrange.compiler.frontend.kinds import ArrayKind, ScalarKind, StructKind
from ndrange.compiler.frontend.values import Buffer
from ndrange.compiler.ir.nodes import WRITES
from ndrange.core.errors import LaunchError
from ndrange.core.memory import dense_strides
from ndrange.core.space import Space
from ndrange.kernel.specialisation import Locator, Specialisation


class Placed(NamedTuple):
    """An array that a launch can reach."""

    buffer: Buffer
    leaf: Leaf
    located: Located


class Binding:
    def __init__(
        self,
        special: Specialisation,
        leaves: Sequence[Any],
        locator: Locator,
        space: Space,
        named: Device | None,
    ) -> None:
        self.special, self.leaves, self.locator, self.space = special, leaves, locator, space
        self.values: dict[Any, Any] = {}
        self.arrays: list[Placed] = []
        self.tables: dict[Any, NDArray[Any]] = {}  # host data that goes by value, under its pointer's key
        self.owners: list[Any] = []
        for axis, indices in enumerate(space.axes):
            self.values["lo", axis] = space.box.lo[axis]
            self.values["start", axis], self.values["step", axis] = indices.start, indices.step
            if space.form.group:
                self.values["groups", axis] = len(indices) // space.form.group.size[axis]
        for position, (leaf, value) in enumerate(zip(special.inputs, leaves)):
            if position in special.used or leaf.direct:
                self._read(position, leaf, value)
        self.device = self._choose_device(named)
        self._check_writable()
        if self.device.driver.on_host:
            self.values |= {key: table.ctypes.data for key, table in self.tables.items()}
            self.owners += self.tables.values()
            self.tables = {}
        else:
            self._pack_travellers()
        for position, dtype in enumerate(special.trace.result_dtypes, len(leaves)):
            strides = dense_strides(space.shape, dtype.itemsize, special.trace.in_fortran_order)
            self._set(position, (0, *space.shape, *strides))

    def _set(self, position: int, words: Sequence[Any]) -> None:
        for k, word in enumerate(words):
            self.values[position, k] = word

    def _read(self, position: int, leaf: Leaf, value: Any) -> None:
        if isinstance(leaf.kind, ArrayKind):
            self._set(position, self._place(Buffer(position), leaf, value))
        elif isinstance(leaf.kind, ScalarKind):
            plain = value if leaf.kind.weak else value.item()
            if type(value) is int and not -(2**63) <= value < 2**63:
                raise OverflowError(
                    f"{leaf.name} = {value} does not fit in int64: pass it as np.uint64 or a float"
                )
            self._set(position, (plain.real, plain.imag) if isinstance(plain, complex) else (plain,))
        else:
            table = np.zeros((len(value), len(kinds.word_types(leaf.kind.element))), np.uint64)
            self._fill(table, 0, Buffer(position), leaf, leaf.kind.element, value)
            self.tables[position, 0], self.values[position, 1] = table, len(value)

    def _place(self, buffer: Buffer, leaf: Leaf, array: Any) -> tuple[int, ...]:
        located = self.locator.located(array)
        assert located is not None
        self.arrays.append(Placed(buffer, leaf, located))
        return located.pointer, *located.geometry.shape, *located.geometry.strides

    def _fill(
        self, table: NDArray[Any], column: int, buffer: Buffer, leaf: Leaf, kind: Any, items: Sequence[Any]
    ) -> None:
        if isinstance(kind, StructKind):
            for inner, members in zip(kind.items, zip(*(kinds.members(item)[1] for item in items))):  # type: ignore[index]
                self._fill(table, column, buffer, leaf, inner, members)
                column += len(kinds.word_types(inner))
        elif isinstance(kind, ArrayKind):
            rows = [self._place(buffer._replace(column=column), leaf, item) for item in items]
            table.view(np.int64)[:, column : column + len(rows[0])] = rows
        else:
            numbers = np.fromiter(items, kind.dtype, len(items))
            for k, part in enumerate((numbers.real, numbers.imag) if kind.dtype.kind == "c" else (numbers,)):
                table.view(part.dtype)[:, (column + k) * (8 // part.itemsize)] = part

    def _choose_device(self, named: Device | None) -> Device:
        chosen, witness = named, "the launch"
        for placed in self.arrays:
            device = placed.located.geometry.device
            if placed.leaf.travels or device is chosen:
                continue
            if chosen is None or (
                named is None and device.driver is chosen.driver and not chosen.is_restricted
            ):
                chosen, witness = device, placed.leaf.name
            elif device.driver is not chosen.driver and not (device.driver.on_host and chosen.driver.on_host):
                raise LaunchError(
                    f"{witness} is on {chosen.name} but {placed.leaf.name} is on {device.name}: "
                    "arrays never move by themselves, so use nd.asarray(x, device=...)"
                )
            elif named is None and device.is_restricted and device != chosen:
                raise LaunchError(
                    f"the arrays are on two restricted forms of {device.name}: pick one with .on(device)"
                )
        return chosen or registry.device("cpu")

    def _check_writable(self) -> None:
        body = self.special.body
        for buffer, leaf, located in self.arrays:
            is_copy = leaf.travels and not self.device.driver.on_host
            if buffer in body.written and (is_copy or not located.geometry.writable):
                where = next(n.where for n in body.accesses if n.op in WRITES and buffer in n.attr.buffers)
                cause = (
                    f"is a host array that {self.device.name} gets a copy of" if is_copy else "is read-only"
                )
                advice, line = ": pass an array on the device" * is_copy, where and where.quote()
                raise ValueError(f"{where}: {leaf.name} {cause}, but the kernel writes to it{advice}{line}")

    def _pack_travellers(self) -> None:
        for buffer, leaf, _ in self.arrays:
            if leaf.travels:
                array = np.asarray(self.leaves[buffer.leaf])
                # The compiled code knows which axis has unit stride, so the copy keeps that.
                order = sorted(range(array.ndim), key=lambda axis: axis == leaf.kind.unit_axis)
                dense = self.tables[buffer.leaf, 0] = np.asarray(array.transpose(order), order="C")
                strides = dense_strides(dense.shape, dense.itemsize)
                self._set(
                    buffer.leaf, (None, *array.shape, *(strides[order.index(a)] for a in range(array.ndim)))
                )
        self.arrays = [placed for placed in self.arrays if not placed.leaf.travels]

    def fingerprint(self) -> Any:
        """Equal for two bindings only if they would make the same launch."""
        arrays = [(placed.located.geometry.writable, placed.located.stream) for placed in self.arrays]
        tables = [table.tobytes() for table in (*self.tables.values(), *self.owners)]
        return self.special, self.device, self.space.axes, repr(self.values.values()), *arrays, *tables

    def release(self) -> None:
        """Let go of the arguments, for a plan that outlives its call."""
        self.leaves, self.locator = [None] * len(self.leaves), Locator()

    def overlaps(self) -> dict[Buffer, frozenset[Buffer]]:
        """For each buffer, the others whose span of bytes meets its own, directly or through a third."""
        spans = []
        for buffer, _, (pointer, geometry, _) in self.arrays:
            low, high = geometry.span()
            if high:
                spans.append((pointer + low, pointer + high, buffer))
        clusters: list[set[Buffer]] = []
        end = -1
        for low, high, buffer in sorted(spans):
            if low >= end:
                clusters.append(set())
            clusters[-1].add(buffer)
            end = max(end, high)
        found: dict[Buffer, frozenset[Buffer]] = defaultdict(frozenset)
        for cluster in clusters:
            for buffer in cluster if len(cluster) > 1 else ():
                found[buffer] |= cluster - {buffer}
        return found

    def repeating(self) -> frozenset[Buffer]:
        updated = self.special.body.updates
        return frozenset(
            p.buffer for p in self.arrays if p.buffer in updated and p.located.geometry.may_repeat_elements()
        )

    def largest_span(self) -> int:
        return max((high - low for low, high in (p.located.geometry.span() for p in self.arrays)), default=0)

    def streams(self) -> tuple[int, ...]:
        """Those of other libraries first. Results are allocated on the default one."""
        used = {placed.located.stream for placed in self.arrays} | (
            {0} if self.special.trace.result_dtypes else set()
        )
        return tuple(sorted(used, reverse=True))
