"""A Taylor-Green vortex on a D2Q9 lattice. Its energy must decay at the rate that the viscosity sets."""

import argparse
import math

import numpy as np

import ndrange as nd

CELLS, STEPS, SPEED, VISCOSITY = 64, 1000, 0.02, 0.03
WAVE_NUMBER, RELAXATION = 2 * math.pi / CELLS, 1 / (3 * VISCOSITY + 0.5)
DIRECTIONS = ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))
WEIGHTS = (4 / 9,) + (1 / 9,) * 4 + (1 / 36,) * 4


def moments(f):
    density = sum(f)
    u = sum(part * cx for part, (cx, _) in zip(f, DIRECTIONS)) / density
    v = sum(part * cy for part, (_, cy) in zip(f, DIRECTIONS)) / density
    return density, u, v


def equilibrium(q, density, u, v):
    along = 3 * (DIRECTIONS[q][0] * u + DIRECTIONS[q][1] * v)
    return WEIGHTS[q] * density * (1 + along + along * along / 2 - 1.5 * (u * u + v * v))


@nd.kernel
def start(i, j, f):
    x, y = WAVE_NUMBER * i, WAVE_NUMBER * j
    density = 1 - 0.75 * SPEED**2 * (math.cos(2 * x) + math.cos(2 * y))
    u, v = -SPEED * math.cos(x) * math.sin(y), SPEED * math.sin(x) * math.cos(y)
    for q in range(9):
        f[q, i, j] = equilibrium(q, density, u, v)


@nd.kernel
def stream_and_collide(i, j, new, old):
    f = tuple(old[q, (i - cx) % CELLS, (j - cy) % CELLS] for q, (cx, cy) in enumerate(DIRECTIONS))
    density, u, v = moments(f)
    for q in range(9):
        new[q, i, j] = f[q] + RELAXATION * (equilibrium(q, density, u, v) - f[q])


@nd.kernel
def kinetic_energy(i, j, f):
    density, u, v = moments(tuple(f[q, i, j] for q in range(9)))
    return density * (u * u + v * v) / 2


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--picture", help="an image file to write (needs matplotlib)")
options = parser.parse_args()

new, old = (nd.empty((9, CELLS, CELLS), device=options.device) for _ in range(2))
start[CELLS, CELLS](old)
before = nd.sum(kinetic_energy[CELLS, CELLS].lazy(old))
new, old = stream_and_collide[CELLS, CELLS].iterate(STEPS, new, old)
after = nd.sum(kinetic_energy[CELLS, CELLS].lazy(old))

measured = math.log(before / after) / (4 * WAVE_NUMBER**2 * STEPS)
print(f"Viscosity from the decay of energy: {measured:.5f}; the lattice was set to {VISCOSITY}")
assert abs(measured / VISCOSITY - 1) < 0.01

if options.picture:
    import matplotlib.pyplot as plt

    plt.imsave(options.picture, np.kron(nd.to_numpy(kinetic_energy[CELLS, CELLS](old)), np.ones((4, 4))))
