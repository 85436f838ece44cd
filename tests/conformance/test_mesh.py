"""Launches over layouts, ghost cells and reductions, on one rank."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndrange as nd
from tests.mesh import cases
from tests.mesh.cases import assert_boxes_hold, filled, noise, padded, smooth, smoothed

EVEN, RAGGED = {"max_box": (4, 5)}, {"max_box": 7}
LISTED = {"boxes": cases.bisected(nd.Box((0, 0), (12, 20)), 60, 1)}
cuts = pytest.mark.parametrize("cut", [EVEN, RAGGED, LISTED], ids=["even", "ragged", "listed"])


def plane(device, cut, **options):
    return nd.Layout((12, 20), device=device, **cut, **options)


@pytest.mark.many_items
def test_heat_tutorial(device):
    cases.heat_tutorial(device=device)


@cuts
def test_a_stencil_is_one_unchecked_launch(device, cut):
    layout, array = plane(device, cut, periodic=True), noise((12, 20))
    new, old = nd.Field(layout), filled(layout, array, ghosts=1)
    old.fill_ghosts()
    for _ in range(3):
        smooth[layout](new, old)
    assert_array_equal(new.gather(), smoothed(np.pad(array, 1, "wrap")))
    plan = smooth[layout].explain(new, old)
    assert not plan.checked_lines and len(plan.group_size) == 2
    assert plan.launches == 1 or device.is_restricted


@cuts
def test_a_stencil_wider_than_the_ghosts_runs_nothing(device, cut):
    @nd.kernel
    def wide(i, j, new, old):
        new[i, j] = 1
        new[i, j] = old[i, j + 2]

    @nd.kernel
    def looped(i, j, new, old):
        for row in range(i - 1, i + 2):
            for offset in range(3):
                new[i, j] += 1 + old[row, j + offset]

    layout = plane(device, cut)
    new = nd.Field(layout)
    for stencil in (wide, looped):
        with pytest.raises(IndexError, match=r"axis 1 of old.*wider than the ghosts"):
            stencil[layout](new, nd.Field(layout, 1))
    assert not new.gather().any()


def test_the_padding_of_a_small_box_is_out_of_bounds(device):
    @nd.kernel
    def reach(i, new, old):
        if i == 8:
            new[i] = old[i + 2]

    layout = nd.Layout([nd.Box(0, 7), nd.Box(7, 9)], device=device)
    with pytest.raises(IndexError, match=r"ghosts.*item 8"):
        reach[layout](nd.Field(layout), nd.Field(layout, 1))
        nd.synchronize()


@pytest.mark.many_items
def test_very_unequal_boxes_cost_little_memory(device):
    small = [nd.Box((i, j), (i + 2, j + 2)) for i in range(200, 204, 2) for j in range(0, 200, 2)]
    layout = nd.Layout([*small, nd.Box((0, 0), (200, 200))], periodic=True, device=device)
    array = noise((204, 200))
    new, old = smooth[layout].iterate(1, nd.Field(layout, 1), filled(layout, array, 1))
    assert new.nbytes < 1.25 * array.nbytes
    assert_array_equal(old.gather(), smoothed(np.pad(array, 1, "wrap")))
    assert nd.sum(new) == array.sum()


def test_a_large_ragged_launch_is_split_by_shape(device, monkeypatch):
    monkeypatch.setattr("ndrange.mesh.launch._MIN_CELLS_TO_SPLIT", 100)
    layout, array = nd.Layout((13, 20), 7, periodic=True, device=device), noise((13, 20))
    new, old = smooth[layout].iterate(1, nd.Field(layout, 1), filled(layout, array, 1))
    assert_array_equal(old.gather(), smoothed(np.pad(array, 1, "wrap")))
    assert smooth[layout].explain(new, old).launches >= (4 if device.kind == "cpu" else 1)


def test_fields_nest_among_other_arguments(device):
    @dataclass
    class State:
        fields: tuple
        weights: object

    layout, array = plane(device, RAGGED), noise((12, 20, 3))
    captured, weights = filled(layout, array[..., 0]), noise((12, 20), 1)

    @nd.kernel
    def mix(i, j, state, *, scale):
        total, vector = state.fields
        chosen = captured if i % 2 else total
        total[i, j] += sum(vector[i, j]) * state.weights[i, j] * scale + chosen[i, j]

    total = nd.Field(layout, 2)
    state = State((total, filled(layout, array, 1)), nd.asarray(weights, device=device))
    mix[layout](state, scale=2)
    odd = np.arange(12)[:, None] % 2
    assert_array_equal(total.gather(), array.sum(axis=2) * weights * 2 + odd * array[..., 0])
    assert not mix[layout].explain(state, scale=2).atomic_lines


@cuts
def test_a_grown_layout_returns_fields_with_ghosts(device, cut):
    layout = plane(device, cut)
    number = nd.kernel(lambda i, j: (100 * i + j, i < j))[layout.grow((2, 1))]
    numbers, flags = number()
    i, j = np.mgrid[-2:14, -1:21]
    assert_boxes_hold(numbers, 100 * i + j)
    assert_boxes_hold(flags, i < j)


@cuts
def test_reductions_see_each_valid_cell_once(device, cut):
    layout, array = plane(device, cut), noise((12, 20)) - 200
    field = nd.Field(layout, 1)
    field.fill(1e9)
    field.scatter(array)
    assert nd.sum(field) == array.sum()
    weighted = nd.kernel(lambda i, j, u: u[i, j] * i)[layout]
    assert nd.sum(weighted.lazy(field)) == (array * np.arange(12)[:, None]).sum()


def test_reductions_cover_all_components(device):
    array = noise((12, 20, 3))
    field = filled(plane(device, EVEN), array, 1)
    assert (nd.sum(field), nd.sum(field.component(1))) == (array.sum(), array[..., 1].sum())


def test_ghosts_match_np_pad(device):
    for seed in range(6):
        cases.check_ghosts(seed, device=device)


def test_summed_ghosts_match_a_loop(device):
    for seed in range(3):
        cases.check_summed_ghosts(seed, device=device)


@pytest.mark.many_items
@pytest.mark.parametrize("shape, max_box", [((2, 128, 4), 32), ((1, 1, 3), 2)], ids=["multi-period", "thin"])
def test_a_periodic_domain_thinner_than_its_ghosts(device, shape, max_box):
    i, j, k = np.indices(shape)
    array = (i + 2 * j + 256 * k).astype(float)
    field = filled(nd.Layout(shape, max_box, periodic=True, device=device), array, ghosts=4)
    field.fill_ghosts()
    assert_boxes_hold(field, np.pad(array, 4, "wrap"))


def test_wall_values_hold_at_the_face(device):
    """A linear profile meets all of these conditions, so its ghosts continue it."""
    layout = plane(device, RAGGED, extent=((1, -2), (4, 8)))
    x, y = (np.mgrid[-2:14, -2:22].T * 1.0 + 0.5).T * np.reshape((0.25, 0.5), (2, 1, 1))
    profile = 3 * (x + 1) + 5 * (y - 2)
    walls = {0: (nd.Neumann(-3), nd.Neumann(3.0)), 1: nd.Dirichlet(lambda x, y: 3 * x + 5 * y)}
    field = filled(layout, profile[2:-2, 2:-2], 2, boundary=walls)
    field.fill_ghosts()
    assert_boxes_hold(field, profile)


def test_walls_by_function_and_by_component(device):
    array = noise((12, 20, 2)).astype(np.float32)
    walls = {
        0: (nd.Dirichlet((1, 2)), lambda i, j: (i, j)),
        1: (None, lambda i, j, mirror: mirror + j),
    }
    field = filled(plane(device, EVEN), array, 1, boundary=walls)
    field.fill_ghosts()
    expected = np.pad(array, [(1, 1), (1, 1), (0, 0)])
    expected[0] = (2, 4) - expected[1]
    expected[-1] = [(12, j) for j in range(-1, 21)]
    expected[:, -1] = expected[:, -2] + 20
    assert_boxes_hold(field, expected)


def test_copying_between_layouts_leaves_other_cells(device):
    array, expected = noise((12, 20)), np.zeros((9, 20))
    source = filled(plane(device, LISTED), array.astype(np.float32), 1)
    parts = [nd.Box((8, 5), (17, 9)), nd.Box((9, 12), (11, 25))]
    target = nd.Field(nd.Layout(parts, device=device), 2)
    target.copy_from(source)
    expected[:4, :4], expected[1:3, 7:15] = array[8:, 5:9], array[9:11, 12:]
    assert_array_equal(target.gather(), expected)


def test_scatter_takes_arrays_as_they_come(device):
    array, field = noise((12, 20)), nd.Field(plane(device, RAGGED), 1)
    for form in (
        np.asfortranarray(array),
        array.astype(">f4"),
        array.astype(int).tolist(),
        nd.asarray(array.T, device=device).T,
    ):
        field.fill(0)
        field.scatter(form)
        assert_array_equal(field.copy().gather(), array)


@pytest.mark.parametrize("steps, ghosts", [(0, 1), (3, 1), (7, 3), (8, (4, 2))])
def test_iterate_equals_the_plain_loop(device, steps, ghosts):
    cases.check_iterate(steps, ghosts, ("wrap", "odd"), device=device)


def test_iterate_does_not_compute_ghosts_from_their_indices(device, monkeypatch):
    monkeypatch.setattr("ndrange.mesh.stepping._ANALYSIS_COST", 0)

    @nd.kernel
    def forced(i, j, new, old):
        new[i, j] = 0.5 * (old[i - 1, j] + old[i, j + 1]) + i

    layout, expected = plane(device, EVEN, periodic=True), noise((12, 20))
    _, result = forced[layout].iterate(6, nd.Field(layout, 3), filled(layout, expected, 3))
    for _ in range(6):
        wrapped = padded(expected, (1, 1), ("wrap", "wrap"))
        expected = 0.5 * (wrapped[:-2, 1:-1] + wrapped[1:-1, 2:]) + np.arange(12)[:, None]
    assert_allclose(result.gather(), expected, rtol=1e-15)


def test_a_boundary_changes_only_by_assignment(device):
    walls = {0: nd.Dirichlet(1.0)}
    field = nd.Field(nd.Layout(4, device=device), ghosts=1, boundary=walls)
    with pytest.raises(TypeError):
        field.boundary[0] = nd.Dirichlet(5.0)
    walls[0] = nd.Dirichlet(5.0)
    assert field.copy().boundary == {0: nd.Dirichlet(1.0)}


def test_scatter_from_the_fields_own_memory(device):
    array = noise((5000,))
    field = filled(nd.Layout(len(array), device=device), array)
    ((_, view),) = field.views()
    field.scatter(view[::-1])
    assert_array_equal(field.gather(), array[::-1])


def test_a_float16_sum_is_rounded_once(device):
    layout, array = nd.Layout(7, 4, device=device), np.array([6e4] * 3 + [1] + [-6e4] * 3, np.float16)
    field = filled(layout, array)
    totals = nd.sum(field), *nd.sum(nd.map(lambda x: (np.float32(x), x), field))
    assert totals == (1, 1, 1) and [total.dtype for total in totals] == ["f2", "f4", "f2"]


def test_walls_of_an_integer_field_are_exact_or_refused(device):
    layout, array = nd.Layout(3, extent=(0, 0.3), device=device), np.arange(3) + 2**60
    for forms in ((1.0, 10), (lambda x: 1.0, lambda x: 10)):
        field = filled(layout, array, 2, boundary={0: (nd.Dirichlet(forms[0]), nd.Neumann(forms[1]))})
        field.fill_ghosts()
        assert_boxes_hold(field, np.r_[2 - array[1::-1], array, array[2] + 1, array[1] + 3])
    for kind, value in ((nd.Dirichlet, 0.25), (nd.Neumann, 1)):
        with pytest.raises(ValueError, match=f"{kind.__name__}.*int64 cannot hold"):
            field.boundary = kind(value)
        field.boundary = kind(lambda x: 0.25)
        with pytest.raises(ValueError, match="gives a fraction"):
            field.fill_ghosts()
            nd.synchronize()


@pytest.mark.parametrize("components", [None, 2, 4])
def test_a_boundary_function_gives_a_value_for_each_component(device, components):
    for boundary in (lambda i: (1, 2, 3), nd.Dirichlet(lambda x: (x, x, x))):
        field = nd.Field(nd.Layout(4, device=device), 1, components=components, boundary=boundary)
        with pytest.raises(nd.CompileError, match="one for each of the field's components"):
            field.fill_ghosts()


class Span(NamedTuple):
    low: float
    high: float


@pytest.mark.parametrize("max_runs", [16, 0], ids=["lazy", "stored"])
def test_reduce_keeps_named_tuples(device, monkeypatch, max_runs):
    def join(a, b):
        return Span(min(a[0].low, b[0].low), max(a[0].high, b[0].high)), a[1] + b[1]

    monkeypatch.setattr("ndrange.mesh.launch._MAX_RUNS", max_runs)
    layout, array = nd.Layout(7, 4, device=device), noise((7,))
    field, visits = filled(layout, array), nd.Field(layout)

    @nd.kernel
    def spans(i, u, visits):
        visits[i] += 1
        return Span(u[i], u[i]), 1

    assert nd.reduce(spans[layout].lazy(field, visits), join) == ((array.min(), array.max()), 7)
    assert_array_equal(visits.gather(), 1)
    mapped = nd.map(lambda x: (Span(x, x), 1), field)
    assert nd.reduce(mapped, join, (Span(-500, 0), 1)) == ((-500, array.max()), 8)
