"""The debug device. `pytest --device debug tests/conformance` checks its arithmetic in full."""

import dataclasses
import math
import operator
import sys
import threading

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import assert_same, blank, define, location, run
from tests.processes import finish, start_script


def debug(body, space, *args):
    return nd.kernel(body)[space].on("debug")(*args)


def test_a_breakpoint_stops_in_the_users_frame(monkeypatch):
    stops = []

    def hook():
        frame = sys._getframe(1)
        stops.append((f"test_debug.py:{frame.f_lineno}", frame.f_code.co_name, dict(frame.f_locals)))

    def helper(value):
        doubled = 2 * value
        breakpoint()  # here
        return doubled

    def body(i, out):
        out[i] = helper(i) if i == 2 else 0

    monkeypatch.setattr(sys, "breakpointhook", hook)
    debug(body, 4, out := blank(4))
    assert stops == [(location(helper), "helper", {"value": 2, "doubled": 4})]
    assert_same(out, [0, 0, 4, 0])
    with pytest.raises(nd.CompileError, match="debug"):
        nd.kernel(body)[4](out)


@pytest.mark.parametrize("barrier", ["pass", "nd.group.barrier()"])
def test_pdb_stops_at_a_line_and_on_request(tmp_path, barrier):
    script = f"""
        import io
        @nd.kernel
        def body(i, x):
            {barrier}
            y = x[i] + 40
            x[i] = y

        @nd.kernel
        def other(i, x):
            {barrier}
            if i == 2:
                import pdb; pdb.set_trace()
            x[i] = 0

        commands = ["b 10, i == 1", "c", "p 'first', int(y)", "clear 1", "c", "p 'second', int(x[i])", "c"]
        sys.stdin = io.StringIO(os.linesep.join(commands))
        x = nd.arange(4, device="debug")
        breakpoint()
        body[nd.Groups(1, 4)](x)
        other[nd.Groups(1, 4)](x)
    """
    output = finish(start_script(tmp_path, script, PYTHONBREAKPOINT=""))
    assert "('first', 41)" in output and "('second', 42)" in output


def test_print_takes_whole_arrays(capsys):
    debug(lambda i, x: print(i, x[i], f"{x[i, 0]:.1f}"), 2, np.eye(2))
    assert capsys.readouterr().out == "0 [1. 0.] 1.0\n1 [0. 1.] 0.0\n"


@dataclasses.dataclass
class State:
    values: np.ndarray


def test_arrays_lead_launches_to_the_debug_device():
    @nd.kernel
    def shift(i, state):
        state.values[i] = state.values[i - 1]

    made = nd.kernel(lambda i, x: x[i])[4](nd.zeros(4, device="debug"))
    for values in (
        nd.asarray(np.ones(4), device="debug")[::-1],
        nd.arange(4, device="debug"),
        nd.zeros_like(made),
        made,
    ):
        with pytest.raises(nd.RaceError):
            shift[4](State(values))
    assert type(nd.to_numpy(made)) is type(nd.asarray(made, device="cpu")) is np.ndarray
    assert nd.asarray(made) is made and type(made.sum()) is np.float64


RACES = {
    "a stencil in place": "a[i] = a[i - 1]",
    "a write after a read": "a[i] = a[(i + 1) % 4]",
    "differing stores": "a[i // 2] = i",
    "an update spelt out": "a[i // 2] = a[i // 2] + 1",
    "an operator that is not atomic": "a[i // 2] /= 2",
    "reading what another updates": "a[i] += a[i - 1]",
    "clearing what others add to": "clear(a, i); nd.atomic.add(a, 0, 1)",
    "aliased arguments": "a[i] = alias[i]",
    "a loop over an array": "a[i] = sum(x for x in a)",
    "a built-in over an array": "a[i] = max(a)",
    "unpacking": "x, y, z, w = a; a[i] = x",
    "a slice": "a[i : i + 2] = i",
    "a field of a record": "r[i]['x'] = r[i - 1]['x']",
    "a whole record": "r[i] = r[i - 1]",
}
SAFE = {
    "the same value": "a[0] = 7",
    "updates": "a[0] += i; a[1] *= 2; nd.atomic.max(a, 2, i)",
    "watching an atomic": "nd.atomic.compare_exchange(a, 0, a[0], 1.0)",
    "the item's own element": "a[i] = i; a[i] /= 2; a[i] += a[i]",
    "two fields": "r[i]['x'] = r[i - 1]['y']",
    "private arrays": "p = nd.private_array(2); p[0] = i; a[i] = p[0]",
    "a loop that stops early": "a[3] = 1 if any(x >= 0 for x in a) else 1",
}


def launch_statement(statement):
    body = define(f"def clear(a, i):\n    if i == 3: a[0] = 0\ndef body(i, a, alias, r):\n    {statement}\n")
    a = np.arange(4.0)
    debug(body, 4, a, a[::-1], np.zeros(4, [("x", "f4"), ("y", "f8")]))


@pytest.mark.parametrize("name", RACES)
def test_races_are_found(name):
    with pytest.raises(nd.RaceError, match=r"item (\d) .* item (?!\1)\d .*>:[24]"):
        launch_statement(RACES[name])


@pytest.mark.parametrize("name", SAFE)
def test_what_the_rules_allow_is_no_race(name):
    launch_statement(SAFE[name])


def test_a_race_names_both_items_and_both_lines():
    def body(i, j, u):
        left = u[i, j - 1]  # read
        u[i, j] = left  # write

    with pytest.raises(nd.RaceError) as caught:
        debug(body, (slice(5, 7), slice(1, 4)), np.zeros((8, 8)))
    assert f"{location(body, 'read')}: a race: item (5, 2) reads u[5, 1], which item (5, 1) writes" in str(
        caught.value
    )
    assert location(body, "write") in str(caught.value)


def test_a_barrier_orders_its_own_group_only():
    def body(i, out, x, barrier, shared):
        tile = nd.group.array(4, x.dtype)
        tile[nd.group.local_id()] = x[i]
        if barrier:
            nd.group.barrier()
        out[i] = tile[3 - nd.group.local_id()]
        nd.group.barrier()
        x[i] = out[(i + 4 * shared) % 8 ^ 1]

    out, groups = blank(8), nd.Groups(2, 4)
    debug(body, groups, out, np.arange(8), True, False)
    assert_same(out, [3, 2, 1, 0, 7, 6, 5, 4])
    with pytest.raises(nd.RaceError, match=r"tile\[2\].*barrier\(\) between"):
        debug(body, groups, out, np.arange(8), False, False)
    with pytest.raises(nd.RaceError, match=r"out\[4\]"):
        debug(body, groups, out, np.arange(8), True, True)


def test_divergent_barriers_name_both_items_and_leave_no_thread():
    def returns_early(i):
        if i == 6:
            return
        nd.group.barrier()  # here

    def two_collectives(i):
        if i % 2:
            return nd.group.reduce(i, operator.add)  # odd
        return nd.group.reduce(i, operator.add)  # here

    before = set(threading.enumerate())
    with pytest.raises(
        nd.BarrierError, match=rf"{location(returns_early)}.*item 4 waits.*item 6 has finished"
    ):
        debug(returns_early, nd.Groups(2, 4))
    with pytest.raises(
        nd.BarrierError,
        match=rf"{location(two_collectives)}.*item 0.*item 1.*{location(two_collectives, 'odd')}",
    ):
        debug(two_collectives, nd.Groups(2, 4))
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_departures_and_promotion_match_compiled_code():
    def add(a, b):
        return a + b

    def body(i, out, u8, f32):
        out[i, 0] = add(u8[0], 100)
        out[i, 1] = add(u8[0], i + 100)
        narrow = u8[0] if i else np.int32(u8[0])
        out[i, 2] = narrow + narrow
        total = 0.1
        for _ in range(i):
            total += f32[0]
        out[i, 3] = total
        out[i, 4] = 1.0 / i + math.log(i)
        out[i, 5] = math.sqrt(f32[0])
        out[i, 6] = (i + 2**62) * 4
        out[i, 7] = np.int8(f32[0] * 1e9)
        out[i, 8] = sum(u8)

    results = blank((2, 2, 9), "f8")
    for out, where in zip(results, ("debug", "cpu")):
        run(where, body, 2, out, np.array([200, 200], "u1"), np.array([2], "f4"))
    assert_same(*results)


def test_errors_and_refusals_are_those_of_compiled_code():
    def divide(i, out):
        out[i] //= 1 - i  # here

    def trap(i, out):
        out[i] += 0.5

    with pytest.raises(ZeroDivisionError, match=rf"{location(divide)}: .* in item 1"):
        debug(divide, 2, blank(2))
    with pytest.raises(nd.CompileError):
        debug(trap, 2, blank(2))


def test_algorithms_and_iterate_work_on_debug_arrays():
    x = nd.arange(6, device="debug")
    assert nd.sum(nd.map(lambda value: value * value, x)) == 55

    def step(i, new, old):
        new[i] = old[i - 1]

    assert_same(nd.kernel(step)[6].iterate(2, nd.empty_like(x), x)[1], [4, 5, 0, 1, 2, 3])
    with pytest.raises(nd.RaceError):
        nd.kernel(step)[6].iterate(10**6, x, x)


def test_a_reduction_runs_the_python_of_a_lazy_launch(capsys):
    @nd.kernel
    def shown(i, x):
        print(x[i : i + 2])
        return x[i]

    assert nd.sum(shown[2].lazy(nd.arange(3, device="debug"))) == 1
    assert capsys.readouterr().out == "[0 1]\n[1 2]\n"


def test_launches_over_a_layout(monkeypatch):
    @nd.kernel
    def shift(i, j, new, old):
        if (i, j) == (4, 0):
            breakpoint()
        new[i, j] = old[i, j - 1]
        return new[i][j, 1]

    @nd.kernel
    def racy(i, j, u):
        u[i, j, 0] = u[i, j - 1, 0]

    seen = []
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: seen.append(sys._getframe(1).f_locals["old"][4, -1, 0])
    )
    layout = nd.Layout(nd.Box((0, 0), (7, 6)), max_box=4, periodic=(True, True), device="debug")
    new, old = (nd.Field(layout, ghosts=1, components=2) for _ in range(2))
    old.scatter(values := np.arange(84.0).reshape(7, 6, 2))
    old.fill_ghosts()
    assert_same(shift[layout](new, old).gather(), np.roll(values, 1, 1)[..., 1])
    assert_same(new.gather(), np.roll(values, 1, 1))
    assert seen == [values[4, 5, 0]]
    with pytest.raises(nd.RaceError, match=r"item \((\d), 1\) reads u\[\1, 0, 0\], which item \(\1, 0\)"):
        racy[layout](old)
