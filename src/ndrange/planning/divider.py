"""Division by a number that is fixed for a launch, as one multiplication and two shifts."""

from typing import NamedTuple


class Divider(NamedTuple):
    """`n // divisor == mulhi(2 * n, magic) >> shift` in `bits`-bit words, for `0 <= n < 2**(bits - 1)`."""

    magic: int
    shift: int


def divider(divisor: int, bits: int) -> Divider:
    """The magic number is 2**(bits - 1 + shift) / divisor, rounded up (Granlund and Montgomery, 1994).

    Its error, times any n of the domain, stays below 1 / divisor, so the floor is exact.
    """
    if not 1 <= divisor <= 1 << bits - 1:
        raise ValueError(f"a {bits}-bit divider takes a divisor from 1 to 2**{bits - 1}, not {divisor}")
    shift = (divisor - 1).bit_length()
    return Divider(-(-(1 << bits - 1 + shift) // divisor), shift)
