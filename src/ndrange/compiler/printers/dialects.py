"""What differs between the C dialects."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Dialect:
    """Templates take their operands as {0}, {1}, and an element type as {type}."""

    long: str
    kernel: str  # takes {name}, {bounds} and {parameters}
    bounds: str  # takes {size}
    by_value: str  # qualifies the struct of values
    restrict: str
    spaces: dict[str, str]  # qualifies a pointer, by its IR type
    local_array: str
    threads: dict[str, str]  # by query; takes {axis} and {letter}
    barrier: str
    fence: str
    shuffle: str  # of 32 bits
    negate_short: str
    atomics: dict[str, str]  # by operator, or by operator and IR type
    integer_math: dict[str, str]  # by name and bits
    reinterpret: dict[str, str]  # by the IR type wanted
    float_suffix: str  # on the names of float32 functions
    helpers: dict[str, str] = field(default_factory=dict)  # printed when the code holds their key


CUDA = Dialect(
    long="long long",
    kernel='extern "C" __global__ void {bounds}{name}({parameters})',
    bounds="__launch_bounds__({size}) ",
    by_value="const __grid_constant__",
    restrict="__restrict__",
    spaces={"global": "", "local": "", "private": ""},
    local_array="__shared__",
    threads={
        "group_id": "blockIdx.{letter}",
        "local_id": "threadIdx.{letter}",
        "group_size": "blockDim.{letter}",
        "sub_group_size": "SUB_GROUP_SIZE",
    },
    barrier="__syncthreads()",
    fence="__threadfence()",
    shuffle="shuffle({0}, {1})",
    # ptxas drops the wrap of a 16-bit negation when the result is then widened.
    negate_short="negate({0})",
    atomics={
        **{
            name: f"atomic{name.title()}(({{type}}*){{0}}, {{1}})"
            for name in ("add", "min", "max", "and", "or", "xor")
        },
        "exchange": "atomicExch(({type}*){0}, {1})",
        "compare_exchange": "atomicCAS(({type}*){0}, {1}, {2})",
        "load": "*(volatile {type}*){0}",
        "store": "*(volatile {type}*){0} = {1}",
    },
    integer_math={
        **{"mulhi32": "__umulhi", "mulhi64": "__umul64hi", "popcount32": "__popc", "popcount64": "__popcll"},
        **{"clz32": "__clz", "clz64": "__clzll"},
    },
    reinterpret={
        **{"f32": "__uint_as_float({0})", "f64": "__longlong_as_double({0})"},
        **{"u32": "__float_as_uint({0})", "u64": "(u64)__double_as_longlong({0})"},
    },
    float_suffix="f",
    helpers={
        "negate(": '__device__ inline i32 negate(i32 x) { asm("neg.s32 %0, %0;" : "+r"(x)); return x; }',
        "shuffle(": "__device__ inline u32 shuffle(u32 x, i32 lane) {"
        ' u32 me; asm("mov.u32 %0, %%laneid;" : "=r"(me));'
        " u32 members = ~0u >> (32 - SUB_GROUP_SIZE) << (me & 31 & -SUB_GROUP_SIZE);"
        " return __shfl_sync(members, x, lane, SUB_GROUP_SIZE); }",
        "from_half(": '__device__ inline f32 from_half(f16 h) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); '
        "return x; }",
        "to_half(": '__device__ inline f16 to_half(f32 x) { f16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); '
        "return h; }",
    },
)

DIALECTS = {"cuda": CUDA}
