"""`iterate` with fused steps, against NumPy's plain loop."""

import gc
import itertools
import weakref
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import ndrange as nd
from ndrange.kernel import iteration
from ndrange.planning import skewing
from tests.helpers import assert_same, define, small_integers

pytestmark = pytest.mark.many_items


@pytest.fixture(autouse=True, scope="module")
def small_jobs_are_fused_too():
    with (
        mock.patch.multiple(iteration, PLANNING_SECONDS=0, LOOKUP_SECONDS=0),
        mock.patch.multiple(skewing, CACHE_BYTES=4096, ROW_ITEMS=16, CALL_ITEMS=32, _RESIDENT_BYTES=0),
    ):
        yield


def plain_loop(launch, steps, new, old, *args):
    for _ in range(steps):
        launch(new, old, *args)
        new, old = old, new
    return new, old


def compare(device, body, space, steps, first, second, *args, fuses=True):
    """Both buffers outside the space, and the result inside it, are as after separate launches on the CPU."""
    kernel = nd.kernel(body)
    want_new, want_old = plain_loop(kernel[space], steps, first.copy("K"), second.copy("K"), *args)
    placed = [
        nd.asarray(x, device=device, copy=True) if isinstance(x, np.ndarray) else x
        for x in (first, second, *args)
    ]
    launch = kernel[space].on(device)
    plan = launch.explain(*placed)
    if fuses is not None and not device.is_restricted:
        assert (plan.fused_steps > 1) == fuses, plan.not_fused
    new, old = launch.iterate(steps, *placed)
    assert (new is placed[0]) == (steps % 2 == 0)
    np.testing.assert_allclose(nd.to_numpy(old), want_old, rtol=1e-5 if first.itemsize == 4 else 1e-12)
    outside = np.ones(first.shape, bool)
    outside[(..., *space)] = False
    assert_same(nd.to_numpy(new)[outside], want_new[outside])
    return plan


@st.composite
def stencils(draw):
    ndim = draw(st.integers(1, 3))
    radius = draw(st.integers(1, 4 if ndim < 3 else 2))
    offsets = list(itertools.product(range(-radius, radius + 1), repeat=ndim))
    if draw(st.booleans()):
        offsets = [offset for offset in offsets if np.count_nonzero(offset) <= 1]
    chosen = draw(st.lists(st.sampled_from(offsets), min_size=2, max_size=7, unique=True))
    components = draw(st.integers(1, 2))
    sides = {1: (40, 3000), 2: (24, 300), 3: (14, 70)}[ndim]
    shape = [draw(st.integers(*sides)) for _ in range(ndim)]
    periodic = [draw(st.booleans()) for _ in range(ndim)]
    space = tuple(
        slice(0, n)
        if wraps
        else slice(radius + draw(st.integers(0, 2)), n - radius - draw(st.integers(0, 2)))
        for n, wraps in zip(shape, periodic)
    )
    names = "ijk"[:ndim]

    def at(offset):
        return ", ".join(
            f"({name} + {by}) % old.shape[{1 + axis}]" if wraps and by else f"{name} + {by}"
            for axis, (name, by, wraps) in enumerate(zip(names, offset, periodic))
        )

    lines = [f"def body({', '.join(names)}, new, old, weight, scale):"]
    for c in range(components):
        reads = [f"old[{draw(st.integers(0, components - 1))}, {at(offset)}]" for offset in chosen]
        extra = draw(st.sampled_from(["", f" * weight[{at(chosen[0])}]", f" + 0.01 * {names[-1]}"]))
        lines.append(f"    new[{c}, {', '.join(names)}] = scale * ({' + '.join(reads)}){extra}")
    return "\n".join(lines) + "\n", (components, *shape), space, 1 / len(chosen)


@settings(max_examples=max(1, settings().max_examples // 16))
@given(case=stencils(), steps=st.sampled_from([0, 1, 2, 5, 16, 23, 38]), dtype=st.sampled_from(["f4", "f8"]))
def test_random_stencils(device, case, steps, dtype):
    source, shape, space, scale = case
    note(source)
    rng = np.random.default_rng(steps)
    first, second, weight = (rng.uniform(0.5, 1.5, s).astype(dtype) for s in (shape, shape, shape[1:]))
    compare(device, define(source), space, steps, first, second, weight, scale, fuses=None)


def five_point(i, j, new, old):
    new[i, j] = 0.6 * old[i, j] + 0.1 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])


def buffers(*shape, order="C"):
    return [np.asarray(1 + small_integers(shape, seed=seed), order=order) for seed in (1, 2)]


@pytest.mark.parametrize("order", "CF")
def test_buffers_keep_their_own_boundaries(device, order):
    compare(device, five_point, np.s_[1:89, 2:600], 37, *buffers(90, 601, order=order))


def test_seven_points_in_three_axes(device):
    def body(i, j, k, new, old, r):
        across = old[i, j - 1, k] + old[i, j + 1, k] + old[i, j, k - 1] + old[i, j, k + 1]
        new[i, j, k] = old[i, j, k] + r * (old[i - 1, j, k] + old[i + 1, j, k] + across - 6 * old[i, j, k])

    compare(device, body, np.s_[1:40, 1:50, 1:70], 13, *buffers(41, 51, 71), 0.1)


def test_a_negative_index_wraps_like_a_remainder(device):
    def body(i, j, new, old):
        n, m = old.shape
        new[i, j] = 0.25 * (old[i - 1, j] + old[(i + 1) % n, j] + old[i, j - 1] + old[i, (j + 1) % m])

    compare(device, body, np.s_[0:70, 0:130], 19, *buffers(70, 130))


def test_complex_cells_and_a_shifted_store(device):
    def body(i, new, old):
        new[i + 1] = old[i + 1] + 0.1j * (old[i] - old[i + 2])

    new, old = (x * (1 + 1j) for x in buffers(5000))
    want = plain_loop(nd.kernel(body)[4998], 21, new.copy(), old.copy())[1]
    got = nd.kernel(body)[4998].on(device).iterate(21, *(nd.asarray(x, device=device) for x in (new, old)))[1]
    np.testing.assert_allclose(nd.to_numpy(got), want, rtol=1e-12)


def test_edge_tests_clamps_and_leapfrog(device):
    def edges(i, j, new, old):
        m = old.shape[1]
        new[i, j] = 0.5 * (old[i - 1, j] + old[i, j + 1]) if i > 0 and j < m - 1 else old[i, j]

    def clamped(i, j, new, old):
        new[i, j] = 0.5 * (old[max(i - 2, 0), j] + old[i, min(j + 1, old.shape[1] - 1)])

    def leapfrog(i, j, new, old):
        new[i, j] = 0.5 * new[i, j] + 0.25 * (old[i - 1, j] + old[i, j + 1])

    for body, space in (
        (edges, np.s_[0:80, 0:90]),
        (clamped, np.s_[0:80, 0:90]),
        (leapfrog, np.s_[1:80, 0:89]),
    ):
        compare(device, body, space, 21, *buffers(80, 90), fuses=device.kind == "cpu" or None)


def test_other_kernels_run_step_by_step_and_say_why(device):
    def body(i, new, old, source):
        new[i] = old[source[i]] + 1

    source = np.random.default_rng(0).permutation(500)
    plan = compare(device, body, np.s_[0:500,], 131, *buffers(500), source, fuses=False)
    assert "line" in plan.not_fused


def test_one_buffer_given_twice_is_not_fused(device):
    def body(i, new, old):
        new[i] = old[i] + 1

    x = nd.zeros(300, device=device)
    assert "overlap" in nd.kernel(body)[300].on(device).explain(x, x).not_fused
    nd.kernel(body)[300].on(device).iterate(9, x, x)
    assert_same(x, np.full(300, 9.0))


@pytest.mark.parametrize("reach", [0, 40])
def test_an_error_in_a_late_step_is_raised(device, reach):
    def body(i, new, old):
        assert old[i] < 70, "too hot"
        new[i] = old[i + reach] + 1

    new, old = (nd.zeros(3000, device=device) for _ in "ab")
    with pytest.raises(AssertionError, match="too hot"):
        nd.kernel(body)[2950].on(device).iterate(100, new, old)
        nd.synchronize()


def test_a_plan_is_reused_only_for_the_same_call_and_keeps_no_array(device):
    def body(i, new, old, gain):
        new[i] = gain * old[i]

    launch = nd.kernel(body)[3000].on(device)
    new, old = nd.zeros(3000, device=device), nd.full(3000, 1.0, device=device)
    for gain in (2.0, 2.0, 0.5, 2.0):
        launch.iterate(6, new, old, gain)
    assert_same(old, np.full(3000, 2.0**12))
    reference = weakref.ref(old)
    del old
    gc.collect()
    assert reference() is None


def test_a_plan_depends_on_what_only_the_swapped_step_reads(device):
    def body(i, new, old):
        new[0][i] = old[0][i] + old[1]

    launch = nd.kernel(body)[100].on(device)
    first, second = (nd.zeros(100, device=device) for _ in "ab")
    for gain in (1.0, 10.0):
        launch.iterate(4, (first, gain), (second, 0.0))
    assert_same(second, np.full(100, 22.0))


def test_buffers_whose_cells_start_at_different_places(device):
    def body(i, new, old):
        start = len(new) - 3000
        new[i + start] = old[i + start] + 1

    kernel, arrays = nd.kernel(body), (np.zeros(3050), np.arange(3100.0))
    got = kernel[2900].iterate(20, *(nd.asarray(x, device=device, copy=True) for x in arrays))
    assert_same(got[1], plain_loop(kernel[2900], 20, *arrays)[1])


def test_a_private_array_is_not_read_ahead_as_a_coefficient(device):
    def body(i, new, old):
        sides = nd.private_array(2)
        sides[0], sides[1] = old[i - 1], old[i + 1]
        new[i] = old[i] + sides[i % 2]

    compare(device, body, (slice(1, 299),), 3, small_integers(300), small_integers(300, seed=1))
