// Prints the median seconds that one cuLaunchKernel of a small triad takes.
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

__global__ void triad(double* a, const double* b, const double* c, long long n) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i < n) a[i] = b[i] + 3 * c[i];
}

int main() {
    constexpr int batches = 7, launches = 5000, items = 256;
    long long n = items;
    double* arrays[3];
    for (double*& array : arrays)
        if (cudaMalloc(&array, items * sizeof(double)) || cudaMemset(array, 0, items * sizeof(double))) return 1;
    cudaFunction_t function;
    if (cudaGetFuncBySymbol(&function, (const void*)triad)) return 1;
    // Looked up at run time, because not every toolkit has a libcuda to link against.
    auto launch = (decltype(&cuLaunchKernel))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
    if (!launch) return 1;
    void* arguments[] = {&arrays[0], &arrays[1], &arrays[2], &n};

    double seconds[batches];
    for (double& batch : seconds) {
        auto start = std::chrono::steady_clock::now();
        for (int k = 0; k < launches; k++)
            if (launch(function, 1, 1, 1, items, 1, 1, 0, nullptr, arguments, nullptr)) return 1;
        if (cudaDeviceSynchronize()) return 1;
        batch = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches;
    }
    std::sort(seconds, seconds + batches);
    std::printf("%g\n", seconds[batches / 2]);
}
