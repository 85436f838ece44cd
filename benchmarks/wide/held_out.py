"""Kernels kept out of tuning, to show whether its gains carry over."""

import math

import numpy as np

from benchmarks.wide.case import NO_FORTRAN, Problem, case, everywhere, interior, shifted, whole

CASES = []


def gray_scott(i, j, new, old, feed, kill):
    u, v = old[i, j, 0], old[i, j, 1]
    spread_u = old[i - 1, j, 0] + old[i + 1, j, 0] + old[i, j - 1, 0] + old[i, j + 1, 0] - 4.0 * u
    spread_v = old[i - 1, j, 1] + old[i + 1, j, 1] + old[i, j - 1, 1] + old[i, j + 1, 1] - 4.0 * v
    new[i, j, 0] = u + 0.16 * spread_u - u * v * v + feed * (1.0 - u)
    new[i, j, 1] = v + 0.08 * spread_v + u * v * v - (feed + kill) * v


def gray_scott_array(xp, new, old, feed, kill):
    here = shifted(old, 0, 0)
    spread = shifted(old, -1, 0) + shifted(old, 1, 0) + shifted(old, 0, -1) + shifted(old, 0, 1) - 4.0 * here
    u, v = here[..., 0], here[..., 1]
    new_u = u + 0.16 * spread[..., 0] - u * v * v + feed * (1.0 - u)
    return xp.stack([new_u, v + 0.08 * spread[..., 1] + u * v * v - (feed + kill) * v], 2)


@case(CASES, gray_scott, 2, (2e7, 1e8), array=gray_scott_array, real=np.float32)
def gray_scott_inputs(data, n):
    new, old = data.twins((n, n, 2), np.float32)
    return Problem((range(1, n - 1),) * 2, (new, old, 0.035, 0.06), new[1:-1, 1:-1])


def minmod(a, b):
    if a * b <= 0.0:
        return 0.0
    return a if abs(a) < abs(b) else b


def limited_slopes(i, j, out, q):
    along_i = minmod(q[i, j] - q[i - 1, j], q[i + 1, j] - q[i, j])
    along_j = minmod(q[i, j] - q[i, j - 1], q[i, j + 1] - q[i, j])
    out[i, j] = q[i, j] + 0.5 * (along_i + along_j)


def limited_slopes_array(xp, out, q):
    def limited(i, j):
        a, b = shifted(q, 0, 0) - shifted(q, -i, -j), shifted(q, i, j) - shifted(q, 0, 0)
        return xp.where(a * b <= 0.0, 0.0, xp.where(abs(a) < abs(b), a, b))

    return shifted(q, 0, 0) + 0.5 * (limited(1, 0) + limited(0, 1))


@case(CASES, limited_slopes, 2, (2e7, 1e8), array=limited_slopes_array)
def limited_slopes_inputs(data, n):
    return interior(*data.twins((n, n)))


def interpolate(i, out, x, knots, values):
    low, high = 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if knots[middle] <= x[i]:
            low = middle
        else:
            high = middle
    share = (x[i] - knots[low]) / (knots[high] - knots[low])
    out[i] = values[low] + share * (values[high] - values[low])


@case(CASES, interpolate, 1, (3e6, 1e8), layouts=NO_FORTRAN)
def interpolate_inputs(data, n):
    knots = data.zeros(1000)
    knots[...] = np.linspace(0, 1, 1000) ** 2
    return everywhere(data.zeros(n), data.uniform(n), knots, data.uniform(1000))


def softmax(i, out, scores):
    peak = scores[i, 0]
    for k in range(1, scores.shape[1]):
        peak = max(peak, scores[i, k])
    total = 0.0
    for k in range(scores.shape[1]):
        out[i, k] = math.exp(scores[i, k] - peak)
        total += out[i, k]
    for k in range(scores.shape[1]):
        out[i, k] /= total


def softmax_array(xp, out, scores):
    weights = xp.exp(scores - xp.amax(scores, 1)[:, None])
    return weights / xp.sum(weights, 1)[:, None]


@case(CASES, softmax, 1, (5e5, 8e6), array=softmax_array, real=np.float32)
def softmax_inputs(data, n):
    out = data.zeros((n, 20), np.float32)
    return Problem(whole(n), (out, data.uniform((n, 20), -5, 5, np.float32)), out)


def haversine(i, j, out, latitude, longitude):
    across = math.sin(0.5 * (longitude[j] - longitude[i])) ** 2
    a = (
        math.sin(0.5 * (latitude[j] - latitude[i])) ** 2
        + math.cos(latitude[i]) * math.cos(latitude[j]) * across
    )
    out[i, j] = 12742.0 * math.asin(math.sqrt(a))


def haversine_array(xp, out, latitude, longitude):
    up, across = (xp.sin(0.5 * (x - x[:, None])) ** 2 for x in (latitude, longitude))
    return 12742.0 * xp.arcsin(xp.sqrt(up + xp.cos(latitude)[:, None] * xp.cos(latitude) * across))


@case(CASES, haversine, 2, (2e6, 6e7), array=haversine_array)
def haversine_inputs(data, n):
    return everywhere(data.zeros((n, n)), data.uniform(n, -1, 1), data.uniform(n, -1, 1))
