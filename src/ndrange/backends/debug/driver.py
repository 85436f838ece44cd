"""The debug device's driver: the CPU under another name, for ndrange's own kernels and for the limits."""

from functools import cached_property
from typing import cast

from ndrange.backends import registry
from ndrange.backends.cpu.driver import CpuDriver
from ndrange.backends.cpu.pool import Pool
from ndrange.backends.debug.array import DebugArray
from ndrange.backends.driver import Driver


class DebugDriver(CpuDriver):
    name = kind = "debug"
    array_type = DebugArray

    def __init__(self) -> None:
        super().__init__()
        self.description = "the Python function itself, checked for races and divergent barriers"

    @cached_property
    def pool(self) -> Pool:
        return cast(CpuDriver, registry.device("cpu").driver).pool


def drivers() -> list[Driver]:
    return [DebugDriver()]
