"""Arrays of NumPy record dtypes."""

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import View, blank, check, small_integers

N = 21
FIELDS = [("flag", "?"), ("mass", "f8"), ("kind", "i2"), ("charge", "f4"), ("tag", "u1")]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
layouts = pytest.mark.parametrize("dtype", [PACKED, ALIGNED], ids=["packed", "aligned"])


def records(dtype, count=N, seed=0):
    array = np.zeros(count, dtype)
    for k, name in enumerate(dtype.names):
        array[name] = small_integers(array[name].shape, "i8", seed + k)
    return array


@layouts
def test_fields_are_read_and_written_alone(device, dtype):
    def body(i, out, p):
        out[i] = p[i]["mass"] * p[i]["kind"] + p[i]["tag"]
        if p[i]["flag"]:
            p[i]["charge"] = i / 4
        p[i]["kind"] -= 20
        p["mass"][i] = -1.0

    check(device, body, N, blank(N, "f8"), records(dtype))


@layouts
def test_a_record_is_a_view_and_assignment_copies(device, dtype):
    def accelerate(particle):
        particle["mass"] *= 2

    def body(i, out, p, seen):
        particle = p[i]
        out[N - 1 - i] = particle
        accelerate(particle)
        p[i]["tag"] = 200
        seen[i] = particle["tag"]

    check(device, body, N, records(dtype, seed=9), records(dtype), blank(N))


def test_nested_records_and_array_fields(device):
    inner = np.dtype([("id", "i4"), ("weight", "f4")])
    dtype = np.dtype([("position", "f8", (3,)), ("owner", inner)])

    def body(i, p):
        for axis in range(3):
            p[i]["position"][axis] += axis * p[i]["owner"]["weight"]
        p[i]["owner"]["id"] = i + len(p[i]["position"])

    check(device, body, N, records(dtype))


def test_strided_records_in_two_dimensions(device):
    def body(i, j, p):
        p[i, j]["mass"] = p[i, j]["kind"] + 10 * i + j

    check(device, body, (3, 4), View(records(PACKED, 32).reshape(4, 8), np.s_[1:, ::-2]))


def test_shared_updates_of_a_field(device):
    def body(i, totals):
        totals[i % 3]["mass"] += 0.5
        totals[i % 3]["kind"] += 1

    check(device, body, 600, records(ALIGNED, 3))


def test_only_a_tuple_stands_for_one_record(device):
    def body(i, pairs):
        short = nd.private_array(2)
        short[1] = i
        pairs[i, 0] = i, 2
        pairs[i, 1] = [i, 2]
        pairs[i, 2] = [(i, 2), (3, 4)]
        pairs[i, 3] = short

    check(device, body, 9, np.zeros((9, 4, 2), [("a", "f8"), ("b", "f8")]))
