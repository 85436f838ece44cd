"""`nd.profile`: the device time and the memory traffic of each kernel."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ndrange.backends.driver import Dispatch
from ndrange.compiler.analysis.body import element_type
from ndrange.compiler.ir.nodes import WRITES
from ndrange.kernel import call, launch

_MAX_PENDING = 4096  # pairs of device events


@dataclass
class Row:
    """The launches of one kernel over one space on one device."""

    kernel: str
    space: str
    device: str
    launches: int = 0
    seconds: float = 0.0
    bytes: int = 0

    @property
    def gigabytes_per_second(self) -> float:
        return self.bytes / self.seconds / 1e9 if self.seconds else 0.0


class Profile:
    """Print it for a table, or read `rows`."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str], Row] = {}
        self._pending: list[tuple[Row, Any, Any, Any]] = []

    @property
    def rows(self) -> list[Row]:
        """The most costly first. Waits for the launches to finish."""
        while self._pending:
            row, driver, start, end = self._pending.pop()
            row.seconds += driver.seconds_between(start, end)
        return sorted(self._rows.values(), key=lambda row: -row.seconds)

    def time(self, made: call.Call, dispatch: Dispatch, block: bytes) -> None:
        device, (stream, *_) = made.binding.device, dispatch.streams or (0,)
        device.driver.native_launch(dispatch, len(block))  # or the time would include starting the threads
        start = device.driver.mark(stream)
        device.launch(dispatch, block)
        end = device.driver.mark(stream)
        key = made.binding.special.python_name, repr(made.binding.space), device.name
        for profile in call.observers:
            row = profile._rows.setdefault(key, Row(*key))
            row.launches += 1
            row.bytes += 0 if dispatch.first_group else _bytes_moved(made)
            profile._pending.append((row, device.driver, start, end))
            if len(profile._pending) > _MAX_PENDING:
                _ = profile.rows

    def __repr__(self) -> str:
        rows = self.rows
        total = sum(row.seconds for row in rows) or 1
        table = [("kernel", "space", "device", "launches", "total ms", "each µs", "GB/s", "share")]
        for row in rows:
            times = f"{row.seconds * 1e3:,.3f}", f"{row.seconds / row.launches * 1e6:,.1f}"
            rates = f"{row.gigabytes_per_second:,.1f}", f"{row.seconds / total:.0%}"
            table.append((row.kernel, row.space, row.device, f"{row.launches:,}", *times, *rates))
        widths = [max(map(len, column)) for column in zip(*table)]
        return "\n".join(
            "  ".join(f"{cell:{'<' if k < 3 else '>'}{widths[k]}}" for k, cell in enumerate(line))
            for line in table
        )


def _bytes_moved(made: call.Call) -> int:
    """Each element that the launch can reach counts once if it is read, and once if it is written."""
    binding = made.binding
    body, items = binding.special.body, binding.space.size
    has_loops = bool(body.ops & {"for", "loop"})
    capacity: dict[Any, int] = {}
    for buffer, _, (_, geometry, _) in binding.arrays:
        low, high = geometry.span()
        capacity[buffer] = capacity.get(buffer, 0) + min(geometry.size * geometry.dtype.itemsize, high - low)
    total = items * sum(dtype.itemsize for dtype in binding.special.trace.result_dtypes)
    reads = [node for node in body.accesses if node.op != "store"]
    for accesses in (reads, [node for node in body.accesses if node.op in WRITES]):
        for buffer, size in capacity.items():
            places = {(n.args[0], n.attr.displacement): n for n in accesses if buffer in n.attr.buffers}
            reach = items * sum(element_type(node).size for node in places.values())
            total += size if reach and has_loops else min(size, reach)
    return total


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Time every launch in a `with` block, in all threads, on its device's own clock."""
    call.observers.append(result := Profile())
    launch.forget_replays()
    try:
        yield result
    finally:
        call.observers.remove(result)
