"""Moves cells between boxes: one launch within a rank, and between ranks one message for each neighbour."""

import ctypes
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ndrange.arrays.array import Array
from ndrange.backends.device import Device
from ndrange.core.memory import DType, Geometry
from ndrange.mesh.boxes import Boxes, Ints, Pairs, common_cells
from ndrange.mesh.layout import Layout
from ndrange.mesh.patches import Patches, add_cell_back, copy_cell_back
from ndrange.mesh.storage import Linear, Slots, laid_out, moved

if TYPE_CHECKING:
    from ndrange.mesh.mpi import MpiTeam


class End(NamedTuple):
    """The boxes that a transfer writes, or those that it reads."""

    layout: Layout
    slots: Slots

    def offsets(self, numbers: Ints, corners: Ints) -> Linear:
        return moved(self.slots.offsets, self.layout.all_boxes, numbers, corners)


class _Buffer:
    """Messages end to end, each cell's components together. `planes` is for kernels and `rows` for MPI."""

    def __init__(self, device: Device, cells: int, components: int, dtype: DType) -> None:
        from ndrange.mesh.mpi import reads_device_memory

        self.device, width = device, components * dtype.itemsize
        self.is_staged = not device.driver.on_host and not reads_device_memory(device)
        if device.driver.on_host:
            self.planes: Any = np.empty((cells, components), dtype).T
            flat = self.planes.T.view(np.uint8)
        else:
            allocate = device.allocate if self.is_staged else device.driver.allocate_shareable
            pointer, owner = allocate(cells * width)
            geometry = Geometry(dtype, (components, cells), (dtype.itemsize, width), True, device)
            self.planes = Array(pointer, geometry, owner)
            if self.is_staged:
                flat = device.driver.allocate_pinned(cells * width)
            else:  # at the device's address, so only MPI may read it
                flat = np.ctypeslib.as_array(
                    ctypes.cast(pointer, ctypes.POINTER(ctypes.c_uint8)), (cells * width,)
                )
        self.rows: NDArray[np.uint8] = flat.reshape(cells, width)

    def hand_to_mpi(self) -> None:
        if self.is_staged:
            self.device.driver.download(self.rows, self.planes.pointer)
        else:
            self.device.driver.wait()

    def take_from_mpi(self) -> None:
        if self.is_staged:
            self.device.driver.upload(self.planes.pointer, self.rows)


class _Remote:
    """This rank's half of the pairs that it shares with others. Both halves sort them alike."""

    def __init__(
        self, end: End, reach: Boxes, sources: Boxes, pairs: Pairs, peers: Ints, is_target: bool
    ) -> None:
        order = np.lexsort((*pairs.shift, pairs.source, pairs.target, peers))
        pairs, peers = pairs.taken(order), peers[order]
        cells = common_cells(reach, sources, pairs)
        self.boxes, corners = (
            (pairs.target, cells.lo) if is_target else (pairs.source, cells.lo - pairs.shift)
        )
        own, packed = end.offsets(self.boxes, corners), laid_out(cells, np.arange(len(cells)))
        self.device = end.layout.device
        self.patches = Patches(self.device, cells.shapes, (own, packed) if is_target else (packed, own))
        ranks, firsts = np.unique(peers, return_index=True)
        bounds = [*packed.first[firsts].tolist(), self.patches.cells]
        self.messages = dict(zip(ranks.tolist(), map(slice, bounds, bounds[1:])))
        self._buffers: dict[Any, _Buffer] = {}

    def buffer(self, planes: Any) -> _Buffer:
        key = len(planes), planes.dtype
        if key not in self._buffers:
            self._buffers[key] = _Buffer(self.device, max(self.patches.cells, 1), *key)
        return self._buffers[key]


class Transfer:
    """Fills the cells of `reach`, which has a box around each of the target's, from the source's valid cells.

    `incoming` lists the overlaps with this rank's targets, and `outgoing` at least those with its sources
    whose target is another's.
    """

    def __init__(self, target: End, source: End, reach: Boxes, incoming: Pairs, outgoing: Pairs) -> None:
        sources, team = source.layout.all_boxes, target.layout.team
        self.layout = target.layout
        self.team = cast("MpiTeam", team) if team.size > 1 else None
        if self.team:
            senders, receivers = source.layout.owners[incoming.source], target.layout.owners[outgoing.target]
            arrives, leaves = senders != team.rank, receivers != team.rank
            self.received = _Remote(target, reach, sources, incoming.taken(arrives), senders[arrives], True)
            self.sent = _Remote(source, reach, sources, outgoing.taken(leaves), receivers[leaves], False)
            incoming = incoming.taken(~arrives)
        cells = common_cells(reach, sources, incoming)
        offsets = (
            target.offsets(incoming.target, cells.lo),
            source.offsets(incoming.source, cells.lo - incoming.shift),
        )
        self.local = Patches(target.layout.device, cells.shapes, offsets)

    @cached_property
    def independent_slots(self) -> tuple[tuple[int, ...], Ints, Ints]:
        """How many of each batch's first slots get nothing from other ranks; their boxes, and the others."""
        batches = [batch.numbers for batch in self.layout.batches]
        counts = tuple(int(np.argmax([*np.isin(numbers, self.received.boxes), True])) for numbers in batches)
        first, rest = zip(*(np.split(numbers, [count]) for numbers, count in zip(batches, counts)))
        return counts, np.concatenate(first), np.concatenate(rest)

    def start(self, target: Any, source: Any) -> list[Any]:
        """Send, and fill what this rank can fill by itself. Gives what `finish` needs."""
        requests = []
        if self.team:
            self.sent.patches.copy(self.sent.buffer(target).planes, source)
            requests = self._post(self.team, self.sent, self.received, target)
        self.local.copy(target, source)
        return requests

    def finish(self, target: Any, requests: list[Any]) -> None:
        if self.team:
            self.received.patches.copy(target, self._arrived(self.team, self.received, target, requests))

    def add_back(self, planes: Any) -> None:
        """The transpose of a transfer within one field: add each target cell to its source."""
        if self.team:
            self.received.patches.copy(planes, self.received.buffer(planes).planes, copy_cell_back)
            requests = self._post(self.team, self.received, self.sent, planes)
        self.local.copy(planes, planes, add_cell_back)
        if self.team:
            self.sent.patches.copy(
                self._arrived(self.team, self.sent, planes, requests), planes, add_cell_back
            )

    @staticmethod
    def _post(team: "MpiTeam", sent: _Remote, received: _Remote, like: Any) -> list[Any]:
        outbox, inbox = sent.buffer(like), received.buffer(like)
        outbox.hand_to_mpi()  # which also waits for the kernel that last read the inbox
        return [
            *(team.post(inbox.rows[cells], peer, True) for peer, cells in received.messages.items()),
            *(team.post(outbox.rows[cells], peer, False) for peer, cells in sent.messages.items()),
        ]

    @staticmethod
    def _arrived(team: "MpiTeam", received: _Remote, like: Any, requests: list[Any]) -> Any:
        team.wait(requests)
        inbox = received.buffer(like)
        inbox.take_from_mpi()
        return inbox.planes


def ghost_transfer(end: End, width: tuple[int, ...]) -> Transfer:
    pairs = end.layout.neighbours(width)
    return Transfer(end, end, end.layout.all_boxes.grown(width), pairs, pairs.reversed())


def layout_transfer(target: End, source: End) -> Transfer:
    def overlaps(own: Layout, other: Layout) -> Pairs:
        asked, found = other.all_boxes.meeting(own.all_boxes.taken(own.own))
        return Pairs(own.own[asked], found, np.zeros((own.ndim, len(found)), np.int64))

    incoming, outgoing = overlaps(target.layout, source.layout), overlaps(source.layout, target.layout)
    return Transfer(target, source, target.layout.all_boxes, incoming, outgoing.reversed())
