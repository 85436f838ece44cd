"""A pressure pulse in a periodic square: leapfrog in time, eighth order in space, checked against the FFT."""

import argparse

import numpy as np

import ndrange as nd

CELLS, STEPS, COURANT = 256, 400, 0.2
WEIGHTS = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)  # of the second derivative, by distance


@nd.kernel
def leapfrog(i, j, other, now):
    """`other` holds the step before, and gets the step after."""
    n = len(now)
    laplacian = 2 * WEIGHTS[0] * now[i, j]
    for d in range(1, len(WEIGHTS)):
        laplacian += WEIGHTS[d] * (now[i - d, j] + now[(i + d) % n, j] + now[i, j - d] + now[i, (j + d) % n])
    other[i, j] = 2 * now[i, j] - other[i, j] + COURANT**2 * laplacian


def exact(step):
    """Each Fourier mode of two Gaussian pulses oscillates at its own frequency."""
    x, y = np.mgrid[:CELLS, :CELLS]
    pulses = sum(np.exp(-((x - a) ** 2 + (y - b) ** 2) / 50) for a, b in [(100, 90), (150, 170)])
    k = 2 * np.pi * np.fft.fftfreq(CELLS)
    return np.fft.ifft2(np.fft.fft2(pulses) * np.cos(np.hypot(k[:, None], k) * COURANT * step)).real


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--picture", help="an image file to write (needs matplotlib)")
options = parser.parse_args()

before, now = (nd.asarray(exact(step), np.float32, device=options.device) for step in (-1, 0))
before, now = leapfrog[now.shape].iterate(STEPS, before, now)

pressure = nd.to_numpy(now)
error = np.linalg.norm(pressure - exact(STEPS)) / np.linalg.norm(exact(STEPS))
print(f"Relative error against the exact solution after {STEPS} steps: {error:.1e}")
assert error < 5e-3

if options.picture:
    import matplotlib.pyplot as plt

    plt.imsave(options.picture, pressure, cmap="RdBu_r", vmin=-pressure.max(), vmax=pressure.max())
