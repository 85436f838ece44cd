"""The fast path of a launch: native code checks that a call is like a recorded one, and repeats it.

A recording is a list of steps, each of which tests one operand and copies what may differ (an address
or a scalar) into the recorded parameter block. Whatever shaped the plan must be equal. Generated
Python checks the trace's own guards first, and supplies the operands.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ndrange.backends import foreign
from ndrange.backends.allocation import new_array
from ndrange.backends.cpu import jit
from ndrange.backends.driver import Status
from ndrange.compiler.frontend.kinds import ArrayKind, ScalarKind, natural_alignment
from ndrange.compiler.passes.scalarise import WIDEST_ACCESS
from ndrange.compiler.printers.parameters import WORD
from ndrange.kernel.call import Call, arrange
from ndrange.kernel.leeway import find_leeway
from ndrange.kernel.specialisation import MISS
from ndrange.language.native import call, memory, stack

Replay = Callable[[Any, Any, Any], Any]

_MAX_STEPS, _MAX_PAIRS, _STACK_BYTES = 1024, 4096, 32768
# A recording's header, in words.
_STEP_COUNT, _STEPS, _PAIR_COUNT, _PAIRS, _BLOCK, _BLOCK_BYTES, _FUNCTION, _JOB = range(8)
# A step, in words. _SLOT is an offset in the block, or -1.
_KIND, _OPERAND, _TYPE, _SLOT, _EXPECTED, _MASK, _DETAIL, _COPIED, _LEEWAY, _STEP_WORDS = range(10)
_NDARRAY, _INTEGER, _BYTES, _EQUAL, _IDENTICAL = range(5)
# CPython's and NumPy's object layouts, which their stable interfaces fix, in words.
_HEAD = object.__basicsize__ // WORD
_DATA, _NDIM, _SHAPE, _STRIDES, _DTYPE, _FLAGS = (_HEAD + word for word in (0, 1, 2, 3, 5, 6))
_WRITEABLE, _PY_EQ, _METH_FASTCALL = 0x400, 2, 0x80


def _equal(a: int, b: int) -> Any:
    if a == b:
        return True
    outcome = call("PyObject_RichCompareBool", np.int32, a, b, np.int32(_PY_EQ))
    if outcome < 0:
        call("PyErr_Clear", None)
    return outcome > 0


def _is_like(array: Any, detail: Any) -> Any:
    """`detail` is the dtype, the flags needed, the number of axes, the shape and the strides."""
    ndim = detail[2]
    if np.int32(array[_NDIM]) != ndim or array[_FLAGS] & detail[1] != detail[1]:
        return False
    for axis in range(ndim):
        if (
            memory(array[_SHAPE])[axis] != detail[3 + axis]
            or memory(array[_STRIDES])[axis] != detail[3 + ndim + axis]
        ):
            return False
    return _equal(array[_DTYPE], detail[0])


def _patch(recording: Any, operands: Any, block: int) -> bool:
    words, overflow = memory(stack(_MAX_STEPS)), stack(1)
    for k in range(recording[_STEP_COUNT]):
        step = memory(recording[_STEPS] + WORD * _STEP_WORDS * k)
        kind, address = step[_KIND], operands[step[_OPERAND]]
        operand = memory(address)
        if kind >= _EQUAL:
            if address != step[_DETAIL] and (kind == _IDENTICAL or not _equal(address, step[_DETAIL])):
                return False
            continue
        if operand[_HEAD - 1] != step[_TYPE]:
            return False
        if kind == _NDARRAY:
            if not _is_like(operand, memory(step[_DETAIL])):
                return False
            word = operand[_DATA]
        elif kind == _INTEGER:
            word = call("PyLong_AsLongLongAndOverflow", np.int64, address, overflow)
            if memory(overflow, np.int32)[0]:
                return False
        else:
            word = memory(address + step[_DETAIL])[0]
        if np.uint64((word - step[_EXPECTED]) & step[_MASK]) > np.uint64(step[_LEEWAY]):
            return False
        words[k] = word
        if step[_COPIED]:
            call("memcpy", np.int64, block + step[_SLOT], word, step[_COPIED])
        elif step[_SLOT] >= 0:
            memory(block + step[_SLOT])[0] = word
    for k in range(recording[_PAIR_COUNT]):
        pair = memory(recording[_PAIRS] + WORD * 5 * k)
        distance = words[pair[0]] - words[pair[1]]
        if (pair[2] < distance < pair[3]) != (pair[4] != 0):
            return False
    return True


def _replay(holder: int, operands: int, count: int) -> Any:
    """A METH_FASTCALL function. Gives MISS, a Status, or the block for Python to launch."""
    recording = memory(call("PyLong_AsLongLong", np.int64, call("PyTuple_GetItem", np.int64, holder, 0)))
    nbytes, result = recording[_BLOCK_BYTES], 0
    if recording[_FUNCTION]:
        block = stack(_STACK_BYTES // WORD)
    else:
        result = call("PyBytes_FromStringAndSize", np.int64, 0, nbytes)
        if not result:
            return 0
        block = call("PyBytes_AsString", np.int64, result)
    call("memcpy", np.int64, block, recording[_BLOCK], nbytes)
    status = MISS
    if _patch(recording, memory(operands), block):
        if result:
            return result
        status = call(recording[_FUNCTION], np.int64, block, recording[_JOB])
    call("Py_DecRef", None, result)
    return 0 if status == Status.INTERRUPTED else call("PyLong_FromLongLong", np.int64, status)


@functools.cache
def _builtin_maker() -> Callable[[Any], Any]:
    class MethodDef(ctypes.Structure):
        _fields_ = (
            ("name", ctypes.c_char_p),
            ("code", ctypes.c_void_p),
            ("flags", ctypes.c_int),
            ("doc", ctypes.c_char_p),
        )

    definition = MethodDef(b"replay", jit.native(_replay), _METH_FASTCALL, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))  # built-in functions read it as they are freed
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda holder: new(ctypes.addressof(definition), holder, None)


class _NotReplayable(Exception):
    pass


class _Recorder:
    def __init__(self, made: Call) -> None:
        self.made, self.binding = made, made.binding
        self.offsets = made.variant.parameters.offsets
        self.leeway = find_leeway(made)
        self.steps: list[list[int]] = []
        self.operands: list[str] = []
        self.position = 0  # of the next operand
        self.probes: dict[str, Any] = {}
        self.kept: list[Any] = []  # objects and memory that the recording points to
        self.spans: dict[int, tuple[int, int, int, int]] = {}  # by leaf: step, address, low, high

    def words(self, values: list[int]) -> int:
        self.kept.append(array := (ctypes.c_int64 * len(values))(*values))
        return ctypes.addressof(array)

    def keep(self, obj: Any) -> int:
        self.kept.append(obj)
        return id(obj)

    def step(self, kind: int, cls: type, key: Any, expected: int = 0, mask: int = 0, detail: int = 0) -> None:
        self.steps.append(
            [kind, self.position, self.keep(cls), self.offsets.get(key, -1), expected, mask, detail, 0, 0]
        )

    def leaf(self, position: int, value: Any) -> None:
        leaf = self.binding.special.trace.leaves[position]
        self.operands.append(leaf.variable)
        if isinstance(leaf.kind, ArrayKind):
            self.array(position, value)
        elif isinstance(leaf.kind, ScalarKind):
            self.scalar(position, value, leaf.kind)
        elif _is_frozen(value):
            self.kept += self.binding.owners
            self.step(_IDENTICAL, tuple, None, detail=self.keep(value))
        else:
            raise _NotReplayable
        self.position += 1

    def scalar(self, position: int, value: Any, kind: ScalarKind) -> None:
        parts = 1 + (kind.dtype.kind == "c")
        size = kind.dtype.itemsize // parts
        for part in range(parts):
            key = position, part
            mask = (1 << 8 * size) - 1 if key in self.made.ranges.consulted else 0
            how = _INTEGER if type(value) in (int, bool) else _BYTES
            self.step(how, type(value), key, int(value) if mask else 0, mask, WORD * _HEAD + part * size)
            if key in self.leeway:
                low, high = self.leeway[key]
                self.steps[-1][_EXPECTED], self.steps[-1][_LEEWAY] = low, high - low

    def array(self, position: int, array: Any) -> None:
        family, key = foreign.family_of(array), (position, 0)
        located = self.binding.locator.located(array)
        assert family is not None and located is not None
        pointer, geometry, _ = located
        mask = (
            natural_alignment(geometry.dtype) if self.binding.device.driver.on_host else WIDEST_ACCESS
        ) - 1
        if key not in self.binding.tables:
            self.spans[position] = len(self.steps), pointer, *geometry.span()
        if family is foreign.NUMPY:
            is_written = any(buffer.leaf == position for buffer in self.binding.special.body.written)
            flags = _WRITEABLE * is_written
            detail = [self.keep(array.dtype), flags, array.ndim, *array.shape, *array.strides]
            self.step(_NDARRAY, type(array), key, pointer, mask, self.words(detail))
            if key in self.made.variant.parameters.tables:
                if not np.may_share_memory(self.binding.tables[key], array):
                    raise _NotReplayable
                start = WORD * len(self.made.variant.parameters.pointers) + self.made.values[key]
                self.steps[-1][_SLOT], self.steps[-1][_COPIED] = start, array.nbytes
            return
        if family.probe is None:
            raise _NotReplayable
        variable, self.probes[f"probe{position}"] = self.operands.pop(), family.probe
        inlined = f"{variable}.pointer, {variable}.geometry" if family is foreign.OWN else None
        self.operands.append(f"at{position}, key{position} = {inlined or f'probe{position}({variable})'}")
        self.step(_INTEGER, int, key, pointer, mask)
        self.position += 1
        self.step(_EQUAL, tuple, None, detail=self.keep(family.probe(array)[1]))

    def pairs(self) -> list[int]:
        """For each pair with a written input: their steps, the distances that overlap, and if they do."""
        inputs = {
            leaf: span for leaf, span in self.spans.items() if leaf < len(self.binding.leaves) and span[3]
        }
        written = {buffer.leaf for buffer in self.binding.special.body.written} & inputs.keys()
        if len(written) * len(inputs) > _MAX_PAIRS:
            raise _NotReplayable
        words = []
        for a in written:
            step, pointer, low, high = inputs[a]
            for b, (other_step, other, other_low, other_high) in inputs.items():
                if b not in written or b > a:
                    below, above = other_low - high, other_high - low
                    words += [step, other_step, below, above, below < pointer - other < above]
        return words


def _is_frozen(value: Any) -> bool:
    return (
        all(map(_is_frozen, value))
        if isinstance(value, tuple)
        else isinstance(value, int | float | complex | np.number)
    )


def record(made: Call) -> Replay | None:
    """A function of (function, args, kwargs) that repeats a call that has just run, or gives MISS."""
    binding, space = made.binding, made.binding.space
    device, special = binding.device, binding.special
    if not made.is_repeatable:
        return None
    recorder = _Recorder(made)
    try:
        for position, value in enumerate([*binding.leaves, *made.results]):
            recorder.leaf(position, value)
        pairs = recorder.pairs()
    except _NotReplayable:
        return None
    if len(recorder.steps) > _MAX_STEPS:
        return None
    block, dispatch = made.block(0), made.dispatch(0, made.split.groups)
    native = device.driver.native_launch(dispatch, len(block)) if len(block) <= _STACK_BYTES else None
    header = recorder.words(
        [
            *(len(recorder.steps), recorder.words([word for step in recorder.steps for word in step])),
            *(len(pairs) // 5, recorder.words(pairs)),
            *(recorder.keep(block) + bytes.__basicsize__ - 1, len(block)),
            *(native[:2] if native else (0, 0)),
        ]
    )
    builtin = _builtin_maker()((header, recorder.kept, native, made.mailbox))
    guarded = special.generate(tuple(recorder.operands), **recorder.probes)
    mailbox, structure, dtypes = made.mailbox, special.trace.results, special.trace.result_dtypes
    if native and not mailbox and structure is None:
        return functools.partial(guarded, builtin)
    launch, on_host, shape = device.driver.launch, device.driver.on_host, space.shape
    fortran = special.trace.in_fortran_order

    def replay(function: Any, args: Any, kwargs: Any) -> Any:
        results = [new_array(shape, dtype, device, fortran) for dtype in dtypes] if dtypes else ()
        outcome = guarded(builtin, function, args, kwargs, results)
        if type(outcome) is bytes:
            launch(dispatch, outcome)
        elif outcome and outcome != Status.KERNEL_FAILED:
            return MISS
        if outcome and on_host and mailbox:
            mailbox.deliver()
        return Status.DONE if structure is None else [arrange(structure, iter(results))]

    return replay
