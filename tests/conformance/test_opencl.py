"""What only OpenCL devices have: a choice of sub-group size, no float64, and a pool of memory."""

import math
import operator

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import as_kernel, assert_same, blank, check, location, run, small_integers
from tests.processes import run_script


@pytest.fixture(autouse=True)
def only_opencl(device):
    if not device.name.startswith("opencl"):
        pytest.skip("needs an OpenCL device")


def scan_and_width(i, x):
    return nd.group.scan(x[i], operator.add), nd.subgroup.size()


@pytest.mark.parametrize("optimise", ["1", "0"])
def test_a_scan_is_right_at_every_sub_group_size(device, optimise, monkeypatch):
    monkeypatch.setenv("NDRANGE_OPT", optimise)
    x = small_integers(200, "i4")
    for size in {1, *device.sub_group_sizes}:
        sums, widths = run(device.restricted(sub_group_sizes=(size,)), scan_and_width, nd.Groups(2, 100), x)
        assert_same(sums, x.reshape(2, 100).cumsum(axis=1).ravel().tolist())
        assert optimise == "0" or device.is_restricted or set(widths) == {size}


def test_a_scan_is_right_when_the_device_ignores_the_size_it_is_asked_for(device, monkeypatch):
    from ndrange.backends.opencl import driver

    def body(i, x):
        return scan_and_width(i, x)

    whole, print_c = nd.device(device.name), driver.print_c
    least, *_, most = whole.sub_group_sizes * 2
    monkeypatch.setattr(
        driver, "print_c", lambda *a, **k: print_c(*a, **k | {"required_sub_group": least > 1 and least})
    )
    x = small_integers(128, "i4")
    sums, widths = run(whole.restricted(sub_group_sizes=(most,)), body, nd.Groups(1, 128), x)
    assert_same(sums, x.cumsum().tolist())
    assert set(widths) == {least}


@pytest.fixture
def single(device):
    return device.restricted(has_float64=False)


def weak_floats(i, out, x, dt, dx, n):
    rate = dt / dx**2 * math.sqrt(n) if n > 2 else math.cos(dx)
    side = 0.25 if i % 2 else dt * 0.1
    if dt < 0.2:
        out[i, 0] = x[i] * rate
    out[i, 1] = x[i] / (n // 2 + 0.5)
    out[i, 2] = x[i] * side
    out[i, 3] = math.pi * dx


def test_python_floats_need_no_float64_on_the_device(single):
    x = small_integers(9, "f4") + np.float32(0.1)
    for dt, n in [
        (0.1, 7),
        (0.3, 7),
        (0.15, 1),
        (0.05, 9),
        (1e-30, 3),
        (0.11, 5),
    ]:  # the later ones are replays
        check(single, weak_floats, 9, blank((9, 4), "f4"), x, dt, 0.7 + dt, n, ulp=3)
    arrays = (nd.asarray(array, device=single) for array in (blank((9, 4), "f4"), x))
    assert "double" not in as_kernel(weak_floats)[9].explain(*arrays, 0.1, 0.7, 7).source


def test_real_float64_is_refused_with_its_line(single):
    def body(i, x):
        x[i] = 2 * x[i]  # here

    def scaled_index(i, x):
        x[i] = i * 0.1  # here

    for function, dtype in ((body, "f8"), (scaled_index, "f4")):
        with pytest.raises(nd.CompileError, match=f"{location(function)}: {single.name} has no float64"):
            run(single, function, 4, np.ones(4, dtype))


def test_float32_division_and_roots_are_correctly_rounded(device):
    def body(i, x, y):
        return x[i] / y[i], np.sqrt(x[i])

    x, y = np.random.default_rng(0).uniform(0.01, 100, (2, 500)).astype("f4")
    check(device, body, len(x), x, y)


def test_dropped_arrays_are_reused(device):
    memory = device.driver.memory
    nd.empty(100_000, device=device)
    before = memory.held_bytes
    for length in range(99_900, 100_000):
        nd.empty(length, device=device)
    assert memory.held_bytes <= before


def test_a_forked_child_gets_an_error_and_the_parent_goes_on(device, tmp_path):
    script = f"""
        x = nd.zeros(4, device="{device.name}")
        launch = nd.kernel(lambda i, x: nd.atomic.add(x, i, 1.0))[4]
        for _ in range(3):
            launch(x)
        if not os.fork():
            try:
                launch(x)
            except nd.DeviceError as error:
                print(error, flush=True)
            nd.synchronize()
            os._exit(0)
        os.wait()
        launch(x)
        print(nd.to_numpy(x))
    """
    child, parent = run_script(tmp_path, script).splitlines()
    assert "cannot be used after a fork" in child and parent == "[4. 4. 4. 4.]"


def test_a_second_process_loads_the_binary_from_disk(device, tmp_path):
    script = f"""
        from ndrange.backends.opencl import driver

        def counted(key, build, cached=driver.cached):
            return cached(key, lambda: print("compiled") or build())

        driver.cached = counted
        print(nd.to_numpy(nd.kernel(lambda i: i * i)[4].on("{device.name}")()))
    """
    outputs = [run_script(tmp_path, script, NDRANGE_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2)]
    assert outputs == ["compiled\n[0 1 4 9]\n", "[0 1 4 9]\n"]
