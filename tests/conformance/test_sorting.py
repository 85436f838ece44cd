"""`sort`, `argsort` and `sort_by_key`, against NumPy's stable sort, bit for bit."""

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import DTYPES

RADIX = 16_411  # past the sizes that merging sorts, and no multiple of a tile
RECORD = np.dtype([("id", "i2"), ("position", "f4", 3), ("alive", "?")])


def awkward(n, dtype, seed=0):
    """Any bit patterns, with many repeats and each special value."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(n) < 0.5
    if dtype.kind == "c":
        parts = rng.choice([np.nan, -np.nan, np.inf, -1.5, -0.0, 0.0, 2.0], 2 * n)
        return parts.astype(f"f{dtype.itemsize // 2}").view(dtype)
    keys = np.frombuffer(rng.bytes(n * dtype.itemsize), dtype)
    if dtype.kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny]
    else:
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
    return np.where(rng.random(n) < 0.3, rng.choice(np.array(special, dtype), n), keys)


def assert_bits(actual, expected):
    actual = nd.to_numpy(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def check(device, host, axis=-1, functions=("sort", "argsort")):
    x = nd.asarray(host, device=device, copy=True)
    order = np.argsort(host, axis, stable=True)
    if "sort" in functions:
        assert_bits(nd.sort(x, axis, device=device), np.take_along_axis(host, order, axis))
    if "argsort" in functions:
        assert_bits(nd.argsort(x, axis, device=device), order)
    assert_bits(x, host)


def every_variant(device):
    """Each radix kernel takes an OpenCL compiler a second or more, so those get a sample."""
    return not device.name.startswith("opencl") and not device.is_restricted


@pytest.mark.parametrize("sizes", [(1, 166, 5139), (RADIX, 300_001)], ids=["few", "many"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_sorts_as_numpy_does(device, dtype, sizes):
    if every_variant(device):
        for n in sizes:
            check(device, awkward(n, dtype))
    elif 166 in sizes and dtype in ("bool", "int8", "float16", "uint64", "float64", "complex64"):
        check(device, awkward(166, dtype), functions=["argsort"])
    else:
        pytest.skip("too slow here")


@pytest.mark.many_items
def test_radix_sort_keeps_the_bits_and_order_of_zeros_and_nans(device):
    host = awkward(RADIX, "float32")
    keys, positions = nd.sort_by_key(
        nd.asarray(host, device=device), np.arange(RADIX).tolist(), device=device
    )
    order = np.argsort(host, stable=True)
    assert_bits(keys, host[order])
    assert_bits(positions, order)


@pytest.mark.many_items
def test_sizes_around_the_tiles(device):
    for n in (0, 1, 2, 17, 2048, 2049, 16384, 16385, 18432, 23040, 23041, 50716):
        check(device, awkward(n, "int8", n), functions=["argsort"])


@pytest.mark.many_items
@pytest.mark.parametrize("kind", ["sorted", "reversed", "constant", "two values", "high bits", "skewed"])
def test_keys_of_any_distribution(device, kind):
    if not every_variant(device):
        pytest.skip("too slow here")
    n = 2**21 + 3  # enough for constant digits to be skipped
    rng, ramp = np.random.default_rng(1), np.arange(n, dtype=np.int32)
    host = {
        "sorted": lambda: ramp - 1000,
        "reversed": lambda: ramp[::-1].copy(),
        "constant": lambda: np.full(n, -7, np.int32),
        "two values": lambda: rng.choice(np.array([256, 512], np.int32), n),
        "high bits": lambda: ramp << 24,
        "skewed": lambda: rng.zipf(1.5, n).astype(np.int32),
    }[kind]()
    check(device, host)


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_wide_keys_that_differ_only_in_their_low_bits(threads):
    rng, n = np.random.default_rng(2), 400_003
    host = rng.choice(rng.integers(-(2**62), 2**62, 500), n) + rng.integers(0, 1000, n)
    check(nd.device("cpu").restricted(compute_units=threads), host)


@pytest.mark.parametrize("share", [0.5, 0.99, 1.0])
def test_mostly_nans_on_the_cpu(share):
    rng, n = np.random.default_rng(3), 300_001
    check(nd.device("cpu"), np.where(rng.random(n) < share, -np.nan, rng.standard_normal(n)))


@pytest.mark.many_items
@pytest.mark.parametrize(
    "limits",
    [
        {"kernel_max_group_size": 100},
        {"local_mem_size": 0},
        {"max_work_group_size": 1},
        {"sub_group_sizes": 4},
    ],
    ids=str,
)
def test_under_tight_limits(device, limits):
    if device.is_restricted:
        pytest.skip("the unrestricted device covers it")
    check(device.restricted(**limits), awkward(RADIX, "int8"), functions=["argsort"])


def test_values_may_be_tuples_of_records_and_rows(device):
    rng, n = np.random.default_rng(4), 166
    keys, records = awkward(n, "int8"), np.zeros(n, RECORD)
    records["id"], records["position"], records["alive"] = np.arange(n), rng.random((n, 3)), keys > 0
    hosts = records, rng.random((n, 2, 3)).astype("f4"), awkward(n, "complex64")
    a, b, c = (nd.asarray(host, device=device) for host in hosts)
    _, (a, (b, c)) = nd.sort_by_key(nd.asarray(keys, device=device), (a, (b, c)), device=device)
    for actual, host in zip((a, b, c), hosts):
        assert_bits(actual, host[np.argsort(keys, stable=True)])


def test_values_of_several_widths_travel_with_their_keys(device):
    keys, hosts = (
        awkward(RADIX, "uint8"),
        [awkward(RADIX, dtype, 5) for dtype in ("bool", "float16", "int64")],
    )
    values = tuple(nd.asarray(host, device=device) for host in hosts)
    _, moved = nd.sort_by_key(nd.asarray(keys, device=device), values, device=device)
    for actual, host in zip(moved, hosts, strict=True):
        assert_bits(actual, host[np.argsort(keys, stable=True)])


def test_tuples_and_records_sort_by_each_member_in_turn(device):
    first, second = awkward(166, "int8") % 3, awkward(166, "int8", 6)
    order = np.lexsort((second, first))
    pair = tuple(nd.asarray(host, device=device) for host in (first, second))
    assert_bits(nd.argsort(pair, device=device), order)
    assert_bits(nd.sort(pair, device=device)[1], second[order])
    records = np.asarray(np.rec.fromarrays([first, second])).view([("a", "i1"), ("b", "i1")])
    assert_bits(nd.sort(nd.asarray(records, device=device), device=device), records[order])


@pytest.mark.many_items
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((7, 33), -1), ((5, 4, 3), 0), ((6, 5), None), ((3, 0), 0), ((240, 300), 1), ((5500, 3), 0)],
)
def test_several_axes(device, shape, axis):
    host = awkward(np.prod(shape), "float32" if every_variant(device) else "int8").reshape(shape)
    check(device, host, axis, functions=["argsort", "sort" * every_variant(device)])


def test_many_rows_on_the_cpu():
    for shape in ((900, 301), (3, 140_001)):
        check(nd.device("cpu"), awkward(np.prod(shape), "float32").reshape(shape))


@pytest.mark.parametrize("cut", [slice(None, None, -1), slice(1, None, 3)])
def test_strided_input(device, cut):
    for n in (166, 900_000)[: 1 + every_variant(device)]:
        host = awkward(n, "float32")
        order = np.argsort(host[cut], stable=True)
        assert_bits(nd.sort(nd.asarray(host, device=device)[cut], device=device), host[cut][order])


def test_lazy_input(device):
    @nd.kernel
    def scrambled(i, j):
        return np.int8((i * 7 + j * j) % 11)

    expected = np.fromfunction(scrambled.python_function, (3, 20), dtype=int)
    assert_bits(nd.sort(scrambled[3, 20].lazy(), device=device), np.sort(expected))
    row = nd.asarray(expected[1], device=device)
    assert_bits(nd.argsort(nd.map(lambda v: -v, row), device=device), np.argsort(-expected[1], stable=True))


def test_empty_input(device):
    keys, (values,) = nd.sort_by_key(
        nd.empty(0, "f4", device=device), (nd.empty((0, 2), "i1", device=device),)
    )
    assert_bits(keys, np.empty(0, "f4"))
    assert_bits(values, np.empty((0, 2), "i1"))


def test_bad_input_is_refused(device):
    x = nd.empty(6, "i4", device=device)
    with pytest.raises(ValueError, match=r"6 keys, but values of shape \(5,\)"):
        nd.sort_by_key(x, (x, x[1:]))
    with pytest.raises(ValueError, match="one axis"):
        nd.sort_by_key(x.reshape(2, 3), x.reshape(2, 3))
    with pytest.raises(ValueError, match="one shape"):
        nd.sort((x, x[1:]))
    with pytest.raises(np.exceptions.AxisError):
        nd.sort(x, axis=1)
    with pytest.raises(TypeError, match="array field"):
        nd.sort(nd.empty(3, RECORD, device=device))
    with pytest.raises(TypeError, match="not supported"):
        nd.sort(np.array(["b", "a"]))
    with pytest.raises(TypeError, match="MaskedArray"):
        nd.sort(np.ma.array([2, 1], mask=[0, 1]))
    if not device.driver.on_host:
        with pytest.raises(nd.LaunchError, match="`values` is on cpu"):
            nd.sort_by_key(x, np.arange(6))


@nd.kernel
def count_faults(checker, keys, order, checkers):
    faults = 0
    for i in range(checker + 1, len(order), checkers):
        if (keys[order[i - 1]], order[i - 1]) >= (keys[order[i]], order[i]):
            faults += 1
    return faults


@pytest.mark.large
def test_more_than_2_to_the_32_keys(device):
    n = 2**32 + 2_000_001
    if device.memory_size < 12 * n:
        pytest.skip("needs 48 GiB")
    keys = nd.kernel(lambda i: np.uint8(i % 251))[n].on(device)()
    order = nd.argsort(keys, device=device)
    assert len(order) == n
    assert not nd.to_numpy(count_faults[2**20].on(device)(keys, order, 2**20)).any()
    del order
    keys = nd.sort(keys, device=device)
    counts, _ = nd.histogram(keys, 2, (0, 1000), device=device)
    assert nd.to_numpy(counts).tolist() == [n, 0]
    starts = nd.searchsorted(keys, [0, 250, 251], device=device)
    assert nd.to_numpy(starts).tolist() == [0, n - n // 251, n]


def test_foreign_arrays_on_a_side_stream(device):
    if not device.name.startswith("cuda"):
        pytest.skip("needs CUDA")
    cp = pytest.importorskip("cupy")
    host = awkward(300_001, "int8")
    with cp.cuda.Stream(non_blocking=True):
        x = cp.asarray(host)
        order = nd.argsort(x, device=device)
        x.data.memset_async(0, x.nbytes)  # it must wait for the sort
    assert_bits(order, np.argsort(host, stable=True))
