"""Primitives that let library code handle a value of any structure as a flat tuple of NumPy scalars."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np


def _members(value: Any) -> list[Any] | None:
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return list(value) if isinstance(value, tuple | list) else None


def parts_of(value: Any) -> tuple[Any, ...]:
    """The real scalars of a number, tuple, named tuple or dataclass, in order."""
    members = _members(value)
    if members is not None:
        return tuple(part for member in members for part in parts_of(member))
    scalar = np.asarray(value)[()]
    return (scalar.real, scalar.imag) if scalar.dtype.kind == "c" else (scalar,)


def from_parts(like: Any, parts: Any) -> Any:
    """The inverse of `parts_of`, for a value with the types of `like`."""

    def build(model: Any, rest: Iterator[Any]) -> Any:
        members = _members(model)
        if members is None:
            return type(model)(complex(next(rest), next(rest)) if np.iscomplexobj(model) else next(rest))
        items = [build(member, rest) for member in members]
        return type(model)(items) if type(model) in (tuple, list) else type(model)(*items)

    return build(like, iter(parts))


def settled(value: Any, op: Any) -> Any:
    """`value`, promoted to the types that folding with `op` ends up with. Python promotes as it goes."""
    return value


def put(arrays: Any, at: int, value: Any) -> None:
    """Store a value in one array for each of its parts."""
    for target, part in zip(arrays, parts_of(value)):
        target[at] = part


def get(arrays: Any, at: int, like: Any) -> Any:
    """The inverse of `put`, for a value with the types of `like`."""
    return from_parts(like, tuple(source[at] for source in arrays))
