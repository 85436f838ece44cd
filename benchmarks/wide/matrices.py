"""Sparse and dense matrices, and counting."""

import numpy as np

import ndrange as nd
from benchmarks.wide.case import NO_FORTRAN, Problem, case, everywhere, scramble, whole

CASES = []

MEAN_ROW = 12
COLUMN_GAP = 40


def csr_product(i, y, indptr, indices, values, x):
    total = 0.0
    for k in range(indptr[i], indptr[i + 1]):
        total += values[k] * x[indices[k]]
    y[i] = total


def row_start(i, n):
    return MEAN_ROW * i + (scramble(i, 1) % MEAN_ROW if 0 < i < n else 0)


@nd.kernel
def banded_pattern(i, indptr, indices):
    """Rows of uneven length, with ascending columns near the diagonal."""
    n = len(indptr) - 1
    start = row_start(i, n)
    indptr[i] = start
    if i < n:
        for k in range(start, row_start(i + 1, n)):
            indices[k] = i + COLUMN_GAP * (k - start) + scramble(k, 2) % COLUMN_GAP


def csr_operands(xp, y, indptr, indices, values, x):
    return xp.csr(values, indices, indptr, (y.shape[0], x.shape[0])), x


@case(CASES, csr_product, 1, (2e6, 1e7), array=lambda xp, a, x: a @ x, operands=csr_operands, layouts=("c",))
def csr_inputs(data, n):
    indptr, indices = data.zeros(n + 1, np.int32), data.zeros(MEAN_ROW * n, np.int32)
    data.launch(banded_pattern, n + 1, indptr, indices)
    x = data.uniform(n + 2 * MEAN_ROW * COLUMN_GAP)
    return everywhere(data.zeros(n), indptr, indices, data.uniform(MEAN_ROW * n), x)


def histogram(i, counts, x):
    counts[int(x[i] * len(counts))] += 1


def histogram_array(xp, counts, x):
    return xp.bincount(xp.astype(x * counts.shape[0], xp.int32), counts.shape[0])


@case(CASES, histogram, 1, (3e7, 1e8), array=histogram_array, shared="counts", layouts=NO_FORTRAN)
def histogram_inputs(data, n):
    counts = data.zeros(256, np.int64)
    return Problem(whole(n), (counts, data.uniform(n)), counts)


def row_sums(i, out, a):
    total = 0.0
    for j in range(a.shape[1]):
        total += a[i, j]
    out[i] = total


def column_sums(j, out, a):
    total = 0.0
    for i in range(a.shape[0]):
        total += a[i, j]
    out[j] = total


@case(CASES, column_sums, 2, (4e7, 2e8), array=lambda xp, out, a: xp.sum(a, 0))
@case(CASES, row_sums, 2, (4e7, 2e8), array=lambda xp, out, a: xp.sum(a, 1))
def sums_inputs(data, n):
    return everywhere(data.zeros(n), data.uniform((n, n)))


def column_updates(i, j, out, a):
    out[j] += a[i, j]


@case(CASES, column_updates, 2, (4e7, 2e8), array=lambda xp, out, a: xp.sum(a, 0), shared="out")
def column_updates_inputs(data, n):
    out = data.zeros(n)
    return Problem(whole(n, n), (out, data.uniform((n, n))), out)


def transpose(i, j, out, a):
    out[i, j] = a[j, i]


@case(CASES, transpose, 2, (3e7, 2e8), array=lambda xp, out, a: xp.transposed(a), real=np.float32)
def transpose_inputs(data, n):
    return everywhere(data.zeros((n, n), np.float32), data.uniform((n, n), dtype=np.float32))


def small_matvec(i, y, a, x):
    for row in range(4):
        total = 0.0
        for column in range(4):
            total += a[i, row, column] * x[i, column]
        y[i, row] = total


@case(CASES, small_matvec, 1, (1.6e6, 8e6), array=lambda xp, y, a, x: xp.sum(a * x[:, None, :], 2))
def small_matvec_inputs(data, n):
    y = data.zeros((n, 4))
    return Problem(whole(n), (y, data.uniform((n, 4, 4)), data.uniform((n, 4))), y)


def tridiagonal(i, x, scratch, diagonal, right, off):
    """Thomas's algorithm, one system to a row."""
    n = x.shape[1]
    scratch[i, 0] = off / diagonal[i, 0]
    x[i, 0] = right[i, 0] / diagonal[i, 0]
    for k in range(1, n):
        pivot = diagonal[i, k] - off * scratch[i, k - 1]
        scratch[i, k] = off / pivot
        x[i, k] = (right[i, k] - off * x[i, k - 1]) / pivot
    for k in range(n - 2, -1, -1):
        x[i, k] -= scratch[i, k] * x[i, k + 1]


@case(CASES, tridiagonal, 1, (1e5, 6e5))
def tridiagonal_inputs(data, n):
    x, scratch = data.zeros((n, 70)), data.zeros((n, 70))
    return Problem(whole(n), (x, scratch, data.uniform((n, 70), 3, 4), data.uniform((n, 70)), -1.0), x)
