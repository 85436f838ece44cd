"""The real limits of a real GPU."""

import gc
import resource

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import as_kernel, assert_same, define, run

pytestmark = pytest.mark.large


@pytest.fixture
def cuda(device):
    if not device.name.startswith("cuda") or device.is_restricted:
        pytest.skip("needs an unrestricted CUDA device")
    return device


def test_the_queries_match_what_cuda_documents(cuda):
    assert [cuda.max_work_item_sizes(n) for n in (1, 2, 3)] == [(1024,), (1024, 1024), (64, 1024, 1024)]
    assert cuda.restricted(**nd.limits.NVIDIA) == cuda


def test_one_byte_either_side_of_the_real_parameter_limit(cuda):
    def launch_with(length):
        table = (np.arange(length) % 251).astype("u1")
        return nd.kernel(lambda i: table[len(table) - 1 - i])[4].on(cuda)

    most = cuda.max_parameter_size // 8 * 8 - (launch_with(8).explain().argument_bytes - 8)
    for length in (most - 1, most, most + 1):
        assert launch_with(length).explain().staged == (length > most)
        assert_same(launch_with(length)(), [(length - 1 - i) % 251 for i in range(4)])


def test_one_byte_either_side_of_the_real_local_memory(cuda):
    def body_with(nbytes):
        return define(
            f"def body(i):\n    shared = nd.group.array({nbytes}, np.uint8)\n"
            f"    shared[{nbytes - 1} - i] = i\n    nd.group.barrier()\n"
            f"    return shared[{nbytes - 32} + i]\n"
        )

    assert_same(run(cuda, body_with(cuda.local_mem_size), nd.Groups(1, 32)), list(range(31, -1, -1)))
    with pytest.raises(nd.LaunchError, match=f"limit of {cuda.local_mem_size}"):
        run(cuda, body_with(cuda.local_mem_size + 1), nd.Groups(1, 32))


def test_one_group_either_side_of_the_real_grid(cuda):
    def body(i, seen):
        if i >= nd.group.count() - 2:
            seen[i - nd.group.count()] = i

    (most,) = cuda.max_group_counts(1)
    for groups, launches in ((most, 1), (most + 1, 2)):
        launch, seen = as_kernel(body)[nd.Groups(groups, 1)], nd.zeros(2, dtype="i8", device=cuda)
        assert launch.explain(seen).launches == launches
        launch(seen)
        assert_same(seen, [groups - 2, groups - 1])


def test_a_kernel_with_150_live_values(device):
    names = [f"v{k}" for k in range(150)]
    body = define(
        "\n".join(
            [
                "def body(i, x, rounds):",
                *(f"    {name} = x[i, {k}]" for k, name in enumerate(names)),
                "    for _ in range(rounds):",
                *(
                    f"        {name} = {name} * {other} + 1"
                    for name, other in zip(names, names[1:] + names[:1])
                ),
                f"    return {' ^ '.join(names)}\n",
            ]
        )
    )
    x = np.random.default_rng(0).integers(0, 2**32, (2048, 150), "u4")
    live = x.copy()
    for k in [*range(150)] * 3:
        live[:, k] = live[:, k] * live[:, (k + 1) % 150] + 1
    want = np.bitwise_xor.reduce(live, axis=1)

    limit = as_kernel(body)[2048].on(device).explain(nd.asarray(x, device=device), 3).kernel_max_group_size
    assert limit < 1024
    assert_same(run(device, body, 2048, x, 3), want)
    try:
        assert_same(run(device, body, nd.Groups(2, 1024), x, 3), want)
    except nd.LaunchError as refusal:
        assert f"limit of {limit}" in str(refusal) or device.is_restricted


def pick(i, out, values):
    out[i] += values[i]


def test_staged_launches_do_not_wait_for_the_device(device):
    def churn(i, x, rounds):
        value = x[i]
        for _ in range(rounds):
            value = np.sin(value)
        x[i] = value

    out, x, values = nd.zeros(4, device=device), nd.full(1, 0.5, device=device), (1.0,) * 5000
    staged, slow = as_kernel(pick)[4].on(device), as_kernel(churn)[1].on(device)
    for _ in range(2):  # the first round compiles, and makes the buffers
        slow(x, 1_000_000)
        mark = device.driver.mark()
        for _ in range(100):
            staged(out, values)
        was_running = not device.driver.is_past(mark)
        device.synchronize()
    assert was_running
    assert_same(out, [200.0] * 4)


def test_100_000_staged_launches_leave_memory_flat(cuda, monkeypatch):
    taken = []  # the driver's own figure would count other processes too
    for name in ("allocate", "allocate_unpooled"):
        call = getattr(cuda.driver.api, name)
        monkeypatch.setattr(
            cuda.driver.api, name, lambda n, *rest, call=call: taken.append(n) or call(n, *rest)
        )
    out, values = nd.zeros(4, device=cuda), (1.0,) * 5000
    launch, usage = as_kernel(pick)[4], []
    assert launch.explain(out, values).staged
    for batch in range(110):
        for _ in range(1000):
            launch(out, values)
        cuda.synchronize()
        if batch in (9, 109):
            host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            usage.append(np.array([host, sum(taken)]))
    assert_same(out, [110_000.0] * 4)
    assert (usage[1] - usage[0] <= 64 << 20).all()  # the ring's cap; keeping every block would take 4 GB


def test_marks_time_the_work_between_them(device):
    out, driver = nd.empty(2**30, dtype="u1", device=device), device.driver
    out[:] = 1
    start = driver.mark()
    for value in range(20):
        out[:] = value
    assert 20 * 2**30 / 2e13 < driver.seconds_between(start, end := driver.mark()) < 60
    assert driver.is_past(end)


def test_pinned_and_shareable_memory_carry_data(device):
    driver = device.driver
    there, back = driver.allocate_pinned(1000), driver.allocate_pinned(1000)
    there[:] = np.arange(1000) % 251
    pointer, _owner = driver.allocate_shareable(1000)
    driver.upload(pointer, there)
    driver.download(back, pointer)
    assert_same(back, there)


def test_a_block_dropped_in_a_cycle_serves_one_array_at_a_time(cuda):
    for turn in range(20):
        cycle = [nd.full(1000, turn, device=cuda) for _ in range(3)]
        cycle.append(cycle)
        del cycle
        gc.collect(0)
        arrays = [nd.full(1000, k, device=cuda) for k in range(12)]
        assert [nd.to_numpy(array)[-1] for array in arrays] == list(range(12))
