"""The ranks that share a layout. Without a communicator there is one, and nothing needs MPI."""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from ndrange.backends import registry
from ndrange.backends.device import Device
from ndrange.core.errors import DeviceError

T = TypeVar("T")


class Team:
    """A rank on its own."""

    rank, size = 0, 1
    rank_on_node = 0
    threads: int | None = None  # this rank's share of its node's cores

    def all_gather(self, value: T) -> list[T]:
        return [value]

    def together(self, work: Callable[[], T]) -> list[T]:
        """What `work` gives on each rank. If it raises on any, it raises on all."""
        return [work()]

    def device(self, wanted: Device | str) -> Device:
        """Ranks on one node take turns at its GPUs, unless they name one, and divide its cores."""
        device = registry.device(wanted)
        if device.driver.on_host:
            return device if self.threads is None else device.restricted(compute_units=self.threads)
        if isinstance(wanted, Device) or ":" in wanted or not self.rank_on_node:
            return device
        alike = []
        try:
            for ordinal in itertools.count():
                other = registry.device(f"{wanted}:{ordinal}")
                alike += [other] * (other.description == device.description)
        except DeviceError:
            pass
        return alike[self.rank_on_node % len(alike)]


ALONE = Team()


def team_of(comm: Any) -> Team:
    if comm is None:
        return ALONE
    if not hasattr(comm, "Get_attr") or not comm:
        raise TypeError(f"comm must be an mpi4py communicator such as MPI.COMM_WORLD, not {comm!r}")
    if comm.size == 1:
        return ALONE
    from ndrange.mesh.mpi import MpiTeam

    return MpiTeam.of(comm)
