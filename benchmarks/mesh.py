"""Time a stencil over many boxes beside the same cells in one array: python -m benchmarks.mesh [rows]."""

import sys
import time
from functools import partial

import numpy as np

import ndrange as nd
from benchmarks.harness import Row, Trial, argument_parser, median_seconds, run_rows

STEPS = 24


def seven_point(i, j, k, new, old):
    sides = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
    new[i, j, k] = 0.4 * old[i, j, k] + 0.1 * (sides + old[i, j, k - 1] + old[i, j, k + 1])


stencil = nd.kernel(seven_point)


@nd.kernel
def bowl(i, j, k, u):
    u[i, j, k] = i * i + j * j + k * k


def fields(side, box, ghosts=1, **options):
    layout = nd.Layout((side,) * 3, box, periodic=True, **options)
    new, old = nd.Field(layout, ghosts), nd.Field(layout, ghosts)
    bowl[layout.grow(ghosts)](old)
    return layout, new, old


def seconds(run):
    return median_seconds(Trial(run, nd.synchronize, None))


def over_boxes(device, side, box):
    layout, new, old = fields(side, box, device=device)
    elapsed = seconds(partial(stencil[layout], new, old))
    error = nd.kernel(lambda i, j, k, new, old: abs(new[i, j, k] - old[i, j, k] - 0.6))
    assert nd.max(error[layout].lazy(new, old)) < 1e-8
    return elapsed


def over_one_array(device, side):
    new, old = (nd.full((side + 2,) * 3, 1.0, device=device) for _ in range(2))
    return seconds(partial(stencil[nd.Box((1, 1, 1), (side + 1,) * 3)], new, old))


def ghosts_of_boxes(device, side, box):
    return seconds(fields(side, box, device=device)[2].fill_ghosts)


def steps_on_boxes(device, side, box, ghosts, with_iterate):
    layout, *pair = fields(side, box, ghosts, device=device)
    launch = stencil[layout]

    def loop():
        new, old = pair
        for _ in range(STEPS):
            old.fill_ghosts()
            launch(new, old)
            new, old = old, new

    return seconds(partial(launch.iterate, STEPS, *pair) if with_iterate else loop) / STEPS


def planning(device, side, box):
    """A layout, a field, and its first exchange, once another has compiled the kernel."""
    fields(2 * box, box, device=device)[2].fill_ghosts()
    start = time.perf_counter()
    nd.Field(nd.Layout((side,) * 3, box, periodic=True, device=device), 1).fill_ghosts()
    nd.synchronize()
    return time.perf_counter() - start


def device_copy(side):
    import cupy

    source, target = cupy.ones(side**3), cupy.ones(side**3)
    return seconds(partial(target.data.copy_from_device_async, source.data, source.nbytes))


def numba_launch_per_box(side, box):
    np.row_stack = np.vstack  # which Numba-CUDA still imports
    from numba import cuda

    body = cuda.jit(seven_point, device=True)

    @cuda.jit
    def on_box(new, old):
        k, j, i = cuda.grid(3)
        if i < box and j < box and k < box:
            body(i + 1, j + 1, k + 1, new, old)

    block = np.ones((box + 2,) * 3)
    pairs = [(cuda.to_device(block), cuda.to_device(block)) for _ in range((side // box) ** 3)]
    launch = on_box[(-(-box // 32), -(-box // 4), -(-box // 2)), (32, 4, 2)]
    return seconds(lambda: [launch(*pair) for pair in pairs])


def rows(device, side, box):
    def row(name, side, box, peers):
        ours = {"ndrange, boxes": partial(over_boxes, device, side, box)}
        ours["ndrange, one array"] = partial(over_one_array, device, side)
        ours["fill_ghosts"] = partial(ghosts_of_boxes, device, side, box)
        return Row(name, ours, peers, 16 * side**3)

    peers = {}
    if device.startswith("cuda"):
        peers["device copy"] = partial(device_copy, side)
        peers["Numba-CUDA, launch per box"] = partial(numba_launch_per_box, side, box)
    yield row("stencil", side, box, peers)
    yield row("stencil-ragged", side - 3, box, {})
    yield row("stencil-large", side, side // 2, {})
    for name, cells, ghosts in (("steps", side, 1), ("steps-deep", side, 4), ("steps-small", box, 4)):
        steps = partial(steps_on_boxes, device, cells, min(box, cells // 2), ghosts)
        yield Row(name, {"iterate": partial(steps, True), "loop of launches": partial(steps, False)}, {})
    yield Row("plan", {f"{(side // (box // 4)) ** 3} boxes": partial(planning, device, side, box // 4)}, {})


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    sys.exit(run_rows(list(rows(options.device, *((16, 8) if options.smoke else (256, 32)))), options))
