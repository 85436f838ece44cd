"""Time tiled group kernels beside Numba-CUDA or PoCL: python -m benchmarks.groups [rows]."""

import functools
import sys

import numpy as np

import ndrange as nd
from benchmarks.harness import Row, Trial, argument_parser, median_seconds, peer, run_rows

TILE, ROWS, BLOCK = 32, 8, 16
SIDES = {"cpu": {"transpose": 4096, "matmul": 1024}, "gpu": {"transpose": 8192, "matmul": 4096}}
PEERS = {"cpu": ("PoCL", "group_pocl"), "gpu": ("Numba-CUDA", "group_numba_cuda")}


@nd.kernel
def transpose(_, __, out, a):
    tile = nd.group.array((TILE, TILE + 1), np.float32)
    y, x = nd.group.local_id(0), nd.group.local_id(1)
    top, left = nd.group.id(0) * TILE, nd.group.id(1) * TILE
    for k in range(0, TILE, ROWS):
        tile[y + k, x] = a[top + y + k, left + x]
    nd.group.barrier()
    for k in range(0, TILE, ROWS):
        out[left + y + k, top + x] = tile[x, y + k]


@nd.kernel
def matmul(i, j, out, a):
    left, right = nd.group.array((BLOCK, BLOCK), np.float32), nd.group.array((BLOCK, BLOCK), np.float32)
    y, x = nd.group.local_id(0), nd.group.local_id(1)
    total = np.float32(0)
    for block in range(a.shape[1] // BLOCK):
        left[y, x] = a[i, block * BLOCK + x]
        right[y, x] = a[block * BLOCK + y, j]
        nd.group.barrier()
        for k in range(BLOCK):
            total += left[y, k] * right[k, x]
        nd.group.barrier()
    out[i, j] = total


def groups_of(name, side):
    if name == "transpose":
        return nd.Groups((side // TILE,) * 2, (ROWS, TILE))
    return nd.Groups((side // BLOCK,) * 2, (BLOCK, BLOCK))


def prepare(name, groups, host, device):
    a = nd.asarray(host, device=device)
    out = nd.empty_like(a)
    run = functools.partial(globals()[name][groups], out, a)
    return Trial(run, device.synchronize, lambda: nd.to_numpy(out))


def seconds(prepare, name, side):
    host = np.random.default_rng(0).integers(0, 4, (side, side)).astype(np.float32)
    trial = prepare(name, groups_of(name, side), host)
    result = median_seconds(trial)
    np.testing.assert_array_equal(
        trial.sample()[-8:], host.T[-8:] if name == "transpose" else host[-8:] @ host
    )
    return result


def row(name, side, device):
    label, module = PEERS[device.kind]
    ours = functools.partial(seconds, functools.partial(prepare, device=device), name, side)
    theirs = {label: lambda: seconds(peer(module).prepare, name, side)}
    return Row(name, {"ndrange": ours}, theirs, 8 * side**2 if name == "transpose" else None)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--device", default="cpu", help="peers on a GPU use cuda:0")
    options = parser.parse_args()
    chosen = nd.device(options.device)
    rows = [row(name, 64 if options.smoke else side, chosen) for name, side in SIDES[chosen.kind].items()]
    sys.exit(run_rows(rows, options))
