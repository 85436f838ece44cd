"""Work and memory grow no faster than the job. Work is counted in calls, which vary less than time."""

import cProfile
import pstats
import sys

import numpy as np
import pytest

import ndrange as nd
from ndrange.kernel.specialisation import traces_of
from tests.helpers import blank, define


def calls_to_compile(lines, statement):
    text = "".join(f"    {statement.format(k=k, slot=k % 7)}\n" for k in range(lines))
    launch = nd.kernel(define(f"def body(i, out, x):\n    s = x[i]\n{text}    out[i] = s\n"))[1000]
    with cProfile.Profile() as profile:
        launch.explain(np.ones(1000), np.ones(3000))
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    "statement", ["s = s * 0.5 + x[i + {k}]", "if x[i + {slot}] > s + {k}: s += 1; out[i] += s"]
)
def test_compiling_is_linear_in_the_length_of_a_kernel(statement):
    assert calls_to_compile(400, statement) < 5 * calls_to_compile(100, statement)


@pytest.mark.parametrize("use", ["out[k % 4] += 1", "out[k + i] += 1"])
def test_an_address_may_follow_from_a_long_chain(use):
    out = np.zeros(200, "i8")
    nd.kernel(define("def body(i, out, n):\n    k = n\n" + "    k += n\n" * 1500 + f"    {use}\n"))[200](
        out, 0
    )
    assert out.sum() == 200


PAST_A_LIMIT = {
    "nested more than 40 deep": "".join(f"def f{k}(x): return f{k + 1}(x)\n" for k in range(50))
    + "def f50(x): return x\ndef body(i, out): out[i] = f0(i)",
    "4096": "def body(i, out): out[i] = tuple(k for k in range(10**9))[i]",
    "private array": "def body(i, out): out[i] = nd.private_array(10**9)[i]",
    "1114112 bytes in all": "def body(i, out):\n" + "    out[i] += nd.private_array(8192)[out[i]] > 0\n" * 17,
    "64 bits": "def body(i, out): out[i] = 10**10**10",
}


@pytest.mark.parametrize("cause", PAST_A_LIMIT)
def test_code_past_a_limit_is_refused(cause):
    with pytest.raises(nd.CompileError, match=cause):
        nd.kernel(define(PAST_A_LIMIT[cause] + "\n"))[1](blank(1))


def test_a_million_launches_leave_memory_flat():
    @nd.kernel
    def count(i, x, step):
        x[i] += step

    def blocks_after(launches):
        for _ in range(launches):
            count[4](x, 1)
        return sys.getallocatedblocks()

    x = np.zeros(4, "i8")
    before = blocks_after(100)
    assert blocks_after(10**6) < before + 1000
    assert x[0] == 10**6 + 100


def test_a_thousand_shapes_compile_a_handful_of_variants_and_memory_levels_off(monkeypatch):
    monkeypatch.setattr(sys.modules["ndrange.kernel.kernel"], "_MAX_LAUNCHES", 128)  # to get there sooner

    @nd.kernel
    def difference(i, j, out, u):
        out[i, j] = u[i, j] - u[i - 1, j + 1]

    def blocks_after(shapes):
        for n, m in shapes:
            for _ in range(2):
                difference[n, m - 1](np.empty((n, m)), np.ones((n, m)))
        return sys.getallocatedblocks()

    shapes = np.random.default_rng(0).integers(2, 200, (1024, 2)).tolist()
    before = blocks_after(shapes[:512])
    assert blocks_after(shapes[512:]) < before + 15_000
    traces = [
        special for each in traces_of(difference.python_function).by_pattern.values() for special in each
    ]
    assert sum(len(special.variants) for special in traces) <= 10
