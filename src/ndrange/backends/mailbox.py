"""Carries errors and prints from kernels to the host. `compiler.passes.finish` gives the formats."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ndrange.compiler.ir.nodes import Message
from ndrange.compiler.passes.finish import LOG_WORDS, RECORD_WORDS

_messages: list[Any] = [None]  # by id; a record of 0 is no error


def register(messages: list[Message]) -> int:
    """The id of the first message; the others follow it. The caller holds the compile lock."""
    _messages.extend(messages)
    return len(_messages) - len(messages)


class SharedWords(NamedTuple):
    pointer: int
    read: Callable[[int], NDArray[np.uint64]]  # the first so many
    clear: Callable[[int], None]
    owner: Any = None


class Mailbox:
    def __init__(self, on_device: Callable[[int], SharedWords], mapped: Callable[[int], SharedWords]) -> None:
        self._on_device = on_device
        self.claim = on_device(1)
        self.record = mapped(RECORD_WORDS)

    @cached_property
    def log(self) -> SharedWords:
        return self._on_device(LOG_WORDS)

    def deliver(self) -> None:
        if "log" in self.__dict__:
            self._print()
        record = self.record.read(RECORD_WORDS)
        if record[0]:
            number, length = divmod(int(record[0]), 256)
            payload = record[1 : 1 + length].tolist()
            self.record.clear(1)
            self.claim.clear(1)
            raise _messages[number].error(_messages[number].render(payload))

    def _print(self) -> None:
        wanted = int(self.log.read(1)[0])
        if not wanted:
            return
        words, at = self.log.read(min(wanted + 1, LOG_WORDS)).tolist(), 1
        self.log.clear(len(words))
        while at < len(words) and words[at]:
            number, length = divmod(words[at], 256)
            sys.stdout.write(_messages[number].render(words[at + 1 : at + 1 + length]))
            at += 1 + length
        if at <= wanted:
            print("ndrange: the print buffer is full, so later prints were dropped", file=sys.stderr)
