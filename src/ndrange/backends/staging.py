"""Buffers for parameter blocks that are too large to go with their launch."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Generic, TypeVar

_MIN_BYTES = 4096
_MAX_IN_FLIGHT = 2048  # deeper than a driver's queue, so the host never waits here first,
_MAX_BYTES = 64 << 20  # unless the blocks of one size come to this


class Slot(ABC):
    """A host buffer, its twin on the device, and the event that follows their last use."""

    @abstractmethod
    def is_idle(self) -> bool: ...

    @abstractmethod
    def wait(self) -> None: ...


AnySlot = TypeVar("AnySlot", bound=Slot)


class Stager(Generic[AnySlot]):
    """Reuses the oldest slot once its launch is over, and adds a slot rather than wait."""

    def __init__(self, make_slot: Callable[[int], AnySlot]) -> None:
        self._make_slot = make_slot
        self._rings: dict[int, deque[AnySlot]] = defaultdict(deque)
        self.lock = threading.Lock()

    def take(self, nbytes: int) -> AnySlot:
        """The caller holds `lock` until it has filled the slot, launched, and recorded its event."""
        capacity = max(1 << (nbytes - 1).bit_length(), _MIN_BYTES)
        ring = self._rings[capacity]
        if not (ring and ring[0].is_idle()):
            if len(ring) < max(min(_MAX_IN_FLIGHT, _MAX_BYTES // capacity), 1):
                ring.appendleft(self._make_slot(capacity))
            else:
                ring[0].wait()
        ring.rotate(-1)
        return ring[-1]
