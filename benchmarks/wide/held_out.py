"""Kernels kept out of tuning, to show whether its gains carry over."""

import math

import numpy as np

from benchmarks.wide.case import NO_FORTRAN, Problem, case, everywhere, interior, shifted, whole

CASES = []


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
