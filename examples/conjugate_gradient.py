"""Poisson's equation on a square by matrix-free conjugate gradients, with the dot products fused in."""

import argparse

import numpy as np

import ndrange as nd

N, TOLERANCE = 128, 1e-10  # intervals along each side


@nd.kernel
def apply_operator(i, j, Ap, p):
    Ap[i, j] = N**2 * (4 * p[i, j] - p[i - 1, j] - p[i + 1, j] - p[i, j - 1] - p[i, j + 1])
    return p[i, j] * Ap[i, j]


@nd.kernel
def descend(i, j, u, r, p, Ap, alpha):
    u[i, j] += alpha * p[i, j]
    r[i, j] -= alpha * Ap[i, j]
    return r[i, j] ** 2


@nd.kernel
def turn(i, j, p, r, beta):
    p[i, j] = r[i, j] + beta * p[i, j]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
options = parser.parse_args()

# The 5-point stencil is exact for cubics, so the discrete solution is this one.
x, y = np.mgrid[: N + 1, : N + 1] / N
exact = (x - x**3) * (y - y**2)
r = nd.asarray(6 * x * (y - y**2) + 2 * (x - x**3), device=options.device)
u, p, Ap = (nd.zeros_like(r) for _ in range(3))
inside = nd.Box((1, 1), (N, N))

residual = first = nd.sum(descend[inside].lazy(u, r, p, Ap, 0.0))
beta, iterations = 0.0, 0
while residual > TOLERANCE**2 * first and iterations < 10 * N:
    turn[inside](p, r, beta)
    alpha = residual / nd.sum(apply_operator[inside].lazy(Ap, p))  # one pass stores Ap and sums p . Ap
    previous, residual = residual, nd.sum(descend[inside].lazy(u, r, p, Ap, alpha))
    beta, iterations = residual / previous, iterations + 1

error = np.abs(nd.to_numpy(u) - exact).max()
print(f"Largest error against the exact solution after {iterations} iterations: {error:.1e}")
assert error < 1e-10
