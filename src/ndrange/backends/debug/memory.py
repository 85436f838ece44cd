"""Loads, stores and updates of array elements, each told to the race detector."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ndrange.backends.debug import numbers, races
from ndrange.backends.debug.items import LocalArray, PrivateArray
from ndrange.backends.foreign import host_view
from ndrange.core.errors import Location
from ndrange.language import cooperation


def as_array(value: Any) -> Any:
    """A NumPy view of an array or a record of any library, or None."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, np.void):
        return np.frombuffer(value, value.dtype).reshape(())
    return host_view(value)


class Place:
    """`array[key]` as a view. `name` is how the source spells the array."""

    def __init__(self, array: Any, key: Any, name: str, where: Location) -> None:
        self.array, self.name, self.where = array, name, where
        if isinstance(key, str) or (array.dtype.names and not array.ndim and isinstance(key, int)):
            self.keys: tuple[Any, ...] = (key if isinstance(key, str) else array.dtype.names[key],)
            self.view = array[self.keys[0]]
            return
        keys = [self.value_of(k) for k in (key if isinstance(key, tuple) else (key,))]
        self.keys = tuple(int(k) if isinstance(k, np.integer) else k for k in keys)
        if any(type(k) is int and k >= 2**63 for k in self.keys):
            raise IndexError(f"index {max(k for k in self.keys if type(k) is int)} is out of bounds")
        self.view = array[self.keys if Ellipsis in self.keys else (*self.keys, ...)]

    def value_of(self, value: Any) -> Any:
        return scalar(value, self.name, self.where)

    def __str__(self) -> str:
        return self.name + f"[{', '.join(map(repr, self.keys))}]".replace("Ellipsis", "...") * bool(self.keys)

    def note(self, kind: str, view: Any) -> None:
        item = cooperation.running.item
        item.stores += kind != races.READ
        if isinstance(view, PrivateArray):
            return
        group = item.group
        history = group.local_history if isinstance(view, LocalArray) else group.history
        for part in (view.real, view.imag) if view.dtype.kind == "c" else (view,):
            stored = part.tobytes() if kind == races.WRITE else None
            access = races.Access(kind, item.index, group.ids, group.barriers, self.where, stored)
            if earlier := history.note(part.__array_interface__["data"][0], access):
                raise races.report(access, earlier, self)

    def load(self) -> Any:
        """A number, or else a view of a row or a record, which reads nothing yet."""
        if self.view.ndim or self.view.dtype.names or Ellipsis in self.keys:
            return self.view
        self.note(races.READ, self.view)
        return self.view[()]

    def store(self, value: Any) -> None:
        source = as_array(value)
        if source is not None:
            for element in _elements(source):
                self.note(races.READ, element)
        elif isinstance(value, tuple | list):
            value = _converted(value, self.view.dtype)
        self.view[...] = numbers.stored(value, self.view.dtype) if numbers.is_number(value) else value
        for element in _elements(self.view):
            self.note(races.WRITE, element)

    def update(self, op: Callable[[Any, Any], Any], operand: Any) -> None:
        """One of the operators that items may apply to one element at once."""
        source = as_array(operand)
        spread = np.broadcast_to(
            np.array(operand, object) if source is None else source, self.view.shape, True
        )
        values = [
            Place(spread, at, self.name, self.where).load() if source is not None else spread[at]
            for at in np.ndindex(spread.shape)
        ]
        for element, value in zip(_elements(self.view), values):
            self.note(races.UPDATE, element)
            element[...] = numbers.stored(numbers.binary(op, element[()], value), element.dtype)


def _converted(value: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.names or not isinstance(value, tuple | list):
        return numbers.stored(value, dtype) if numbers.is_number(value) and not dtype.names else value
    return [_converted(item, dtype) for item in value]


def _elements(view: Any) -> Iterator[Any]:
    """A view without axes of each number in an array."""
    if view.dtype.names:
        for name in view.dtype.names:
            yield from _elements(view[name])
    elif not view.ndim:
        yield view
    else:
        for at in np.ndindex(view.shape):
            yield view[(*at, ...)]


def scalar(value: Any, name: str, where: Location) -> Any:
    """An array without axes stands for its element."""
    if isinstance(value, np.ndarray) and not value.ndim:
        return Place(value, (), name, where).load()
    return value


class Watched:
    """An array for one subscript, or for a loop, a built-in or an unpacking that reads it item by item."""

    def __init__(self, array: Any, name: str, where: Location) -> None:
        self.array, self.name, self.where = array, name, where

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return Place(self.array, key, self.name, self.where).load()

    def __setitem__(self, key: Any, value: Any) -> None:
        Place(self.array, key, self.name, self.where).store(value)
