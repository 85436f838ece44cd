"""Loads, stores and updates of array elements, each told to the race detector."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ndrange.backends.debug import numbers, races
from ndrange.backends.foreign import host_view
from ndrange.core.errors import Location
from ndrange.language import cooperation


class PrivateArray(np.ndarray[Any, np.dtype[Any]]):
    """No other item can reach it."""


class LocalArray(np.ndarray[Any, np.dtype[Any]]):
    """No other group can reach it."""


class Window(np.ndarray[Any, np.dtype[Any]]):
    """A field's box. Its first axes count from `origins` and do not wrap, at pdb's prompt too."""

    origins: tuple[int, ...] = ()

    def from_zero(self, keys: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[int, ...]]:
        """The keys for plain NumPy, and the origins of the view that they give."""
        if Ellipsis in keys:
            at = keys.index(Ellipsis)
            keys = (*keys[:at], *[slice(None)] * (self.ndim - len(keys) + 1), *keys[at + 1 :])
        plain, kept = list(keys), []
        for axis, (key, origin, extent) in enumerate(zip(keys, self.origins, self.shape)):
            if isinstance(key, slice):
                kept.append(origin)
            elif origin <= key < origin + extent:
                plain[axis] = key - origin
            else:
                raise IndexError(f"index {key} is outside {origin}:{origin + extent}, the box and its ghosts")
        return tuple(plain), (*kept, *self.origins[len(keys) :])

    def __getitem__(self, key: Any) -> Any:
        keys, origins = self.from_zero(key if isinstance(key, tuple) else (key,))
        return numbered(np.asarray(self)[keys], origins)

    def __repr__(self) -> str:
        return f"{np.asarray(self)!r} from {self.origins}"

    __str__ = __repr__


def numbered(view: Any, origins: tuple[int, ...]) -> Any:
    if origins:
        view = view.view(Window)
        view.origins = origins
    return view


def placed(value: Any) -> Any:
    """What a kernel sees of an object that follows the argument protocol."""
    cls = type(value)
    return cls.kernel_value(value.kernel_argument) if hasattr(cls, "kernel_value") else value


def as_array(value: Any) -> Any:
    """A NumPy view of an array, a field or a record of any library, or None."""
    if isinstance(value, np.ndarray):
        return value
    if hasattr(type(value), "kernel_value"):
        return as_array(placed(value))
    if isinstance(value, np.void):
        return np.frombuffer(value, value.dtype).reshape(())
    return host_view(value)


class Place:
    """`array[key]` as a view. `name` is how the source spells the array."""

    def __init__(self, array: Any, key: Any, name: str, where: Location) -> None:
        self.name, self.where = name, where
        self.keys: tuple[Any, ...] = key if isinstance(key, tuple) else (key,)
        self.origins: tuple[int, ...] = getattr(array, "origins", ())
        plain = np.asarray(array) if self.origins else array
        if isinstance(key, str) or (array.dtype.names and not array.ndim and isinstance(key, int)):
            self.view = plain[key if isinstance(key, str) else array.dtype.names[key]]
            return
        keys = self.keys = tuple([k if type(k) is int else _index(scalar(k, name, where)) for k in self.keys])
        if self.origins:
            keys, self.origins = array.from_zero(keys)
        self.view = plain[keys if Ellipsis in keys else (*keys, ...)]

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
            if earlier := history.note(part.ctypes.data, access):
                raise races.report(access, earlier, self)

    def load(self) -> Any:
        """A number, or else a view of a row or a record, which reads nothing yet."""
        if self.view.ndim or self.view.dtype.names or Ellipsis in self.keys:
            return numbered(self.view, self.origins)
        self.note(races.READ, self.view)
        return self.view[()]

    def _read(self, source: Any) -> Any:
        """A whole array on the right of an assignment."""
        plain = np.asarray(source) if type(source) is Window else source
        for element in _elements(plain):
            self.note(races.READ, element)
        return plain

    def store(self, value: Any) -> None:
        source = as_array(value)
        if source is not None:
            value = self._read(source)
        elif isinstance(value, tuple | list):
            value = _converted(value, self.view.dtype)
        self.view[...] = numbers.stored(value, self.view.dtype) if numbers.is_number(value) else value
        for element in _elements(self.view):
            self.note(races.WRITE, element)

    def update(self, op: Callable[[Any, Any], Any], operand: Any) -> None:
        """One of the operators that items may apply to one element at once."""
        source = as_array(operand)
        if source is None:
            if isinstance(operand, tuple | list):
                operand = [scalar(item, self.name, self.where) for item in operand]
            values = list(np.broadcast_to(np.array(operand, object), self.view.shape).flat)
        else:
            values = list(np.broadcast_to(self._read(source), self.view.shape).flat)
        for element, value in zip(_elements(self.view), values):
            self.note(races.UPDATE, element)
            element[...] = numbers.stored(numbers.binary(op, element[()], value), element.dtype)


def _index(key: Any) -> Any:
    if type(key) is np.uint64 and key >= 2**63:
        raise IndexError(f"index {key} is out of bounds")
    return int(key) if isinstance(key, np.integer) else key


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
        first, *_ = getattr(self.array, "origins", None) or (0,)
        return map(self.__getitem__, range(first, first + len(self)))

    def __getitem__(self, key: Any) -> Any:
        return Place(self.array, key, self.name, self.where).load()

    def __setitem__(self, key: Any, value: Any) -> None:
        Place(self.array, key, self.name, self.where).store(value)
