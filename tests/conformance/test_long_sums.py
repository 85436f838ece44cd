"""Sums of ones past where float32 stops counting, and past where 32-bit byte offsets end."""

import numpy as np
import pytest

import ndrange as nd


@pytest.mark.many_items
def test_a_float32_sum_counts_past_2_to_the_24(device):
    assert nd.sum(nd.full(2**25, 1, np.float32, device=device)) == 33_554_432


@pytest.mark.large
def test_the_real_parts_of_more_than_2_gib_of_complex_numbers(device):
    z = nd.full(2**28 + 1, 1, np.complex64, device=device)
    assert nd.sum(z.real) == np.float32(2**28 + 1)
    assert nd.sum(nd.map(int, z.real)) == 2**28 + 1
