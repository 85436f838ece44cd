"""`explain` gives the plan and runs nothing."""

import math

import numpy as np

import ndrange as nd
from tests.helpers import assert_same, blank, marked_lines, on_device


def explain(device, body, space, *args):
    return nd.kernel(body)[space].on(device).explain(*on_device(device)(args))


def fill(i, j, k, out):
    out[i, j, k] = 1


def test_the_plan_is_legal_and_nothing_runs(device):
    out = nd.asarray(blank((9, 70, 130), "f4"), device=device)
    plan = nd.kernel(fill)[out.shape].on(device).explain(out)
    assert_same(out, blank((9, 70, 130), "f4"))
    assert isinstance(plan.group_size, tuple)
    assert 1 <= math.prod(plan.group_size) <= plan.kernel_max_group_size <= device.max_work_group_size
    limits = device.max_work_item_sizes(len(plan.group_size))
    assert all(size <= limit for size, limit in zip(plan.group_size, limits, strict=True))
    assert plan.launches >= 1
    assert plan.index_bits in (32, 64)
    assert 0 < plan.argument_bytes < 1024
    assert plan.staged == (plan.argument_bytes > device.max_parameter_size)
    assert isinstance(plan.source, str) and plan.source.strip()
    assert "group" in str(plan).lower()


def test_an_empty_space_needs_no_launch(device):
    assert explain(device, fill, (4, 0, 4), blank((4, 4, 4), "f4")).launches == 0


def test_a_huge_space_needs_wide_indices(device):
    def body(i, out):
        if i == 2**33:
            out[0] += i

    assert explain(device, body, 2**34, blank(1)).index_bits == 64


def test_argument_bytes_grow_with_the_arguments(device):
    def body(i, out, values):
        out[i] = values[i]

    few, many = (explain(device, body, 2, blank(2, "f8"), (0.5,) * n).argument_bytes for n in (2, 34))
    assert many - few >= 32 * 8


def test_only_shared_updates_are_atomic(device):
    def body(i, own, bins, key):
        own[i] += 1
        bins[key[i]] += 1  # atomic
        own[i] *= 2

    plan = explain(device, body, 64, blank(64), blank(4), np.zeros(64, "i4"))
    assert plan.atomic_lines == marked_lines(body, "atomic")


def test_only_unproven_indices_are_checked(device):
    def body(i, out, x, key):
        total = x[i - 1] + x[i + 1]
        k = key[i]
        total += x[k]  # checked
        out[i] = total

    plan = explain(device, body, np.s_[1:63], blank(64), blank(64), np.zeros(64, "i4"))
    assert plan.checked_lines == marked_lines(body, "checked")
    assert plan.atomic_lines == ()
