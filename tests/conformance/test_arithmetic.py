"""Operators and type promotion follow NumPy 2's scalars."""

import math

import numpy as np
import pytest

from tests.helpers import (
    COMPLEX,
    DTYPES,
    FLOATS,
    INTEGERS,
    SIGNED,
    all_pairs,
    blank,
    check,
    check_expressions,
)

COMPARISONS = ["a < b", "a <= b", "a > b", "a >= b", "a == b", "a != b"]
SELECTIONS = ["min(a, b)", "max(a, b)", "a and b", "a or b", "not a", "a if b else b", "bool(a)"]


def integer_edges(dtype):
    info = np.iinfo(dtype)
    candidates = {0, 1, 2, 3, 7, 100, -1, -2, -7, info.bits - 1, info.bits, info.bits + 1}
    candidates |= {info.min, info.min + 1, info.max // 2 + 1, info.max - 1, info.max}
    return np.array(sorted(value for value in candidates if info.min <= value <= info.max), dtype)


def float_edges(dtype):
    info = np.finfo(dtype)
    ordinary = [0.0, -0.0, 1.0, -1.0, 0.1, 3.0, -7.5, 2.0, 1000.25]
    return np.array([*ordinary, info.max, info.tiny, info.eps, math.inf, -math.inf, math.nan], dtype)


def samples(dtype):
    """Six non-zero values that wrap or round differently at each width."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.ones(6, bool)
    if kind in "iu":
        info = np.iinfo(dtype)
        return np.array([1, 3, info.max, info.max // 3, info.min + 5, 100], dtype)
    values = np.array([0.1, -2.7, 1 / 3, 100.7, 5.0, -0.013])
    return (values + 1j * values[::-1] if kind == "c" else values).astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators(device, dtype):
    a, b = all_pairs(integer_edges(dtype))
    expressions = [
        *["a + b", "a - b", "a * b", "a / b", "-a", "+a", "abs(a)", "~a", "a & b", "a | b", "a ^ b"],
        *["a // d", "a % d", "divmod(a, d)[0]", "divmod(a, d)[1]", "a // 7", "a % 7", "a // 8", "a % 8"],
        *["a << (b & 127)", "a >> (b & 127)", "a << 3", "a >> 3", "a ** (b & 7)", "a**2", "a**0"],
        *["a + 1 > a", "a * 2 // 2", "100 - a", "a * 0.5", *COMPARISONS, *SELECTIONS],
    ]
    if dtype in SIGNED:
        expressions += ["a // -3", "a % -3", "a // -1", "a % -1", "a // -4", "a % -4", "abs(a) < 0"]
    check_expressions(device, expressions, a=a, b=b, d=np.where(b == 0, b + 5, b))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operators_are_exact(device, dtype):
    a, b = all_pairs(float_edges(dtype))
    expressions = [
        *["a + b", "a - b", "a * b", "a / b", "a % b", "-a", "+a", "abs(a)", "a / 3", "0.1 - a", "a * 0.1"],
        *["a + b - b", "a + 0.0", "a * 0.0", "a - a", "a / a", "a == a", "not a < b", "a.real"],
        *COMPARISONS,
        *SELECTIONS,
    ]
    check_expressions(device, expressions, a=a, b=b)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_floor_division(device, dtype):
    a, b = all_pairs(np.array([0.0, -0.0, 1, -1, 0.1, -0.3, 7.5, -2, 100, math.inf, math.nan], dtype))
    check_expressions(device, ["a // b", "divmod(a, b)[0]", "divmod(a, b)[1]", "a // 2", "a % -2"], a=a, b=b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_powers(device, dtype):
    a, b = all_pairs(np.array([0.0, 1, -1, 0.3, -2, 3, 2.5, math.inf, math.nan], dtype))
    check_expressions(device, ["a**b", "a**2", "a**3", "a**-1", "a**0", "a**0.5", "2**a"], ulp=16, a=a, b=b)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_operators(device, dtype):
    a, b = all_pairs(np.array([1 + 2j, -3 + 0.5j, 0.1 - 4j, 2, -1j], dtype))
    huge = a * (np.finfo(dtype).max / 100)  # its square overflows
    expressions = [
        *["a + b", "a - b", "a * b", "a / b", "-a", "abs(a)", "a.real", "a.imag", "a.conjugate()", "a**2"],
        *["a == b", "a != b", "a * 2", "a + 0.5", "a * 1j", "1 / a", "a.real * 1j", "bool(a - b)"],
        *["abs(huge)", "b * 1000 / huge"],
    ]
    check_expressions(device, expressions, ulp=8, a=a, b=b, huge=huge)


def test_bool_operators(device):
    a, b = all_pairs(np.array([False, True]))
    expressions = ["a & b", "a | b", "a ^ b", "~a", "a * b", "a + 1", "a * 2.5", "int(a) - int(b)"]
    check_expressions(device, expressions + COMPARISONS + SELECTIONS, a=a, b=b)


@pytest.mark.parametrize("left", DTYPES)
def test_promotion_of_every_pair_of_types(device, left):
    def is_trap(right):
        pair = {left, right}
        return pair == {"bool"} or ("uint64" in pair and not pair.isdisjoint(SIGNED))

    others = {f"b_{right}": samples(right)[::-1].copy() for right in DTYPES if not is_trap(right)}
    expressions = []
    for name, other in others.items():
        expressions += [f"a + {name}", f"{name} - a"]
        if left not in COMPLEX and other.dtype.kind != "c":  # complex products may fuse
            expressions += [f"a * {name}", f"a / {name}", f"a < {name}"]
    check_expressions(device, expressions, a=samples(left), **others)


def test_mixed_sign_comparisons_are_exact(device):
    signed = np.array([-1, -1, 2**53, 2**63 - 1, -(2**63), 5])
    unsigned = np.array([2**64 - 1, 0, 2**53 + 1, 2**63, 2**63, 5], "uint64")
    narrow = ["c < d", "c == d", "c < b", "a >= d"]
    check_expressions(
        device, COMPARISONS + narrow, a=signed, b=unsigned, c=signed.astype("i4"), d=unsigned.astype("u4")
    )


def test_casts_between_integers_and_to_floats(device):
    sources = {f"a_{dtype}": samples(dtype) for dtype in ["bool", *INTEGERS]}
    targets = ["bool_", *INTEGERS, *FLOATS]
    check_expressions(device, [f"np.{to}({name})" for name in sources for to in targets], **sources)


def test_casts_from_floats(device):
    values = np.array([0.0, 0.9, 1.5, 2.5, 100.99, 1 / 3, 126.5])
    sources = {f"a_{dtype}": values.astype(dtype) for dtype in FLOATS}
    expressions = [f"np.{to}({name})" for name in sources for to in ["bool_", *INTEGERS, *FLOATS, *COMPLEX]]
    for name in sources:
        expressions += [f"int(-{name})", f"round({name})", f"round(-{name})", f"np.int8(-{name})"]
    check_expressions(device, expressions, **sources)


def test_narrowing_to_float16_rounds_once(device):
    # Going through float32 would turn the first two into ties.
    a = np.array([1 + 2**-11 + 2**-30, 1 + 3 * 2**-11 - 2**-30, 65519.9, 65520, 2**-25, 2**-24, 3e-6, -1e9])
    check_expressions(device, ["np.float16(a)", "np.float16(np.float32(a))"], a=a)


def test_python_scalars_are_weak_and_numpy_scalars_are_not(device):
    def body(i, out, x, python_float, numpy_float, python_int, numpy_int):
        out[0, i] = x[i] * python_float
        out[1, i] = x[i] * numpy_float
        out[2, i] = x[i] / python_int
        out[3, i] = x[i] / numpy_int
        out[4, i] = x[i] / (i + 7)
        out[5, i] = x[i] * (python_float / 3)
        out[6, i] = x[i] * math.pi
        out[7, i] = math.e
        out[8, i] = python_float
        out[9, i] = float(x[i]) / 3
        out[10, i] = float(x[i]) / x[0]

    check(device, body, 6, blank((11, 6), "f8"), samples("float32"), 0.7, np.float64(0.7), 3, np.int64(3))


def test_python_float_accumulator_takes_the_type_of_what_it_adds(device):
    def body(i, out, x):
        total = 0.0
        for value in x[i]:
            total += value
        out[i] = total

    check(device, body, 2, blank(2, "f8"), np.array([[2**24, 1, 1], [0.1, 0.7, 1e-4]], "f4"))


def test_arithmetic_on_indices(device):
    def body(i, whole, real, n):
        k = i - 6
        whole[0, i], whole[1, i] = divmod(k, n)
        whole[2, i], whole[3, i] = k // -n, k % -n
        whole[4, i] = k**3
        whole[5, i] = k << 40
        whole[6, i] = (k * 3_000_000_000) >> 2
        whole[7, i] = (k > 0) + (k > 2) - (k == -1)
        whole[8, i] = abs(k) + min(k, 2, n) + max(k, -1)
        whole[9, i] = ~k ^ n
        real[0, i] = k / n
        real[1, i] = k // 2.5
        real[2, i] = k % 2.5

    check(device, body, 13, blank((10, 13)), blank((3, 13), "f8"), 4)


def test_augmented_assignment(device):
    def body(i, whole, real):
        whole[0, i] //= i + 1
        whole[1, i] %= i + 1
        whole[2, i] <<= i
        whole[3, i] >>= i
        whole[4, i] **= 2
        real[0, i] /= i + 1
        real[1, i] //= i + 1
        x = real[2, i]
        x *= 2
        x -= i
        real[2, i] = x

    check(device, body, 5, -blank((5, 5)), blank((3, 5), "f4"))


def test_scalar_arguments_of_every_type(device):
    def body(i, out, scalars):
        for k, scalar in enumerate(scalars):
            out[k] = scalar

    scalars = (*(samples(dtype)[3] for dtype in DTYPES), True, -(2**40), 0.1, 2 - 3j)
    check(device, body, 1, blank(len(scalars), "c16"), scalars)
