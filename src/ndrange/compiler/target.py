"""What the compiler needs to know about a device."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    dialect: str  # "llvm", or the name of a C dialect
    vector_bytes: int = 16
    vector_math: frozenset[str] = frozenset()  # the vector library's symbols

    @property
    def is_cpu(self) -> bool:
        return self.dialect == "llvm"
