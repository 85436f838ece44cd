"""Identical launches settle into a cached path; its guards must notice every change."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import Placement, View, assert_same, blank, on_device, python_loop, small_integers

N = 67
ROUNDS_TO_SETTLE = 4
THIS_MODULE = sys.modules[__name__]
OFFSET = 1.0


def adjust(x, extra=0.0):
    return x + OFFSET + extra


def update(i, out, x, scale):
    out[i] = x[i] * scale
    out[i] += adjust(x[i]) + len(x)


@dataclass
class Parameters:
    x: Any
    factors: list


def arguments(dtype="f8", length=N, scale=2.0):
    return blank(length, "f8"), small_integers(length, dtype), scale


@pytest.fixture(params=["subscripted each time", "launch kept"])
def launcher(request, device):
    """Makes a function that launches a new kernel over N items, in one of the two ways users do."""

    def make(body):
        kernel = nd.kernel(body)
        if request.param == "launch kept":
            return kernel[N].on(device)
        return lambda *args: kernel[N](*args)

    return make


def compare(device, launch, body, args, rounds=1):
    copies, place = Placement(np.array), on_device(device)
    reference, placed = copies(args), place(args)
    for _ in range(rounds):
        python_loop(body, N, *reference)
        launch(*placed)
    nd.synchronize()
    for (_, got), (_, want) in zip(place.pairs(), copies.pairs(), strict=True):
        assert_same(got, want)


def aliased():
    x = small_integers(N)
    return x, x, 2.0


def aliased_through_views():
    x = small_integers(N + 4)
    return View(x, np.s_[:N]), View(x, np.s_[: N + 2]), 2.0


CHANGES = {
    "scalar value": lambda: arguments(scale=-3.5),
    "scalar type": lambda: arguments(scale=3),
    "numpy scalar": lambda: arguments(scale=np.float32(0.5)),
    "dtype of the same size": lambda: arguments("i8"),
    "dtype": lambda: arguments("f4"),
    "shape": lambda: arguments(length=N + 9),
    "stride": lambda: (blank(N, "f8"), View(small_integers(2 * N), np.s_[::2]), 2.0),
    "direction": lambda: (View(blank(N, "f8"), np.s_[::-1]), small_integers(N), 2.0),
    "alignment": lambda: (View(blank(N + 1, "f8"), np.s_[1:]), View(small_integers(N + 3), np.s_[3:]), 2.0),
    "aliasing": aliased,
    "aliasing through views": aliased_through_views,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_argument(device, launcher, change):
    launch = launcher(update)
    compare(device, launch, update, arguments(), ROUNDS_TO_SETTLE)
    compare(device, launch, update, CHANGES[change]())
    compare(device, launch, update, CHANGES[change](), ROUNDS_TO_SETTLE)
    compare(device, launch, update, arguments())


def test_a_weak_scalar_that_becomes_strong(device, launcher):
    def body(i, out, x, scale):
        out[i] = x[i] * scale

    launch = launcher(body)
    compare(device, launch, body, arguments("f4", scale=0.1), ROUNDS_TO_SETTLE)
    compare(device, launch, body, arguments("f4", scale=np.float64(0.1)))


def test_an_integer_that_outgrows_32_bits(device, launcher):
    def body(i, out, start):
        out[i] = start + i

    launch = launcher(body)
    for start in [5, 2**31 - 3, -(2**62), True]:
        compare(device, launch, body, (blank(N), start), ROUNDS_TO_SETTLE)


def test_an_array_or_offset_that_no_longer_fits(device, launcher):
    def body(i, out, x, shift):
        out[i] = x[i + shift]

    launch = launcher(body)
    for length, shift in [(N - 1, 0), (N, 1)]:
        compare(device, launch, body, arguments(scale=0), ROUNDS_TO_SETTLE)
        with pytest.raises(IndexError):
            launch(*on_device(device)((blank(N, "f8"), small_integers(length), shift)))
            nd.synchronize()
    compare(device, launch, body, arguments(scale=0), ROUNDS_TO_SETTLE)
    compare(device, launch, body, arguments(scale=-5))


def test_a_stride_that_makes_items_share_an_element(device, launcher):
    def body(i, counts, step):
        counts[i * step] += 1

    launch = launcher(body)
    compare(device, launch, body, (blank(N), 1), ROUNDS_TO_SETTLE)
    compare(device, launch, body, (blank(N), 0))


def test_a_wrong_argument_count(device, launcher):
    launch = launcher(update)
    compare(device, launch, update, arguments(), ROUNDS_TO_SETTLE)
    placed = on_device(device)(arguments())
    for wrong in [placed[:2], (*placed, 1.0), (*placed[:2], object())]:
        with pytest.raises(TypeError):
            launch(*wrong)


def test_an_array_that_becomes_read_only(device, launcher):
    out, x, scale = on_device(device)(arguments())
    if not isinstance(out, np.ndarray):
        pytest.skip("only NumPy arrays have the flag")
    launch = launcher(update)
    for _ in range(ROUNDS_TO_SETTLE):
        launch(out, x, scale)
    before = out.copy()
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        launch(out, x, 5.0)
    assert_same(out, before)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (THIS_MODULE, "OFFSET", 5.0),
        (THIS_MODULE, "adjust", lambda x: -x),
        (THIS_MODULE, "len", lambda x: 1000),
        (adjust, "__defaults__", (8.0,)),
        (adjust, "__code__", (lambda x, extra: x * 3).__code__),
    ],
    ids=["global", "helper", "shadowed builtin", "helper's default", "helper reloaded in place"],
)
def test_a_change_outside_the_arguments(device, launcher, monkeypatch, owner, name, value):
    launch = launcher(update)
    compare(device, launch, update, arguments(), ROUNDS_TO_SETTLE)
    monkeypatch.setattr(owner, name, value, raising=False)
    compare(device, launch, update, arguments())


def test_a_changed_closure_variable_or_table(device, launcher):
    def body(i, out):
        out[i] = table[i % 4] + shift

    table, shift, launch = np.arange(4), 1, launcher(body)
    compare(device, launch, body, (blank(N),), ROUNDS_TO_SETTLE)
    shift = 2
    compare(device, launch, body, (blank(N),), ROUNDS_TO_SETTLE)
    table[1] = 50
    compare(device, launch, body, (blank(N),))


def test_a_structure_changed_in_place(device, launcher):
    def body(i, out, parameters):
        out[i] = parameters.x[i] * sum(parameters.factors)

    launch, out = launcher(body), nd.zeros(N, dtype="f8", device=device)
    parameters = Parameters(nd.full(N, 1.0, dtype="f8", device=device), [1.0, 2.0])

    def settle_on(expected):
        for _ in range(ROUNDS_TO_SETTLE):
            launch(out, parameters)
            assert_same(out, [expected] * N)

    settle_on(3)
    parameters.factors[0] = 5.0
    settle_on(7)
    parameters.factors.append(1.0)
    settle_on(8)
    parameters.x = nd.full(N, 2.0, dtype="f8", device=device)
    settle_on(16)


def test_a_changed_space(device):
    @nd.kernel
    def count(i, visits):
        visits[i] += 1

    visits, want = nd.zeros(N, dtype="i8", device=device), np.zeros(N, "i8")
    for space in [slice(0, 40), slice(0, 41), slice(1, 41), slice(1, 41, 2), slice(0, 0), slice(0, 40)]:
        for _ in range(ROUNDS_TO_SETTLE):
            count[space](visits)
            want[space] += 1
    assert_same(visits, want)


def test_queued_launches_each_see_their_own_arguments(device, launcher):
    def body(i, out, row, value):
        out[row, i] = value

    launch, out = launcher(body), nd.zeros((100, N), dtype="f8", device=device)
    for row in range(100):
        launch(out, row, row / 2)
    assert_same(out, [[row / 2] * N for row in range(100)])


def test_each_launch_returns_a_new_array(device, launcher):
    def body(i, x, shift):
        return x[i] + shift

    launch, x = launcher(body), nd.arange(N, dtype="i8", device=device)
    results = [launch(x, shift) for shift in range(8)]
    for shift, result in enumerate(results):
        assert_same(result, np.arange(N) + shift)


@pytest.mark.parametrize("integer", [int, np.int8])
def test_a_step_counter_as_a_subscript_stays_checked(device, integer):
    def body(i, history, step):
        history[step, i] += step + 1

    launch, history = nd.kernel(body)[5].on(device), nd.zeros((40, 5), np.int64, device=device)
    for step in (*range(40), *range(-1, -41, -1)):
        launch(history, integer(step))
    for step in (40, -41):
        with pytest.raises(IndexError):
            launch(history, integer(step))
            nd.synchronize()
    assert_same(history, np.repeat(2 * np.arange(40) - 38, 5).reshape(40, 5))


def test_a_moving_offset_in_an_update_that_cannot_be_atomic(device):
    def body(i, z, step):
        z[i + step] *= 1j

    launch, z, want = nd.kernel(body)[5].on(device), nd.full(16, 1, "c8", device=device), np.ones(16, "c8")
    for step in range(8):
        launch(z, step)
        want[step : step + 5] *= 1j
    assert_same(z, want)
