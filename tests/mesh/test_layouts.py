"""What does not depend on the device: cutting, distribution, refusals, and the choices of iterate."""

import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ndrange as nd
from ndrange.mesh.boxes import Boxes
from ndrange.mesh.distribution import assign_ranks
from tests.mesh import cases
from tests.mesh.cases import bisected, filled, noise, smooth

SQUARE = nd.Box((0, 0), (8, 8))


def test_ghosts_of_many_random_layouts():
    for seed in range(6, 100):
        cases.check_ghosts(seed)
        cases.check_summed_ghosts(seed)


def test_boxes_are_as_equal_as_they_can_be():
    assert nd.Layout(nd.Box(-5, 35), 16).boxes == (nd.Box(-5, 9), nd.Box(9, 22), nd.Box(22, 35))


def test_overlaps_match_a_search_of_all_pairs():
    first, second = (bisected(nd.Box((0, 0, 0), (90, 50, 70)), 150, seed) for seed in (1, 2))
    expected = {(a, b) for a, x in enumerate(first) for b, y in enumerate(second) if (x & y).size}
    assert set(zip(*Boxes.of(second).meeting(Boxes.of(first)))) == expected


@pytest.mark.parametrize("ranks", [2, 3, 7, 8, 64, 500, 600])
def test_ranks_get_compact_equal_shares(ranks):
    boxes = nd.Layout((64, 64, 64), 8).all_boxes
    owners = assign_ranks(boxes, ranks)
    counts = np.bincount(owners, minlength=ranks)
    assert len(counts) == ranks and counts.max() - counts.min() <= 1
    for rank in np.flatnonzero(counts):
        own = boxes.taken(np.flatnonzero(owners == rank))
        assert own.hull().size <= own.sizes.sum() * (1 if ranks in (2, 8, 64) else 2 if ranks < 9 else 16)


@pytest.mark.parametrize(
    "make, error, message",
    [
        (lambda: nd.Layout((2, 2, 2, 2)), ValueError, "1 to 3 axes"),
        (lambda: nd.Layout((4, 0)), ValueError, "no cells"),
        (lambda: nd.Layout([]), ValueError, "at least one box"),
        (lambda: nd.Layout(SQUARE, 0), ValueError, "at least 1"),
        (lambda: nd.Layout((10**4,) * 3, 1), ValueError, "the limit is"),
        (lambda: nd.Layout([SQUARE] * 20_000), ValueError, "overlap"),
        (lambda: nd.Layout(SQUARE, boxes=[SQUARE.shift(1)]), ValueError, "not inside the domain"),
        (lambda: nd.Layout(SQUARE, periodic=(True,)), ValueError, "each of 2 axes"),
        (lambda: nd.Layout(SQUARE, extent=((0, 1), (0, 1))), ValueError, "low corner"),
        (lambda: nd.Layout(SQUARE, comm="world"), TypeError, "mpi4py communicator"),
        (lambda: nd.Field(nd.Layout(SQUARE), -1), ValueError, "0 or more layers"),
        (lambda: nd.Field(nd.Layout((10**5,) * 3)), MemoryError, "this field needs"),
        (
            lambda: nd.Field(nd.Layout(8, periodic=True), boundary={0: nd.Neumann()}),
            ValueError,
            "is periodic",
        ),
        (lambda: nd.Field(nd.Layout(8), boundary={1: nd.Neumann()}), ValueError, "axes from 0 to 0"),
        (lambda: nd.Field(nd.Layout(8), boundary=1.0), TypeError, "nd.Dirichlet"),
        (lambda: nd.Field(nd.Layout(8), boundary=nd.Dirichlet((1, 2))), ValueError, "needs a number"),
        (lambda: nd.Field(nd.Layout(SQUARE), boundary=lambda i: 0), TypeError, "2 indices"),
        (lambda: nd.Field(nd.Layout(SQUARE)).scatter(np.ones(8)), ValueError, r"shape \(8, 8\)"),
        (lambda: nd.Field(nd.Layout(8), dtype=int).scatter(np.ones(8)), TypeError, "cannot hold float64"),
        (lambda: np.asarray(nd.Field(nd.Layout(8))), TypeError, "gather"),
    ],
)
def test_refusals(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_fields_can_be_mapped_and_reduced():
    layout, (a, b) = nd.Layout(SQUARE, 3), noise((2, 8, 8))
    products = nd.map(lambda x, y, scale: scale * x * y, filled(layout, a, 1), filled(layout, b), 2)
    assert (nd.sum(products), nd.max(products)) == (2 * (a * b).sum(), 2 * (a * b).max())


def test_a_deep_copy_is_a_field_of_its_own():
    field = nd.Field(nd.Layout(SQUARE, 4))
    twin = copy.deepcopy(field)
    twin.fill(1)
    assert (nd.sum(field), nd.sum(twin)) == (0, 64)


def test_a_field_belongs_to_its_layout():
    layout = nd.Layout(SQUARE, 4)
    new, old = nd.Field(layout), nd.Field(layout, 1)
    for _ in range(3):
        smooth[nd.Layout(SQUARE, 4)](new, old)  # an equal one will do
        smooth[layout](new, old)
    with pytest.raises(nd.LaunchError, match="another layout"):
        smooth[layout](new, nd.Field(nd.Layout(SQUARE.shift(4), 4), 1))
    with pytest.raises(nd.LaunchError, match=r"kernel\[field.layout\]"):
        smooth[8, 8](new, old)
    with pytest.raises(TypeError, match=r"'old'.*first 2 are the indices"):
        smooth[layout](new)
    with pytest.raises(IndexError, match=r"axis 0 of new.*ghost"):
        smooth[layout.grow(1)](new, nd.Field(layout, 2))
    with pytest.raises(nd.CompileError, match="shape of a Field"):
        nd.kernel(lambda i, j, u: u.shape[0])[layout](old)


@nd.kernel
def with_coefficients(i, j, new, old, c):
    new[i, j] = c[i, j] * old[i + 1, j]


@nd.kernel
def leapfrog(i, j, new, old, c):
    new[i, j] = old[i + 1, j] - new[i, j]


@nd.kernel
def where_positive(i, j, new, old, c):
    if old[i + 1, j] > 0:
        new[i, j] = old[i + 1, j] - 1


@nd.kernel
def counting(i, j, new, old, c):
    new[i, j] = old[i + 1, j]
    c[i, j] += 1


@nd.kernel
def costly(i, j, new, old, c):
    total = old[i + 1, j]
    for _ in range(3000):
        total = math.sin(total)
    new[i, j] = total


@pytest.mark.parametrize(
    "step, reason",
    [
        (with_coefficients, "also reads the field c"),
        (leapfrog, "does more than read old"),
        (where_positive, "may leave part of a cell"),
        (counting, "also writes c"),
        (costly, "would cost more"),
    ],
)
def test_steps_that_do_not_fuse_say_why_and_equal_the_loop(step, reason, monkeypatch):
    monkeypatch.setattr("ndrange.mesh.stepping._ANALYSIS_COST", 0)
    layout = nd.Layout((16, 16), 8, periodic=True)
    new, old, c = (filled(layout, noise((16, 16), seed), 3) for seed in range(3))
    plan = step[layout].explain(new, old, c)
    assert plan.fused_steps == 1 and reason in plan.not_fused
    other = c.copy()
    _, result = step[layout].iterate(5, new.copy(), old.copy(), other)
    for _ in range(5):
        old.fill_ghosts()
        step[layout](new, old, c)
        new, old = old, new
    assert_array_equal([result.gather(), other.gather()], [old.gather(), c.gather()])


def test_iterate_fills_every_field_of_a_tuple():
    @nd.kernel
    def crossed(i, new, old):
        new[0][i], new[1][i] = old[1][i - 1], old[0][i - 1]

    layout, (a, b) = nd.Layout(10, 4, periodic=True), noise((2, 10))
    old = filled(layout, a, 1), filled(layout, b, 1)
    _, (first, second) = crossed[layout].iterate(3, tuple(field.copy() for field in old), old)
    assert_array_equal([first.gather(), second.gather()], np.roll([b, a], 3, axis=1))


def test_the_debug_device_runs_the_python_function(monkeypatch):
    seen = []
    monkeypatch.setattr("sys.breakpointhook", lambda: seen.append(True))

    @nd.kernel
    def step(i, new, old):
        breakpoint()
        new[i] = old[i - 1]

    layout = nd.Layout(nd.Box(3, 8), 2, periodic=True, device="debug")
    _, result = step[layout].iterate(1, nd.Field(layout, 1), filled(layout, np.arange(5.0), 1))
    assert len(seen) == 5
    assert_array_equal(result.gather(), [4, 0, 1, 2, 3])
