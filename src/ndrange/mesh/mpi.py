"""A team of MPI ranks, none of which waits for ever on one that has failed.

An uncaught exception aborts the job. A rank that exits some other way tells the next how many collective
operations it took part in, so that a rank waiting in a later one can tell.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import pickle
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from ndrange.backends.device import Device
from ndrange.mesh.boxes import Ints
from ndrange.mesh.team import Team

T = TypeVar("T")

_DATA, _FAREWELL = range(2)  # tags
_INLINE_BYTES = 248  # of a gathered value, which spare a second round
_EAGER_POLLS = 64
_GPU_QUERIES = {
    "cuda": ("MPIX_Query_cuda_support",),
    "hip": ("MPIX_Query_rocm_support", "MPIX_Query_hip_support"),
}

_teams: list["MpiTeam"] = []


class MpiTeam(Team):
    @staticmethod
    def of(comm: MPI.Intracomm) -> "MpiTeam":
        key = _set_up()
        if comm.Get_attr(key) is None:
            _teams.append(MpiTeam(comm))
            comm.Set_attr(key, _teams[-1])
        return cast(MpiTeam, comm.Get_attr(key))

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm = comm.Dup()  # our messages never match the program's own
        self.rank, self.size = comm.rank, comm.size
        self.operations = 0
        self._left_after: int | None = None  # the operations of the previous rank, once it has exited
        node = self.comm.Split_type(MPI.COMM_TYPE_SHARED)
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
        sharers = Counter(core for theirs in node.allgather(cores) for core in theirs)
        if not os.environ.get("NDRANGE_NUM_THREADS"):
            self.threads = max(int(sum(1 / sharers[core] for core in cores) + 1e-6), 1)
        self.rank_on_node = node.rank
        node.Free()

    def post(self, data: NDArray[np.uint8], peer: int, receive: bool) -> MPI.Request:
        """Start to send or receive an array with a row of bytes for each cell."""
        message = [data, len(data), _cell_type(data.shape[1])]
        return self.comm.Irecv(message, peer, _DATA) if receive else self.comm.Isend(message, peer, _DATA)

    def wait(self, requests: list[MPI.Request]) -> None:
        """Finish one collective operation. Every rank calls this, even with nothing to wait for."""
        self.operations += 1
        polls = 0
        while not MPI.Request.Testall(requests):
            polls += 1
            if polls > _EAGER_POLLS:
                os.sched_yield()  # ranks may share a core
                if polls % _EAGER_POLLS == 0:
                    self._check_previous(block=False)

    def _check_previous(self, block: bool) -> None:
        previous = (self.rank - 1) % self.size
        if self._left_after is None and (block or self.comm.Iprobe(previous, _FAREWELL)):
            self._left_after = self.comm.recv(source=previous, tag=_FAREWELL)
        if self._left_after is not None and self._left_after < self.operations:
            raise RuntimeError(
                f"rank {previous} exited without taking part in an operation that rank {self.rank} began: "
                "every rank must make the same calls on a layout and its fields"
            )

    def join_cells(self, mine: NDArray[np.uint8], counts: Ints, root: int | None) -> NDArray[np.uint8]:
        """The rows of every rank, one after another: on all of them, or only on `root`."""
        cell = _cell_type(mine.shape[1])
        joined = np.empty((counts.sum() if root in (None, self.rank) else 0, mine.shape[1]), np.uint8)
        buffers = [mine, len(mine), cell], [joined, counts.tolist(), cell]
        self.wait([self.comm.Iallgatherv(*buffers) if root is None else self.comm.Igatherv(*buffers, root)])
        return joined

    def all_gather(self, value: T) -> list[T]:
        data = pickle.dumps(value)
        head = len(data).to_bytes(8, "little") + data[:_INLINE_BYTES].ljust(_INLINE_BYTES)
        heads = np.empty((self.size, len(head)), np.uint8)
        self.wait([self.comm.Iallgather([head, MPI.BYTE], [heads, MPI.BYTE])])
        lengths = heads.view("<i8")[:, 0]
        if lengths.max() <= _INLINE_BYTES:
            return [pickle.loads(row[8:].data) for row in heads]
        joined = self.join_cells(np.frombuffer(data, np.uint8)[:, None], lengths, None).ravel()
        return [pickle.loads(piece.data) for piece in np.split(joined, np.cumsum(lengths[:-1]))]

    def together(self, work: Callable[[], T]) -> list[T]:
        try:
            outcome: tuple[Any, Exception | None] = work(), None
        except Exception as error:
            self.all_gather((None, error))
            raise
        outcomes = self.all_gather(outcome)
        for rank, (_, failure) in enumerate(outcomes):
            if failure is not None:
                failure.add_note(f"raised on rank {rank}")
                raise failure
        return [value for value, _ in outcomes]


@functools.cache
def reads_device_memory(device: Device) -> bool:
    """Whether MPI takes this device's addresses, as NDRANGE_GPU_AWARE_MPI or else the library says."""
    queries = _GPU_QUERIES.get(device.name.partition(":")[0], ())
    # Cray's MPI has the second setting in place of a query.
    setting = os.environ.get("NDRANGE_GPU_AWARE_MPI") or os.environ.get("MPICH_GPU_SUPPORT_ENABLED")
    if setting:
        return bool(queries) and setting != "0"
    library = ctypes.CDLL(MPI.__file__)
    return any(hasattr(library, name) and library[name]() == 1 for name in queries)


@functools.cache
def _cell_type(nbytes: int) -> MPI.Datatype:
    """Counting in cells keeps MPI's 32-bit counts far from their limit."""
    return MPI.BYTE.Create_contiguous(nbytes).Commit()


def _abort() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    MPI.COMM_WORLD.Abort(1)


def _leave(*_: Any) -> None:
    teams, _teams[:] = _teams[:], []
    farewells = [team.comm.isend(team.operations, (team.rank + 1) % team.size, _FAREWELL) for team in teams]
    try:
        for team in teams:
            team._check_previous(block=True)
    except RuntimeError as error:
        print(f"ndrange: {error}", file=sys.stderr)
        _abort()
    for farewell in farewells:
        farewell.wait()


@functools.cache
def _set_up() -> int:
    """Install the hooks, and give the key under which a communicator holds its team."""
    report = sys.excepthook

    def report_and_abort(*exception: Any) -> None:
        report(*exception)
        if not MPI.Is_finalized():
            _abort()

    sys.excepthook = report_and_abort
    atexit.register(_leave)
    # MPI deletes this attribute first of all, if the program finalizes it before Python exits.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=_leave), True)
    return MPI.Comm.Create_keyval()
