"""Kernels launched over groups."""

import collections
import itertools
import operator

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import assert_same, blank, run, small_integers

SIZES = [1, 7, 32, 50, 64]
Affine = collections.namedtuple("Affine", "scale shift")


def compose(f, g):
    return Affine(f.scale * g.scale, f.shift * g.scale + g.shift)


def affine_maps(count):
    """Odd multipliers, so that no operand is ever lost and any change of order shows."""
    rng = np.random.default_rng(count)
    return rng.integers(0, 2**31, count).astype("u4") * 2 + 1, rng.integers(0, 2**32, count).astype("u4")


def folds(scale, shift, run_lengths):
    maps, found = map(Affine, scale, shift), []
    with np.errstate(over="ignore"):
        for length in run_lengths:
            scanned = list(itertools.accumulate(itertools.islice(maps, length), compose))
            found += [(*partial, *scanned[-1]) for partial in scanned]
    return np.array(found, "u4")


def test_ids_in_three_axes(device):
    def body(i, j, k, out):
        for axis in range(3):
            out[i, j, k, axis] = (
                nd.group.id(axis),
                nd.group.local_id(axis),
                nd.group.size(axis),
                nd.group.count(axis),
            )

    count, size = (2, 3, 2), (3, 2, 5)
    out = blank((6, 6, 10, 3, 4))
    run(device, body, nd.Groups(count, size), out)
    for axis, index in enumerate(np.indices((6, 6, 10))):
        want = np.broadcast_arrays(index // size[axis], index % size[axis], size[axis], count[axis])
        assert_same(out[..., axis, :], np.stack(want, -1))


@pytest.mark.parametrize("size", SIZES)
def test_group_scan_and_reduce_keep_their_order(device, size):
    def body(i, out, scale, shift):
        mine = Affine(scale[i], shift[i])
        out[i] = *nd.group.scan(mine, compose), *nd.group.reduce(mine, compose)

    scale, shift = affine_maps(3 * size)
    out = blank((3 * size, 4), "u4")
    run(device, body, nd.Groups(3, size), out, scale, shift)
    assert_same(out, folds(scale, shift, [size] * 3))


@pytest.mark.parametrize("size", [7, 50, 64])
def test_sub_groups(device, size):
    def body(i, out, where, scale, shift):
        mine = Affine(scale[i], shift[i])
        out[i] = *nd.subgroup.scan(mine, compose), *nd.subgroup.reduce(mine, compose)
        first = nd.subgroup.shuffle((i, 0.5 * i, i > 3), 0)
        where[i] = nd.subgroup.size(), nd.subgroup.id(), nd.subgroup.count(), nd.subgroup.lane(), *first

    scale, shift = affine_maps(size)
    out, where = blank((size, 4), "u4"), blank((size, 7), "f8")
    run(device, body, nd.Groups(1, size), out, where, scale, shift)
    width, i = int(where[0, 0]), np.arange(size)
    assert width in nd.device(device.name).sub_group_sizes + device.sub_group_sizes
    leader = i - i % width
    columns = width, i // width, -(-size // width), i % width, leader, leader / 2, leader > 3
    assert_same(where, np.stack(np.broadcast_arrays(*columns), -1).astype("f8"))
    assert_same(out, folds(scale, shift, np.bincount(i // width)))


def test_broadcast_any_all_and_promotion(device):
    def body(i, x):
        mean = nd.group.reduce(x[i], lambda a, b: a + b + 0.0)
        z = nd.group.broadcast(complex(i, -i), 5)
        return nd.group.any(x[i] == 9), nd.group.all(x[i] < 9), mean, z, nd.group.scan(1, operator.add)

    x = np.array([*range(12), *[1] * 12], "i1")
    some, every, total, z, position = run(device, body, nd.Groups(2, 12), x)
    assert_same(some, np.repeat([True, False], 12))
    assert_same(every, np.repeat([False, True], 12))
    assert_same(total, np.repeat([66.0, 12.0], 12))
    assert_same(z, np.repeat([5 - 5j, 17 - 17j], 12))
    assert_same(position, np.tile(np.arange(1, 13), 2))


def test_locals_survive_a_barrier_inside_while(device):
    def halve(tile, me, width):
        if me < width:
            tile[me] += tile[me + width]
        nd.group.barrier()

    def body(i, out, x):
        me, tile, history = nd.group.local_id(), nd.group.array(nd.group.size(), x.dtype), nd.private_array(8)
        tile[me] = mine = x[i]
        nd.group.barrier()
        width, rounds = nd.group.size() // 2, 0
        while width:
            halve(tile, me, width)
            history[rounds] = mine + rounds
            width //= 2
            rounds += 1
        out[i] = tile[0], mine, rounds, history[rounds - 1]

    x, out = small_integers(3 * 64), blank((3 * 64, 4), "f8")
    run(device, body, nd.Groups(3, 64), out, x)
    assert_same(out, np.stack([np.repeat(x.reshape(3, 64).sum(1), 64), x, 6 + 0 * x, x + 5], -1))


def test_control_flow_that_is_uniform_only_at_run_time(device):
    def body(i, out, trips):
        tile, me, total = nd.group.array(20, np.int64), nd.group.local_id(), 0
        for trip in range(trips[i]):
            if trips[i] == 4 and trip == 1:
                continue
            tile[me] = i + trip
            nd.group.barrier()
            total += tile[(me + 1) % 20]
            nd.group.barrier()
            if trip == trips[i] - 2:
                break
        if trips[i] == 0:
            return
        if trips[i] % 2:
            total += nd.group.reduce(1, operator.add)
        else:
            total -= nd.group.broadcast(me, 3)
        while nd.group.any(total < 0):
            total += 100
        out[i] = total

    counts = [3, 0, 4, 1, 2]
    out, want = blank(100), blank(100)
    run(device, body, nd.Groups(5, 20), out, np.repeat(counts, 20))
    for group, (count, done) in enumerate(zip(counts, [(0, 1), (), (0, 2), (0,), (0,)])):
        neighbours = 20 * group + (np.arange(20) + 1) % 20
        if count:
            want[20 * group : 20 * group + 20] = sum(neighbours + t for t in done) + (20 if count % 2 else -3)
    assert_same(out, want)


def test_private_arrays_chosen_at_run_time_survive_a_barrier(device):
    @nd.kernel
    def body(i):
        odd, even = nd.private_array(3, np.int64), nd.private_array(3, np.int64)
        chosen = even
        for _ in range(i % 2):
            chosen = odd
        chosen[i % 3] = i
        nd.group.barrier()
        chosen[i % 3] += 1
        return odd[i % 3] - even[i % 3]

    found = nd.to_numpy(body[nd.Groups(2, 5)].on(device)())
    assert found.tolist() == [(i + 1) * (1 if i % 2 else -1) for i in range(10)]


def test_tiled_matrix_product_with_ragged_edges(device):
    def body(i, j, c, a, b):
        left, right = nd.group.array((8, 8), a.dtype), nd.group.array((8, 8), a.dtype)
        y, x, total = nd.group.local_id(0), nd.group.local_id(1), 0.0
        for start in range(0, a.shape[1], 8):
            left[y, x] = a[i, start + x] if i < a.shape[0] and start + x < a.shape[1] else 0
            right[y, x] = b[start + y, j] if j < b.shape[1] and start + y < b.shape[0] else 0
            nd.group.barrier()
            for k in range(8):
                total += left[y, k] * right[k, x]
            nd.group.barrier()
        if i < c.shape[0] and j < c.shape[1]:
            c[i, j] = total

    a, b, c = small_integers((19, 13), "f4"), small_integers((13, 11), "f4", 1), blank((19, 11), "f4")
    run(device, body, nd.Groups((3, 2), (8, 8)), c, a, b)
    assert_same(c, a @ b)


def test_shared_updates_of_a_local_array_are_atomic(device):
    def body(i, out, x):
        bins, me = nd.group.array(10, np.int32), nd.group.local_id()
        if me < 10:
            bins[me] = 0
        nd.group.barrier()
        bins[x[i]] += 1
        nd.group.barrier()
        if me < 10:
            out[me] += bins[me]

    x, out = small_integers(5 * 48, "i8"), np.zeros(10, "i8")
    run(device, body, nd.Groups(5, 48), out, x)
    assert_same(out, np.bincount(x))


def test_a_chosen_size_fits_local_memory(device):
    def body(i, out):
        tile = nd.group.array((nd.group.size(), 16), np.float64)
        tile[nd.group.local_id(), 3] = 1
        nd.group.barrier()
        out[nd.group.id()] = nd.group.size() * tile[0, 3]

    small = device.restricted(local_mem_size=4200)
    out = nd.zeros(3, device=small)
    nd.kernel(body)[nd.Groups(3)].on(small)(out)
    assert_same(out, [32.0] * 3)
    with pytest.raises(nd.LaunchError, match=r"8192 bytes.*4200"):
        nd.kernel(body)[nd.Groups(3, 64)].on(small)(out)


def test_a_flag_that_one_item_raises_is_seen_by_all(device):
    def body(i, x):
        flag = nd.group.array(1, np.int64)
        flag[0] = 0
        nd.group.barrier()
        if x[i] > 0:
            flag[0] = 1
        nd.group.barrier()
        return flag[0]

    assert_same(run(device, body, nd.Groups(1, 4), np.array([0, 0, 1, 0])), [1] * 4)


def test_a_forced_size_past_the_limit_names_it(device):
    launch = nd.kernel(lambda i: i)[nd.Groups(2, 64)].on(device.restricted(kernel_max_group_size=48))
    with pytest.raises(nd.LaunchError, match="limit of 48"):
        launch()


def test_more_groups_than_one_launch_takes(device):
    narrow = device.restricted(max_group_counts=(2, 2, 2), max_work_item_sizes=(4, 4, 4))
    launch = nd.kernel(lambda i, j: 100 * i + j)[nd.Groups((3, 3), (4, 3))].on(narrow)
    assert launch.explain().launches == 5
    assert_same(launch(), 100 * np.arange(12)[:, None] + np.arange(9))


def test_an_error_before_a_barrier_is_raised_and_hangs_nothing(device):
    def body(i, out, where):
        total = nd.group.reduce(out[where[i]], operator.add)
        nd.group.barrier()
        return total

    where = np.zeros(80, "i8")
    where[45] = 9
    with pytest.raises(IndexError, match="item 45"):
        run(device, body, nd.Groups(2, 40), np.ones(3), where)
    assert_same(run(device, body, nd.Groups(2, 40), np.ones(3), 0 * where), [40.0] * 80)


def too_many_values(i, a, b):
    a[i] = 1, 2, 3, 4


def too_many_names(i, a, b):
    _, _, _, last = a
    last[0] = 1


def row_of_nothing(i, a, b):
    row = a[0] if i > 9 else b[i]
    row[0] = 1


@pytest.mark.parametrize("body", [too_many_values, too_many_names, row_of_nothing])
def test_an_item_that_has_failed_stays_inside_its_arrays(device, body):
    parent = nd.asarray(blank((6, 5)), device=device)
    with pytest.raises((ValueError, IndexError)):
        nd.kernel(body)[nd.Groups(1, 3)].on(device)(parent[:3, :2], parent[4:][:0, :2])
        nd.synchronize()
    outside = nd.to_numpy(parent)
    outside[:3, :2] = blank((3, 2))
    assert_same(outside, blank((6, 5)))


def never_converges(i, x):
    turns = 0
    while nd.group.any(x[i] > 0):
        turns += 1
        if turns > 100 and i == 2:
            raise ValueError("stuck")


def never_advances(i, x):
    if x[i] <= 1:
        raise ValueError("stuck")
    time = 0.0
    while time < 1:
        time += x[i] - 1
    x[i] = time


@pytest.mark.parametrize(("body", "size"), [(never_converges, 4), (never_converges, 40), (never_advances, 4)])
def test_an_error_ends_a_loop_that_nothing_else_would(device, body, size):
    with pytest.raises(ValueError, match="stuck"):
        run(device, body, nd.Groups(1, size), np.ones(size))


def test_a_long_loop_that_could_fail_runs_to_its_end(device):
    def body(i, limit):
        turns = 0
        while nd.group.any(turns < limit - i):
            turns += 1
            assert turns <= limit
        return turns

    assert_same(run(device, body, nd.Groups(1, 4), 1100), [1100] * 4)


def test_an_item_that_raised_has_no_view_to_write_through(device):
    def body(i, table, keys):
        for k in range(len(keys)):
            if keys[k] == i:
                row = table[k]
                break
        else:
            raise ValueError("no such key")
        row[0] = 1

    with pytest.raises(ValueError, match="no such key"):
        run(device, body, nd.Groups(1, 4), np.zeros((3, 2)), np.arange(3))


def test_group_functions_need_groups():
    with pytest.raises(nd.CompileError, match=r"nd\.Groups"):
        nd.kernel(lambda i: nd.group.local_id())[4]()


def test_a_groups_private_arrays_must_fit_a_cpus_stack():
    @nd.kernel
    def body(i):
        own = nd.private_array(8192, np.int64)
        own[i] = i
        nd.group.barrier()
        return own[i]

    assert body[nd.Groups(1)]().tolist() == list(range(16))
    with pytest.raises(nd.LaunchError, match=r"67108864 bytes.*limit of 1048576"):
        body[nd.Groups(1, 1024)]()
