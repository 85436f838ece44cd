"""Strong scaling of a time step over MPI ranks: mpiexec -n RANKS python -m benchmarks.mesh_scaling.

Set NDRANGE_NUM_THREADS=1 for single-threaded ranks; one rank without it is the threaded run.
With --messages RANKS it times nothing, and gives the traffic of the busiest of so many ranks.
"""

import argparse
import statistics
import time

import numpy as np
from mpi4py import MPI

import ndrange as nd
from benchmarks.mesh import fields, stencil
from ndrange.mesh.boxes import common_cells
from ndrange.mesh.distribution import assign_ranks


def seconds_per_step(run, steps):
    times = []
    for _ in range(4):  # the first compiles
        MPI.COMM_WORLD.Barrier()
        start = time.perf_counter()
        run(steps)
        nd.synchronize()
        times.append(MPI.COMM_WORLD.allreduce(time.perf_counter() - start, MPI.MAX) / steps)
    return statistics.median(times[1:])


def time_steps(options):
    comm = MPI.COMM_WORLD
    layout, *pair = fields(options.side, options.box, options.ghosts, device=options.device, comm=comm)
    launch = stencil[layout]

    def loop(steps):
        new, old = pair
        for _ in range(steps):
            old.fill_ghosts()
            launch(new, old)
            new, old = old, new

    iterated = seconds_per_step(lambda steps: launch.iterate(steps, *pair), options.steps)
    looped = seconds_per_step(loop, options.steps)
    sent = pair[0].exchange(pair[0].ghosts).sent if comm.size > 1 else None
    traffic = comm.allgather((8 * sent.patches.cells, len(sent.messages)) if sent else (0, 0))
    nbytes = comm.allreduce(pair[0].nbytes, MPI.MAX)
    if comm.rank == 0:
        print(
            f"{comm.size:3} ranks x {layout.device.compute_units} units of {layout.device}: "
            f"iterate {iterated * 1e3:.3f} ms, loop {looped * 1e3:.3f} ms, field {nbytes / 1e6:.1f} MB, "
            f"sends {max(traffic)[0] / 1e6:.2f} MB in {max(traffic)[1]} messages"
        )


def count_messages(options):
    layout, width = nd.Layout((options.side,) * 3, options.box, periodic=True), (options.ghosts,) * 3
    boxes, pairs = layout.all_boxes, layout.neighbours(width)
    owners = assign_ranks(boxes, options.messages)
    pairs = pairs.taken(owners[pairs.target] != owners[pairs.source])
    cells = np.bincount(owners[pairs.source], common_cells(boxes.grown(width), boxes, pairs).sizes)
    messages = np.bincount(np.unique([owners[pairs.source], owners[pairs.target]], axis=1)[0])
    print(
        f"{options.messages} ranks, at most: {np.bincount(owners).max()} boxes, "
        f"{8 * cells.max() / 1e6:.2f} MB sent, {messages.max()} messages"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    for name, default in (("side", 256), ("box", 32), ("ghosts", 1), ("steps", 8), ("messages", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    (count_messages if options.messages else time_steps)(options)
