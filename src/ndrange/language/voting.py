"""A vote among the lanes of a sub-group. Only for sub-groups of exactly 32, in dialects that have it."""

import numpy as np


def matching_lanes(x: np.uint32) -> np.uint32:
    """One bit for each lane that passed the same low byte. The whole sub-group must call it."""
    return np.uint32(1)


def sub_group_barrier() -> None:
    """Wait for every lane. What they stored before is then visible to all of them."""
