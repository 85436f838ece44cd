"""Fluid solvers: many values to a cell, and branches."""

import math

import numpy as np

from benchmarks.wide.case import Problem, case, interior, shifted, whole

CASES = []

CX = (0, 1, -1, 0, 0, 0, 0, 1, -1, 1, -1, 1, -1, 1, -1, 0, 0, 0, 0)
CY = (0, 0, 0, 1, -1, 0, 0, 1, -1, -1, 1, 0, 0, 0, 0, 1, -1, 1, -1)
CZ = (0, 0, 0, 0, 0, 1, -1, 0, 0, 0, 0, 1, -1, -1, 1, 1, -1, -1, 1)
WEIGHTS = (1 / 3,) + (1 / 18,) * 6 + (1 / 36,) * 12
GAMMA = 1.4


def equilibrium(q, rho, ux, uy, uz):
    cu = CX[q] * ux + CY[q] * uy + CZ[q] * uz
    return WEIGHTS[q] * rho * (1.0 + 3.0 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy + uz * uz))


def lbm_d3q19(i, j, k, new, old, omega):
    rho = mx = my = mz = 0.0
    for q in range(19):
        f = old[q, i - CX[q], j - CY[q], k - CZ[q]]
        rho += f
        mx += CX[q] * f
        my += CY[q] * f
        mz += CZ[q] * f
    ux, uy, uz = mx / rho, my / rho, mz / rho
    for q in range(19):
        f = old[q, i - CX[q], j - CY[q], k - CZ[q]]
        new[q, i, j, k] = f + omega * (equilibrium(q, rho, ux, uy, uz) - f)


def lbm_array(xp, new, old, omega):
    f = [shifted(old[q], -CX[q], -CY[q], -CZ[q]) for q in range(19)]
    rho = sum(f)
    ux, uy, uz = (sum(c[q] * f[q] for q in range(19) if c[q]) / rho for c in (CX, CY, CZ))
    return xp.stack([f[q] + omega * (equilibrium(q, rho, ux, uy, uz) - f[q]) for q in range(19)])


@case(CASES, lbm_d3q19, 3, (1.1e6, 6e6), array=lbm_array)
def lbm_inputs(data, n):
    new, old = data.zeros((19, n, n, n)), data.uniform((19, n, n, n), 0.04, 0.06)
    return Problem((range(1, n - 1),) * 3, (new, old, 1.2), new[:, 1:-1, 1:-1, 1:-1])


def euler_state(rho, u, v, p):
    """The conserved variables and their flux along the first axis."""
    energy = p / (GAMMA - 1.0) + 0.5 * rho * (u * u + v * v)
    return (rho, rho * u, rho * v, energy), (rho * u, rho * u * u + p, rho * u * v, u * (energy + p))


def euler_hll(i, j, flux, rho, u, v, p):
    left, left_flux = euler_state(rho[i, j], u[i, j], v[i, j], p[i, j])
    right, right_flux = euler_state(rho[i + 1, j], u[i + 1, j], v[i + 1, j], p[i + 1, j])
    left_sound = math.sqrt(GAMMA * p[i, j] / rho[i, j])
    right_sound = math.sqrt(GAMMA * p[i + 1, j] / rho[i + 1, j])
    slow = min(u[i, j] - left_sound, u[i + 1, j] - right_sound)
    fast = max(u[i, j] + left_sound, u[i + 1, j] + right_sound)
    for m in range(4):
        if slow >= 0.0:
            flux[i, j, m] = left_flux[m]
        elif fast <= 0.0:
            flux[i, j, m] = right_flux[m]
        else:
            mixed = fast * left_flux[m] - slow * right_flux[m] + slow * fast * (right[m] - left[m])
            flux[i, j, m] = mixed / (fast - slow)


def euler_array(xp, flux, rho, u, v, p):
    state, own = euler_state(rho, u, v, p)
    sound = xp.sqrt(GAMMA * p / rho)
    slow = xp.minimum(u[:-1] - sound[:-1], u[1:] - sound[1:])
    fast = xp.maximum(u[:-1] + sound[:-1], u[1:] + sound[1:])

    def component(q, f):
        mixed = (fast * f[:-1] - slow * f[1:] + slow * fast * (q[1:] - q[:-1])) / (fast - slow)
        return xp.where(slow >= 0.0, f[:-1], xp.where(fast <= 0.0, f[1:], mixed))

    return xp.stack([component(q, f) for q, f in zip(state, own)], 2)


@case(CASES, euler_hll, 2, (4e6, 2.5e7), array=euler_array)
def euler_inputs(data, n):
    flux = data.zeros((n - 1, n, 4))
    rho, u, v, p = (data.uniform((n, n), *bounds) for bounds in ((0.5, 2), (-3, 3), (-1, 1), (0.5, 2)))
    return Problem(whole(n - 1, n), (flux, rho, u, v, p), flux)


def upwind(i, j, k, new, old, u, v, w, dt):
    q = old[i, j, k]
    dx = q - old[i - 1, j, k] if u[i, j, k] > 0.0 else old[i + 1, j, k] - q
    dy = q - old[i, j - 1, k] if v[i, j, k] > 0.0 else old[i, j + 1, k] - q
    dz = q - old[i, j, k - 1] if w[i, j, k] > 0.0 else old[i, j, k + 1] - q
    new[i, j, k] = q - dt * (u[i, j, k] * dx + v[i, j, k] * dy + w[i, j, k] * dz)


def upwind_array(xp, new, old, u, v, w, dt):
    q = shifted(old, 0, 0, 0)

    def transport(speed, i, j, k):
        speed = shifted(speed, 0, 0, 0)
        return speed * xp.where(speed > 0.0, q - shifted(old, -i, -j, -k), shifted(old, i, j, k) - q)

    return q - dt * (transport(u, 1, 0, 0) + transport(v, 0, 1, 0) + transport(w, 0, 0, 1))


@case(CASES, upwind, 3, (1.4e7, 8e7), array=upwind_array, real=np.float32, interfaces=("direct", "mesh"))
def upwind_inputs(data, n):
    speeds = [data.uniform((n, n, n), -1, 1, np.float32) for _ in range(3)]
    return interior(*data.twins((n, n, n), np.float32), *speeds, 0.2)


def hydrostatic(i, j, pressure, density, thickness):
    above = 0.0
    for k in range(len(thickness)):
        above += 9.81 * density[k, i, j] * thickness[k]
        pressure[k, i, j] = above


def hydrostatic_array(xp, pressure, density, thickness):
    return xp.cumsum(9.81 * density * thickness[:, None, None], 0)


@case(CASES, hydrostatic, 2, (4e5, 2e6), array=hydrostatic_array)
def hydrostatic_inputs(data, n):
    pressure = data.zeros((50, n, n))
    return Problem(whole(n, n), (pressure, data.uniform((50, n, n)), data.uniform(50)), pressure)
