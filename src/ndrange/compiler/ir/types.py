"""The IR's scalar types. Complex numbers, records and views are taken apart before they get here."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, slots=True)
class Type:
    name: str
    kind: str  # NumPy's b, i, u or f; p for a pointer
    size: int

    @property
    def bits(self) -> int:
        return 8 * self.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{'u' if self.kind == 'p' else self.kind}{self.size}")

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest value of an integer or bool."""
        if self.kind == "i":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self.kind == "b" else (1 << self.bits) - 1

    def wrap(self, value: int) -> int:
        low, high = self.bounds
        return (value - low) % (high - low + 1) + low

    def __repr__(self) -> str:
        return self.name


VOID = Type("void", "v", 0)
BOOL = Type("bool", "b", 1)
I8, I16, I32, I64 = (Type(f"i{8 * size}", "i", size) for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (Type(f"u{8 * size}", "u", size) for size in (1, 2, 4, 8))
F16, F32, F64 = (Type(f"f{8 * size}", "f", size) for size in (2, 4, 8))
# Pointers to bytes: in device memory, shared by a group, and of one item.
GLOBAL, LOCAL, PRIVATE = (Type(name, "p", 8) for name in ("global", "local", "private"))

_NUMBERS = {(t.kind, t.size): t for t in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64)}


def number_type(kind: str, size: int) -> Type:
    return _NUMBERS[kind, size]


def part_type(dtype: np.dtype[Any]) -> Type:
    """The type of a real dtype, or of each half of a complex one."""
    return _NUMBERS["f", dtype.itemsize // 2] if dtype.kind == "c" else _NUMBERS[dtype.kind, dtype.itemsize]
