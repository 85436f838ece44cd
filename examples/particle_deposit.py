"""Sort particles by cell, and deposit them on a periodic grid with cloud-in-cell weights."""

import argparse
import math

import numpy as np

import ndrange as nd

PARTICLES, CELLS, SEED = 200_000, 64, 1


@nd.kernel
def on_a_ring(p):
    angle, radius = 2 * math.pi * nd.random.uniform(SEED, p), 20 + 3 * nd.random.normal(SEED, p, stream=1)
    return (CELLS / 2 + radius * math.cos(angle)) % CELLS, (CELLS / 2 + radius * math.sin(angle)) % CELLS


@nd.kernel
def cell_of(p, x, y):
    return np.int32(int(x[p]) * CELLS + int(y[p]))


@nd.kernel
def deposit(p, density, x, y):
    i, j = int(x[p]), int(y[p])
    for di, wx in enumerate((i + 1 - x[p], x[p] - i)):
        for dj, wy in enumerate((j + 1 - y[p], y[p] - j)):
            density[(i + di) % CELLS, (j + dj) % CELLS] += wx * wy  # atomic, since particles share cells


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--picture", help="an image file to write (needs matplotlib)")
options = parser.parse_args()

x, y = on_a_ring[PARTICLES].on(options.device)()
host_x, host_y = nd.to_numpy(x), nd.to_numpy(y)

cells, (x, y) = nd.sort_by_key(cell_of[PARTICLES](x, y), (x, y))
starts = nd.searchsorted(cells, nd.arange(CELLS**2 + 1, dtype=np.int32, device=options.device))
density = nd.zeros((CELLS, CELLS), device=options.device)
deposit[PARTICLES](density, x, y)

counts = np.histogram2d(host_x, host_y, CELLS, [(0, CELLS)] * 2)[0]
assert (np.diff(nd.to_numpy(starts)) == counts.ravel()).all()
expected = np.zeros((CELLS, CELLS))
for di, dj in np.ndindex(2, 2):
    weights = abs(1 - di - host_x % 1) * abs(1 - dj - host_y % 1)
    np.add.at(expected, ((host_x.astype(int) + di) % CELLS, (host_y.astype(int) + dj) % CELLS), weights)
error = np.abs(nd.to_numpy(density) - expected).max()
print(
    f"Deposited {nd.sum(density):,.3f} of {PARTICLES:,} particles; largest difference from NumPy {error:.1e}"
)
assert error < 1e-9

if options.picture:
    import matplotlib.pyplot as plt

    plt.imsave(options.picture, np.kron(nd.to_numpy(density), np.ones((4, 4))))
