"""Primitives for library code that streams through arrays of any element type."""

from collections.abc import Callable
from typing import Any

_COMPILED_ONLY = "only compiled code knows this"


def specimen(make: Callable[[], Any]) -> Any:
    """Zeros with the types of what `make()` would give. It is not run."""
    raise NotImplementedError(_COMPILED_ONLY)


def require_types(value: Any, dtypes: Any) -> None:
    """Compile only if `value` has these dtypes, nested in tuples as its own members are."""


def without_stores(make: Callable[[], Any], refusal: str) -> Any:
    """`make()`, which compiles only if it changes no array in device memory."""
    return make()


def coordinate(value: int, axis: int, shape: tuple[int, ...]) -> int:
    """`value`, promised to be one coordinate of a point in `shape` that the launch visits only once."""
    return value


def flattened(array: Any) -> Any:
    """An unchecked view with one axis, in memory order, of an array that has one axis or no gaps."""
    return array.ravel("K")


def prefetch(array: Any, index: int) -> None:
    """Ask a GPU to bring an element of an array with one axis into its cache."""


def load_run(array: Any, first: int, count: int, aligned: bool) -> tuple[Any, ...]:
    """`count` neighbours along the only axis. `aligned` promises that vector accesses can reach them."""
    return tuple(array[first : first + count])


def store_run(array: Any, first: int, values: tuple[Any, ...], aligned: bool, streaming: bool) -> None:
    """The inverse of `load_run`. With `streaming`, a CPU's stores bypass its cache."""
    array[first : first + len(values)] = values
