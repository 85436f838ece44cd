"""The kernels that are timed, in the form a user would first write them."""

import math

import ndrange as nd


@nd.kernel
def triad(i, a, b, c):
    a[i] = b[i] + 3 * c[i]


@nd.kernel
def box_triad(i, j, k, a, b, c):
    a[i, j, k] = b[i, j, k] + 3 * c[i, j, k]


@nd.kernel
def seven_point(i, j, k, out, u):
    out[i, j, k] = u[i, j, k] + 0.1 * (
        u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k] + u[i, j, k - 1] + u[i, j, k + 1]
    )


@nd.kernel
def twenty_five_point(i, j, k, out, u):
    total = u[i, j, k]
    for d in range(1, 5):
        total += (0.1 / d) * (
            u[i - d, j, k]
            + u[i + d, j, k]
            + u[i, j - d, k]
            + u[i, j + d, k]
            + u[i, j, k - d]
            + u[i, j, k + d]
        )
    out[i, j, k] = total


@nd.kernel
def transcendental(i, a, b, c):
    a[i] = math.exp(b[i]) * math.sin(c[i]) + math.log(b[i])
