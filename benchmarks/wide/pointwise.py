"""Independent items with much arithmetic."""

import math

import numpy as np

from benchmarks.wide.case import NO_FORTRAN, Problem, case, everywhere, whole

CASES = []

PATH_STEPS = 16
ROOT_HALF = math.sqrt(0.5)


def mandelbrot(i, j, counts, step, limit):
    cr, ci = -2.0 + j * step, -1.25 + i * step
    x = y = 0.0
    n = 0
    while n < limit and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cr, 2.0 * x * y + ci
        n += 1
    counts[i, j] = n


@case(CASES, mandelbrot, 2, (6e5, 3e7), outliers=0.005)
def mandelbrot_inputs(data, n):
    return everywhere(data.zeros((n, n), np.int32), 2.5 / n, 200)


def normal_cdf(x):
    return 0.5 * (1.0 + math.erf(x * ROOT_HALF))


def black_scholes(i, call, spot, strike, years, rate, volatility):
    spread = volatility * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread
    call[i] = spot[i] * normal_cdf(d1) - strike[i] * math.exp(-rate * years[i]) * normal_cdf(d1 - spread)


def black_scholes_array(xp, call, spot, strike, years, rate, volatility):
    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    n1, n2 = (0.5 * (1.0 + xp.erf(d * ROOT_HALF)) for d in (d1, d1 - spread))
    return spot * n1 - strike * xp.exp(-rate * years) * n2


@case(CASES, black_scholes, 1, (6e6, 1e8), array=black_scholes_array, real=np.float32, layouts=NO_FORTRAN)
def black_scholes_inputs(data, n):
    inputs = [data.uniform(n, *bounds, np.float32) for bounds in ((5, 30), (1, 100), (0.25, 10))]
    return everywhere(data.zeros(n, np.float32), *inputs, 0.02, 0.3)


def next_state(state):
    return (state * 1103515245 + 12345) & 0x7FFFFFFF


def monte_carlo(path, seeds, strike, drift, spread):
    """An Asian option. The generator is spelled out so that every peer draws the same numbers."""
    state = seeds[path]
    price, total = 100.0, 0.0
    for _ in range(PATH_STEPS):
        first = next_state(state)
        state = next_state(first)
        radius = math.sqrt(-2.0 * math.log((first + 1) / 2147483648.0))
        price *= math.exp(drift + spread * radius * math.cos(2.0 * math.pi * state / 2147483648.0))
        total += price
    return max(total / PATH_STEPS - strike, 0.0)


def monte_carlo_array(xp, state, strike, drift, spread):
    price, total = 100.0, 0.0
    for _ in range(PATH_STEPS):
        first = next_state(state)
        state = next_state(first)
        radius = xp.sqrt(-2.0 * xp.log(xp.astype(first + 1, xp.float64) / 2147483648.0))
        angle = 2.0 * math.pi * xp.astype(state, xp.float64) / 2147483648.0
        price = price * xp.exp(drift + spread * radius * xp.cos(angle))
        total = total + price
    return xp.clip(total / PATH_STEPS - strike, 0.0, None)


@case(
    CASES, monte_carlo, 1, (4e5, 1e7), array=monte_carlo_array, layouts=("c",), interfaces=("direct", "lazy")
)
def monte_carlo_inputs(data, n):
    return Problem(whole(n), (data.uniform(n, 0, 2**31, np.int64), 100.0, 0.001, 0.05))


def complex_step(i, j, out, psi, potential, dt):
    z = psi[i, j]
    phase = dt * (potential[i, j] + z.real * z.real + z.imag * z.imag)
    out[i, j] = z * (1.0 - 0.5j * phase) / (1.0 + 0.5j * phase)


def complex_step_array(xp, out, psi, potential, dt):
    phase = dt * (potential + psi.real * psi.real + psi.imag * psi.imag)
    return psi * (1.0 - 0.5j * phase) / (1.0 + 0.5j * phase)


@case(CASES, complex_step, 2, (7e6, 4e7), array=complex_step_array)
def complex_step_inputs(data, n):
    out, psi = data.zeros((n, n), np.complex128), data.uniform((n, n), -1, 1, np.complex128)
    return everywhere(out, psi, data.uniform((n, n)), 0.7)


def kinetic_energy(i, velocity, mass):
    speed2 = 0.0
    for axis in range(3):
        speed2 += velocity[i, axis] * velocity[i, axis]
    return 0.5 * mass[i] * speed2


def kinetic_energy_array(xp, velocity, mass):
    return 0.5 * mass * xp.sum(velocity * velocity, 1)


@case(CASES, kinetic_energy, 1, (8e6, 4e7), array=kinetic_energy_array, interfaces=("direct", "lazy"))
def kinetic_energy_inputs(data, n):
    return Problem(whole(n), (data.uniform((n, 3)), data.uniform(n)))


def kepler(i, anomaly, mean, eccentricity):
    e, x = eccentricity[i], mean[i]
    for _ in range(30):
        step = (x - e * math.sin(x) - mean[i]) / (1.0 - e * math.cos(x))
        x -= step
        if abs(step) < 1e-12:
            break
    anomaly[i] = x


@case(CASES, kepler, 1, (1e6, 4e7), layouts=NO_FORTRAN)
def kepler_inputs(data, n):
    return everywhere(data.zeros(n), data.uniform(n, 0, 6.28), data.uniform(n, 0, 0.8))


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
