"""The contract that a back end fulfils."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ndrange.backends.mailbox import Mailbox, SharedWords
from ndrange.compiler.ir.nodes import Program
from ndrange.compiler.printers.parameters import Parameters
from ndrange.compiler.target import Target
from ndrange.core.limits import Limits
from ndrange.planning.staging import Passing


@dataclass(frozen=True, eq=False)
class Binary:
    """A loaded kernel."""

    source: str
    handle: Any
    max_group_size: int  # as the driver reports it for this kernel, with its registers and local memory
    local_bytes: int = 0


class Dispatch(NamedTuple):
    """One launch as a driver sees it. Axes are in its order: x, y, z."""

    binary: Binary
    parameters: Parameters
    staged: bool
    groups: tuple[int, int, int]
    group_size: tuple[int, int, int]
    first_group: int = 0  # a CPU passes it to the kernel itself, and uses `workers` threads
    workers: int = 0
    streams: Sequence[int] = ()  # of the arrays' libraries; the launch is ordered with all of them


class NativeLaunch(NamedTuple):
    """`function(block, job)` makes a launch with no Python, and gives a `Status`."""

    function: int
    job: int
    owner: Any


class Status:
    DONE, KERNEL_FAILED, INTERRUPTED, REFUSED = range(4)


class Driver(ABC):
    """One physical device. Its memory is addressed by integers, and its work runs in order."""

    name: str
    kind: str  # "cpu", "gpu" or "debug"
    description: str
    limits: Limits
    target: Target
    indexable_parameters = True  # a kernel can index a table where it lies among its parameters
    forward_progress = False  # a running group is never starved by one that waits for it
    emulated = False  # it runs the code meant for a GPU, but on a CPU
    is_started = False  # it has a context or a queue
    forked: Any = False  # true in a child process that cannot use the device
    on_host = False  # its arrays are NumPy's, and its launches finish before they return
    array_type: type = np.ndarray  # of its arrays, if on the host

    @abstractmethod
    def allocate(self, nbytes: int) -> tuple[int, Any]:
        """An address aligned to 16 bytes or more, and an owner that frees it once dropped and idle."""

    @abstractmethod
    def upload(self, pointer: int, source: NDArray[Any]) -> None:
        """Copy a contiguous array in, after earlier work. The source may change once this returns."""

    @abstractmethod
    def download(self, target: NDArray[Any], pointer: int) -> None:
        """Fill a contiguous array, after earlier work."""

    @abstractmethod
    def compile(
        self, name: str, program: Program, parameters: Parameters, passing: Passing, limits: Limits
    ) -> Binary:
        """Print, compile and load a kernel."""

    @abstractmethod
    def launch(self, dispatch: Dispatch, block: bytes) -> None:
        """Enqueue a kernel with its parameter block, staging the block if the dispatch says so."""

    @abstractmethod
    def finish(self) -> None:
        """Block until all work is done."""

    def wait(self) -> None:
        """`finish`, but a device that this process has not used is left alone."""
        if self.is_started and not self.forked:
            self.finish()

    def allocate_pinned(self, nbytes: int) -> NDArray[np.uint8]:
        """Host memory that `upload` and `download` copy at full speed."""
        return np.empty(nbytes, np.uint8)

    def allocate_shareable(self, nbytes: int) -> tuple[int, Any]:
        """Like `allocate`, but other processes can map it, as a GPU-aware MPI does."""
        return self.allocate(nbytes)

    def native_launch(self, dispatch: Dispatch, block_bytes: int) -> NativeLaunch | None:
        """A faster way to repeat `launch`, if there is one."""
        return None

    def order(self, later: Sequence[int], earlier: Sequence[int]) -> None:  # noqa: B027
        """Make future work on each `later` stream wait for what the `earlier` ones hold. 0 is our own."""

    def narrowed_sub_groups(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        """The sub-group sizes of a restricted form that asks for `sizes`: those it has, or else its own."""
        return (
            tuple(size for size in sizes if size in self.limits.sub_group_sizes)
            or self.limits.sub_group_sizes
        )

    def sub_group_bounds(self, limits: Limits) -> tuple[int, int]:
        """The least and greatest size that a kernel may find, even if the device ignores a request."""
        return min(self.limits.sub_group_sizes), max(self.limits.sub_group_sizes)

    def mark(self, stream: int = 0) -> Any:
        """A point in a stream's work, for `seconds_between`."""
        self.wait()
        return time.perf_counter()

    def seconds_between(self, start: Any, end: Any) -> float:
        """Waits for `end`."""
        return float(end - start)

    def is_past(self, mark: Any) -> bool:
        """Whether the work before a mark is done. Never waits."""
        return True

    def is_capturing(self, stream: int) -> bool:
        """Whether work on a stream is being recorded into a graph, and not run."""
        return False

    def shared_words(self, count: int) -> SharedWords:
        """Zeroed words that kernels write and the host reads between launches."""
        pointer, owner = self.allocate(8 * count)

        def read(words: int) -> NDArray[np.uint64]:
            self.download(result := np.empty(words, np.uint64), pointer)
            return result

        def clear(words: int) -> None:
            self.upload(pointer, np.zeros(words, np.uint64))

        clear(count)
        return SharedWords(pointer, read, clear, owner)

    def mapped_words(self, count: int) -> SharedWords:
        """The same, but cheap for the host to read, and perhaps slow for kernels."""
        return self.shared_words(count)

    @cached_property
    def _mailbox(self) -> Mailbox:
        return Mailbox(self.shared_words, self.mapped_words)

    def mailbox(self) -> Mailbox:
        """Where the next launch leaves its errors and prints."""
        return self._mailbox

    def deliver(self) -> None:
        """Print and raise what finished kernels have left."""
        if "_mailbox" in self.__dict__ and not self.forked:
            self._mailbox.deliver()
