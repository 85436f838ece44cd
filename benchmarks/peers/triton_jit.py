import triton
import triton.language as tl

from benchmarks.peers import tensors

BLOCK = 1024


@triton.jit
def triad(a, b, c, n, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    inside = i < n
    tl.store(a + i, tl.load(b + i, inside) + 3 * tl.load(c + i, inside), inside)


@triton.jit
def transcendental(a, b, c, n, block: tl.constexpr):
    i = tl.program_id(0) * block + tl.arange(0, block)
    inside = i < n
    x, y = tl.load(b + i, inside), tl.load(c + i, inside)
    tl.store(a + i, tl.exp(x) * tl.sin(y) + tl.log(x), inside)


@triton.jit
def five_point(new, old, columns, block: tl.constexpr):
    j = 1 + tl.program_id(0) * block + tl.arange(0, block)
    at, inside = (1 + tl.program_id(1)) * columns + j, j < columns - 1
    rows = tl.load(old + at - columns, inside) + tl.load(old + at + columns, inside)
    neighbours = rows + tl.load(old + at - 1, inside) + tl.load(old + at + 1, inside)
    tl.store(new + at, 0.6 * tl.load(old + at, inside) + 0.1 * neighbours, inside)


KERNELS = {"triad": triad, "transcendental": transcendental}


def prepare(work):
    kernel, (n,) = KERNELS[work.kernel], work.space
    a, b, c = tensors.output_and_inputs(work)
    grid = (triton.cdiv(n, BLOCK),)
    return tensors.trial(lambda: kernel[grid](a, b, c, n, BLOCK), work, a)
