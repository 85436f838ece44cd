"""Complex arithmetic and `cmath`, in the kernel language. Each keeps the precision of its operand.

The inverse functions use Kahan's forms, which put branch cuts on the side that the sign of zero says.
"""

import math
from typing import Any

import numpy as np

from ndrange.language.intrinsics import make_complex


def multiply(a: Any, b: Any) -> Any:
    return make_complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a: Any, b: Any) -> Any:
    """Smith's method, which does not overflow on large divisors."""
    if abs(b.real) >= abs(b.imag):
        if b.real == 0:
            return make_complex(a.real / abs(b.real), a.imag / abs(b.real))
        ratio = b.imag / b.real
        scale = 1 / (b.real + b.imag * ratio)
        return make_complex((a.real + a.imag * ratio) * scale, (a.imag - a.real * ratio) * scale)
    ratio = b.real / b.imag
    scale = 1 / (b.imag + b.real * ratio)
    return make_complex((a.real * ratio + a.imag) * scale, (a.imag * ratio - a.real) * scale)


def power(base: Any, exponent: Any) -> Any:
    result = base.dtype.type(1)
    if exponent.imag == 0 and abs(exponent.real) < 100 and exponent.real == np.floor(exponent.real):
        remaining = abs(np.int32(exponent.real))
        while remaining:
            if remaining & 1:
                result *= base
            base *= base
            remaining >>= 1
        return 1 / result if exponent.real < 0 else result
    if base == 0:
        return base if exponent.real > 0 else result * math.nan
    return exp(exponent * log(base))


def absolute(z: Any) -> Any:
    return np.hypot(z.real, z.imag)


def conjugate(z: Any) -> Any:
    return make_complex(z.real, -z.imag)


def sign(z: Any) -> Any:
    size = absolute(z)
    return z if size == 0 else make_complex(z.real / size, z.imag / size)


def phase(z: Any) -> Any:
    return np.arctan2(z.imag, z.real)


def polar(z: Any) -> tuple[Any, Any]:
    return absolute(z), phase(z)


def rect(radius: Any, angle: Any) -> Any:
    return make_complex(
        radius * np.cos(angle), angle * np.sign(radius) if angle == 0 else radius * np.sin(angle)
    )


def _times_i(z: Any) -> Any:
    return make_complex(-z.imag, z.real)


def _over_i(z: Any) -> Any:
    return make_complex(z.imag, -z.real)


def _huge(z: Any) -> Any:
    """Whether squaring might overflow."""
    return max(abs(z.real), abs(z.imag)) > np.sqrt(np.finfo(z.real.dtype).max) / 4


def exp(z: Any) -> Any:
    return rect(np.exp(z.real), z.imag)


def log(z: Any) -> Any:
    size = absolute(z)
    large, small = max(abs(z.real), abs(z.imag)), min(abs(z.real), abs(z.imag))
    if 0.71 <= size <= 1.73:  # log(size) would cancel
        return make_complex(np.log1p((large - 1) * (large + 1) + small * small) / 2, phase(z))
    if size == math.inf:
        return make_complex(np.log(np.hypot(large / 2, small / 2)) + math.log(2), phase(z))
    return make_complex(np.log(size), phase(z))


def log10(z: Any) -> Any:
    natural = log(z)
    return make_complex(natural.real / math.log(10), natural.imag / math.log(10))


def log2(z: Any) -> Any:
    natural = log(z)
    return make_complex(natural.real / math.log(2), natural.imag / math.log(2))


def sqrt(z: Any) -> Any:
    x, y = abs(z.real), abs(z.imag)
    if y == math.inf or (x == 0 and y == 0):
        return make_complex(y, z.imag)
    scale = 0.125 if max(x, y) > 1 else 2.0**29  # against overflow, and against denormals
    large = np.sqrt(x * scale + np.hypot(x * scale, y * scale)) * (2.0 if max(x, y) > 1 else 2.0**-15)
    small = y / (2 * large)
    if z.real >= 0:
        return make_complex(large, np.copysign(small, z.imag))
    return make_complex(small, np.copysign(large, z.imag))


def sinh(z: Any) -> Any:
    return make_complex(
        np.sinh(z.real) * np.cos(z.imag), z.imag if z.imag == 0 else np.cosh(z.real) * np.sin(z.imag)
    )


def cosh(z: Any) -> Any:
    imag = z.imag * np.copysign(1, z.real) if z.imag == 0 else np.sinh(z.real) * np.sin(z.imag)
    return make_complex(np.cosh(z.real) * np.cos(z.imag), imag)


def tanh(z: Any) -> Any:
    if abs(z.real) > 20:
        tail = 4 * np.sin(z.imag) * np.cos(z.imag) * np.exp(-2 * abs(z.real))
        return make_complex(np.copysign(1, z.real), tail)
    x, y, secant = np.tanh(z.real), np.tan(z.imag), 1 / np.cosh(z.real)
    denominator = 1 + (x * y) ** 2
    return make_complex(x * (1 + y * y) / denominator, y / denominator * secant * secant)


def sin(z: Any) -> Any:
    return _over_i(sinh(_times_i(z)))


def cos(z: Any) -> Any:
    return cosh(_times_i(z))


def tan(z: Any) -> Any:
    return _over_i(tanh(_times_i(z)))


def asin(z: Any) -> Any:
    below, above = sqrt(make_complex(1 - z.real, -z.imag)), sqrt(make_complex(1 + z.real, z.imag))
    return make_complex(
        np.arctan2(z.real, below.real * above.real - below.imag * above.imag),
        np.arcsinh(below.real * above.imag - below.imag * above.real),
    )


def acos(z: Any) -> Any:
    below, above = sqrt(make_complex(1 - z.real, -z.imag)), sqrt(make_complex(1 + z.real, z.imag))
    return make_complex(
        2 * np.arctan2(below.real, above.real), np.arcsinh(above.real * below.imag - above.imag * below.real)
    )


def asinh(z: Any) -> Any:
    return _over_i(asin(_times_i(z)))


def acosh(z: Any) -> Any:
    angle = acos(z)
    return make_complex(abs(angle.imag), np.copysign(angle.real, z.imag))


def atanh(z: Any) -> Any:
    x, y = abs(z.real), z.imag
    if _huge(z):
        size = np.hypot(x / 2, y / 2)
        return make_complex(z.real / 4 / size / size, np.copysign(math.pi / 2, y))
    real = np.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4
    return make_complex(np.copysign(real, z.real), np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


def atan(z: Any) -> Any:
    return _over_i(atanh(_times_i(z)))
