import numpy as np
import pyopencl as cl
import pyopencl.array

from benchmarks.groups import BLOCK, ROWS, TILE
from benchmarks.harness import Trial

SOURCE = """
kernel void transpose(global float* restrict out, global const float* restrict a, long n) {
  local float tile[TILE][TILE + 1];
  size_t y = get_local_id(1), x = get_local_id(0);
  size_t top = get_group_id(1) * TILE, left = get_group_id(0) * TILE;
  for (int k = 0; k < TILE; k += ROWS) tile[y + k][x] = a[(top + y + k) * n + left + x];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int k = 0; k < TILE; k += ROWS) out[(left + y + k) * n + top + x] = tile[x][y + k];
}

kernel void matmul(global float* restrict out, global const float* restrict a, long n) {
  local float left[BLOCK][BLOCK], right[BLOCK][BLOCK];
  size_t i = get_global_id(1), j = get_global_id(0), y = get_local_id(1), x = get_local_id(0);
  float total = 0;
  for (long block = 0; block < n / BLOCK; block++) {
    left[y][x] = a[i * n + block * BLOCK + x];
    right[y][x] = a[(block * BLOCK + y) * n + j];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < BLOCK; k++) total += left[y][k] * right[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[i * n + j] = total;
}
"""


def prepare(name, groups, host):
    (platform,) = [p for p in cl.get_platforms() if p.name == "Portable Computing Language"]
    queue = cl.CommandQueue(context := cl.Context(platform.get_devices()[:1]))
    program = cl.Program(context, SOURCE).build(f"-DTILE={TILE} -DROWS={ROWS} -DBLOCK={BLOCK}")
    kernel, a = cl.Kernel(program, name), cl.array.to_device(queue, host)
    out, items = cl.array.empty_like(a), tuple(np.multiply(groups.count, groups.size)[::-1].tolist())
    args = out.data, a.data, np.int64(len(host))
    return Trial(lambda: kernel(queue, items, groups.size[::-1], *args), queue.finish, out.get)
