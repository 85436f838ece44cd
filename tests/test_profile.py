import numpy as np
import pytest

import ndrange as nd

N = 1000


@nd.kernel
def triad(i, a, b, c):
    a[i] = b[i] + 3 * c[i]


def test_every_launch_in_the_block_is_counted_and_no_other(device):
    a, b, c = (nd.full(N, 1, "f4", device=device) for _ in range(3))
    for _ in range(5):
        triad[N](a, b, c)
    with nd.profile() as outer:
        triad[N](a, b, c)
        with nd.profile() as inner:
            for _ in range(6):
                triad[N](a, b, c)
    triad[N](a, b, c)
    (row,) = inner.rows
    assert (row.kernel, row.space, row.device, row.bytes) == ("triad", "[0:1000]", device.name, 6 * 12 * N)
    assert 0 < row.seconds < outer.rows[0].seconds
    assert outer.rows[0].launches == row.launches * 7 / 6
    assert row.gigabytes_per_second == row.bytes / row.seconds / 1e9
    heading, line = str(inner).splitlines()
    assert "GB/s" in heading and line.startswith("triad") and line.endswith("100%")


def stencil(i, j, out, u):
    out[i, j] = u[i - 1, j] + u[i, j - 1] + u[i, j]


def update(i, j, out, u):
    out[i, j] += 1


def row_sums(i, out, u):
    return sum(u[i])


@pytest.mark.parametrize(
    ("body", "space", "elements"),
    [(stencil, (10, 20), 400), (update, (10, 20), 400), (update, (2, 20), 80), (row_sums, 10, 210)],
)
def test_bytes_are_the_elements_read_and_written(body, space, elements):
    with nd.profile() as profile:
        nd.kernel(body)[space](np.zeros((10, 20)), np.zeros((10, 20)))
    assert profile.rows[0].bytes == 8 * elements


def test_iterate_and_algorithms_are_seen_and_an_error_ends_the_profile():
    new, old = np.zeros((2, 64, 64))
    with pytest.raises(IndexError), nd.profile() as profile:
        nd.kernel(stencil)[64, 64].iterate(1000, new, old)
        for _ in range(5):
            nd.sum(old)
        triad[N](*np.zeros((3, 5)))
    counts = {row.kernel: row.launches for row in profile.rows}
    assert counts.pop("stencil") == 1000 and sum(counts.values()) >= 5
    triad[5](*np.zeros((3, 5)))
    assert "triad" not in str(profile)
