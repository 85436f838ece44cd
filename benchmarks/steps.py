"""Time steps, as plain loop bodies that ndrange and Numba both compile."""

import numpy as np

# Spelled as float32 because Numba would otherwise compute in float64.
EDGE, CORNER, CENTRE = np.float32(0.1), np.float32(0.025), np.float32(0.5)


def five_point(i, j, new, old):
    new[i, j] = 0.6 * old[i, j] + 0.1 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])


def nine_point(i, j, new, old, kappa):
    edges = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
    corners = old[i - 1, j - 1] + old[i - 1, j + 1] + old[i + 1, j - 1] + old[i + 1, j + 1]
    new[i, j] = old[i, j] + kappa[i, j] * (EDGE * edges + CORNER * corners - CENTRE * old[i, j])


def seven_point(i, j, k, new, old):
    across = old[i, j - 1, k] + old[i, j + 1, k] + old[i, j, k - 1] + old[i, j, k + 1]
    new[i, j, k] = 0.4 * old[i, j, k] + 0.1 * (old[i - 1, j, k] + old[i + 1, j, k] + across)
