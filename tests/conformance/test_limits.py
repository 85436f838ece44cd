"""Launches under restricted limits: planned within them, and refused by the device if not."""

import math
import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

import ndrange as nd
from ndrange.kernel import call
from ndrange.planning import threads
from ndrange.planning.splitting import Split
from ndrange.planning.staging import Passing
from tests.helpers import as_kernel, assert_same, run
from tests.strategies import restrictions, shapes


def visit(i, j, k, visits):
    visits[i, j, k] += 1


def local_total(i, out):
    shared = nd.group.array(1024, np.uint8)
    shared[nd.group.local_id() * 31] = 2
    nd.group.barrier()
    out[i] = shared[nd.group.id() * 31]


@settings(max_examples=max(1, settings().max_examples // 16))
@given(limits=restrictions, shape=shapes(3, 1500))
def test_every_item_runs_once_under_any_limits(device, limits, shape):
    limited = device.restricted(**limits)
    launch = as_kernel(visit)[1 : shape[0] + 1, 1 : shape[1] + 1, 1 : shape[2] + 1].on(limited)
    visits = nd.asarray(np.zeros([n + 2 for n in shape], "i4"), device=device)
    with mock.patch.object(threads, "MIN_ITEMS_FOR_TILES", 0):
        plan = launch.explain(visits)
        launch(visits)
    assert_same(visits, np.pad(np.ones(shape, "i4"), 1))
    assert math.prod(plan.group_size) <= plan.kernel_max_group_size <= limits["kernel_max_group_size"]
    assert all(size <= most for size, most in zip(plan.group_size, limited.max_work_item_sizes(3)))
    assert plan.launches >= math.prod(shape) / limited.max_items_per_launch
    assert plan.staged == (plan.argument_bytes > limited.max_parameter_size)


@pytest.mark.parametrize("limit", [{"max_group_counts": 6}, {"max_items_per_launch": 24}], ids=str)
def test_one_group_either_side_of_a_launch_limit(device, limit):
    def body(i):
        return nd.group.id()

    for groups, launches in ((5, 1), (6, 1), (7, 2)):
        launch = as_kernel(body)[nd.Groups(groups, 4)].on(device.restricted(**limit))
        assert launch.explain().launches == launches
        assert_same(launch(), np.arange(groups).repeat(4))


@pytest.mark.parametrize("name", ["max_work_group_size", "kernel_max_group_size"])
def test_one_item_either_side_of_a_group_limit(device, name):
    def body(i):
        return nd.group.local_id()

    assert_same(run(device.restricted(**{name: 24}), body, nd.Groups(1, 24)), np.arange(24))
    with pytest.raises(nd.LaunchError, match="limit of 23"):
        run(device.restricted(**{name: 23}), body, nd.Groups(1, 24))


def test_one_byte_either_side_of_local_memory(device):
    out, groups = nd.zeros(16, dtype="u1", device=device), nd.Groups(2, 8)
    needed = as_kernel(local_total)[groups].on(device).prepare((out,), {})[1].binary.local_bytes
    assert 1024 <= needed <= 1024 + 64  # a driver may keep a little for itself
    as_kernel(local_total)[groups].on(device.restricted(local_mem_size=needed))(out)
    assert_same(out, [2] * 16)
    with pytest.raises(nd.LaunchError, match=f"limit of {needed - 1}"):
        as_kernel(local_total)[groups].on(device.restricted(local_mem_size=needed - 1))(out)


@pytest.mark.parametrize(
    ("limit", "step", "wrong", "named"),
    [
        ({"max_parameter_size": 8}, "plan_passing", Passing(False, 0), "bytes of parameters"),
        ({"kernel_max_group_size": 3}, "flat_group_size", 4, "items in a group"),
        ({"max_work_item_sizes": 3}, "flat_group_size", 4, "items along an axis of a group"),
        ({"max_group_counts": 2}, "split", Split(3, 3), "groups along an axis"),
        ({"max_items_per_launch": 2}, "split", Split(3, 3), "items in a launch"),
    ],
)
def test_the_device_refuses_what_a_faulty_planner_asks(device, limit, step, wrong, named):
    visits = nd.asarray(np.zeros((2, 2, 2), "i4"), device=device)
    with mock.patch.object(call, step, return_value=wrong), pytest.raises(nd.DeviceError, match=named):
        nd.kernel(visit)[2, 2, 2].on(device.restricted(**limit))(visits)
    assert_same(visits, np.zeros((2, 2, 2), "i4"))


def test_per_axis_limits_are_in_the_users_order(device):
    limited = device.restricted(max_work_item_sizes=(2, 3, 4), max_group_counts=(7,))
    assert [limited.max_work_item_sizes(ndim) for ndim in (1, 2, 3)] == [(4,), (3, 4), (2, 3, 4)]
    assert limited.max_group_counts(3) == (*device.max_group_counts(3)[:2], 7)


def test_a_device_survives_pickling(device):
    for form in (device, device.restricted(max_work_item_sizes=(2, 3, 4))):
        assert pickle.loads(pickle.dumps(form)) == form


def test_a_restriction_never_loosens(device):
    assert device.restricted(max_work_group_size=2**40, memory_size=2**62) == device
    assert device.restricted(local_mem_size=100).restricted(local_mem_size=200).local_mem_size == 100


@pytest.mark.parametrize(
    ("limit", "error"),
    [
        ({"threads": 4}, TypeError),
        ({"max_work_group_size": 2.5}, TypeError),
        ({"max_work_group_size": (4, 4)}, TypeError),
        ({"max_work_group_size": 0}, ValueError),
        ({"max_parameter_size": 7}, ValueError),
        ({"max_work_item_sizes": (4, 4, 4, 4)}, ValueError),
        ({"max_group_counts": (4, 0)}, ValueError),
        ({"sub_group_sizes": ()}, ValueError),
    ],
    ids=str,
)
def test_a_bad_restriction_is_named(device, limit, error):
    with pytest.raises(error, match=next(iter(limit))):
        device.restricted(**limit)


def test_memory_past_the_limit_is_refused_and_the_device_lives(device):
    if device.kind == "gpu":
        with pytest.raises(MemoryError, match=device.name):
            nd.empty(device.memory_size + 1, dtype="u1", device=device)
    assert_same(nd.arange(3, device=device), [0, 1, 2])
