"""Tuples are the small vectors."""

from typing import NamedTuple

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import blank, check, run, small_integers

N = 35
DIRECTIONS = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Point(NamedTuple):
    x: float
    y: float


def test_packing_and_unpacking(device):
    def body(i, out):
        nested = (i, (i + 1, i * 0.5), ())
        a, (b, c), _ = nested
        first, *rest = (a, b, b + 1)
        pair = left, right = a + 1, b + 2
        out[0, i] = a + 10 * b + 100 * c
        out[1, i] = first + rest[0] * rest[-1] + len(rest)
        out[2, i] = pair[0] * right - left
        out[3, i] = nested[1][-1] + len(nested) + len(nested[2])

    check(device, body, N, blank((4, N), "f8"))


def test_slices_joins_and_comparisons(device):
    def weigh(a, b, c):
        return a + 10 * b + 100 * c

    def body(i, out):
        t = (i, i % 3, i % 4)
        out[0, i] = weigh(*t[::-1])
        out[1, i] = weigh(*(t[1:] + t[:1]))
        out[2, i] = weigh(*t[:2], 7)
        out[3, i] = t[1:] == (1, 1)
        out[4, i] = t[1:] != (0, 0)
        out[5, i] = sum(t) + min(t) * max(t)

    check(device, body, N, blank((6, N)))


def test_vector_arithmetic(device):
    def dot(u, v):
        return sum(a * b for a, b in zip(u, v, strict=True))

    def body(i, out, x):
        position = tuple(x[i, k] for k in range(3))
        velocity = (1.0, -2.0, 0.5)
        for _ in range(i % 4):
            position = tuple(p + v for p, v in zip(position, velocity, strict=True))
        for k, component in enumerate(position):
            out[i, k] = component
        out[i, 3] = dot(position, velocity)

    check(device, body, N, blank((N, 4), "f8"), small_integers((N, 3)))


def test_a_run_time_index(device):
    def body(i, out, weights):
        local = (i, 2 * i, -i)
        di, dj = DIRECTIONS[i % 4]
        out[0, i] = local[i % 3]
        out[1, i] = local[i % 3 - 3]
        out[2, i] = 10 * di + dj
        out[3, i] = DIRECTIONS[i % 4][i // 4 % 2]
        out[4, i] = weights[i % len(weights)]
        out[5, i] = (1, 2.5, i)[i % 3]

    check(device, body, N, blank((6, N), "f8"), (0.1, 0.2, 0.3, 0.4, 0.5))


def test_a_run_time_choice_of_array(device):
    def body(i, outputs, inputs):
        outputs[i % 2][i] = inputs[i % 3][i] + len(inputs[i % 3])

    inputs = tuple(small_integers(N + k, seed=k) for k in range(3))
    check(device, body, N, (blank(N, "f8"), blank(N, "f8")), inputs)


def test_tuples_join_across_branches(device):
    def body(i, out, x):
        best = (-1.0, -1)
        for k in range(x.shape[1]):
            if x[i, k] > best[0]:
                best = (x[i, k], k)
        out[i, 0], out[i, 1] = best if i % 2 else (best[1], best[0])

    check(device, body, N, blank((N, 2), "f8"), small_integers((N, 6)))


def test_a_tuple_as_an_array_index(device):
    def body(i, j, out, x):
        here = (i, j)
        rows, columns = x.shape
        out[here] = x[here] + x[tuple(n - 1 - k for n, k in zip(x.shape, here, strict=True))] + rows * columns

    check(device, body, (5, 7), blank((5, 7), "f8"), small_integers((5, 7)))


def test_a_loop_over_a_tuple_of_mixed_types(device):
    def body(i, out, arrays):
        for k, array in enumerate(arrays):
            out[k, i] = array[i] + array[i]

    arrays = np.full(N, 200, "u1"), np.full(N, 0.1, "f4"), np.arange(N)
    check(device, body, N, blank((3, N), "f8"), arrays)


def test_named_tuples(device):
    def body(i, out, origin):
        p = Point(i - origin.x, y=origin[1])
        x, y = p
        out[i] = p.x * 10 + p.y + x * y

    check(device, body, N, blank(N, "f8"), Point(1.5, 4.0))


def test_a_generator_inside_enumerate_or_map_runs_no_further_than_it_is_asked(device):
    def body(i, a):
        for k, value in enumerate(a[i, j] for j in range(3)):
            a[i, k + 1] += value
        return any(map(bool, (a[i, j] for j in (0, 99))))

    check(device, body, 9, small_integers((9, 4)) + 1)


def test_generators_with_filters_and_several_clauses_see_the_stores_of_their_loop(device):
    def body(i, a):
        for k, value in enumerate(a[i, j] for j in range(4) if j != 3):
            a[i, k + 1] += value
        for value, k in zip((a[i, 2 * p + q] for p in range(2) for q in range(2)), range(1, i % 5)):
            a[i, k] += value
        for k, value in enumerate(2 * v for v in (a[i, j] for j in range(3))):
            a[i, k + 1] += value

    def from_elements(i, a):
        for k, value in enumerate(v for _ in range(2) for v in a[i]):
            a[i, k % 2] += value

    check(device, body, 9, small_integers((9, 4)) + 1)
    with pytest.raises(nd.CompileError, match="loop over indices"):
        run(device, from_elements, 4096, small_integers((4096, 2)))
