"""Intel's and AMD's own compilers and headers, in place of their GPUs."""

import ctypes
import dataclasses
import shutil
import subprocess

import numpy as np
import pytest

import ndrange as nd
from ndrange.backends import gpu_api, hip
from ndrange.compiler.passes.without_float64 import without_float64
from ndrange.compiler.printers.c import print_c
from ndrange.compiler.printers.dialects import OPENCL
from ndrange.compiler.printers.parameters import Parameters
from ndrange.compiler.target import Target
from ndrange.kernel.analysis import Analysis
from ndrange.planning.staging import Passing, plan_passing
from ndrange.planning.threads import plan_threads
from tests.conformance.test_opencl import weak_floats
from tests.cross_compile import hiprtc, ocloc
from tests.processes import run_script
from tests.runtimes import ROCM, require


def gpu_program(body, *args):
    launch = nd.kernel(body)[1000]
    analysis = Analysis(launch._bind(launch.space, args, {}))
    regions, limits = analysis.regions, nd.device("cpu").limits
    schedule = plan_threads(
        regions, analysis.ranges, analysis.largest_span(), limits, True, analysis.sharing
    ).schedule
    return schedule.build(regions.general, regions.inner, analysis.sharing, Target("opencl"))


def opencl_source(program, parameters, passing):
    source = print_c(program, parameters, OPENCL, "nd_test", passing.table_bytes, passing.staged, 32)
    # The back end always stages a table. An unstaged one needs this cast to get as far as the size check.
    return source if passing.staged else source.replace("char*)values", "char*)(u64)values")


@pytest.fixture
def intel():
    require(shutil.which("ocloc"), "ocloc, from intel-opencl-icd")
    return dataclasses.replace(
        nd.device("cpu").limits, max_parameter_size=nd.limits.INTEL_PVC["max_parameter_size"]
    )


def test_pvc_takes_100_kb_of_arguments_only_when_they_are_staged(intel):
    def body(i, out, values):
        out[i] = values[i]

    program = gpu_program(body, np.empty(1000), (0.5,) * 12_800)
    parameters = Parameters(program, tables=[(1, 0)])
    assert parameters.tables
    ocloc(opencl_source(program, parameters, plan_passing(parameters.size, 102_400, intel)), "pvc")
    with pytest.raises(nd.DeviceError, match="exceeds limit"):
        ocloc(opencl_source(program, parameters, Passing(False, 102_400)), "pvc")


def test_the_planner_and_pvc_agree_on_the_parameter_limit(intel):
    program = gpu_program(lambda i, values: values[i], (0.5,) * 1000)
    parameters = Parameters(program, tables=[(0, 0)])
    room = intel.max_parameter_size - parameters.size
    assert plan_passing(parameters.size, room, intel) == Passing(False, room)
    ocloc(opencl_source(program, parameters, Passing(False, room)), "pvc")
    assert plan_passing(parameters.size, room + 1, intel).staged
    with pytest.raises(nd.DeviceError, match="exceeds limit"):
        ocloc(opencl_source(program, parameters, Passing(False, room + 8)), "pvc")


def test_a_gpu_without_float64_takes_python_floats(intel):
    program = gpu_program(weak_floats, np.empty((1000, 4), "f4"), np.empty(1000, "f4"), 0.1, 0.7, 7)
    with pytest.raises(nd.DeviceError, match=r"(?i)double|fp64"):
        ocloc(opencl_source(program, Parameters(program), Passing(False, 0)), "dg2")
    program = without_float64(program, "dg2")
    ocloc(opencl_source(program, Parameters(program), Passing(False, 0)), "dg2")


def test_hiprtc_cannot_take_the_process_with_it():
    require(any(ROCM.glob("lib/libhiprtc.so*")), "hiprtc, under ROCM_PATH")
    source = 'extern "C" __global__ void k(int* p) { *p = 1; }'
    assert hiprtc(source, "gfx942:sramecc+:xnack-").startswith(b"\x7fELF")
    with pytest.raises(nd.DeviceError, match="gfx0"):
        hiprtc(source, "gfx0")
    with pytest.raises(nd.DeviceError, match="undeclared"):
        hiprtc(source.replace("= 1", "= q"), "gfx942")


def compile_with_hip_headers(source, *options):
    require((ROCM / "include/hip/hip_runtime_api.h").exists(), "HIP's headers, under ROCM_PATH")
    require(shutil.which("g++"), "g++")
    command = [
        "g++",
        "-w",
        "-std=c++17",
        "-D__HIP_PLATFORM_AMD__",
        f"-I{ROCM}/include",
        *options,
        "-xc++",
        "-",
    ]
    done = subprocess.run(
        command, input="#include <hip/hip_runtime_api.h>\n" + source, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


# Each argument as a number: its size, or for a result 100 plus the size of what it points to.
SHAPES = """
#include <cstddef>
#include <type_traits>
#include <utility>
template <int... N> using Sizes = std::integer_sequence<int, N...>;
template <class... A> Sizes<sizeof(A)...> arguments(hipError_t (*)(A...));
template <class R, class... A> Sizes<100 + sizeof(R), sizeof(A)...> with_result(hipError_t (*)(R*, A...));
"""


def test_the_hip_table_matches_its_headers():
    facts = {
        "hipErrorOutOfMemory": gpu_api.OUT_OF_MEMORY,
        "hipErrorNotReady": gpu_api.NOT_READY,
        "hipEventDefault": gpu_api.EVENT_WITH_TIMING,
        "hipEventDisableTiming": gpu_api.EVENT_WITHOUT_TIMING,
        "hipStreamCaptureModeRelaxed": gpu_api.CAPTURE_MODE_RELAXED,
        "hipStreamCaptureStatusNone": 0,
        "(hipHostMallocPortable | hipHostMallocMapped)": gpu_api.HOST_PORTABLE_AND_MAPPED,
        "hipMemPoolAttrReleaseThreshold": gpu_api.POOL_RELEASE_THRESHOLD,
        "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": gpu_api.FUNCTION_MAX_THREADS,
        "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES": gpu_api.FUNCTION_SHARED_BYTES,
        "sizeof(hipDeviceProp_tR0600)": hip.PROPERTIES_BYTES,
        "offsetof(hipDeviceProp_tR0600, gcnArchName)": hip.ARCHITECTURE_OFFSET,
    }
    names = {
        **{"max_threads": "MaxThreadsPerBlock", "local_bytes": "MaxSharedMemoryPerBlock"},
        **{"sub_group_size": "WarpSize", "compute_units": "MultiprocessorCount"},
        **{f"group_{axis}": f"MaxBlockDim{axis.upper()}" for axis in "xyz"},
        **{f"grid_{axis}": f"MaxGridDim{axis.upper()}" for axis in "xyz"},
    }
    facts |= {f"hipDeviceAttribute{names[key]}": value for key, value in hip.ATTRIBUTES.items()}
    lines = [f"static_assert({name} == {value});" for name, value in facts.items()]
    for key, signature in gpu_api.SIGNATURES.items():
        sizes, form = [ctypes.sizeof(each) for each in signature], "arguments"
        if result := gpu_api.result_type(key):
            sizes[0], form = 100 + ctypes.sizeof(result), "with_result"
        wanted = f"Sizes<{', '.join(map(str, sizes))}>"
        # C++ overloads this one, so its C form has to be picked out.
        cast = "(hipError_t (*)(void**, size_t, hipStream_t))" * (key == "allocate")
        lines.append(f"static_assert(std::is_same_v<decltype({form}({cast}&{hip.SYMBOLS[key]})), {wanted}>);")
    compile_with_hip_headers(SHAPES + "\n".join(lines), "-fsyntax-only", "-D__HIP_DISABLE_CPP_FUNCTIONS__")


# A HIP runtime that keeps its memory on the host, and describes each launch in place of running it.
FAKE_HIP = r"""
#include <cstdio>
#include <cstdlib>
#include <cstring>
#define OK return hipSuccess
hipError_t hipGetDeviceCount(int* n) { *n = 1; OK; }
hipError_t hipDeviceGetName(char* name, int, hipDevice_t) { strcpy(name, "Fake"); OK; }
hipError_t hipDeviceTotalMem(size_t* n, hipDevice_t) { *n = 1ul << 36; OK; }
hipError_t hipGetDeviceProperties(hipDeviceProp_t* p, int) { strcpy(p->gcnArchName, "gfx942"); OK; }
hipError_t hipDeviceGetAttribute(int* n, hipDeviceAttribute_t a, int) {
  *n = a == hipDeviceAttributeWarpSize ? 64 : a == hipDeviceAttributeMaxGridDimX ? 0x7fffffff : 1024; OK; }
hipError_t hipCtxGetCurrent(hipCtx_t* c) { *c = (hipCtx_t)8; OK; }
hipError_t hipDevicePrimaryCtxRetain(hipCtx_t* c, hipDevice_t) { return hipCtxGetCurrent(c); }
hipError_t hipMallocAsync(void** p, size_t n, hipStream_t) { *p = calloc(n, 1); OK; }
hipError_t hipMalloc(void** p, size_t n) { *p = calloc(n, 1); OK; }
hipError_t hipHostMalloc(void** p, size_t n, unsigned) { *p = calloc(n, 1); OK; }
hipError_t hipModuleLoadData(hipModule_t*, const void* image) {
  return memcmp(image, "\177ELF", 4) ? hipErrorInvalidImage : hipSuccess; }
hipError_t hipFuncGetAttribute(int* n, hipFunction_attribute a, hipFunction_t) {
  *n = a == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0; OK; }
hipError_t hipModuleLaunchKernel(hipFunction_t, unsigned x, unsigned, unsigned, unsigned size,
                                 unsigned, unsigned, unsigned, hipStream_t, void**, void** extra) {
  if (extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER || extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE ||
      extra[4] != HIP_LAUNCH_PARAM_END) return hipErrorInvalidValue;
  printf("%zu %zu\n", (size_t)x * size, *(size_t*)extra[3]); OK; }
"""


def test_the_hip_driver_splits_at_amds_limit_and_stages_past_its_own(tmp_path):
    require(hiprtc_files := sorted(ROCM.glob("lib/libhiprtc.so*")), "hiprtc, under ROCM_PATH")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libhiprtc.so").symlink_to(hiprtc_files[0])
    rest = [name for name in hip.SYMBOLS.values() if f" {name.removesuffix('R0600')}(" not in FAKE_HIP]
    stubs = "".join(f'int stub_{name}() asm("{name}"); int stub_{name}() {{ return 0; }}\n' for name in rest)
    library = tmp_path / "lib/libamdhip64.so"
    compile_with_hip_headers(FAKE_HIP + stubs, "-shared", "-fPIC", "-o", str(library))
    script = """
        @nd.kernel
        def last(i, out, values):
            for k in range(i % 2):
                out[0] = values[i % len(values)]

        out = nd.empty(1, device="hip:0")
        assert out.device.sub_group_sizes == (64,) and "gfx942" in out.device.description
        last[2**33](out, (0.5, 1.5))
        for _ in range(4):
            last[256](out, (0.5,) * 1000)
    """
    output = run_script(tmp_path, script, ROCM_PATH=str(tmp_path))
    launches = [tuple(map(int, line.split())) for line in output.splitlines()]
    assert [items for items, _ in launches[:3]] == [2**32 - 256, 2**32 - 256, 512]
    assert launches[3:] == [(512, 24), (256, 8)] * 4  # the fetch of the block, and then the kernel
