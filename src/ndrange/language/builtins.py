"""Python's built-in functions and NumPy's view operations, in the kernel language."""

from typing import Any

import numpy as np

from ndrange.language.intrinsics import address_of, byte_strides, convert, unchecked


def total(items: Any, start: Any = 0) -> Any:
    result = start
    for item in items:
        result = result + item
    return result


def product(items: Any, start: Any = 1) -> Any:
    result = start
    for item in items:
        result = result * item
    return result


def any_true(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def contains(items: Any, wanted: Any) -> bool:
    return any(item == wanted for item in items)


def smaller(a: Any, b: Any) -> Any:
    return b if b < a else a


def larger(a: Any, b: Any) -> Any:
    return b if b > a else a


def best_of(items: Any, better: Any, key: Any, default: Any) -> Any:
    """The first item that no later one betters, as `min` and `max` choose."""
    found = False
    for item in items:
        score = item if key is None else key(item)
        if not found or better(score, best_score):  # type: ignore[has-type]  # noqa: F821
            best, best_score = item, score  # noqa: F841
        found = True
    if found:
        return best
    if default is None:
        raise ValueError("min() or max() of an empty sequence")
    return default


def tuples_equal(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(x == y for x, y in zip(a, b))


def tuple_less(a: Any, b: Any, or_equal: bool) -> Any:
    for x, y in zip(a, b):
        if x != y:
            return x < y
    return len(a) <= len(b) if or_equal else len(a) < len(b)


def quotient_and_remainder(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


def range_length(start: int, stop: int, step: int) -> int:
    if step == 0:
        raise ValueError("range() arg 3 must not be zero")
    if step == 1:
        return max(stop - start, 0)
    distance = stop - start if step > 0 else start - stop
    is_empty = stop <= start if step > 0 else start <= stop
    return 0 if is_empty else int(convert(distance - 1, np.uint64) // convert(abs(step), np.uint64)) + 1


def slice_bounds(start: Any, stop: Any, step: Any, extent: int) -> tuple[int, int]:
    """The first index and the length of a slice."""
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)
    first = (low if step > 0 else high) if start is None else _clamp_bound(start, extent, low, high)
    last = (high if step > 0 else low) if stop is None else _clamp_bound(stop, extent, low, high)
    return first, range_length(first, last, step)


def _clamp_bound(bound: int, extent: int, low: int, high: int) -> int:
    return max(bound + extent, low) if bound < 0 else min(bound, high)


def fill_view(target: Any, value: Any, may_overlap: bool = False) -> None:
    for k in range(len(target)):
        if may_overlap and target.ndim == value.ndim + 1 and _is_shifted(unchecked(target)[k], value):
            raise ValueError("a row that is broadcast overlaps its target: copy it through nd.private_array")
        unchecked(target)[k] = value


def assign_items(target: Any, items: Any) -> None:
    if len(items) == 1:
        fill_view(target, items[0])
        return
    if len(target) != len(items):
        raise ValueError(f"could not broadcast {len(items)} values into a view of length {len(target)}")
    for k, item in enumerate(items):
        target[k] = item


def assign_view(target: Any, source: Any, may_overlap: bool) -> None:
    """`target[...] = source`, for views with the same number of axes."""
    count = len(target)
    if len(source) != count:
        if len(source) != 1:
            raise ValueError(f"could not broadcast a view of length {len(source)} into one of length {count}")
        fill_view(target, source[0], may_overlap and source.ndim > 1)
        return
    backwards = may_overlap and _must_run_backwards(target, source)
    for step in range(count):
        k = count - 1 - step if backwards else step
        unchecked(target)[k] = unchecked(source)[k]


def _must_run_backwards(target: Any, source: Any) -> bool:
    """So that no element is written before it is read."""
    if not _overlap(target, source):
        return False
    if byte_strides(target) != byte_strides(source):
        raise ValueError("overlapping views with different strides: copy through nd.private_array")
    shift, (first, *others) = address_of(target) - address_of(source), byte_strides(target)
    # Take out the shift along axes with longer strides, longest first, since it would hide the first's.
    longer = 2**62
    for _ in others:
        longer = max(tuple(abs(stride) if abs(stride) < longer else 0 for stride in others))
        if longer > abs(first):
            shift = (shift + longer // 2) % longer - longer // 2
    return bool((shift > 0) == (first > 0))


def _is_shifted(a: Any, b: Any) -> bool:
    """Whether one view is the other, moved part of the way along its own axes."""
    shift = address_of(a) - address_of(b)
    return _overlap(a, b) and shift != 0 and any(step != 0 and shift % step == 0 for step in byte_strides(b))


def _overlap(a: Any, b: Any) -> bool:
    (a_low, a_high), (b_low, b_high) = _span(a), _span(b)
    return a_low < b_high and b_low < a_high


def _span(view: Any) -> tuple[int, int]:
    reach = tuple((extent - 1) * stride for extent, stride in zip(view.shape, byte_strides(view)))
    start = address_of(view)
    return start + sum(min(r, 0) for r in reach), start + sum(max(r, 0) for r in reach) + view.itemsize


def update_view(target: Any, update: Any, value: Any, each: bool, may_overlap: bool) -> None:
    """`target op= value`, where `update(target, k, value)` does it for one row."""
    if each and len(value) != len(target):
        if len(value) != 1:
            raise ValueError(f"could not broadcast {len(value)} values into a view of length {len(target)}")
        update_view(target, update, value[0], False, may_overlap and value.ndim > 1)
        return
    if may_overlap and not each and _overlap(target, value):
        raise ValueError("a row that is broadcast overlaps what it updates: copy it through nd.private_array")
    # Two loops, so that the subscripts stay plain enough to prove the elements the item's own.
    if may_overlap and each and _must_run_backwards(target, value):
        for k in range(len(target) - 1, -1, -1):
            update(target, k, value[k])
    else:
        for k in range(len(target)):
            update(target, k, value[k] if each else value)
