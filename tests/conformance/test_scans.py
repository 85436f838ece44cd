import operator

import numpy as np
import pytest

import ndrange as nd
from tests.conformance.algorithm_inputs import (
    ONEDPL_SIZES,
    affine_maps,
    assert_same,
    compose,
    numbers,
    serial_scan,
    several_chunks,
    views,
)


@pytest.mark.many_items
def test_operands_stay_in_order_at_onedpls_sizes(device):
    maps = affine_maps(max(ONEDPL_SIZES))
    on_device, expected = [nd.asarray(a, device=device) for a in maps], serial_scan(compose, maps)
    for n in ONEDPL_SIZES:
        result = nd.inclusive_scan(tuple(a[:n] for a in on_device), compose)
        assert_same(result, tuple(a[:n] for a in expected))


@pytest.mark.parametrize("n", [1500, pytest.param(140_001, marks=pytest.mark.many_items)])
def test_exclusive_scan_starts_from_init(device, n):
    maps = affine_maps(n)
    expected = serial_scan(compose, maps, initial=(np.uint32(3), np.uint32(4)))
    result = nd.exclusive_scan(tuple(nd.asarray(a, device=device) for a in maps), compose, (3, 4))
    assert_same(result, tuple(a[:-1] for a in expected))


@pytest.mark.parametrize("dtype", ["i1", "f2", "c8"])
def test_the_element_type_is_kept(device, dtype):
    x = numbers(3001, dtype)
    assert_same(nd.inclusive_scan(nd.asarray(x, device=device), init=2), np.cumsum(x, dtype=dtype) + 2)


def test_exclusive_scan_of_twos_in_place(device):
    x = nd.full(several_chunks(device), 2, np.int32, device=device)
    for _ in range(3):  # later calls reuse the scratch
        x[...] = 2
        assert nd.exclusive_scan(x, out=x) is x
        assert_same(x, 2 * np.arange(len(x), dtype=np.int32))


def test_an_out_that_overlaps_the_input_gets_numpys_result(device):
    host = numbers(several_chunks(device) + 1, "i4")
    expected = np.cumsum(host[:-1], dtype=np.int32)
    x = nd.asarray(host, device=device, copy=True)
    assert_same(nd.inclusive_scan(x[:-1], out=x[1:]), expected)
    x = nd.asarray(host, device=device, copy=True)
    backwards = nd.kernel(lambda i: x[999 - i])[1000].lazy()
    assert_same(nd.inclusive_scan(backwards, out=x[:1000]), np.cumsum(host[999::-1], dtype=np.int32))


def test_views_are_scanned_in_c_order(device):
    host = numbers(35 * 41, "i4").reshape(35, 41)
    for view in views(2):
        assert_same(
            nd.inclusive_scan(view(nd.asarray(host, device=device))), np.cumsum(view(host), dtype="i4")
        )


def test_out_may_have_the_inputs_shape_and_any_strides(device):
    host, out = numbers(35 * 41, "i4").reshape(35, 41), nd.zeros((41, 35), np.int32, device=device)
    nd.inclusive_scan(nd.asarray(host, device=device), out=out.T)
    assert_same(out.T, np.cumsum(host, dtype="i4").reshape(35, 41))


def test_nan_spreads_only_forwards(device):
    x = numbers(1000, "f4")
    x[600] = np.nan
    assert_same(nd.inclusive_scan(nd.asarray(x, device=device), np.maximum), np.maximum.accumulate(x))


@pytest.mark.many_items
def test_float_scans_repeat_at_any_thread_count_and_alignment(device):
    x = np.random.default_rng(1).normal(size=300_001).astype(np.float32)
    padded = nd.asarray(np.concatenate([x[:1], x]), device=device)
    first = nd.to_numpy(nd.inclusive_scan(nd.asarray(x, device=device)))
    np.testing.assert_allclose(first, np.cumsum(x, dtype=np.float64), atol=2e-2)
    for where in (device, device, device.restricted(compute_units=1)):
        assert_same(nd.inclusive_scan(padded[1:], device=where), first)


def test_scan_by_key(device):
    n = several_chunks(device)
    keys, (scales, offsets) = np.cumsum(numbers(n, "u1") == 0) % 3, affine_maps(n)
    keys[100 : n - 300] = 7

    def restart(a, b):
        return b if a[0] != b[0] else (b[0], *compose(a[1:], b[1:]))

    k, a, b = (nd.asarray(array, device=device) for array in (keys, scales, offsets))
    assert_same(nd.scan_by_key(k, (a, b), compose), serial_scan(restart, (keys, scales, offsets))[1:])


def test_op_sees_only_real_elements_and_its_errors_are_raised(device):
    def checked_min(a, b):
        assert a > 0 and b > 0, "not positive"
        return min(a, b)

    host = numbers(several_chunks(device), "u2") + 1
    x = nd.asarray(host, device=device, copy=True)
    assert_same(nd.inclusive_scan(x, checked_min), np.minimum.accumulate(host))
    x[-700] = 0
    with pytest.raises(AssertionError, match="not positive"):
        nd.to_numpy(nd.inclusive_scan(x, checked_min))


def test_bad_input_is_refused(device):
    x = nd.zeros(6, np.int32, device=device)

    @nd.kernel
    def stores(i, x):
        x[i] = 1
        return i

    for error, words, call in [
        (ValueError, "shape", lambda: nd.inclusive_scan(x, out=x[1:])),
        (ValueError, "one shape", lambda: nd.scan_by_key(x, x[1:])),
        (ValueError, "does not fit", lambda: nd.exclusive_scan(x, init=0.5)),
        (OverflowError, "int32", lambda: nd.exclusive_scan(x, init=2**40)),
        (TypeError, "bools cannot be added", lambda: nd.inclusive_scan(nd.map(bool, x))),
        (TypeError, "must be a function", lambda: nd.copy_if(x, x)),
        (TypeError, "records", lambda: nd.unique(nd.zeros(3, [("a", "f4")], device=device))),
        (TypeError, "needs `init`", lambda: nd.exclusive_scan(x, init=None)),
        (TypeError, "tuples of 2", lambda: nd.inclusive_scan((x, x), out=x)),
        (nd.CompileError, "only reductions", lambda: nd.inclusive_scan(stores[6].lazy(x))),
        (nd.CompileError, "gives floats", lambda: nd.inclusive_scan(x, operator.truediv)),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert not nd.to_numpy(x).any()


@pytest.mark.parametrize("n", [1000, 6400])
def test_nothing_is_written_past_the_end(device, n):
    whole = nd.full(n + 2000, 1, np.int32, device=device)
    nd.exclusive_scan(whole[:n], out=whole[:n])
    assert_same(whole[n:], np.ones(2000, np.int32))


@pytest.mark.parametrize("n", [0, 5])
def test_a_plan_for_one_element_type_does_not_serve_another(device, n):
    x = nd.arange(n, device=device)
    for dtype, init in ((np.uint8, 0), (np.int32, -1), (np.int64, 1)):
        expected = np.cumsum([init, *range(n)], dtype=dtype)[:-1]
        assert_same(nd.exclusive_scan(nd.map(dtype, x), init=init), expected)


@pytest.mark.parametrize("narrow, wide", [("i1", "i8"), ("?", "i4"), ("f2", "f4"), ("i4", "f4")])
def test_sums_take_the_type_of_a_wider_out(device, narrow, wide):
    host = np.full(several_chunks(device), 2**30 if narrow == "i4" else 100).astype(narrow)
    x, out = nd.asarray(host, device=device), nd.empty(len(host), wide, device=device)
    assert_same(nd.inclusive_scan(x, out=out), np.cumsum(host, dtype=wide))


def test_a_wider_out_serves_tuples_and_init(device):
    x = nd.full(4, 100, np.int8, device=device)
    out = tuple(nd.empty(4, dtype, device=device) for dtype in ("i8", "i1"))
    expected = np.arange(4) * 100
    for _ in range(2):
        nd.exclusive_scan((nd.map(abs, x), x), init=(1000, 0), out=out)
        assert_same(out, (expected + 1000, expected.astype("i1")))
