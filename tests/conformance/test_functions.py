"""Helpers, lambdas, closures and generator expressions."""

import math
from math import floor as round_down

import numpy as np

from tests.helpers import blank, check, small_integers

N = 35


def affine(x, scale=2, *, shift=0.5):
    return scale * x + shift


def twice(f, x):
    return f(f(x))


def double(x):
    return x + x


def test_keyword_and_default_arguments_of_a_helper(device):
    def body(i, out):
        out[0, i] = affine(i)
        out[1, i] = affine(i, 3)
        out[2, i] = affine(shift=i, x=4)
        out[3, i] = affine(affine(i), scale=i, shift=affine(1))

    check(device, body, N, blank((4, N), "f8"))


def test_keyword_and_default_arguments_of_a_kernel(device):
    def body(i, out, scale=2, *, shift=1):
        out[i] = scale * i + shift

    check(device, body, N, blank(N))
    check(device, body, N, blank(N), 5)
    check(device, body, N, shift=7, out=blank(N))
    check(device, body, N, blank(N), shift=3, scale=4)
    check(device, body, N, blank(N), scale=3, shift=4)


def test_one_helper_serves_several_types(device):
    def body(i, out, narrow, single):
        out[0, i] = double(narrow[i])
        out[1, i] = double(single[i])
        out[2, i] = double(i * 10)

    check(device, body, N, blank((3, N), "f8"), np.arange(120, 120 + N, dtype="u1"), np.full(N, 0.1, "f4"))


def test_a_helper_has_its_own_variables(device):
    def digits(i):
        total = 0
        while i:
            total += i % 10
            i //= 10
        return total

    def body(i, out):
        total = 1000
        for _ in range(2):
            total += digits(i)
        out[i] = total + i

    check(device, body, N, blank(N))


def test_a_helper_returns_early_and_stores(device):
    def clear_first_above(row, limit):
        for k in range(len(row)):
            if row[k] > limit:
                row[k] = 0
                return k, True
        return -1, False

    def mark(out, i, value):
        if value < 0:
            return
        out[i] = value

    def body(i, out, rows):
        for limit in range(8, 5, -1):
            at, found = clear_first_above(rows[i], limit)
            if found:
                mark(out, i, at - 1)

    check(device, body, N, blank(N), small_integers((N, 4)))


def test_lambdas_and_functions_as_values(device):
    def body(i, out, x):
        offset = x[i]
        out[0, i] = twice(lambda v: v * 3 + offset, i)
        out[1, i] = twice(double, x[i])
        out[2, i] = twice(math.sqrt, 16.0 * (i % 2))
        out[3, i] = (lambda a, b=4: a - b)(i)
        out[4, i] = round_down(i / 4)

    check(device, body, N, blank((5, N), "f8"), small_integers(N))


def test_function_arguments(device):
    def body(i, out, f):
        out[i] = f(i - 3.0)

    first, second = (lambda x: x + 1), (lambda x: x * 5)  # the source of each must be told from the other
    for f in [first, second, affine, abs]:
        check(device, body, N, blank(N, "f8"), f)


def test_closures_from_one_factory_keep_their_own_values(device):
    def scaled_by(factor):
        def scale(x):
            return x * factor

        def body(i, out):
            out[i] = scale(i) + factor

        return body

    for factor in [2, 3, 0.5]:
        check(device, scaled_by(factor), N, blank(N, "f8"))


def test_a_nested_function_sees_the_latest_value_of_a_variable(device):
    def body(i, out):
        def plus_base(x):
            return base + x

        base = i
        out[0, i] = plus_base(1)
        base = base * 10
        out[1, i] = plus_base(1)

    check(device, body, N, blank((2, N)))


def test_generator_expressions(device):
    def body(i, out, rows):
        j = 99
        out[0, i] = sum(rows[i, j] * j for j in range(rows.shape[1]))
        out[1, i] = min(x for x in rows[i])
        out[2, i] = max(abs(x - 4) for x in rows[i])
        out[3, i] = any(x > 8 for x in rows[i])
        out[4, i] = all(x > 0 for x in rows[i])
        out[5, i] = sum(j for j in range(i) if j % 3 == 0)
        out[6, i] = sum(a * b for a in range(3) for b in range(a, i))
        out[7, i] = sum((j * 0.5 for j in range(i)), 10)
        out[8, i] = sum(rows[i]) + max(rows[i]) - min(rows[i])
        out[9, i] = j

    check(device, body, N, blank((10, N), "f8"), small_integers((N, 5)))


def test_any_and_all_stop_at_the_answer(device):
    def body(i, out, x):
        out[0, i] = any(x[j] == 9 for j in range(i, 1000))
        out[1, i] = all(x[j] < 9 for j in range(i, 1000))
        out[2, i] = any(j > 0 for j in range(i))
        out[3, i] = all(j < 0 for j in range(i))

    x = small_integers(N)
    x[-1] = 9
    check(device, body, N, blank((4, N)), x)


def test_a_module_whose_name_starts_like_a_refused_one(device):
    def body(i):
        return i

    body.__module__ = "random_walk"
    check(device, body, 3)
