"""Whole programs whose answers are known from elsewhere."""

import math

import numpy as np
import pytest

import ndrange as nd


@pytest.mark.many_items
def test_amrex_heat_tutorial(device):
    @nd.kernel
    def initial(i, j, k, dx):
        r2 = sum(((index + 0.5) * dx - 0.5) ** 2 for index in (i, j, k))
        return 1 + math.exp(-r2 / 0.01)

    @nd.kernel
    def heat(i, j, k, new, old, r):
        n = len(old)
        along_x = old[i - 1, j, k] + old[(i + 1) % n, j, k]
        along_y = old[i, j - 1, k] + old[i, (j + 1) % n, k]
        along_z = old[i, j, k - 1] + old[i, j, (k + 1) % n]
        new[i, j, k] = old[i, j, k] + r * (along_x + along_y + along_z - 6 * old[i, j, k])

    old = initial[32, 32, 32].on(device)(1 / 32)
    _, old = heat[old.shape].on(device).iterate(1000, nd.empty_like(old), old, 1e-5 * 32**2)
    phi = nd.to_numpy(old)
    known = 1.0890695268285466, 1.000000277965203, 32950.462971799614
    assert (phi.max(), phi.min(), phi.sum()) == pytest.approx(known, rel=1e-12)


@pytest.mark.many_items
def test_babelstream(device):
    @nd.kernel
    def copy(i, a, c):
        c[i] = a[i]

    @nd.kernel
    def multiply(i, b, c, s):
        b[i] = s * c[i]

    @nd.kernel
    def add(i, a, b, c):
        c[i] = a[i] + b[i]

    @nd.kernel
    def triad(i, a, b, c, s):
        a[i] = b[i] + s * c[i]

    @nd.kernel
    def dot(i, total, a, b):
        total[0] += a[i] * b[i]

    n, published_n = 2**16, 2**25
    a, b, c = (nd.full(n, value, dtype="f8", device=device) for value in (0.1, 0.2, 0.0))
    for _ in range(100):
        copy[n](a, c)
        multiply[n](b, c, 0.4)
        add[n](a, b, c)
        triad[n](a, b, c, 0.4)
    total = nd.zeros(1, dtype="f8", device=device)
    dot[n](total, a, b)
    np.testing.assert_allclose(nd.to_numpy(a), 0.0016870319358849757, rtol=1e-13)
    assert nd.to_numpy(total)[0] * published_n / n == pytest.approx(39.79103702713014, rel=1e-9)
