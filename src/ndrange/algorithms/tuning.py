"""Every number that was chosen by measurement. None depends on the count of threads, so no result does."""

from typing import NamedTuple

from ndrange.backends.device import Device
from ndrange.compiler.passes.scalarise import WIDEST_ACCESS
from ndrange.planning.splitting import ceil_div


class Shape(NamedTuple):
    """At each step, each of `items` items takes `rows` runs of `run` neighbours. All are powers of two."""

    items: int
    run: int
    rows: int

    @property
    def step(self) -> int:
        return self.items * self.run * self.rows


class Chunks(NamedTuple):
    """The input, cut into one piece for each group."""

    length: int
    number: int


class Work(NamedTuple):
    """What tuning knows of a job."""

    device: Device
    size: int
    itemsize: int  # of the narrowest array read
    value_bytes: int  # of one element, with all its members
    is_dense: bool  # arrays without gaps, and no lazy kernel


GROUP_ITEMS = 256
FOLD_BYTES = 64  # that an item has in flight
TILE_BYTES = 128  # that an item of a scan holds
LOOK_BACK_TILE_BYTES = 256
LOOK_BACK_WINDOWS = 8  # sub-groups' worth of tiles that a look-back can pass
SMALL_SCAN = 1 << 20  # below this, big tiles leave most of a GPU idle, and only take longer to compile
MOST_CHUNKS = {"host": 256, "fold": 4096, "scan": 2048}
_HOST_CHUNK_BYTES = 128 << 10
_DEVICE_CHUNK = 8192


def _power_of_two(value: int, most: int) -> int:
    return 1 << max(min(value, most), 1).bit_length() - 1


def _run(work: Work) -> int:
    return _power_of_two(WIDEST_ACCESS // work.itemsize, 64 // work.value_bytes)


def unordered_fold(work: Work) -> Shape:
    if work.device.driver.on_host:  # the items are the lanes of a vector
        return Shape(work.device.driver.target.vector_bytes // min(work.itemsize, 4), 1, 4)
    run = _run(work) if work.is_dense else 1
    return Shape(
        GROUP_ITEMS, run, _power_of_two(FOLD_BYTES // work.itemsize // run, 4 if work.is_dense else 8)
    )


def ordered_fold(work: Work) -> Shape:
    if work.device.driver.on_host:
        return Shape(1, 8, 1)
    run = _run(work)
    return Shape(GROUP_ITEMS, run, _power_of_two(FOLD_BYTES // work.value_bytes, 16) // run or 1)


def scan(work: Work, looks_back: bool, is_staged: bool) -> Shape:
    if work.device.driver.on_host:
        return Shape(1, 8, 1)
    run = _run(work)
    held = LOOK_BACK_TILE_BYTES if looks_back and not is_staged else TILE_BYTES
    elements = _power_of_two(held // work.value_bytes, held // 4 if work.size >= SMALL_SCAN else 4)
    return Shape(GROUP_ITEMS, run, elements // run or 1)


def chunks(work: Work, step: int, purpose: str) -> Chunks:
    """Each is a whole number of steps."""
    if work.device.driver.on_host:
        least, most = _HOST_CHUNK_BYTES // (work.itemsize if work.is_dense else 16), MOST_CHUNKS["host"]
    else:
        least, most = _DEVICE_CHUNK, MOST_CHUNKS[purpose]
    length = ceil_div(max(ceil_div(work.size, most), least), step) * step
    return Chunks(length, max(ceil_div(work.size, length), 1))


def walks_rows(work: Work, row: int) -> bool:
    """Whether to divide once for each row, at the price of idle items at its end."""
    return row >= (6 if work.device.driver.on_host else 1 << 15)
