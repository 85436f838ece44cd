"""`math`, `cmath` and NumPy's ufuncs, with special values."""

import math

import numpy as np
import pytest

from tests.helpers import COMPLEX, FLOATS, all_pairs, check, check_expressions, small_integers

# The loosest bound that OpenCL allows a driver for any of these functions.
ULP = 16
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan]
ORDINARY = [1.0, -1.0, 0.5, -0.3, 1e-4, 2.5, -3.5, 10.0, 80.0, -80.0, 1000.0, -1000.0]
SAME_NAME = ["sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "expm1", "log", "log2", "log10"]
SAME_NAME += ["log1p", "cbrt", "degrees", "radians"]
NUMPY_NAME = {name: name for name in SAME_NAME}
NUMPY_NAME |= {f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]}
WIDE_FLOATS = ["float32", "float64"]


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_math_functions_give_ieee_results_in_the_type_of_the_argument(device, dtype):
    expressions = [(f"math.{name}(a)", f"np.{ufunc}(a)") for name, ufunc in NUMPY_NAME.items()]
    check_expressions(device, expressions, ulp=ULP, a=np.array(SPECIAL + ORDINARY, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_transcendental_ufuncs(device, dtype):
    expressions = [f"np.{ufunc}(a)" for ufunc in NUMPY_NAME.values()]
    ulp = 1 if dtype == "float16" else ULP
    check_expressions(device, expressions, ulp=ulp, a=np.array(SPECIAL + ORDINARY, dtype))


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_accuracy_over_a_range_long_enough_to_vectorise(device, dtype):
    rng = np.random.default_rng(0)
    a = rng.uniform(-80, 80, 515).astype(dtype)
    wide = (rng.uniform(1, 10, 515) * 10.0 ** rng.integers(-30, 30, 515)).astype(dtype)
    a[100:105] = wide[200:205] = SPECIAL
    expressions = [f"np.{name}(a)" for name in ["exp", "sin", "cos", "tanh", "arctan"]]
    expressions += [f"np.{name}(wide)" for name in ["log", "sin", "cos", "sqrt"]]
    check_expressions(device, expressions, ulp=8, a=a, wide=wide)


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_functions_of_two_arguments(device, dtype):
    a, b = all_pairs(np.array([*SPECIAL, 1.0, -1.0, 0.3, 2.0, -3.0, 1e30], dtype))
    names = {"atan2": "arctan2", "hypot": "hypot", "pow": "power", "fmod": "fmod"}
    expressions = [(f"math.{name}(a, b)", f"np.{ufunc}(a, b)") for name, ufunc in names.items()]
    expressions += [f"np.{ufunc}(a, b)" for ufunc in names.values()]
    check_expressions(device, expressions, ulp=ULP, a=a, b=b)


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_functions(device, dtype):
    a, b = all_pairs(np.array([*SPECIAL, 0.5, 1.5, 2.5, -0.5, -2.7, 7.0, 0.1], dtype))
    unary = ["floor", "ceil", "trunc", "rint", "sqrt", "abs", "fabs", "negative", "square", "reciprocal"]
    unary += ["isnan", "isinf", "isfinite", "signbit", "logical_not"]
    binary = ["add", "subtract", "multiply", "divide", "mod", "copysign", "less", "equal", "logical_and"]
    expressions = [f"np.{name}(a)" for name in unary] + [f"np.{name}(a, b)" for name in binary]
    # Adding zero hides the sign of a zero, which NumPy leaves to the platform for these.
    expressions += [f"np.{name}(a, b) + 0.0" for name in ["minimum", "maximum", "fmin", "fmax"]]
    expressions += ["np.sign(a) + 0.0", "math.isnan(a)", "math.isinf(a)", "math.isfinite(a)"]
    expressions += [("math.fabs(a)", "np.fabs(a)"), ("math.copysign(a, b)", "np.copysign(a, b)")]
    if dtype != "float16":
        expressions.append(("math.sqrt(a)", "np.sqrt(a)"))
    check_expressions(device, expressions, a=a, b=b)


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_special_functions(device, dtype):
    calls = ["erf(a)", "erf(-a)", "erfc(a)", "gamma(a)", "lgamma(a + 4)", "log(a, 3)"]
    expressions = [(f"math.{call}", f"np.{dtype}(math.{call})") for call in calls]
    check_expressions(device, expressions, ulp=ULP, a=np.array([0.125, 0.5, 1.5, 2.25, 4.0], dtype))


def test_rounding_gives_python_ints(device):
    a = np.array([0.5, 1.5, -0.5, -2.5, 2.7, -2.7, 0.49999999999999994, 5e9 + 0.5, 2.0**53 + 2])
    calls = ["math.floor(a)", "math.ceil(a)", "math.trunc(a)", "round(a)", "int(a)"]
    check_expressions(device, calls + [f"{call} << 1" for call in calls], a=a)


def test_functions_of_integers(device):
    a, b = all_pairs(np.array([1, 2, 9, 30, 2**24 + 1], "int32"))
    expressions = ["math.sqrt(a)", "math.log(a)", "math.hypot(a, b)", "np.sqrt(a)", "np.sqrt(np.int16(a))"]
    expressions += ["np.minimum(a, -b)", "np.maximum(a, b)", "np.abs(a - b)", "np.sign(a - b)"]
    expressions += ["np.floor_divide(-a, b)", "np.mod(-a, b)", "np.bitwise_xor(a, b)", "math.floor(a)"]
    check_expressions(device, expressions, ulp=4, a=a, b=b)


def test_constants(device):
    names = ["math.pi", "math.e", "math.tau", "math.inf", "-math.inf", "math.nan", "np.pi", "np.inf"]
    expressions = [*names, "1e-320", "-0.0", "a * math.pi", "a < math.inf"]
    check_expressions(device, expressions, a=np.array([0.1, math.inf], "f4"))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_functions(device, dtype):
    z = np.array([1 + 2j, -3 + 0.5j, 0.25 - 2j, -4, complex(-4, -0.0), 3j], dtype)
    names = ["exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "tanh"]
    expressions = [(f"cmath.{name}(z)", f"np.{name}(z)") for name in names]
    expressions += [f"np.{name}(z)" for name in ["exp", "log", "sqrt", "abs", "conjugate"]]
    expressions += [("cmath.phase(z)", "np.angle(z)"), "cmath.isnan(z)", "cmath.isfinite(z)"]
    check_expressions(device, expressions, ulp=ULP, z=z)


def test_building_complex_numbers(device):
    a, b = all_pairs(np.array([0.5, -2.0, 3.0]))
    expressions = ["complex(a, b)", "complex(a)", "cmath.rect(a, b)", "cmath.polar(complex(a, b))[1]"]
    check_expressions(device, [*expressions, "cmath.sqrt(a)", "cmath.exp(1j * a)"], ulp=ULP, a=a, b=b)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint64", "float16"])
def test_dist_subtracts_its_coordinates_as_floats(device, dtype):
    a, b = all_pairs(np.array([0, 3, -100, 120, 4000]).astype(dtype))
    check_expressions(device, ["math.dist((a, b), (b, 300))"], ULP, a=a, b=b)


def test_dist_takes_rows_of_any_length(device):
    check(device, lambda i, a: math.dist(a[i, :i], a[0, :i]), 6, small_integers((6, 6)), ulp=ULP)
