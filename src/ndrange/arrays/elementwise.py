"""The kernels behind filling and copying, for any number of axes."""

from typing import Any

from ndrange.kernel.kernel import kernel


@kernel
def fill(*index: Any, target: Any, value: Any) -> None:
    target[index] = value


@kernel
def copy(*index: Any, target: Any, source: Any) -> None:
    target[index] = source[index]


@kernel
def ramp(i: int, target: Any, first: Any, step: Any) -> None:
    target[i] = first + i * step
