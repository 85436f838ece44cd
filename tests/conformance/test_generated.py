"""Generated kernels against the Python loop. `--hypothesis-profile long` runs many more.

The generator stays clear of the documented departures: a variable keeps one type, Python ints stay small
and meet narrow integers only through a cast, divisors are odd, and floats are multiplied only by powers of
two, so that fusing changes nothing.
"""

import math
from unittest import mock

import numpy as np
from hypothesis import given, note, settings
from hypothesis import strategies as st

from ndrange.compiler.analysis import interior
from ndrange.compiler.analysis.body import Body
from ndrange.planning import threads, vectors
from tests.helpers import blank, check, define

INTEGER_TYPES = ["int64", "int32", "int16", "int8", "uint8", "uint32"]
FLOAT_TYPES = ["float64", "float32"]
TYPES = INTEGER_TYPES + FLOAT_TYPES
OPERANDS = {
    result: [(a, b) for a in TYPES for b in TYPES if np.result_type(a, b) == result] for result in TYPES
}
SLOTS = 4
ALIASES = {"int64": "whole_again", "float64": "real_again"}  # the outputs, passed a second time


class Writer:
    """Writes one function, in which every expression has the type that was asked for."""

    def __init__(self, random, helpers, result_type=None):
        self.random = random
        self.helpers = helpers
        self.result_type = result_type
        self.is_kernel = result_type is None
        self.variables = {}
        self.counters = ["i"]

    def pick(self, *forms):
        return self.random.choice(forms)()

    def small_int(self):
        """A Python int."""
        counter, number = self.random.choice(self.counters), self.random.randint(1, 5)
        return self.random.choice([counter, f"({counter} + {number})", f"({counter} * {number} - 7)"])

    def load(self, dtype):
        index = self.random.choice(["i", "i", "i - 1", "i + 1", "-1", f"{self.small_int()} % len(x_{dtype})"])
        return f"x_{dtype}[{index}]"

    def leaf(self, dtype):
        leaves = [name for name, kind in self.variables.items() if kind == dtype] * 2
        leaves.append(self.load(dtype) if self.is_kernel else f"np.{dtype}({self.small_int()} % 100)")
        if self.is_kernel and dtype in ALIASES:
            leaves += [f"{ALIASES[dtype]}[{self.random.randrange(SLOTS)}, i]"] * 2
        return self.random.choice(leaves)

    def value(self, dtype, depth=2):
        if depth == 0:
            return self.leaf(dtype)

        def of(kind=dtype):
            return self.value(kind, self.random.randint(0, depth - 1))

        choice = self.random.choice
        left, right = choice(OPERANDS[dtype])
        forms = [
            lambda: f"({of(left)} {choice('+-')} {of(right)})",
            lambda: f"({of()} if {self.condition(depth - 1)} else {of()})",
            lambda: f"{choice(['min', 'max'])}({of()}, {of()})",
            lambda: f"{choice(['abs', '-'])}({of()})",
            lambda: f"np.{dtype}({of(choice(INTEGER_TYPES))})",
            lambda: f"({of()}, {of()})[{self.small_int()} % 2]",
        ]
        if dtype in FLOAT_TYPES:
            forms += [
                lambda: f"({of()} * {choice([0.5, -0.25, 2])})",
                lambda: f"({of()} / (abs({of()}) + 1.1))",
                lambda: f"({of()} + {self.small_int()})",
                lambda: f"np.{dtype}({of(choice(FLOAT_TYPES))})",
            ]
        else:
            forms += [
                lambda: f"({of(left)} {choice('*&|^')} {of(right)})",
                lambda: f"({of(left)} {choice(['//', '%'])} ({of(right)} | 1))",
                lambda: f"({of()} {choice(['<<', '>>'])} ({of()} & {choice([3, 63])}))",
                lambda: f"({of()} {choice(['+', '*', '//', '%', '&'])} {self.random.randint(1, 100)})",
                lambda: f"np.{dtype}({self.small_int()} % 100)",
            ]
        for name, (parameter_type, result_type) in self.helpers.items():
            if result_type == dtype:
                forms += [
                    lambda name=name, kind=parameter_type: f"{name}({self.small_int()}, {of(kind)})"
                ] * 3
        return self.pick(*forms)

    def condition(self, depth=1):
        choice = self.random.choice
        family, relation = choice([INTEGER_TYPES, FLOAT_TYPES]), choice(["<", "<=", ">", ">=", "==", "!="])
        forms = [
            lambda: f"{self.small_int()} % {self.random.randint(2, 4)} == 0",
            lambda: f"{self.small_int()} {relation} {self.random.randint(0, 20)}",
            lambda: f"{self.value(choice(family), depth)} {relation} {self.value(choice(family), 0)}",
        ]
        if depth:
            forms += [
                lambda: f"({self.condition(0)} {choice(['and', 'or'])} {self.condition(0)})",
                lambda: f"(not {self.condition(0)})",
            ]
        return self.pick(*forms)

    def assignment(self):
        name = self.random.choice(list(self.variables))
        return [f"{name} {self.random.choice(['=', '=', '+=', '-='])} {self.value(self.variables[name])}"]

    def store(self):
        slot, whole = f"{self.small_int()} % {SLOTS}", self.random.choice(INTEGER_TYPES)
        return self.pick(
            lambda: [f"whole[{self.random.randrange(SLOTS)}, i] = {self.value(whole)}"],
            lambda: [f"whole[{slot}, i] += {self.value(whole)}"],
            lambda: [f"real[{slot}, i] = {self.value(self.random.choice(FLOAT_TYPES))}"],
            lambda: [f"totals[{slot}] += {self.value(whole)}"],
        )

    def jump(self, in_loop):
        leave = "return" if self.is_kernel else f"return {self.value(self.result_type, 1)}"
        jump = self.random.choice(["break", "continue"] * 2 + [leave]) if in_loop else leave
        # The first test keeps most items going, so that the code after the jump still runs.
        return [f"if {self.small_int()} % 3 == 1 and {self.condition()}:", f"    {jump}"]

    def branch(self, depth, in_loop):
        lines = [f"if {self.condition()}:", *self.block(depth, in_loop)]
        if self.random.random() < 0.3:
            lines += [f"elif {self.condition()}:", *self.block(depth, in_loop)]
        return lines + self.else_clause(depth, in_loop)

    def loop(self, depth, in_loop):
        counter, bound = f"j{len(self.counters)}", f"{self.small_int()} % 5"
        lines = self.pick(
            lambda: [f"for {counter} in range({self.random.randint(1, 3)}):"],
            lambda: [f"for {counter} in range({bound}):"],
            lambda: [f"for {counter} in range({bound}, -2, -2):"],
            lambda: [f"{counter} = 0", f"while {counter} < {bound}:", f"    {counter} += 1"],
        )
        self.counters.append(counter)
        lines += self.block(depth, in_loop=True)
        self.counters.pop()
        return lines + self.else_clause(depth, in_loop)

    def else_clause(self, depth, in_loop):
        return ["else:", *self.block(depth, in_loop)] if self.random.random() < 0.35 else []

    def block(self, depth, in_loop=False, length=None):
        forms = [self.assignment, self.assignment, lambda: self.jump(in_loop)]
        if self.is_kernel:
            forms.append(self.store)
        if depth:
            forms += [lambda: self.branch(depth - 1, in_loop), lambda: self.loop(depth - 1, in_loop)] * 2
        count = length or self.random.randint(1, 2)
        return [f"    {line}" for _ in range(count) for line in self.pick(*forms)]

    def declare(self, count):
        lines = []
        for number in range(count):
            dtype = self.random.choice(TYPES)
            lines.append(f"    v{number} = {self.value(dtype, 1)}")
            self.variables[f"v{number}"] = dtype
        return lines


@st.composite
def programs(draw):
    # Hypothesis's own draws favour near-empty programs, and each example costs a compile. So it chooses
    # only the seed and the size, and shrinks the size.
    random = draw(st.randoms(use_true_random=True))
    depth, length = draw(st.integers(1, 3)), draw(st.integers(2, 5))
    helpers, lines = {}, []
    for number in range(draw(st.integers(0, 2))):
        parameter_type, result_type = random.choice(TYPES), random.choice(TYPES)
        writer = Writer(random, dict(helpers), result_type)
        writer.variables["p"] = parameter_type
        lines += [f"def helper{number}(i, p):", *writer.declare(1), *writer.block(1, length=2)]
        lines += [f"    return {writer.value(result_type)}", ""]
        helpers[f"helper{number}"] = parameter_type, result_type

    writer = Writer(random, helpers)
    arrays = "whole", "real", "totals", *ALIASES.values(), *(f"x_{dtype}" for dtype in TYPES)
    lines += [f"def body(i, {', '.join(arrays)}):", "    real[0, i] = real_again[1, i] + whole_again[1, i]"]
    lines += writer.declare(3)
    for name, (parameter_type, result_type) in helpers.items():
        lines.append(f"    from_{name} = {name}(i, {writer.leaf(parameter_type)})")
        writer.variables[f"from_{name}"] = result_type
    lines += writer.block(depth, length=length)
    for row, (name, dtype) in enumerate(writer.variables.items(), SLOTS):
        lines.append(f"    {'real' if dtype in FLOAT_TYPES else 'whole'}[{row}, i] = {name}")
    return "\n".join(lines) + "\n"


def inputs(length):
    rng = np.random.default_rng(length)
    for dtype in INTEGER_TYPES:
        info = np.iinfo(dtype)
        anything = rng.integers(info.min, info.max, length, dtype, endpoint=True)
        edges = rng.choice(np.array([0, 1, 2, 7, info.min, info.max], dtype), length)
        yield np.where(rng.random(length) < 0.5, anything, edges)
    for dtype in FLOAT_TYPES:
        yield rng.uniform(-100, 100, length).astype(dtype)


@settings(max_examples=max(1, settings().max_examples // 10))
@given(source=programs(), items=st.sampled_from([37, 64, 131]))
def test_generated_kernels_match_the_python_loop(device, source, items):
    note(source)
    outputs = blank((SLOTS + 5, items)), blank((SLOTS + 5, items), "f8"), blank(SLOTS)
    check(device, define(source), items, *outputs, *outputs[:2], *inputs(items + 1))


@settings(max_examples=max(1, settings().max_examples // 20))
@given(source=programs(), items=st.sampled_from([37, 131, 1100]))
def test_generated_kernels_survive_widening_and_a_rim(device, source, items):
    """The planner would run most of these one item at a time, so its thresholds are taken away."""
    note(source)
    outputs = blank((SLOTS + 5, items)), blank((SLOTS + 5, items), "f8"), blank(SLOTS)
    with (
        mock.patch.object(vectors, "VECTOR_MARGIN", math.inf),
        mock.patch.object(interior, "MIN_ITEMS_FOR_RIM", 0),
        mock.patch.object(threads, "MIN_ITEMS_FOR_TILES", 0),
        mock.patch.object(Body, "is_straight", property(lambda body: True)),
    ):
        check(device, define(source), items, *outputs, *outputs[:2], *inputs(items + 1))
