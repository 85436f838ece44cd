"""Kernels and references that the mesh tests share, also with the programs that they run under MPI."""

from unittest import mock

import numpy as np

import ndrange as nd
from ndrange.mesh import stepping


@nd.kernel
def heat(i, j, k, new, old, r):
    sides = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
    new[i, j, k] = old[i, j, k] + r * (sides + old[i, j, k - 1] + old[i, j, k + 1] - 6 * old[i, j, k])


@nd.kernel
def smooth(i, j, new, old):
    new[i, j] = 0.25 * old[i, j] + 0.5 * old[i - 1, j + 1] + 0.125 * (old[i + 1, j] + old[i, j - 1])


def smoothed(padded):
    return 0.25 * padded[1:-1, 1:-1] + 0.5 * padded[:-2, 2:] + 0.125 * (padded[2:, 1:-1] + padded[1:-1, :-2])


def noise(shape, seed=0):
    """Small whole numbers, so that sums are exact in any order."""
    return np.random.default_rng(seed).integers(-99, 100, shape).astype(float)


def filled(layout, array, ghosts=0, **options):
    components = array.shape[-1] if array.ndim > layout.ndim else None
    field = nd.Field(layout, ghosts, dtype=array.dtype, components=components, **options)
    field.scatter(array)
    return field


def padded(array, ghosts, modes):
    """np.pad, axis by axis. A mode is "wrap", "even" or "odd" (about a wall value of 0)."""
    for axis, (depth, mode) in enumerate(zip(ghosts, modes)):
        widths = [(depth, depth) if other == axis else (0, 0) for other in range(array.ndim)]
        cells, array = array.shape[axis], np.pad(array, widths, "wrap" if mode == "wrap" else "symmetric")
        if mode == "odd":
            reflections = np.arange(-depth, cells + depth) // cells
            np.moveaxis(array, axis, -1)[...] *= 1 - 2 * (reflections % 2)
    return array


def conditions(modes):
    walls = {"even": nd.Neumann(0.0), "odd": nd.Dirichlet(0.0)}
    return {axis: walls[mode] for axis, mode in enumerate(modes) if mode != "wrap"}


def slices(box, whole):
    return tuple(slice(lo - start, hi - start) for lo, hi, start in zip(box.lo, box.hi, whole.lo))


def assert_boxes_hold(field, expected):
    """Every box, with its ghosts, against an array of the grown domain."""
    whole = field.layout.domain.grow(field.ghosts)
    for box, view in field.views(ghosts=True):
        np.testing.assert_array_equal(nd.to_numpy(view), expected[slices(box, whole)], err_msg=str(box))


def bisected(box, count, seed):
    """A box cut at random into unequal ones."""
    random, boxes = np.random.default_rng(seed), [box]
    for _ in range(count - 1):
        at, axis = random.integers(len(boxes)), random.integers(box.ndim)
        lo, hi = list(boxes[at].lo), list(boxes[at].hi)
        if hi[axis] - lo[axis] > 1:
            lo[axis] = hi[axis] = random.integers(lo[axis] + 1, hi[axis])
            boxes[at : at + 1] = nd.Box(boxes[at].lo, hi), nd.Box(lo, boxes[at].hi)
    return boxes


def random_case(seed, **options):
    """A layout, a depth of ghosts for each axis, and a mode for each axis."""
    random = np.random.default_rng(seed)
    ndim = 1 + seed % 3
    lo, shape = random.integers(-5, 5, ndim), random.integers(1, (0, 40, 14, 8)[ndim], ndim)
    domain, modes = nd.Box(lo, lo + shape), random.choice(["wrap", "even", "odd"], ndim).tolist()
    cut = {"boxes": bisected(domain, 9, seed)} if seed % 2 else {"max_box": random.integers(2, 8, ndim)}
    layout = nd.Layout(domain, periodic=[mode == "wrap" for mode in modes], **cut, **options)
    return layout, tuple(random.integers(0, 5, ndim).tolist()), modes


def check_ghosts(seed, **options):
    layout, ghosts, modes = random_case(seed, **options)
    array = noise(layout.domain.shape + (2,) * (seed % 5 == 0), seed)
    field = filled(layout, array, ghosts, boundary=conditions(modes))
    field.fill_ghosts()
    assert_boxes_hold(field, padded(array, ghosts, modes))
    np.testing.assert_array_equal(field.gather(), array)


def check_summed_ghosts(seed, **options):
    layout, ghosts, _ = random_case(seed, **options)
    field, expected = nd.Field(layout, ghosts), np.zeros(layout.domain.shape)
    for box, view in field.views(ghosts=True):
        view[...] = noise(box.shape, sum(box.lo) % 7)
    for box in (box.grow(ghosts) for box in layout.boxes):
        cells = np.indices(box.shape).reshape(box.ndim, -1).T + box.lo - layout.domain.lo
        cells = np.where(layout.periodic, cells % expected.shape, cells)
        inside = ((cells >= 0) & (cells < expected.shape)).all(axis=1)
        np.add.at(expected, tuple(cells[inside].T), noise(box.shape, sum(box.lo) % 7).ravel()[inside])
    field.sum_ghosts()
    np.testing.assert_array_equal(field.gather(), expected)


def check_iterate(steps, ghosts, modes, **options):
    layout = nd.Layout((23, 18), 6, periodic=[mode == "wrap" for mode in modes], **options)
    expected = noise((23, 18))
    old = filled(layout, expected, ghosts, boundary=conditions(modes))
    new = nd.Field(layout, ghosts, boundary=conditions(modes))
    assert (smooth[layout].explain(new, old).fused_steps > 1) == (np.min(ghosts) > 1)
    with mock.patch.object(stepping, "_ANALYSIS_COST", 0):  # so that a few steps are enough to be fused
        pair = smooth[layout].iterate(steps, new, old)
    assert pair == ((old, new) if steps % 2 else (new, old))
    for _ in range(steps):
        expected = smoothed(padded(expected, (1, 1), modes))
    np.testing.assert_array_equal(pair[1].gather(), expected)


def heat_tutorial(**options):
    layout = nd.Layout((32, 32, 32), 16, periodic=True, extent=(0, 1), **options)
    centres = (np.indices((32, 32, 32)) + 0.5) / 32
    old = filled(layout, 1 + np.exp(-((centres - 0.5) ** 2).sum(axis=0) / 0.01), ghosts=1)
    _, phi = heat[layout].iterate(1000, nd.Field(layout, 1), old, 1e-5 * 32**2)
    whole, answer = phi.gather(), (1.0890695268285466, 1.000000277965203, 32950.462971799614)
    np.testing.assert_allclose((whole.max(), whole.min(), whole.sum()), answer, rtol=1e-12)
    return whole
