"""A driver's threads and mappings do not survive a fork, so a child gets an error in place of a hang."""

import ctypes
import os

from ndrange.core.errors import DeviceError


class ForkGuard(ctypes.c_int64):
    """Its value, which native code reads too, is 1 in a process forked after it was made."""

    def __init__(self) -> None:
        os.register_at_fork(after_in_child=lambda: setattr(self, "value", 1))

    def check(self, device_name: str) -> None:
        if self.value:
            raise DeviceError(
                f"{device_name} cannot be used after a fork: start processes with the 'spawn' method"
            )
