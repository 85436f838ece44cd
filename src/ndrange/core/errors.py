"""The exceptions of ndrange's own. A kernel's run-time errors are Python's built-in ones."""

import linecache
from typing import NamedTuple


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def quote(self) -> str:
        """The source line, indented on a line of its own, or nothing if it cannot be read."""
        text = linecache.getline(self.file, self.line).strip()
        return f"\n    {text}" if text else ""


class CompileError(Exception):
    """The function cannot be compiled with its meaning kept."""

    def __init__(self, reason: str, *stack: Location) -> None:
        super().__init__(reason, *stack)
        self.reason = reason
        self.stack = stack  # innermost first

    def __str__(self) -> str:
        if not self.stack:
            return self.reason
        here, *callers = self.stack
        return f"{here}: {self.reason}{here.quote()}" + "".join(f"\n  called from {c}" for c in callers[:8])


class LaunchError(ValueError):
    """The space, the arguments' devices or a forced size make no legal launch."""


class DeviceError(RuntimeError):
    """A device or its driver is missing, or refused a request."""
