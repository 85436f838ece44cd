import functools
import math
import operator
import threading
from typing import NamedTuple

import numpy as np
import pytest

import ndrange as nd
from tests.conformance.algorithm_inputs import ONEDPL_SIZES, affine_maps, compose, numbers, views

MANY = 70_001  # several chunks on every device


def same(ours, expected):
    assert type(ours) is type(expected)
    np.testing.assert_equal(ours, expected)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "c8"])
def test_sum_has_numpys_type(device, dtype):
    x = numbers(523, dtype)
    same(nd.sum(nd.asarray(x, device=device)), x.sum())


@pytest.mark.many_items
def test_sum_and_ordered_fold_at_onedpls_sizes(device):
    maps = affine_maps(max(ONEDPL_SIZES))
    on_device = [nd.asarray(a, device=device) for a in maps]
    for n in ONEDPL_SIZES:
        same(nd.sum(on_device[1][:n]), maps[1][:n].sum())
        with np.errstate(over="ignore"):
            expected = functools.reduce(compose, zip(maps[0][:n], maps[1][:n]), (np.uint32(3), np.uint32(4)))
        same(nd.reduce(tuple(a[:n] for a in on_device), compose, (3, 4)), expected)


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
def test_extremes_follow_numpy_on_ties_nan_and_infinity(device, name):
    x = numbers(9001, "f4")
    with_nans, infinite = x.copy(), np.full_like(x, np.inf if "min" in name else -np.inf)
    with_nans[[777, 8500]] = np.nan
    for case in (x, with_nans, infinite):
        same(getattr(nd, name)(nd.asarray(case, device=device)), getattr(np, name)(case))


@pytest.mark.parametrize("dtype", ["?", "u8", "f2", "c8"])
def test_extremes_of_other_types(device, dtype):
    x = numbers(301, dtype)
    same(nd.min(nd.asarray(x, device=device)), x.min())
    same(nd.argmax(nd.asarray(x, device=device)), x.argmax())


def test_any_and_all(device):
    for x in ([0, 0, 0], [0, np.nan, 0], [1, 2, -3], []):
        x = np.array(x, np.float32)
        same(nd.any(nd.asarray(x, device=device)), x.any())
        same(nd.all(nd.asarray(x, device=device)), x.all())


def test_views_are_read_in_c_order(device):
    host = numbers(12 * 10 * 9, "i4").reshape(12, 10, 9)
    for view in views(3):
        x, expected = view(nd.asarray(host, device=device)), view(host)
        same(nd.sum(x), expected.sum())
        same(nd.argmax(x), expected.argmax())


@pytest.mark.many_items
def test_long_rows_with_gaps(device):
    host = numbers(3 * 40_000, "i4").reshape(3, 40_000)
    host[2, 7] = host[1, -1] = 1000
    x = nd.asarray(host, device=device)[:, 3:-2]
    same(nd.sum(x), host[:, 3:-2].sum())
    same(nd.argmax(x), host[:, 3:-2].argmax())


def test_empty_inputs(device):
    x = nd.empty((3, 0), np.float32, device=device)
    same(nd.sum(x), np.float32(0))
    same(nd.reduce(x, operator.mul, 7), np.float32(7))
    for reduction in (nd.min, nd.max, nd.argmin, nd.argmax, lambda x: nd.reduce(x, max)):
        with pytest.raises(ValueError, match="empty"):
            reduction(x)


def test_sums_keep_infinity_and_nan(device):
    for values in ([1, np.inf, 2], [np.inf, -np.inf], [np.nan, 1], [3e38, 3e38]):
        x = np.array(values, np.float32)
        with np.errstate(all="ignore"):
            same(nd.sum(nd.asarray(x, device=device)), x.sum())


@pytest.mark.many_items
def test_float32_sums_are_as_accurate_as_numpys(device):
    rng = np.random.default_rng(0)
    for x in (np.full(1 << 21, 0.1, np.float32), rng.random(1 << 21, np.float32)):
        exact = math.fsum(x.tolist())
        error = abs(float(nd.sum(nd.asarray(x, device=device))) - exact)
        assert error <= max(abs(float(x.sum()) - exact), 2**-24 * exact)


@pytest.mark.many_items
def test_results_repeat_at_any_thread_count_and_alignment(device):
    x = np.random.default_rng(1).normal(size=300_001).astype(np.float32)
    padded = nd.asarray(np.concatenate([x[:1], x]), device=device)
    results = {
        (nd.sum(data, device=where).tobytes(), nd.reduce(data, operator.add, device=where).tobytes())
        for data in (nd.asarray(x, device=device), padded[1:])
        for where in (device, device.restricted(compute_units=1))
    }
    assert len(results) == 1


class Span(NamedTuple):
    low: float
    high: float


def test_tuples_maps_and_named_tuples(device):
    a, b = numbers(999, "f4"), numbers(999, "i2")
    x, y = (nd.asarray(array, device=device) for array in (a, b))
    same(nd.sum((x, y)), (a.sum(), b.sum()))
    same(nd.sum(nd.map(lambda p, q, s: p * q + s, x, nd.map(abs, y), 2)), (a * abs(b) + 2).sum())
    spans = nd.map(lambda v: Span(v, v), x)
    same(nd.reduce(spans, lambda p, q: Span(min(p.low, q.low), max(p.high, q.high))), (a.min(), a.max()))


def test_a_result_on_the_device_serves_as_a_scalar(device):
    x, largest = nd.asarray(np.arange(9), device=device), nd.empty((), np.int64, device=device)
    assert nd.sum(nd.map(operator.sub, nd.max(x, out=largest), x)) == 36
    assert nd.sum(largest) == 8


def test_a_changed_closure_changes_the_result_and_its_type(device):
    x = nd.asarray(np.arange(10, dtype=np.int32), device=device)
    for factor in (2, 3, np.float32(0.5), 2):
        same(nd.max(nd.map(lambda v: v * factor, x)), (np.arange(10, dtype=np.int32) * factor).max())  # noqa: B023


@nd.kernel
def visit(i, j, visits, scale=1):
    visits[i, j] += 1
    return (i * 1000 + j) * scale


@pytest.mark.parametrize("reduction", [nd.sum, lambda x: nd.reduce(x, operator.add)])
def test_each_lazy_item_runs_once_and_may_store(device, reduction):
    visits = nd.zeros((40, 61), np.int32, device=device)
    total = reduction(visit[1:39, 60:2:-3].lazy(visits, scale=2))
    expected = np.zeros((40, 61), np.int32)
    expected[1:39, 60:2:-3] = 1
    np.testing.assert_array_equal(nd.to_numpy(visits), expected)
    assert total == sum(2 * (i * 1000 + j) for i in range(1, 39) for j in range(60, 2, -3))


def test_a_lazy_launch_names_its_device(device):
    assert nd.sum(nd.kernel(lambda i: i * i)[-5:100].on(device).lazy()) == sum(i * i for i in range(-5, 100))


@pytest.mark.many_items
def test_out_stays_on_the_device(device):
    x, out = nd.asarray(numbers(MANY, "i4"), device=device), nd.zeros(3, np.int64, device=device)
    assert nd.max(x, out=(second := out[1:2])) is second
    nd.sum(x, out=out[2, ...])
    assert nd.to_numpy(out).tolist() == [0, nd.to_numpy(x).max(), nd.to_numpy(x).sum()]


def test_errors_in_user_functions_are_raised(device):
    x = nd.asarray(np.arange(-300, 300), device=device)
    with pytest.raises(ZeroDivisionError, match="item 300"):
        nd.sum(nd.map(lambda v: 10 // v, x))
    with pytest.raises(IndexError, match="item 599"):
        nd.reduce(nd.kernel(lambda i, x: x[i + 1])[600].lazy(x), max)
    assert nd.sum(x) == -300


def test_bad_input_is_refused(device):
    x = nd.zeros(5, np.float32, device=device)
    for error, words, call in [
        (ValueError, "one shape", lambda: nd.sum(nd.map(operator.mul, x, x[1:]))),
        (ValueError, "one element", lambda: nd.sum(x, out=x)),
        (TypeError, "cannot hold", lambda: nd.sum(x, out=nd.zeros(1, np.int32, device=device))),
        (TypeError, "tuples of 2", lambda: nd.reduce((x, x), compose, 0)),
        (TypeError, "only scalars", lambda: nd.sum((1, 2))),
        (TypeError, "not str", lambda: nd.sum("123")),
        (TypeError, "returns nothing", lambda: nd.sum(nd.kernel(lambda i, x: None)[5].lazy(x))),
        (nd.CompileError, "not tuples", lambda: nd.argmax((x, x))),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.many_items
def test_threads_do_not_share_scratch(device):
    arrays, found = [nd.full(MANY, k, np.int32, device=device) for k in range(4)], {}

    def work(k):
        found[k] = {int(nd.sum(arrays[k])) for _ in range(20)}

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {k: {k * MANY} for k in range(4)}


class Spread:
    """Stands for a mesh's field."""

    def __init__(self, *pieces):
        self.pieces = pieces

    def reduce_across(self, local_reduce, combine):
        return combine([local_reduce(piece) for piece in self.pieces])


def test_inputs_that_reduce_across_pieces():
    spread = Spread(np.array([1, 2], np.int8), np.array([100, 100], np.int8))
    same(nd.sum(spread), np.int64(203))
    same(nd.reduce(spread, lambda a, b: b, 5), np.int8(100))
    assert nd.reduce(Spread(), max, 5) == 5
    assert nd.sum(Spread()) == 0
    with pytest.raises(ValueError, match="empty"):
        nd.min(Spread())
    with pytest.raises(TypeError, match="spread over boxes"):
        nd.argmax(spread)


@pytest.mark.many_items
def test_shared_updates_of_a_lazy_kernel_stay_atomic(device):
    @nd.kernel
    def tally(i, j, own, by_row, by_column):
        own[i, j] += 1
        by_row[i] += 1
        by_column[j] += 1
        return 1

    arrays = [nd.zeros(shape, np.int32, device=device) for shape in ((300, 200), 300, 200)]
    assert nd.sum(tally[300, 200].lazy(*arrays)) == 60_000
    assert [set(nd.to_numpy(array).flat) for array in arrays] == [{1}, {200}, {300}]


def test_items_with_loops_of_their_own(device):
    @nd.kernel
    def collatz_steps(n):
        steps = 0
        while n > 1:
            n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
        return steps

    steps, lazy = (
        np.array([collatz_steps.python_function(n) for n in range(700)]),
        collatz_steps[700].on(device),
    )
    same(nd.argmax(lazy.lazy()), steps.argmax())
    np.testing.assert_array_equal(nd.to_numpy(nd.inclusive_scan(lazy.lazy())), steps.cumsum())
    assert nd.sum(collatz_steps[0].on(device).lazy()) == 0
