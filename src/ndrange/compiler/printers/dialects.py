"""What differs between the C dialects."""

from dataclasses import dataclass, field, replace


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
    float32: dict[str, str] = field(default_factory=dict)  # by name, where C's own is not correctly rounded
    alias: str = ""  # exempts a type from type-based alias analysis
    vector_names: dict[str, str] = field(default_factory=dict)  # of built-in vectors; others are structs
    resident_bounds: str = ""  # takes {size} and {groups}
    sub_group_barrier: str = ""  # a group's barrier stands in for it
    prefetch: str = ""
    pins: dict[str, str] = field(default_factory=dict)  # by IR type
    either: str = "|"  # of two bools
    copy: str = "{0}"  # one variable's value, as it is assigned to another
    expose_local: str = ""  # follows the declaration of a local array
    required_sub_group: str = ""  # takes {size}
    buffers: bool = False  # each pointer is a buffer argument, and its word holds an offset in it


# The word of a pointer into a buffer: the buffer's number above these bits, and a biased offset in them.
OFFSET_BITS = 40
OFFSET_BIAS = 1 << OFFSET_BITS - 1


CUDA = Dialect(
    long="long long",
    kernel='extern "C" __global__ void {bounds}{name}({parameters})',
    bounds="__launch_bounds__({size}) ",
    resident_bounds="__launch_bounds__({size}, {groups}) ",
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
    sub_group_barrier="__syncwarp()",
    fence="__threadfence()",
    prefetch='asm volatile("prefetch.global.L2 [%0];" :: "l"({0}))',
    pins={"f32": 'asm volatile("" :: "f"({0}))', "f64": 'asm volatile("" :: "d"({0}))'},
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
        "store": "(*(volatile {type}*){0} = {1}, {1})",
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
        # A vote for each bit is several times faster than match.any when the lanes differ. Inverting it by
        # a multiplication that ptxas cannot see through moves that work to an idle unit.
        "matching_lanes(": "__constant__ i32 minus_one = -1;"
        " __device__ inline u32 agreeing(u32 bit) { u32 same;"
        ' asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0;"'
        ' " vote.sync.ballot.b32 %0, p, -1; @!p mad.lo.s32 %0, %0, %2, %2; }"'
        ' : "=r"(same) : "r"(bit), "r"(minus_one)); return same; }'
        " __device__ inline u32 matching_lanes(u32 x) { u32 all = ~0u; for (u32 bit = 1; bit < 256; bit *= 4)"
        ' asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(all)'
        ' : "r"(agreeing(x & bit)), "r"(agreeing(x & 2 * bit))); return all; }',
        "from_half(": "__device__ inline f32 from_half(f16 h) { f32 x;"
        ' asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }',
        "to_half(": "__device__ inline f16 to_half(f32 x) { f16 h;"
        ' asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }',
    },
)

HIP = replace(
    CUDA,
    resident_bounds=CUDA.bounds,
    sub_group_barrier="",
    prefetch="",
    pins={},
    by_value="const",
    threads=CUDA.threads | {"sub_group_size": "(SUB_GROUP_SIZE < warpSize ? SUB_GROUP_SIZE : warpSize)"},
    shuffle="__shfl({0}, {1}, SUB_GROUP_SIZE < warpSize ? SUB_GROUP_SIZE : warpSize)",
    negate_short="-(u32){0}",
    atomics=CUDA.atomics
    | {
        "load": "__hip_atomic_load(({type}*){0}, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)",
        "store": "(__hip_atomic_store(({type}*){0}, {1}, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT), {1})",
    },
    helpers={
        "from_half(": "__device__ inline f32 from_half(f16 h) { return __builtin_bit_cast(_Float16, h); }",
        "to_half(": "__device__ inline f16 to_half(f32 x) { return __builtin_bit_cast(f16, (_Float16)x); }",
    },
)

_OPENCL_ATOMICS = {
    **{name: name + "((volatile {type}*){0}, {1})" for name in ("add", "min", "max", "and", "or", "xor")},
    "exchange": "xchg((volatile {type}*){0}, {1})",
    "compare_exchange": "cmpxchg((volatile {type}*){0}, {1}, {2})",
    "load": "add((volatile {type}*){0}, 0)",  # OpenCL C 1.2 has no atomic load or store
    "store": "xchg((volatile {type}*){0}, {1})",
}

OPENCL = Dialect(
    long="long",
    kernel="__kernel {bounds}void {name}({parameters})",
    bounds="",
    by_value="const",
    restrict="restrict",
    spaces={"global": "__global ", "local": "__local ", "private": "__private "},
    local_array="__local",
    threads={
        "group_id": "get_group_id({axis})",
        "local_id": "get_local_id({axis})",
        "group_size": "get_local_size({axis})",
        "sub_group_size": "lanes_in_step()",
    },
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
    fence="mem_fence(CLK_GLOBAL_MEM_FENCE)",
    shuffle="intel_sub_group_shuffle({0}, (get_sub_group_local_id() & -lanes_in_step()) + {1})",
    negate_short="get_work_dim() - 3 - (u32){0}",  # a zero that ptxas cannot see, since launches have 3 axes
    atomics={
        **{name: "atomic_" + text for name, text in _OPENCL_ATOMICS.items()},
        **{f"{name} {t}": "atom_" + text for name, text in _OPENCL_ATOMICS.items() for t in ("i64", "u64")},
    },
    integer_math={
        name + bits: name.replace("mulhi", "mul_hi")
        for name in ("mulhi", "popcount", "clz")
        for bits in ("32", "64")
    },
    reinterpret={
        **{"f32": "as_float({0})", "f64": "as_double({0})"},
        **{"u32": "as_uint({0})", "u64": "as_ulong({0})"},
    },
    float_suffix="",
    helpers={
        "atom_": "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"
        "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable",
        # The language needs aligned runs of a power of two, and a device's sub-groups may end with each row.
        "lanes_in_step(": "static inline u32 lanes_in_step(void) {"
        " u32 n = get_max_sub_group_size(), row = get_local_size(0);"
        " if (get_local_size(1) * get_local_size(2) > 1) n |= row;"
        " else if (n >= row && n > 1) n = 1u << (32 - clz(n - 1));"
        " return min(n & -n, (u32)SUB_GROUP_SIZE); }",
        "from_half(": "static inline f32 from_half(f16 h) { return vload_half(0, (__private half*)&h); }",
        "to_half(": "static inline f16 to_half(f32 x) {"
        " f16 h; vstore_half_rte(x, 0, (__private half*)&h); return h; }",
    },
    alias=" __attribute__((may_alias))",
    vector_names={
        **{f"i{bits}": c for bits, c in ((8, "char"), (16, "short"), (32, "int"), (64, "long"))},
        **{f"u{bits}": c for bits, c in ((8, "uchar"), (16, "ushort"), (32, "uint"), (64, "ulong"))},
        **{"bool": "uchar", "f16": "ushort", "f32": "float", "f64": "double"},
    },
    either="||",  # Intel's GPU compiler aborts on some chains of `|`
    required_sub_group="__attribute__((intel_reqd_sub_group_size({size}))) ",
)

# A float64 quotient or root of float32 values rounds to the correct float32.
THROUGH_FLOAT64 = {"div": "(f32)((f64){0} / (f64){1})", "sqrt": "(f32)sqrt((f64){0})"}
# Intel's vectoriser for CPUs recurses without end on a loop that only swaps variables. Launches have 3 axes.
HIDDEN_COPY = "get_work_dim() == 3 ? {0} : 0"
# PoCL takes a barrier to leave alone a local array whose address never escapes, and so misses others' stores.
EXPOSED_LOCAL = "__local u64* volatile exposed_{0} = {0};"

DIALECTS = {"cuda": CUDA, "hip": HIP, "opencl": OPENCL}
