"""One compiled form of a kernel."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

from ndrange.backends import mailbox
from ndrange.backends.device import Device
from ndrange.backends.driver import Binary
from ndrange.compiler.analysis.interior import Regions
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.ir.nodes import Program
from ndrange.compiler.ir.types import GLOBAL
from ndrange.compiler.passes.without_float64 import without_float64
from ndrange.compiler.printers.parameters import Parameters
from ndrange.core.locks import COMPILING
from ndrange.planning.staging import Passing


class Variant:
    def __init__(
        self,
        name: str,
        regions: Regions,
        sharing: Sharing,
        schedule: Any,
        device: Device,
        tables: Collection[Any],
    ) -> None:
        self.name, self.regions, self.sharing, self.device = name, regions, sharing, device
        self.schedule = schedule
        self.program: Program = schedule.build(regions.general, regions.inner, sharing, device.driver.target)
        if not device.has_float64:
            self.program = without_float64(self.program, device.name)
        self.parameters = Parameters(self.program, tables)
        self.first_message = mailbox.register(self.program.messages)
        self._binaries: dict[Passing, Binary] = {}

    def binary(self, passing: Passing) -> Binary:
        with COMPILING:
            if passing not in self._binaries:
                compile = self.device.driver.compile
                self._binaries[passing] = compile(
                    self.name, self.program, self.parameters, passing, self.device.limits
                )
            return self._binaries[passing]

    @cached_property
    def atomic_lines(self) -> tuple[int, ...]:
        body, owned = self.regions.general, self.sharing.owned
        shared = (n for n in body.accesses if n.op in ("update", "atomic") and not n.attr.buffers <= owned)
        return tuple(sorted({n.where.line for n in shared if n.where and n.args[0].type is GLOBAL}))

    @cached_property
    def checked_lines(self) -> tuple[int, ...]:
        return tuple(sorted({node.where.line for node in self.regions.general.subscripts if node.where}))
