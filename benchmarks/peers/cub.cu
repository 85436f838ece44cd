// CUB's algorithms behind one C signature. A null `scratch` asks for its size, as in CUB itself.
#include <cub/cub.cuh>

struct Positive {
  __device__ bool operator()(float x) const { return x > 0; }
};
struct Compose {
  __device__ uint2 operator()(uint2 f, uint2 g) const { return {f.x * g.x, f.y * g.x + g.y}; }
};

#define PEER(name, T, function, ...)                                                                  \
  extern "C" int name(void *scratch, size_t *bytes, const T *x, T *y, long long *count, int n) {      \
    return cub::function(scratch, *bytes, x, y, __VA_ARGS__);                                         \
  }

PEER(sum_i32, int, DeviceReduce::Sum, n)
PEER(sum_f32, float, DeviceReduce::Sum, n)
PEER(scan_i32, int, DeviceScan::InclusiveSum, n)
PEER(scan_f32, float, DeviceScan::InclusiveSum, n)
PEER(scan_pairs, uint2, DeviceScan::InclusiveScan, Compose{}, n)
PEER(copy_if, float, DeviceSelect::If, count, n, Positive{})
PEER(partition, float, DevicePartition::If, count, n, Positive{})
PEER(unique, int, DeviceSelect::Unique, count, n)
