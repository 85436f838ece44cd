"""Random limits and spaces."""

import math

from hypothesis import strategies as st


def _spread(low, bits):
    """As likely to be small as large."""
    return st.integers(0, bits).flatmap(lambda bit: st.integers(low, low + 2**bit))


restrictions = st.fixed_dictionaries(
    {
        "max_work_group_size": _spread(1, 10),
        "kernel_max_group_size": _spread(1, 10),
        "max_work_item_sizes": st.tuples(*[_spread(1, 10)] * 3),
        "max_group_counts": st.tuples(*[_spread(1, 31)] * 3),
        "max_items_per_launch": _spread(1, 33),
        "max_parameter_size": _spread(8, 12),
    }
)


@st.composite
def shapes(draw, ndim, most_items):
    extents = []
    for _ in range(ndim):
        extents.append(draw(st.integers(1, most_items // math.prod(extents))))
    return tuple(draw(st.permutations(extents)))
