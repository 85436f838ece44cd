"""Planning is a pure function of a launch and limits, so these tests compile and run nothing."""

import dataclasses
import itertools
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ndrange as nd
from ndrange.backends.spares import Spares
from ndrange.backends.staging import Slot, Stager
from ndrange.compiler.analysis.stencil import Footprint, NotFusable
from ndrange.compiler.schedule.threads import GROUP_SIZE, INTERLEAVE
from ndrange.core.limits import Limits
from ndrange.kernel.analysis import Analysis
from ndrange.planning import threads
from ndrange.planning.divider import divider
from ndrange.planning.groups import candidate_sizes, hardware_shape
from ndrange.planning.simd import plan_simd
from ndrange.planning.skewing import plan_skewing
from ndrange.planning.splitting import ceil_div, flat_group_size, split
from ndrange.planning.staging import plan_passing
from tests.helpers import as_kernel
from tests.strategies import restrictions, shapes

limits = st.builds(
    lambda fields, width: Limits(
        **fields, local_mem_size=1 << 16, sub_group_sizes=(width,), compute_units=4, memory_size=1 << 40
    ),
    restrictions,
    st.sampled_from([1, 8, 32, 64]),
)


def quotient(n, magic, shift, bits):
    """What the device computes, in words of `bits` bits."""
    return (2 * n % 2**bits * (magic % 2**bits) >> bits) >> shift


@given(st.data(), st.sampled_from([32, 64]))
def test_the_divider_agrees_with_divmod(data, bits):
    top = 2 ** (bits - 1)
    power = 2 ** data.draw(st.integers(1, bits - 2))
    divisor = data.draw(st.integers(1, top) | st.sampled_from([1, power - 1, power, power + 1, top - 1, top]))
    last = (top - 1) // divisor * divisor  # the error is greatest just below the last multiple
    for n in (0, divisor - 1, max(last - 1, 0), last, top - 1, data.draw(st.integers(0, top - 1))):
        assert quotient(n, *divider(divisor, bits), bits) == divmod(n, divisor)[0]


def test_a_small_divider_is_right_everywhere():
    n = np.arange(2**11)
    for divisor in range(1, 2**11 + 1):
        assert np.array_equal(quotient(n, *divider(divisor, 12), 12), n // divisor)


@pytest.mark.parametrize("divisor", [0, -1, 2**31 + 1])
def test_a_divisor_outside_the_domain_is_refused(divisor):
    with pytest.raises(ValueError, match="divisor"):
        divider(divisor, 32)


def pointwise(i, j, k, out, x):
    out[i, j, k] = x[i, j, k]


def stencil(i, j, k, out, x):
    out[i, j, k] = x[i - 1, j, k] + x[i + 1, j, k] + x[i, j - 1, k] + x[i, j + 1, k] + x[i, j, k + 1]


def tally(i, j, k, out, x):
    out[0, 0, 0] += i ^ j ^ k


@st.composite
def analyses(draw, most_items, bodies=(pointwise, stencil)):
    shape, start = draw(shapes(3, most_items)), draw(st.integers(1, 3))
    body, dtype = draw(st.sampled_from(bodies)), draw(st.sampled_from(["u1", "f4", "f8"]))
    whole = (1, 1, 1) if body is tally else [n + start + draw(st.integers(1, 4)) for n in shape]
    arrays = [np.empty(whole, dtype, order=order) for order in draw(st.sampled_from(["CC", "FF", "CF"]))]
    launch = as_kernel(body)[tuple(slice(start, start + n) for n in shape)]
    return Analysis(launch._bind(launch.space, tuple(arrays), {}))


def gpu_plan(analysis, limits):
    with mock.patch.object(threads, "MIN_ITEMS_FOR_TILES", 0):
        return threads.plan_threads(
            analysis.regions, analysis.ranges, analysis.largest_span(), limits, True, analysis.sharing
        )


def legal_split(plan, size, limits):
    """Checks the limits, and gives the launches."""
    pieces = split(ceil_div(plan.threads, size), size * plan.items_per_thread, limits)
    assert 1 <= size <= min(limits.max_work_group_size, limits.kernel_max_group_size)
    assert size <= limits.max_work_item_sizes[0]
    assert pieces.per_launch <= limits.max_group_counts[0]
    assert pieces.per_launch * size * plan.items_per_thread <= limits.max_items_per_launch
    assert (pieces.groups - 1) * size < plan.threads <= pieces.groups * size
    return pieces


def items_of(plan, numbers):
    """The items that the schedule gives these threads, worked out as its documentation says."""
    schedule, values = plan.schedule, plan.values
    tiles, weights = [0 * numbers] * 3, [1] * 3
    for position, axis in enumerate(schedule.digits):
        radix = values["radix", position]
        rest = quotient(numbers, values["magic", position], values["shift", position], schedule.index_bits)
        digit = numbers - rest * radix if position + 1 < len(schedule.digits) else numbers
        tiles[axis], weights[axis], numbers = tiles[axis] + digit * weights[axis], weights[axis] * radix, rest
    steps = [INTERLEAVE if schedule.interleaved and axis == schedule.digits[0] else 1 for axis in range(3)]
    for offset in itertools.product(*map(range, schedule.tile)):
        yield [
            values["origin", axis] + (tile - tile % step) * size + tile % step + by * step
            for axis, (tile, step, size, by) in enumerate(zip(tiles, steps, schedule.tile, offset))
        ]


@given(analyses(20_000), limits)
def test_gpu_threads_take_every_item_once(analysis, limits):
    plan, box = gpu_plan(analysis, limits), analysis.ranges.box
    size = flat_group_size(GROUP_SIZE, limits.kernel_max_group_size, plan.items_per_thread, limits)
    launches = legal_split(plan, size, limits).pieces()
    numbers = np.concatenate([np.arange(first * size, (first + count) * size) for first, count in launches])
    visits = np.zeros(box.shape, int)
    for point in items_of(plan, numbers[numbers < plan.threads].astype(object)):
        local = np.array(point, int) - np.array(box.lo)[:, None]
        inside = ((local >= 0) & (local < np.array(box.shape)[:, None])).all(axis=0)
        assert plan.schedule.ragged or inside.all()
        np.add.at(visits, tuple(local[:, inside]), 1)
    assert (visits == 1).all()


@given(st.sampled_from([31, 32, 33, 45, 60]).flatmap(lambda bits: analyses(2**bits, [tally])), limits)
def test_a_huge_space_keeps_within_its_index_width(analysis, limits):
    plan, box = gpu_plan(analysis, limits), analysis.ranges.box
    size = flat_group_size(GROUP_SIZE, limits.kernel_max_group_size, plan.items_per_thread, limits)
    assert legal_split(plan, size, limits).groups * size < 2 ** (plan.index_bits - 1)
    assert plan.threads * plan.items_per_thread >= box.size
    *_, last = items_of(plan, plan.threads - 1)
    assert all(at >= hi - 1 for at, hi in zip(last, box.hi))


@given(analyses(2_000_000), limits)
def test_cpu_tiles_cover_the_space_without_a_spare(analysis, limits):
    target = nd.device("cpu").driver.target
    plan = plan_simd(analysis.regions, analysis.ranges, analysis.sharing, target, limits, True)
    legal_split(plan, 1, limits)
    assert plan.threads == math.prod(plan.values["tiles", axis] for axis in range(3))
    assert plan.workers <= limits.compute_units
    for axis, extent in enumerate(analysis.ranges.box.shape):
        tile, tiles = plan.values["tile", axis], plan.values["tiles", axis]
        assert (tiles - 1) * tile < extent <= tiles * tile


@given(st.integers(1, 3), limits)
def test_every_candidate_group_is_legal(ndim, limits):
    candidates = list(candidate_sizes(ndim, limits))
    assert candidates[-1] == (1,) * ndim
    for size in candidates:
        shape = hardware_shape(size, limits)
        assert math.prod(shape) == math.prod(size)
        assert math.prod(size) <= min(limits.kernel_max_group_size, limits.max_work_group_size)
        assert all(n <= most for n, most in zip(shape, limits.max_work_item_sizes))
        assert all(n <= most for n, most in zip(reversed(size), limits.max_work_item_sizes))


@given(st.integers(0, 600), st.integers(0, 600), limits)
def test_arguments_are_staged_only_when_they_do_not_fit(words, table_words, limits):
    passing = plan_passing(8 * words, 8 * table_words, limits)
    assert passing.staged == (8 * (words + table_words) > limits.max_parameter_size)
    if not passing.staged:
        assert 8 * table_words <= passing.table_bytes <= limits.max_parameter_size - 8 * words


@dataclasses.dataclass(eq=False)
class ManualSlot(Slot):
    nbytes: int
    busy: bool = False
    waits: int = 0

    def is_idle(self):
        return not self.busy

    def wait(self):
        self.busy, self.waits = False, self.waits + 1


def test_spare_blocks_are_given_out_once_and_the_rest_are_freed():
    freed = []
    spares = Spares(freed.append, largest=1000)
    spares.give(99, 1001)
    for pointer in range(1, 11):
        spares.give(pointer, 16 << pointer % 2)
    assert freed == [99, 1, 2]
    assert [spares.take(16) for _ in range(5)] == [10, 8, 6, 4, None]
    spares.release()
    assert freed[3:] == [3, 5, 7, 9]


def test_the_stager_never_hands_out_a_busy_slot_and_stops_growing():
    stager, queue, slots = Stager(ManualSlot), [], set()
    for _ in range(1000):
        slot = stager.take(5000)
        assert slot.nbytes >= 5000 and not slot.busy
        slot.busy = True
        slots.add(slot)
        queue.append(slot)
        if len(queue) > 30:
            queue.pop(0).busy = False
    assert len(slots) == 31 and not any(slot.waits for slot in slots)


def test_the_stager_waits_rather_than_take_unbounded_memory():
    stager, slots = Stager(ManualSlot), set()
    for _ in range(1000):
        slots.add(slot := stager.take(1 << 20))
        slot.busy = True
    assert sum(slot.nbytes for slot in slots) <= 64 << 20


@pytest.mark.parametrize(("shape", "reason"), [((64, 64, 64), "in the cache"), ((24, 9000), "too thin")])
def test_a_cpu_does_not_fuse_steps_where_it_would_gain_nothing(shape, reason):
    ndim = len(shape)
    footprint = Footprint((1,) * ndim, (1,) * ndim, (False,) * ndim)
    with pytest.raises(NotFusable, match=reason):
        plan_skewing(footprint, nd.Box((0,) * ndim, shape), tuple(range(ndim)), 4, 16)
