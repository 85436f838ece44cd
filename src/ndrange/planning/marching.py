"""Plans fused time steps on a GPU: the depth and the tile that its registers and local memory allow."""

import functools
import itertools
import math
from typing import NamedTuple

from ndrange.compiler.analysis.stencil import NotFusable, Stencil
from ndrange.compiler.ir.nodes import PURE
from ndrange.compiler.schedule.marching import HINT, MarchingSchedule
from ndrange.core.box import Box
from ndrange.core.limits import Limits
from ndrange.planning.divider import divider
from ndrange.planning.groups import largest_group
from ndrange.planning.plan import MAX_32_BIT, Plan, box_values
from ndrange.planning.splitting import ceil_div

# By the number of axes: depths to try, and tiles as (threads, cells per thread), fastest axis first.
# Odd depths need no pairing of passes.
DEPTHS = {1: (15, 7, 3), 2: (9, 7, 5, 3, 2), 3: (3, 2)}
TILES: dict[int, list[tuple[tuple[int, ...], tuple[int, ...]]]] = {
    1: [((threads,), (4,)) for threads in (256, 64, 16)],
    2: [((threads,), (cells,)) for threads in (128, 64, 16) for cells in (2, 1)],
    3: [((32, 10), (1, 3)), ((64, 14), (1, 2)), ((32, 16), (1, 2)), ((32, 16), (1, 1)), ((16, 4), (1, 4))],
}
_REGISTERS = 176  # 32-bit, of one thread
_UNIT_REGISTERS = 65536  # of a compute unit
_MAX_OPERATIONS = 12_000  # in the unrolled loop, which must fit the instruction cache
_OPERATIONS_PER_BYTE = 8  # that add as much time as moving it does
_LAUNCH_BYTES = 8 << 20  # that it could move in the time of one launch
_RUN = 256  # planes that a group takes, where there are enough groups


class Memory(NamedTuple):
    """Of the two buffers."""

    order: tuple[int, ...]  # slowest axis first
    span: int  # bytes of the largest array
    is_dense: bool
    first: int  # the alignment of the space's first cell, in cells


@functools.lru_cache(maxsize=256)
def choose_marching(
    stencil: Stencil, box: Box, memory: Memory, limits: Limits, most: int
) -> MarchingSchedule | None:
    """The schedule of at most `most` steps with the least estimated time, if that beats single steps."""
    order, span = memory.order, memory.span
    if box.ndim > 3 or max(map(abs, box.lo + box.hi)) > 2**30:
        raise NotFusable("the space has more than 3 axes, or indices past 2**30")
    along, across = (order[0], order[:0:-1]) if box.ndim > 1 else (None, order)
    skew = 0 if along is None else stencil.footprint.radius[along]
    bits = 32 if span < MAX_32_BIT else 64
    arithmetic = sum(node.op in PURE and node.type.kind == "f" for node in stencil.body.all)
    arithmetic += 20 * sum(node.op in ("math", "div") for node in stencil.body.all)
    # A single step overlaps its arithmetic with its traffic, and the estimate is rough.
    best, least = None, 0.9 * _cost(stencil, arithmetic / 4, box, 1, 1.0)
    for depth, (threads, cells) in itertools.product(DEPTHS[box.ndim], TILES[box.ndim]):
        copies = depth * math.prod(cells) * (arithmetic + 4 * len(stencil.reads))
        unroll = 2 * skew + 1 if skew and copies * (2 * skew + 2) < _MAX_OPERATIONS // 2 else 0
        schedule = MarchingSchedule(
            stencil, depth, along, across, threads, cells, unroll, 0, memory.is_dense, bits
        )
        if depth <= most and copies <= _MAX_OPERATIONS and _fits(schedule, box, limits):
            cost = _cost(
                stencil,
                arithmetic + _exchange(schedule),
                box,
                depth,
                _waste(schedule, box),
            )
            if cost < 0.97 * least:
                best, least = schedule, cost
    if best is None:
        return None
    return best._replace(resident=max(_UNIT_REGISTERS // best.hardware[0] // _registers(best), 1))


def _fits(schedule: MarchingSchedule, box: Box, limits: Limits) -> bool:
    threads, along = schedule.hardware[0], schedule.along
    most = min(largest_group(limits), limits.max_work_item_sizes[0])
    if threads > most or min(map(schedule.useful, range(len(schedule.across)))) < 1:
        return False
    reach = 2 * schedule.depth * schedule.skew + HINT + schedule.unroll
    if along is not None and schedule.stencil.footprint.periodic[along] and box.shape[along] < reach:
        return False  # positions along the march wrap only once
    has_registers = _registers(schedule) <= min(_REGISTERS, _UNIT_REGISTERS // threads)
    return has_registers and schedule.local_bytes() <= limits.local_mem_size - 16


def _registers(schedule: MarchingSchedule) -> int:
    depth, delayed = schedule.depth, len(schedule.own_cells()) * ((schedule.depth - 1) * schedule.skew + 1)
    windows = sum(
        ceil_div(component.type.size, 4) * depth * (len(planes) - 1)
        for (component, _), planes in schedule.windows().items()
    )
    held = windows + delayed * sum(ceil_div(load.type.size, 4) for load in schedule.stencil.coefficients)
    return 2 * held + 16  # compilers need about as many again for temporaries and addresses


def _exchange(schedule: MarchingSchedule) -> float:
    """What sharing with neighbours costs for each cell and level, in operations."""
    published, own = schedule.published(), schedule.own_cells()
    fetched = sum(cell not in own for _, cell in schedule.windows())
    barriers = any(plane == schedule.skew for _, plane in published)
    return (1.5 * (len(published) + fetched) + 6 * barriers) / len(own)


def _waste(schedule: MarchingSchedule, box: Box) -> float:
    """Cells computed for each one kept."""
    waste = 1.0
    for position, axis in enumerate(schedule.across):
        tiles = ceil_div(box.shape[axis], schedule.useful(position))
        waste *= tiles * schedule.threads[position] * schedule.cells[position] / box.shape[axis]
    planes = 1 if schedule.along is None else min(box.shape[schedule.along], _RUN)
    return waste * (1 + 2 * schedule.depth * schedule.skew / planes)


def _cost(stencil: Stencil, operations: float, box: Box, depth: int, waste: float) -> float:
    """Time per cell and step, in bytes moved."""
    cell = sum(component.type.size for component in {component for _, component in stencil.writes})
    own = {read.load for read in stencil.reads}
    others = {
        node.attr.buffers: node.type.size
        for node in stencil.body.accesses
        if node.op == "load" and node not in own
    }
    moved = (cell * (1 + waste) + sum(others.values()) * waste) / depth
    return moved + operations * waste / _OPERATIONS_PER_BYTE + _LAUNCH_BYTES / box.size / depth


@functools.lru_cache(maxsize=256)
def plan_marching(schedule: MarchingSchedule, box: Box, memory: Memory, limits: Limits) -> Plan:
    values, groups = box_values(box, box), 1
    for position, axis in enumerate(schedule.across):
        halo = schedule.depth * schedule.stencil.footprint.radius[axis]
        peel = (memory.first - halo) % schedule.cells[0] if position == 0 and memory.is_dense else 0
        values["origin", axis] = box.lo[axis] - peel
        tiles = values["tiles", position] = ceil_div(box.shape[axis] + peel, schedule.useful(position))
        values["magic", position], values["shift", position] = divider(tiles, 32)
        groups *= tiles
    if schedule.along is not None:
        planes, overlap = box.shape[schedule.along], 2 * schedule.depth * schedule.skew
        resident = limits.compute_units * max(schedule.resident, 1)

        def duration(runs: int) -> float:
            return (ceil_div(planes, runs) + overlap + 4) * (ceil_div(groups * runs, resident) + 0.5)

        fewest = ceil_div(planes, 4 * _RUN)
        run = values["run", 0] = ceil_div(
            planes, min(range(fewest, min(fewest + 256, planes) + 1), key=duration)
        )
        groups *= ceil_div(planes, run)
    return Plan(schedule, values, groups, schedule.hardware[0], schedule.index_bits)
