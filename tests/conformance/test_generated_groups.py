"""Random group kernels against a model in which each item is a Python generator that yields at barriers."""

import itertools
import random

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import define

GROUPS = 3
PRIME = 10_007


class Writer:
    """`u` and `w` are the same for all items of a group, though the compiler can tell that only of `u`."""

    def __init__(self, seed):
        self.rng, self.lines, self.names = random.Random(seed), [], itertools.count()

    def value(self, uniform, counters):
        names = ["u", "w", *counters] + ([] if uniform else ["a", "b", "me", "own[b % 3]"] * 2)
        x, y = self.rng.choice(names), self.rng.choice(names)
        return f"({x} * {self.rng.randrange(1, 9)} + {y} + {self.rng.randrange(9)}) % {PRIME}"

    def block(self, depth, together, counters, in_loop):
        """Items that are `together` all reach this block, so it may hold barriers."""
        for _ in range(self.rng.randrange(2, 5)):
            self.statement(depth, together, counters, in_loop)

    def statement(self, depth, together, counters, in_loop):
        def line(text):
            self.lines.append("    " * depth + text)

        def value(uniform=False):
            return self.value(uniform, counters)

        kinds = ["assign", "assign"] + ["exchange", "exchange", "collective", "uniform"] * together
        kinds += ["if", "for", "while"] * (depth < 4) + ["leave"] * (depth > 1)
        kind, stays_together = self.rng.choice(kinds), together and self.rng.random() < 0.75
        if kind == "assign":
            line(f"{self.rng.choice(['a', 'b', 'own[a % 3]'])} = {value()}")
        elif kind == "uniform":
            line(f"{self.rng.choice('uw')} = {value(True)}")
        elif kind == "exchange":
            line(f"shared[me] = {value()}")
            line("BARRIER")
            line(f"{self.rng.choice('ab')} = (a + shared[(me + {value()}) % size]) % {PRIME}")
            line("BARRIER")
        elif kind == "collective":
            line(self.rng.choice([f"w = TOTAL({value()}) % {PRIME}", f"a = SCAN({value()}) % {PRIME}"]))
        elif kind == "leave":
            if in_loop is not None or together:
                # Items may part ways only inside a loop that holds no barrier.
                jump = "return RESULT" if in_loop is None else self.rng.choice(["break", "continue"])
                if together or in_loop == "apart":
                    line(f"if {value(together)} % 4 == 0: {jump}")
        elif kind == "if":
            line(f"if {value(stays_together)} % 3:")
            self.nested(depth, stays_together, counters, in_loop)
            if self.rng.random() < 0.5:
                line("else:")
                self.nested(depth, stays_together, counters, in_loop)
        else:
            k, bound = f"k{next(self.names)}", f"{value(stays_together)} % 4"
            if kind == "for":
                line(f"for {k} in range({bound}):")
            else:
                line(f"{k} = {bound}")
                line(f"while {k} > 0:")
                line(f"    {k} -= 1")
            visible = [*counters, k] if stays_together else counters
            self.nested(depth, stays_together, visible, "together" if stays_together else "apart")

    def nested(self, depth, *context):
        self.lines.append("    " * (depth + 1) + "pass")
        self.block(depth + 1, *context)

    def source(self, head, **words):
        text = "\n".join(
            [head, "    a, b, u, w = me, data[group, me], group, agreed[group, me]", *self.lines]
        )
        text += "\n    return RESULT\n"
        for word, meaning in {"RESULT": "a + 3 * b + 5 * u + 7 * w + own[0] + own[2]", **words}.items():
            text = text.replace(word, meaning)
        return text


KERNEL_HEAD = """import operator
def total(x): return nd.group.reduce(x, operator.add)
def scan(x): return nd.group.scan(x, operator.add)
def body(_, data, agreed):
    group, me, size = nd.group.id(), nd.group.local_id(), nd.group.size()
    shared, own = nd.group.array(size, np.int64), nd.private_array(3, np.int64)"""
MODEL_HEAD = """def body(group, me, size, shared, data, agreed):
    own = [0, 0, 0]
    yield"""


def run_model(model, group, size, *arrays):
    shared, results, replies = [0] * size, [], [None] * size
    items = [model(group, me, size, shared, *arrays) for me in range(size)]
    while not results:
        offers = []
        for item, reply in zip(items, replies):
            try:
                offers.append(item.send(reply))
            except StopIteration as stop:
                results.append(stop.value)
        if offers and offers[0] is not None:
            running = list(itertools.accumulate(value for _, value in offers))
            replies = running if offers[0][0] == "scan" else running[-1:] * size
        else:
            replies = [None] * size
    assert len(results) == size
    return results


def check(device, seed):
    writer = Writer(seed)
    for _ in range(2):
        writer.block(1, True, [], None)
    size = min(writer.rng.choice([1, 5, 16, 24, 37]), device.limits.kernel_max_group_size)
    source = writer.source(KERNEL_HEAD, BARRIER="nd.group.barrier()", TOTAL="total", SCAN="scan")
    model = writer.source(
        MODEL_HEAD, BARRIER="yield", **{"TOTAL(": "(yield 'total', ", "SCAN(": "(yield 'scan', "}
    )
    data = np.random.default_rng(seed).integers(0, 99, (GROUPS, size))
    agreed = np.repeat(data[:, :1], size, axis=1)
    expected = [run_model(define(model), group, size, data, agreed) for group in range(GROUPS)]
    launch = nd.kernel(define(source))[nd.Groups(GROUPS, size)].on(device)
    found = launch(nd.asarray(data, device=device), nd.asarray(agreed, device=device))
    assert nd.to_numpy(found).reshape(GROUPS, size).tolist() == expected, source


@pytest.mark.parametrize("seed", range(12))
def test_generated_group_kernels(device, seed):
    if device.kind != "cpu" and seed >= 3:
        pytest.skip("only the CPU turns barriers into loops")
    check(device, seed)
