"""The last few blocks that were dropped, since even a GPU driver's own pool takes longer than a launch."""

import contextlib
from collections.abc import Callable

_MOST_BLOCKS = 8


class Spares:
    """Work runs in order, so the next array can have a block at once.

    A finaliser may call `give` in any thread at any point, so every change is one operation on a list.
    """

    def __init__(self, free: Callable[[int], None], largest: int) -> None:
        self._free, self._largest = free, largest
        self._blocks: list[tuple[int, int]] = []

    def take(self, size: int) -> int | None:
        for block in reversed(self._blocks):
            if block[1] == size:
                try:
                    self._blocks.remove(block)
                except ValueError:  # another thread was first
                    continue
                return block[0]
        return None

    def give(self, pointer: int, size: int) -> None:
        if size > self._largest:
            self._free(pointer)
            return
        self._blocks.append((pointer, size))
        if len(self._blocks) > _MOST_BLOCKS:
            self.release(_MOST_BLOCKS)

    def release(self, kept: int = 0) -> None:
        with contextlib.suppress(IndexError):
            while len(self._blocks) > kept:
                self._free(self._blocks.pop(0)[0])
