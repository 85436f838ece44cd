"""Gravity between all pairs. Each group stages a tile of bodies in local memory, which all its items read."""

import argparse
import math

import numpy as np

import ndrange as nd

BODIES, TILE, STEPS, TIME_STEP, SOFTENING = 1000, 64, 100, 0.01, 0.05


@nd.kernel
def kick(i, velocity, position, dt):
    tile, me = nd.group.array((TILE, 3), position.dtype), nd.group.local_id()
    x, y, z = position[
        min(i, BODIES - 1)
    ]  # the last group has spare items, which must reach the barriers too
    ax = ay = az = 0.0
    for first in range(0, BODIES, TILE):
        if first + me < BODIES:
            tile[me] = position[first + me]
        nd.group.barrier()
        for k in range(min(TILE, BODIES - first)):
            dx, dy, dz = tile[k, 0] - x, tile[k, 1] - y, tile[k, 2] - z
            squared = dx * dx + dy * dy + dz * dz + SOFTENING**2
            pull = 1 / (BODIES * squared * math.sqrt(squared))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        nd.group.barrier()
    if i < BODIES:
        for axis, acceleration in enumerate((ax, ay, az)):
            velocity[i, axis] += dt * acceleration


@nd.kernel
def drift(i, axis, position, velocity, dt):
    position[i, axis] += dt * velocity[i, axis]


def energy(position, velocity):
    """By NumPy, so that it checks the kernels."""
    x, v = (nd.to_numpy(array).astype(np.float64) for array in (position, velocity))
    distance = np.sqrt(((x[:, None] - x) ** 2).sum(axis=2) + SOFTENING**2)
    return (v * v).sum() / (2 * BODIES) - np.triu(1 / distance, 1).sum() / BODIES**2


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--picture", help="an image file to write (needs matplotlib)")
options = parser.parse_args()

cloud = np.random.default_rng(0).normal(size=(BODIES, 3)) * (0.5, 0.5, 0.1)
position = nd.asarray(cloud, np.float32, device=options.device)
velocity = nd.asarray(0.5 * np.cross((0, 0, 1), cloud), np.float32, device=options.device)
before = energy(position, velocity)
for _ in range(STEPS):
    drift[BODIES, 3](position, velocity, TIME_STEP / 2)
    kick[nd.Groups(math.ceil(BODIES / TILE), TILE)](velocity, position, TIME_STEP)
    drift[BODIES, 3](position, velocity, TIME_STEP / 2)

after = energy(position, velocity)
print(f"Energy: {before:.6f} before and {after:.6f} after {STEPS} steps")
assert abs(after / before - 1) < 1e-3

if options.picture:
    import matplotlib.pyplot as plt

    plt.figure(figsize=(5, 5)).gca().scatter(*nd.to_numpy(position).T[:2], s=2)
    plt.savefig(options.picture)
