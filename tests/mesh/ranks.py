"""What test_ranks.py runs under MPI: python -m tests.mesh.ranks SCENARIO DEVICE FOLDER."""

import sys
from collections import namedtuple
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import ndrange as nd
from tests.mesh import cases
from tests.mesh.cases import filled, noise

COMM = MPI.COMM_WORLD
Span = namedtuple("Span", "low high")


def check_copies_and_reductions(**options):
    array = noise((12, 20, 2))
    source = filled(nd.Layout((12, 20), 5, **options), array, 1)
    for boxes in (cases.bisected(source.layout.domain, 60, 1), [source.layout.domain]):  # one box, many ranks
        target = nd.Field(nd.Layout(boxes, **options), 2, components=2)
        target.copy_from(source)
        assert_array_equal(target.gather(), array)
        assert (nd.sum(target), nd.min(target)) == (array.sum(), array.min())
        spans = nd.map(lambda x: Span(x, x), target.component(0))
        span = nd.reduce(spans, lambda a, b: Span(min(a.low, b.low), max(a.high, b.high)))
        assert span == (array[..., 0].min(), array[..., 0].max())
    whole = source.gather(root=COMM.size - 1)
    assert np.array_equal(whole, array) if COMM.rank == COMM.size - 1 else whole is None


def check_messages(**options):
    layout = nd.Layout((48, 48), 4, periodic=True, **options)
    new, old = nd.Field(layout, 4), nd.Field(layout, 4)
    assert old.nbytes <= 1.05 * nd.Field(nd.Layout((48, 48), 4, device=layout.device), 4).nbytes / COMM.size
    sent, post = [], layout.team.post
    layout.team.post = lambda data, peer, receive: (
        sent.extend([peer] * (not receive)) or post(data, peer, receive)
    )
    old.fill_ghosts()
    assert sorted(sent) == [rank for rank in range(COMM.size) if rank != COMM.rank]
    period = cases.smooth[layout].explain(new, old).fused_steps
    sent.clear()
    with mock.patch("ndrange.mesh.stepping._ANALYSIS_COST", 0):  # so that a short run is fused
        cases.smooth[layout].iterate(48, new, old)
    assert period > 1 and len(sent) == (COMM.size - 1) * -(-48 // period)
    del layout.team.post


def check_plotfiles(folder, **options):
    array = np.random.default_rng(0).normal(size=(9, 14, 5))
    for max_box in (4, 20):
        layout = nd.Layout(array.shape, max_box, **options)
        for earlier in folder.glob("plt*"):  # by other numbers of ranks
            assert_array_equal(nd.read_plotfile(earlier, layout=layout)["u"].gather(), array)
        nd.write_plotfile(folder / f"plt{COMM.size}_{max_box}", {"u": filled(layout, array, 1)})
    with pytest.raises(FileExistsError):  # which only rank 0 finds out
        nd.write_plotfile(folder, {"u": nd.Field(layout)})


def everything(folder, **options):
    np.save(folder / f"heat{COMM.size}_{COMM.rank}", cases.heat_tutorial(**options))
    for seed in range(6):
        cases.check_ghosts(seed, **options)
        cases.check_summed_ghosts(seed, **options)
    for ghosts in (1, 3):
        cases.check_iterate(7, ghosts, ("even", "wrap"), **options)
    check_copies_and_reductions(**options)
    check_plotfiles(folder, **options)
    if COMM.size > 1:
        check_messages(**options)
        with pytest.raises(ValueError, match="different domains"):
            nd.Layout(10 + COMM.rank, **options)
        with pytest.raises(ZeroDivisionError):
            nd.sum(nd.kernel(lambda i: 1 // i)[nd.Layout(12, 2, **options)].lazy())
    if COMM.size % 2:
        MPI.Finalize()  # as some programs do


def _fails(failure, **options):
    field = nd.Field(nd.Layout(12, 2, periodic=True, **options), 1)
    field.fill_ghosts()
    if COMM.rank == 1:
        failure()
    field.fill_ghosts()


def raises(folder, **options):
    _fails(lambda: {}["lost on rank 1"], **options)


def exits(folder, **options):
    _fails(sys.exit, **options)


if __name__ == "__main__":
    scenario, device, folder = sys.argv[1:]
    globals()[scenario](Path(folder), device=device, comm=COMM)
