"""What cannot keep its Python meaning is refused, with the cause and the user's file and line."""

import re

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import assert_same, blank, check, define, location

TOO_BIG_FOR_A_BYTE = 300
RECORD = np.dtype([("x", "f8"), ("id", "i4")])

ARRAYS = {
    "out": blank(4, "f8"),
    "ints": blank(4),
    "u8": blank(4, "u1"),
    "u64": blank(4, "u8"),
    "flags": np.ones(4, bool),
    "rows": blank((8, 3)),
    "records": np.zeros(8, RECORD),
    "z": np.ones(4, complex),
}

# The refusal must name the line marked "here", or the only line.
UNSUPPORTED = {
    "try": "try:  # here\n    out[i] = 1\nexcept IndexError:\n    pass",
    "with": "with np.errstate(all='ignore'):  # here\n    out[i] = 1",
    "yield": "yield i",
    "del": "del out[i]",
    "class": "class Local:  # here\n    pass",
    "global assignment": "global counter; counter = i",
    "dictionary": "out[i] = {0: 1.0, 1: 2.0}[i]",
    "set": "out[i] = len({i, 1})",
    "growing list": "values = []; values.append(i)",
    "string arithmetic": "out[i] = len(str(i) + 'x')",
    "array allocation": "out[i] = np.zeros(i + 1)[0]",
    "array arithmetic": "out[i] = (out + out)[0]",
    "call into the interpreter": "out[i] = id(i)",
    "undefined name": "out[i] = missing",
    "unknown attribute": "out[i] = out.lenght",
    "unknown field": "out[i] = records[i]['y']",
    "float index": "out[i / 2] = 1",
    "too many indices": "out[i, 0] = 1",
    "float range": "for j in range(out[i]):  # here\n    out[i] = j",
    "shift of a float": "ints[i] = out[i] << 1",
    "order of complex numbers": "flags[i] = complex(z[i]) < 1j",
    "unpacking the wrong length": "a, b = i, i, i",
    "assignment to a tuple": "t = (i, i); t[0] = 1",
    "private array of run-time size": "out[i] = nd.private_array(i + 1, np.float64)[0]",
    "zip used twice": "z = zip(out, ints)\nfor _ in z: pass\nfor _ in z: out[i] = 1  # here",
    "generator used in a loop": "g = (x for x in out)\nfor _ in ints:\n    out[i] += sum(g)  # here",
    "wrong argument count of a function": "out[i] = math.sin(1.0, out[i])",
}
TRAPS = {
    "sum of bools": "ints[i] = flags[i] + flags[0]",
    "difference of bools": "ints[i] = flags[i] - flags[0]",
    "sum of comparisons of elements": "ints[i] = (out[i] > 0) + (out[i] > 1)",
    "uint64 with int64": "out[i] = u64[i] + ints[i]",
    "float added to an integer element": "ints[i] += 0.5",
    "true division of a row of integers": "rows[i] /= 2",
    "swap of rows": "rows[i], rows[i + 4] = rows[i + 4], rows[i]",
    "swap of records": "records[i], records[i + 4] = records[i + 4], records[i]",
    "one element, differing values": "out[0] = i",
    "literal that does not fit": "ints[i] = u8[i] + 300",
    "negative literal with unsigned": "ints[i] = u8[i] * -1",
    "local constant that does not fit": "big = 256\nints[i] = u8[i] + big  # here",
    "literal past 64 bits": "ints[i] = i + 2**70",
}


def fill(i, out):
    out[i] = i


def refusal(body, *args, source=None):
    with pytest.raises(nd.CompileError) as caught:
        nd.kernel(body)[4](*args)
    message = str(caught.value)
    assert re.search(re.escape(location(source or body)) + r"\b", message), message
    assert len(message.splitlines()) <= 12, message
    return message


def refusal_of_statements(text):
    text = text if "# here" in text else f"{text}  # here"
    names = [name for name in ARRAYS if re.search(rf"\b{name}\b", text)]
    indented = "".join(f"    {line}\n" for line in text.splitlines())
    body = define(f"def body(i, {', '.join(names)}):\n{indented}")
    return refusal(body, *(ARRAYS[name].copy() for name in names))


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_unsupported_code(name):
    refusal_of_statements(UNSUPPORTED[name])


@pytest.mark.parametrize("name", TRAPS)
def test_traps(name):
    refusal_of_statements(TRAPS[name])


def test_a_misspelt_name_is_quoted_outside_the_source_line():
    message = refusal_of_statements("out[i] = missing")
    assert "missing" in message.replace("out[i] = missing", "")


def test_a_global_constant_that_does_not_fit():
    def body(i, x):
        x[i] = x[i] + TOO_BIG_FOR_A_BYTE  # here

    message = refusal(body, blank(4, "u1"))
    assert "300" in message and "uint8" in message


def test_a_refusal_in_a_helper_names_the_line_of_the_helper():
    def helper(x):
        return {x: 1}[x]  # here

    def body(i, out):
        out[i] = helper(i)

    refusal(body, blank(4), source=helper)


def test_recursion():
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)  # here

    def body(i, out):
        out[i] = factorial(i)

    assert "recurs" in refusal(body, blank(4), source=factorial).lower().replace("test_recursion", "")


def test_mutual_recursion():
    def is_even(n):
        return n == 0 or is_odd(n - 1)

    def is_odd(n):
        return n != 0 and is_even(n - 1)  # here

    def body(i, out):
        out[i] = is_even(i)

    refusal(body, blank(4), source=is_odd)


def test_types_that_cannot_join():
    def body(i, out):
        x = (i, i) if i % 2 else i  # here
        out[i] = x

    refusal(body, blank(4))


def test_a_value_returned_on_only_some_paths():
    def body(i):
        if i % 2:
            return 1.0

    with pytest.raises(nd.CompileError, match=r"test_refusals\.py:\d+"):
        nd.kernel(body)[4].on("cpu")()


def test_a_variable_that_may_be_unassigned_never_gives_garbage():
    def body(i, out):
        if i > 1:
            value = i
        out[i] = value  # here

    with pytest.raises((nd.CompileError, UnboundLocalError), match=location(body)):
        nd.kernel(body)[4](blank(4))
        nd.synchronize()


def test_a_function_without_source():
    scope = {}
    exec("def body(i, out):\n    out[i] = i", scope)
    with pytest.raises(nd.CompileError, match="source"):
        nd.kernel(scope["body"])[4](blank(4))


def test_a_refused_kernel_is_refused_again_and_still_takes_good_arguments():
    @nd.kernel
    def accumulate(i, out, x):
        out[i] += x[i]

    for _ in range(2):
        with pytest.raises(nd.CompileError):
            accumulate[4](blank(4), np.ones(4))
    out = blank(4)
    accumulate[4](out, np.ones(4, "i8"))
    assert_same(out, [78] * 4)


@pytest.mark.parametrize(
    ("space", "args", "kwargs"),
    [
        (4, (), {}),
        (4, (blank(4), 1), {}),
        (4, (blank(4),), {"scale": 1}),
        (4, (blank(4),), {"out": blank(4)}),
        ((2, 2), (blank(4),), {}),
    ],
    ids=["too few", "too many", "unknown keyword", "given twice", "too many axes"],
)
def test_a_wrong_argument_count(space, args, kwargs):
    with pytest.raises(TypeError, match="fill"):
        nd.kernel(fill)[space](*args, **kwargs)


@pytest.mark.parametrize(
    "value",
    [{"a": 1}, {1}, object(), np.array(["a"]), np.array([None]), np.zeros(1, "datetime64[s]")],
    ids=["dict", "set", "object", "strings", "objects", "dates"],
)
def test_an_unsupported_argument_is_named(value):
    def body(i, out, oddity):
        out[i] = oddity[0]

    with pytest.raises(TypeError, match="oddity"):
        nd.kernel(body)[4](blank(4), value)


def test_an_array_of_the_other_byte_order_is_not_misread():
    def body(i, out, x):
        out[i] = x[i]

    swapped = np.arange(4, dtype=np.dtype("i4").newbyteorder())
    with pytest.raises(TypeError):
        nd.kernel(body)[4](blank(4), swapped)


def test_an_integer_argument_past_64_bits():
    def body(i, out, n):
        out[i] = n

    with pytest.raises((TypeError, OverflowError)):
        nd.kernel(body)[4](blank(4), 2**64 + 1)


@pytest.mark.parametrize(
    "space",
    [np.s_[1:-1], np.s_[1:], np.s_[:], np.s_[0:4:0], -1, (), (1,) * 9, 2**64],
    ids=str,
)
def test_an_illegal_space(space):
    with pytest.raises(nd.LaunchError):
        nd.kernel(fill)[space](blank(4))


def test_a_space_has_no_end_to_count_from():
    with pytest.raises(ValueError, match=r"\bend\b"):
        nd.kernel(fill)[1:-1]


@pytest.mark.parametrize("space", [2.5, "four", None, np.s_[0:4.0]], ids=str)
def test_a_space_that_is_not_made_of_integers(space):
    with pytest.raises((nd.LaunchError, TypeError)):
        nd.kernel(fill)[space](blank(4))


def test_a_kernel_called_without_a_space():
    with pytest.raises(TypeError, match=r"fill\["):
        nd.kernel(fill)(blank(4))


@pytest.mark.parametrize(
    "statement",
    ["frozen[i] = 1", "frozen[0] += 1", "nd.atomic.add(frozen, i, 1)", "view = frozen[:]; view[i] = 1"],
)
def test_writing_a_read_only_array(statement):
    frozen = blank(4)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only") as caught:
        nd.kernel(define(f"def body(i, frozen):\n    {statement}\n"))[4](frozen)
    assert "frozen" in str(caught.value)
    assert_same(frozen, blank(4))


def test_reading_a_read_only_array_is_allowed():
    def body(i, out, frozen):
        out[i] = frozen[i]

    check(nd.device("cpu"), body, 4, blank(4, "u1"), np.frombuffer(b"abcd", "u1"))


@pytest.mark.parametrize("name", ["cuda:99", "hip:99", "opencl:99"])
def test_a_missing_device(name):
    with pytest.raises(nd.DeviceError, match=f"(?i){name.partition(':')[0]}"):
        nd.device(name)


def test_an_unknown_kind_of_device():
    with pytest.raises((nd.DeviceError, ValueError), match="abacus"):
        nd.device("abacus")
