"""Stencils on regular grids."""

import itertools
import math

import numpy as np

from benchmarks.wide.case import NO_FORTRAN, Problem, case, everywhere, interior, shifted, whole

CASES = []


def box27(i, j, k, new, old):
    total = 0.0
    for di in range(-1, 2):
        for dj in range(-1, 2):
            for dk in range(-1, 2):
                total += old[i + di, j + dj, k + dk]
    new[i, j, k] = total / 27.0


def box27_array(xp, new, old):
    return sum(shifted(old, *offset) for offset in itertools.product((-1, 0, 1), repeat=3)) / 27.0


@case(CASES, box27, 3, (1.6e7, 1e8), array=box27_array, interfaces=("direct", "iterate", "mesh"))
def box27_inputs(data, n):
    return interior(*data.twins((n, n, n)))


def diffusion(i, j, k, new, old, kappa, dt):
    u, c = old[i, j, k], kappa[i, j, k]
    flux = (
        (c + kappa[i + 1, j, k]) * (old[i + 1, j, k] - u)
        + (c + kappa[i - 1, j, k]) * (old[i - 1, j, k] - u)
        + (c + kappa[i, j + 1, k]) * (old[i, j + 1, k] - u)
        + (c + kappa[i, j - 1, k]) * (old[i, j - 1, k] - u)
        + (c + kappa[i, j, k + 1]) * (old[i, j, k + 1] - u)
        + (c + kappa[i, j, k - 1]) * (old[i, j, k - 1] - u)
    )
    new[i, j, k] = u + 0.5 * dt * flux


def diffusion_array(xp, new, old, kappa, dt):
    u, c = shifted(old, 0, 0, 0), shifted(kappa, 0, 0, 0)
    faces = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))
    return u + 0.5 * dt * sum((c + shifted(kappa, *face)) * (shifted(old, *face) - u) for face in faces)


@case(CASES, diffusion, 3, (1.4e7, 7e7), array=diffusion_array, interfaces=("direct", "iterate", "mesh"))
def diffusion_inputs(data, n):
    return interior(*data.twins((n, n, n)), data.uniform((n, n, n)), 0.1)


def red_black(i, j, u, f, h2, colour):
    if (i + j) % 2 == colour:
        u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - h2 * f[i, j])


def neighbours(u):
    return shifted(u, -1, 0) + shifted(u, 1, 0) + shifted(u, 0, -1) + shifted(u, 0, 1)


def red_black_array(xp, u, f, h2, colour):
    i, j = xp.arange(1, u.shape[0] - 1), xp.arange(1, u.shape[1] - 1)
    relaxed = 0.25 * (neighbours(u) - h2 * shifted(f, 0, 0))
    return xp.where((i[:, None] + j) % 2 == colour, relaxed, shifted(u, 0, 0))


@case(CASES, red_black, 2, (2e7, 1e8), array=red_black_array)
def red_black_inputs(data, n):
    return interior(data.uniform((n, n)), data.uniform((n, n)), 0.01, 1)


def edge_if(i, j, new, old, r):
    n, m = old.shape
    u = old[i, j]
    north = old[i - 1, j] if i > 0 else u
    south = old[i + 1, j] if i < n - 1 else u
    west = old[i, j - 1] if j > 0 else u
    east = old[i, j + 1] if j < m - 1 else u
    new[i, j] = u + r * (north + south + west + east - 4.0 * u)


def edge_if_array(xp, new, old, r):
    return old + r * (neighbours(xp.pad_edge(old)) - 4.0 * old)


@case(CASES, edge_if, 2, (4e7, 2e8), array=edge_if_array, real=np.float32, interfaces=("direct", "iterate"))
def edge_if_inputs(data, n):
    return everywhere(*data.twins((n, n), np.float32), 0.2)


def periodic(i, j, k, new, old, r):
    nx, ny, nz = old.shape
    around = (
        old[(i - 1) % nx, j, k]
        + old[(i + 1) % nx, j, k]
        + old[i, (j - 1) % ny, k]
        + old[i, (j + 1) % ny, k]
        + old[i, j, (k - 1) % nz]
        + old[i, j, (k + 1) % nz]
    )
    new[i, j, k] = old[i, j, k] + r * (around - 6.0 * old[i, j, k])


def periodic_array(xp, new, old, r):
    return old + r * (sum(xp.roll(old, d, axis) for axis in range(3) for d in (1, -1)) - 6.0 * old)


@case(CASES, periodic, 3, (2e7, 1e8), array=periodic_array, interfaces=("direct", "iterate"))
def periodic_inputs(data, n):
    return everywhere(*data.twins((n, n, n)), 0.1)


def life(i, j, new, old):
    count = 0
    for di in range(-1, 2):
        for dj in range(-1, 2):
            if di != 0 or dj != 0:
                count += old[i + di, j + dj]
    new[i, j] = 1 if count == 3 or (count == 2 and old[i, j] == 1) else 0


def life_array(xp, new, old):
    count = sum(shifted(old, di, dj) for di in (-1, 0, 1) for dj in (-1, 0, 1) if di or dj)
    return xp.astype((count == 3) | ((count == 2) & (shifted(old, 0, 0) == 1)), xp.uint8)


@case(CASES, life, 2, (1e8, 5e8), array=life_array, interfaces=("direct", "iterate"))
def life_inputs(data, n):
    return interior(*(data.uniform((n, n), 0, 2, np.uint8, seed=1) for _ in range(2)))


def residual(i, j, u, f, h2):
    r = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j] - h2 * f[i, j]
    return r * r


def residual_array(xp, u, f, h2):
    r = neighbours(u) - 4.0 * shifted(u, 0, 0) - h2 * shifted(f, 0, 0)
    return r * r


@case(CASES, residual, 2, (1.6e7, 8e7), array=residual_array, interfaces=("direct", "lazy"))
def residual_inputs(data, n):
    return Problem((range(1, n - 1),) * 2, (data.uniform((n, n)), data.uniform((n, n)), 0.01))


def rgb_sharpen(y, x, c, out, image):
    around = int(image[y - 1, x, c]) + int(image[y + 1, x, c])
    around += int(image[y, x - 1, c]) + int(image[y, x + 1, c])
    out[y, x, c] = min(max(5 * int(image[y, x, c]) - around, 0), 255)


def rgb_sharpen_array(xp, out, image):
    wide = xp.astype(image, xp.int16)
    return xp.astype(xp.clip(5 * shifted(wide, 0, 0) - neighbours(wide), 0, 255), xp.uint8)


@case(CASES, rgb_sharpen, 2, (3e7, 1.5e8), array=rgb_sharpen_array, layouts=NO_FORTRAN)
def rgb_sharpen_inputs(data, n):
    out, image = data.zeros((n, n, 3), np.uint8), data.uniform((n, n, 3), 0, 256, np.uint8)
    return Problem((range(1, n - 1), range(1, n - 1), range(3)), (out, image), out[1:-1, 1:-1])


def sobel(i, j, out, a):
    gx = (
        a[i - 1, j + 1]
        - a[i - 1, j - 1]
        + 2.0 * (a[i, j + 1] - a[i, j - 1])
        + a[i + 1, j + 1]
        - a[i + 1, j - 1]
    )
    gy = (
        a[i + 1, j - 1]
        - a[i - 1, j - 1]
        + 2.0 * (a[i + 1, j] - a[i - 1, j])
        + a[i + 1, j + 1]
        - a[i - 1, j + 1]
    )
    out[i, j] = math.sqrt(gx * gx + gy * gy)


def sobel_array(xp, out, a):
    taps = ((-1, 1.0), (0, 2.0), (1, 1.0))
    gx = sum(w * (shifted(a, d, 1) - shifted(a, d, -1)) for d, w in taps)
    gy = sum(w * (shifted(a, 1, d) - shifted(a, -1, d)) for d, w in taps)
    return xp.sqrt(gx * gx + gy * gy)


@case(CASES, sobel, 2, (4e7, 2e8), array=sobel_array, real=np.float32)
def sobel_inputs(data, n):
    return interior(*data.twins((n, n), np.float32))


def fir_filter(i, out, signal, taps):
    total = 0.0
    for k in range(len(taps)):
        total += taps[k] * signal[i + k]
    out[i] = total


def fir_filter_array(xp, out, signal, taps):
    return sum(taps[k] * signal[k : k + out.shape[0]] for k in range(taps.shape[0]))


@case(CASES, fir_filter, 1, (1.5e7, 1e8), array=fir_filter_array, real=np.float32, layouts=NO_FORTRAN)
def fir_filter_inputs(data, n):
    signal, taps = data.uniform(n + 30, dtype=np.float32), data.uniform(31, dtype=np.float32)
    return everywhere(data.zeros(n, np.float32), signal, taps)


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
