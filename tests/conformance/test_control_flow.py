"""Branches and loops, over enough items that neighbours in one vector take different paths."""

import numpy as np
import pytest

from tests.helpers import blank, check, small_integers

N = 67


def test_branches(device):
    def body(i, out, x):
        if x[i] < 2:
            kind = 0
        elif x[i] < 5:
            kind = 1 if i % 2 else 2
        elif x[i] == 7:
            return
        else:
            kind = 3
            if i > 30:
                out[1, i] = i
        out[0, i] = kind

    check(device, body, N, blank((2, N)), small_integers(N))


def test_chained_comparisons_and_truth(device):
    def body(i, out, x):
        out[0, i] = 2 < x[i] <= 6 != i
        out[1, i] = 1 if x[i] else 2
        out[2, i] = i % 3 or i % 5 or -1
        out[3, i] = i % 3 and i % 5
        out[4, i] = not (i % 2 and x[i] > 4)
        out[5, i] = i in (1, 5, 40)
        out[6, i] = x[i] not in (0.0, 3.0)

    check(device, body, N, blank((7, N)), small_integers(N))


def test_guards_keep_faults_from_happening(device):
    def body(i, out, x, divisor):
        out[0, i] = i < len(x) and x[i] > 3
        out[1, i] = i >= len(x) or x[i] > 3
        out[2, i] = x[i + 5] if i + 5 < len(x) else -1
        out[3, i] = 100 // divisor[i] if divisor[i] else 0
        if divisor[i] != 0 and i % divisor[i] == 0:
            out[4, i] = 1
        for _ in range(divisor[i]):
            out[5, i] = 100 % divisor[i]

    check(device, body, N, blank((6, N)), small_integers(20, "i8"), small_integers(N, "i8", seed=1))


def test_side_effects_happen_once_and_in_order(device):
    def tick(clock, i):
        clock[i] += 1
        return clock[i]

    def body(i, out, clock):
        out[i, tick(clock, i)] = tick(clock, i)
        out[i, tick(clock, i)] += tick(clock, i)
        out[i, 0] = clock[i] * 100 + tick(clock, i) * 10 + clock[i]
        out[i, 4] = i % 2 == 0 and tick(clock, i) > 0
        out[i, 5] = i % 9 < tick(clock, i) < tick(clock, i)
        out[i, 6] = tick(clock, i) if i % 3 else -tick(clock, i)

    check(device, body, N, blank((N, 7)), np.zeros(N, "i8"))


def test_ranges(device):
    def body(i, out, step):
        up = down = strided = signed = 0
        for j in range(i - 3):
            up += j
        for j in range(i, 5, -1):
            down = (down * 3 + j) % 1009
        for j in range(-i, i, step):
            strided += j * j
        for j in range(10, i, 3 if i > 20 else -2):
            signed += j
        out[0, i], out[1, i], out[2, i], out[3, i] = up, down, strided, signed

    check(device, body, N, blank((4, N)), 7)


def test_a_range_near_the_largest_integer_ends(device):
    def body(i, out, top):
        count = 0
        for _ in range(top - i, top, 5):
            count += 1
        out[i] = count

    check(device, body, 12, blank(12), 2**63 - 1)


def test_loop_variables_and_bounds_behave_as_in_python(device):
    def body(i, out):
        j = -5
        for j in range(i % 4):
            out[3, i] = j
        out[0, i] = j
        stop, rounds = i % 5, 0
        for k in range(stop):
            stop += 1
            k += 10
            rounds += k
        out[1, i] = rounds
        i += 1
        out[2, i - 1] = i + stop

    check(device, body, N, blank((4, N)))


def test_while_with_a_trip_count_that_depends_on_the_item(device):
    def collatz_steps(i, out):
        n, steps = i + 1, 0
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps += 1
        out[i] = steps

    check(device, collatz_steps, N, blank(N))


def test_break_continue_and_else(device):
    def body(i, out):
        total = 0
        for j in range(i % 7):
            if j == 1:
                continue
            k = 0
            while k < j:
                k += 1
                if (i + k) % 5 == 0:
                    break
                if k % 2:
                    continue
                total += k
            else:
                total += 100
                if i % 4 == 0:
                    break  # leaves the outer loop
                continue
            total += 1000
        else:
            total = -total
        out[i] = total

    check(device, body, N, blank(N))


def test_break_and_continue_in_loops_of_constant_length(device):
    def body(i, out):
        total = 0
        for weight in (3, 5, 7, 11):
            if i % weight == 0:
                break
            if i % weight == 1:
                continue
            total += weight
        else:
            total += 100
        for j in range(4):
            if j == i % 6:
                break
            total *= 2
        out[i] = total

    check(device, body, N, blank(N))


def test_return_from_nested_loops(device):
    def body(i, out):
        a = 0
        while True:
            for b in range(a + 1):
                if a * a + b * b == i:
                    out[i, 0], out[i, 1] = a, b
                    return
            a += 1
            if a > 8:
                break
        out[i, 0] = -1

    check(device, body, N, blank((N, 2)))


def test_simultaneous_assignment_in_a_loop(device):
    def body(i, out):
        a, b, c = 0, 1, 2
        for _ in range(i):
            a, b, c = b, c, a
        older, newer = 0, 1
        for _ in range(i):
            older, newer = newer, older + newer
        out[i, 0], out[i, 1] = 100 * a + 10 * b + c, older
        out[i, 0], out[i, 1] = out[i, 1], out[i, 0]

    check(device, body, N, blank((N, 2)))


def test_enumerate_and_zip(device):
    def body(i, out, a, b):
        total = 0.0
        for k, value in enumerate(a[i]):
            total += k * value
        for x, y in zip(a[i], b, strict=False):
            total += x * y
        for k, (x, j) in enumerate(zip(b, range(i), strict=False), 1):
            total += k * x - j
        out[i] = total

    check(device, body, N, blank(N, "f8"), small_integers((N, 5)), small_integers(3, seed=1))


def test_statements_that_do_nothing(device):
    def body(i: int, out: np.ndarray) -> None:
        """A docstring."""
        value: int = i + 1
        if i % 2:
            pass
        else:
            value = -value
        assert value != 0, "never zero"
        out[i] = value
        return None

    check(device, body, N, blank(N))


def test_a_loop_carries_values_through_memory(device):
    def running_sum(i, rows):
        for j in range(1, rows.shape[1]):
            rows[i, j] = rows[i, j] + rows[i, j - 1]

    check(device, running_sum, N, small_integers((N, 19), "f4"))


@pytest.mark.parametrize("missing", [-1, 2**40])
def test_a_sentinel_survives_a_search_among_uint32(device, missing):
    def body(i, keys):
        found = missing
        for key in keys:
            if key >= 2 * i:
                found = key
                break
        return int(found)

    check(device, body, 9, small_integers(20, "uint32"))


def test_a_variable_that_only_an_earlier_iteration_assigns(device):
    def body(i, out, a):
        for k in range(a.shape[1]):
            if k == 0:
                first = a[i, k]
            out[i] += first * a[i, k]

    check(device, body, 37, small_integers(37), small_integers((37, 9)))
