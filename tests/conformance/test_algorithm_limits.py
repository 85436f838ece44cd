"""The algorithms under a device's limits, and past 2**32 elements."""

import dataclasses

import numpy as np
import pytest

import ndrange as nd
from ndrange.algorithms import plans, tuning
from ndrange.planning.groups import GroupTooLarge
from tests.conformance.algorithm_inputs import affine_maps, assert_same, compose, numbers, serial_scan

N = 9001


def check_the_engines(device, n=N):
    maps, values = affine_maps(n), numbers(n, "f4")
    pair, x = tuple(nd.asarray(a, device=device) for a in maps), nd.asarray(values, device=device)
    expected = serial_scan(compose, maps)
    assert_same(nd.inclusive_scan(pair, compose, device=device), expected)
    assert nd.reduce(pair, compose, device=device) == tuple(column[-1] for column in expected)
    assert_same(nd.copy_if(x, lambda v: v > 0, device=device), values[values > 0])


@pytest.fixture
def fresh_plans():
    plans._plans.clear()
    yield
    plans._plans.clear()


@pytest.mark.many_items
@pytest.mark.parametrize("optimise", ["0", "1"])
@pytest.mark.parametrize("size", [1, 4, 8, 16, 32, 64])
def test_every_sub_group_size(device, size, optimise, monkeypatch, fresh_plans):
    narrowed = device.restricted(sub_group_sizes=(size,))
    if narrowed.sub_group_sizes != (size,) or device.is_restricted:
        pytest.skip("the device has no such sub-groups, or is already tested unrestricted")
    monkeypatch.setenv("NDRANGE_OPT", optimise)
    monkeypatch.setattr(tuning, "SMALL_SCAN", 1 if size == 8 else tuning.SMALL_SCAN)
    check_the_engines(narrowed)


@pytest.mark.many_items
def test_a_device_that_ignores_the_size_it_was_asked_for(device, monkeypatch, fresh_plans):
    sizes = device.sub_group_sizes
    if len(sizes) < 2:
        pytest.skip("the device has one sub-group size")
    compile = device.driver.compile

    def compile_otherwise(name, program, parameters, passing, limits):
        """Successive kernels of one scan get different sizes, and never the one asked for."""
        size = sizes[-1] if name.endswith("total_chunks") else sizes[1]
        return compile(
            name, program, parameters, passing, dataclasses.replace(limits, sub_group_sizes=(size,))
        )

    monkeypatch.setattr(device.driver, "compile", compile_otherwise)
    # A limit of its own keeps these binaries from other tests.
    stubborn = device.restricted(sub_group_sizes=sizes[:1], compute_units=1, max_work_group_size=254)
    found = nd.kernel(lambda i: nd.subgroup.size())[nd.Groups(1)].on(stubborn)()
    assert found[0] == sizes[1]
    check_the_engines(stubborn)


@pytest.mark.parametrize("lowered", ["total_chunks", "scan_chunks"])
def test_scan_kernels_with_different_group_limits(device, lowered, monkeypatch, fresh_plans):
    if device.kind != "gpu":
        pytest.skip("a CPU scans with groups of one")
    prepare, sizes = nd.Launch.prepare, {}

    def prepare_with_a_limit(launch, args, kwargs):
        name = launch.function.__name__
        if name == lowered and launch.space.size[0] > 4:
            raise GroupTooLarge
        prepared = prepare(launch, args, kwargs)
        sizes[name] = prepared[1].group_shape
        return prepared

    monkeypatch.setattr(nd.Launch, "prepare", prepare_with_a_limit)
    monkeypatch.setattr(device.driver, "forward_progress", False)
    check_the_engines(device)
    assert sizes["total_chunks"] != sizes["scan_chunks"]


@pytest.mark.many_items
@pytest.mark.parametrize(
    "limits", [{"kernel_max_group_size": 24, "max_group_counts": 2}, {"local_mem_size": 600}]
)
def test_tight_limits(device, limits):
    check_the_engines(device.restricted(**limits))


def test_float32_work_needs_no_float64(device):
    if not device.name.startswith("opencl"):
        pytest.skip("only OpenCL devices lack float64")
    values = numbers(1000, "f4")
    x = nd.asarray(values, device=device.restricted(has_float64=False))
    assert (nd.sum(x), nd.argmin(x)) == (values.sum(), values.argmin())
    assert_same(nd.exclusive_scan(x, init=0.5)[1:], values.cumsum()[:-1] + 0.5)


def test_whole_tiles_and_their_ragged_end(device, monkeypatch, fresh_plans):
    """Large inputs take bigger tiles. This brings those within a simulator's reach."""
    monkeypatch.setattr(tuning, "SMALL_SCAN", 1)
    check_the_engines(device)


@pytest.mark.many_items
def test_scratch_is_under_a_hundredth_of_a_large_input(device, monkeypatch, fresh_plans):
    if device.is_restricted or device.kind != "gpu":
        pytest.skip("it counts what a whole GPU allocates")
    x, sizes, allocate = nd.zeros(1 << 22, np.int32, device=device), [], device.driver.allocate
    nd.sum(x[:1])  # the driver's own buffers
    monkeypatch.setattr(device.driver, "allocate", lambda nbytes: sizes.append(nbytes) or allocate(nbytes))
    nd.sum(x)
    nd.inclusive_scan(x, out=x)
    assert 0 < sum(sizes) < x.nbytes / 100


@nd.kernel
def remainder(i):
    return np.uint32(i % 1000)


@nd.kernel
def is_wrong(i, sums):
    r = i % 1000
    return sums[i] != np.uint32(i // 1000 * 499_500 + r * (r - 1) // 2)


@pytest.mark.large
@pytest.mark.parametrize("forward_progress", [False, True])
def test_cubs_scan_of_more_than_2_to_the_32_items(device, forward_progress, monkeypatch, fresh_plans):
    if device.memory_size < 24 << 30:
        pytest.skip("needs 24 GiB")
    monkeypatch.setattr(
        device.driver, "forward_progress", forward_progress and device.driver.forward_progress
    )
    n = 2**32 + 2_000_000
    x = remainder[n].on(device)()
    assert nd.sum(x) == n // 1000 * 499_500 + sum(range(n % 1000))
    x[n - 5] = 1000
    assert nd.argmax(x) == n - 5
    x[n - 5] = (n - 5) % 1000
    assert len(nd.copy_if(x, lambda v: v == 999)) == n // 1000
    nd.exclusive_scan(x, out=x)
    assert not nd.any(is_wrong[n].lazy(x))


@pytest.mark.large
def test_order_and_bits_hold_over_a_hundred_million_items(device):
    n = 10**8
    scales = nd.kernel(lambda i: nd.random.bits(1, i, dtype=np.uint32) | 1)[n].on(device)()
    offsets = remainder[n].on(device)()
    a, b = nd.inclusive_scan((scales, offsets), compose)

    @nd.kernel
    def breaks_the_recurrence(i):
        expected = compose((a[i - 1], b[i - 1]), (scales[i], offsets[i])) if i else (scales[0], offsets[0])
        return (a[i], b[i]) != expected

    assert not nd.any(breaks_the_recurrence[n].lazy())
    noise = nd.kernel(lambda i: nd.random.normal(2, i, dtype=np.float32))[n].on(device)()
    first = nd.inclusive_scan(noise)
    for _ in range(5):
        assert nd.all(nd.map(lambda p, q: p == q, first, nd.inclusive_scan(noise)))


@pytest.mark.parametrize("dtype", ["i2", "f4", "c16"])
def test_scans_whose_results_bypass_the_cache(device, dtype, monkeypatch, fresh_plans):
    monkeypatch.setattr(tuning, "STREAMING_BYTES", 0)
    values = numbers(1003, dtype)
    x = nd.asarray(values, device=device, copy=True)
    assert_same(nd.inclusive_scan(x), values.cumsum(dtype=dtype))
    assert_same(nd.inclusive_scan(x, out=x), values.cumsum(dtype=dtype))
