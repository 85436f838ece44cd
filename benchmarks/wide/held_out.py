"""Kernels kept out of tuning, to show whether its gains carry over."""

import math

import numpy as np

import ndrange as nd
from benchmarks.wide.case import Problem, case, everywhere, scramble, whole

CASES = []

NEIGHBOURS = 24


def restriction(i, j, coarse, fine):
    edges = fine[2 * i, 2 * j + 1] + fine[2 * i + 2, 2 * j + 1]
    edges += fine[2 * i + 1, 2 * j] + fine[2 * i + 1, 2 * j + 2]
    corners = (
        fine[2 * i, 2 * j] + fine[2 * i, 2 * j + 2] + fine[2 * i + 2, 2 * j] + fine[2 * i + 2, 2 * j + 2]
    )
    coarse[i, j] = 0.25 * fine[2 * i + 1, 2 * j + 1] + 0.125 * edges + 0.0625 * corners


def restriction_array(xp, coarse, fine):
    n, taps = coarse.shape[0], tuple(enumerate((0.25, 0.5, 0.25)))
    return sum(u * v * fine[i : i + 2 * n - 1 : 2, j : j + 2 * n - 1 : 2] for i, u in taps for j, v in taps)


@case(CASES, restriction, 2, (8e6, 4e7), array=restriction_array)
def restriction_inputs(data, n):
    return everywhere(data.zeros((n, n)), data.uniform((2 * n + 1, 2 * n + 1)))


def yee_update(i, j, hx, hy, ez, courant):
    hx[i, j] -= courant * (ez[i, j + 1] - ez[i, j])
    hy[i, j] += courant * (ez[i + 1, j] - ez[i, j])


@case(CASES, yee_update, 2, (2e7, 1e8), real=np.float32)
def yee_inputs(data, n):
    hx, hy, ez = (data.uniform((n + 1, n + 1), dtype=np.float32) for _ in range(3))
    return Problem(whole(n, n), (hx, hy, ez, 0.5), hy)


def rotate_image(i, j, out, image, angle):
    n, m = image.shape
    y, x = i - 0.5 * n, j - 0.5 * m
    u = math.cos(angle) * y - math.sin(angle) * x + 0.5 * n
    v = math.sin(angle) * y + math.cos(angle) * x + 0.5 * m
    if 0.0 <= u < n - 1 and 0.0 <= v < m - 1:
        p, q = int(u), int(v)
        fu, fv = u - p, v - q
        upper = (1.0 - fv) * image[p, q] + fv * image[p, q + 1]
        lower = (1.0 - fv) * image[p + 1, q] + fv * image[p + 1, q + 1]
        out[i, j] = (1.0 - fu) * upper + fu * lower
    else:
        out[i, j] = 0.0


@case(CASES, rotate_image, 2, (1e7, 1e8), outliers=0.002)
def rotate_inputs(data, n):
    return everywhere(data.zeros((n, n)), data.uniform((n, n)), 0.3)


def lennard_jones(i, force, position, neighbours):
    fx = fy = fz = 0.0
    for k in range(neighbours.shape[1]):
        j = neighbours[i, k]
        dx = position[i, 0] - position[j, 0]
        dy = position[i, 1] - position[j, 1]
        dz = position[i, 2] - position[j, 2]
        r2 = dx * dx + dy * dy + dz * dz + 0.5
        if r2 < 2.5:
            inverse6 = 1.0 / (r2 * r2 * r2)
            push = 48.0 * inverse6 * (inverse6 - 0.5) / r2
            fx += push * dx
            fy += push * dy
            fz += push * dz
    force[i, 0] = fx
    force[i, 1] = fy
    force[i, 2] = fz


@nd.kernel
def nearby(i, k, neighbours):
    neighbours[i, k] = (i + 8 * k + 1 + scramble(i, k) % 8) % len(neighbours)


@case(CASES, lennard_jones, 1, (4e5, 8e6))
def lennard_jones_inputs(data, n):
    force, neighbours = data.zeros((n, 3)), data.zeros((n, NEIGHBOURS), np.int32)
    data.launch(nearby, neighbours.shape, neighbours)
    return Problem(whole(n), (force, data.uniform((n, 3), 0, 2), neighbours), force)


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
