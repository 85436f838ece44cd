"""AMReX's heat tutorial on any number of ranks: mpiexec -n 4 python heat_mpi.py [--device cuda].

Halfway it writes a plotfile, which yt opens, and restarts from that.
"""

import argparse
import math

from mpi4py import MPI

import ndrange as nd

CELLS, STEPS, DT = 32, 1000, 1e-5


@nd.kernel
def initial(i, j, k, phi, dx):
    squared = sum(((index + 0.5) * dx - 0.5) ** 2 for index in (i, j, k))
    phi[i, j, k] = 1 + math.exp(-squared / 0.01)


@nd.kernel
def heat(i, j, k, new, old, r):
    sides = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
    new[i, j, k] = old[i, j, k] + r * (sides + old[i, j, k - 1] + old[i, j, k + 1] - 6 * old[i, j, k])


def main(device):
    comm = MPI.COMM_WORLD
    layout = nd.Layout((CELLS,) * 3, max_box=16, periodic=True, extent=(0, 1), device=device, comm=comm)
    dx = layout.spacing[0]
    new, phi = nd.Field(layout, ghosts=1), nd.Field(layout, ghosts=1)
    initial[layout](phi, dx)

    new, phi = heat[layout].iterate(STEPS // 2, new, phi, DT / dx**2)
    nd.write_plotfile("plt00500", {"phi": phi}, time=DT * STEPS / 2, step=STEPS // 2)

    saved = nd.read_plotfile("plt00500", layout=layout, ghosts=1)
    new, phi = heat[layout].iterate(STEPS - saved.step, new, saved["phi"], DT / dx**2)

    hottest, total = nd.max(phi), nd.sum(phi)
    assert math.isclose(hottest, 1.0890695268285466, rel_tol=1e-12)
    if comm.rank == 0:
        print(f"{layout} on {layout.device}: max {hottest:.12f}, sum {total:.6f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    main(parser.parse_args().device)
