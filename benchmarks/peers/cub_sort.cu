// CUB's radix sort and histogram behind a C interface. With no scratch, a call only sets `bytes`.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>

#define SORTS(name, Key)                                                                              \
  extern "C" int sort_##name(void *scratch, size_t *bytes, const Key *in, Key *out, size_t n) {       \
    return cub::DeviceRadixSort::SortKeys(scratch, *bytes, in, out, n);                               \
  }                                                                                                   \
  extern "C" int pairs_##name(void *scratch, size_t *bytes, const Key *in, Key *out,                  \
                              const unsigned *values, unsigned *moved, size_t n) {                    \
    return cub::DeviceRadixSort::SortPairs(scratch, *bytes, in, out, values, moved, n);               \
  }

SORTS(uint8, unsigned char)
SORTS(uint32, unsigned)
SORTS(int64, long long)
SORTS(float32, float)
SORTS(float64, double)

// 256 bins over [-4, 4).
extern "C" int histogram_float32(void *scratch, size_t *bytes, const float *in, unsigned *counts, size_t n) {
  return cub::DeviceHistogram::HistogramEven(scratch, *bytes, in, counts, 257, -4.f, 4.f, (int)n);
}
