"""Particles: all pairs, to and from a grid, and in record arrays."""

import math

import numpy as np

import ndrange as nd
from benchmarks.wide.case import NO_FORTRAN, Problem, case, everywhere, scramble, whole

CASES = []

NEIGHBOURS = 24
PARTICLE = np.dtype([(name, np.float64) for name in ("x", "y", "z", "vx", "vy", "vz", "charge")], align=True)


def nbody(i, acceleration, position, mass, softening):
    ax = ay = az = 0.0
    for j in range(len(mass)):
        dx = position[j, 0] - position[i, 0]
        dy = position[j, 1] - position[i, 1]
        dz = position[j, 2] - position[i, 2]
        r2 = dx * dx + dy * dy + dz * dz + softening
        pull = mass[j] / (r2 * math.sqrt(r2))
        ax += pull * dx
        ay += pull * dy
        az += pull * dz
    acceleration[i, 0] = ax
    acceleration[i, 1] = ay
    acceleration[i, 2] = az


def nbody_array(xp, acceleration, position, mass, softening):
    apart = [position[None, :, axis] - position[:, None, axis] for axis in range(3)]
    r2 = sum(d * d for d in apart) + softening
    pull = mass / (r2 * xp.sqrt(r2))
    return xp.stack([xp.sum(pull * d, 1) for d in apart], 1)


@case(CASES, nbody, 2, (5e7, 1e9), array=nbody_array, needs_fusion=True, real=np.float32)
def nbody_inputs(data, n):
    out = data.zeros((n, 3), np.float32)
    position, mass = data.uniform((n, 3), dtype=np.float32), data.uniform(n, dtype=np.float32)
    return Problem(whole(n), (out, position, mass, 0.01), out)


def cloud_in_cell(data, n):
    """A grid with about 64 particles to a cell, and their positions, in no order."""
    side = math.isqrt(n // 64) + 1
    return (side + 1, side + 1), data.uniform((n, 2), 0, side)


def corners(xp, position):
    """The indices and weight of each of the four cells around the particles."""
    x, y = position[:, 0], position[:, 1]
    i, j = xp.astype(x, xp.int32), xp.astype(y, xp.int32)
    fx, fy = x - i, y - j
    return [
        (ci, cj, wx * wy)
        for ci, wx in ((i, 1.0 - fx), (i + 1, fx))
        for cj, wy in ((j, 1.0 - fy), (j + 1, fy))
    ]


def gather(p, out, position, grid):
    i, j = int(position[p, 0]), int(position[p, 1])
    fx, fy = position[p, 0] - i, position[p, 1] - j
    low = (1.0 - fy) * grid[i, j] + fy * grid[i, j + 1]
    high = (1.0 - fy) * grid[i + 1, j] + fy * grid[i + 1, j + 1]
    out[p] = (1.0 - fx) * low + fx * high


def gather_array(xp, out, position, grid):
    return sum(weight * grid[i, j] for i, j, weight in corners(xp, position))


@case(CASES, gather, 1, (8e6, 5e7), array=gather_array)
def gather_inputs(data, n):
    (shape, position), out = cloud_in_cell(data, n), data.zeros(n)
    return Problem(whole(n), (out, position, data.uniform(shape)), out)


def deposit(p, grid, position, charge):
    i, j = int(position[p, 0]), int(position[p, 1])
    fx, fy = position[p, 0] - i, position[p, 1] - j
    q = charge[p]
    grid[i, j] += q * (1.0 - fx) * (1.0 - fy)
    grid[i, j + 1] += q * (1.0 - fx) * fy
    grid[i + 1, j] += q * fx * (1.0 - fy)
    grid[i + 1, j + 1] += q * fx * fy


def deposit_array(xp, grid, position, charge):
    flat = xp.zeros_like(grid).reshape(-1)
    for i, j, weight in corners(xp, position):
        flat = xp.add_at(flat, i * grid.shape[1] + j, charge * weight)
    return flat.reshape(grid.shape)


@case(CASES, deposit, 1, (6e6, 3e7), array=deposit_array, shared="grid")
def deposit_inputs(data, n):
    shape, position = cloud_in_cell(data, n)
    grid = data.zeros(shape)
    return Problem(whole(n), (grid, position, data.uniform(n)), grid)


def record_push(i, particles, field, dt):
    p = particles[i]
    turn = p["charge"] * field * dt
    p["vx"] += turn * p["vy"]
    p["vy"] -= turn * p["vx"]
    p["x"] += dt * p["vx"]
    p["y"] += dt * p["vy"]
    p["z"] += dt * p["vz"]
    if p["z"] < 0.0 or p["z"] > 1.0:
        p["vz"] = -p["vz"]


@case(CASES, record_push, 1, (5e6, 3e7), layouts=NO_FORTRAN)
def record_push_inputs(data, n):
    particles = data.uniform(n, dtype=PARTICLE)
    return Problem(whole(n), (particles, 2.0, 0.05), particles)


def nearest_centre(i, labels, points, centres):
    best, shortest = 0, 1e30
    for c in range(len(centres)):
        distance = 0.0
        for axis in range(points.shape[1]):
            d = points[i, axis] - centres[c, axis]
            distance += d * d
        if distance < shortest:
            best, shortest = c, distance
    labels[i] = best


def nearest_centre_array(xp, labels, points, centres):
    apart = points[:, None, :] - centres
    return xp.argmin(xp.sum(apart * apart, 2), 1)


@case(
    CASES,
    nearest_centre,
    1,
    (2e6, 3e7),
    array=nearest_centre_array,
    needs_fusion=True,
    real=np.float32,
    outliers=0.002,
)
def nearest_centre_inputs(data, n):
    points, centres = data.uniform((n, 4), dtype=np.float32), data.uniform((24, 4), dtype=np.float32)
    return everywhere(data.zeros(n, np.int32), points, centres)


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
