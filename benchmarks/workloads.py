"""What is timed, and what it must give.

An input is a function of the flat index. So any library can make it on its own device, and NumPy can give
the right answer at a sample of places without holding the whole array.
"""

import math
from dataclasses import dataclass

import numpy as np

STENCIL_RADII = {"seven_point": 1, "twenty_five_point": 4}


def pattern(flat_index, seed):
    """Integers from 1 to 251, for a Python int or for any library's array of int64."""
    return ((flat_index * (40_503 + 2 * seed)) >> 3) % 251 + 1


@dataclass(frozen=True)
class Work:
    name: str
    kernel: str
    space: tuple[int, ...]
    dtype: str

    @property
    def radius(self):
        return STENCIL_RADII.get(self.kernel, 0)

    @property
    def shape(self):
        return tuple(n + 2 * self.radius for n in self.space)

    @property
    def interior(self):
        return tuple(slice(self.radius, n + self.radius) for n in self.space)

    @property
    def seeds(self):
        """One for each input array."""
        return (0,) if self.radius else (0, 1)

    @property
    def scale(self):
        """Multiplies the pattern, to keep floats in a range where `exp` is tame."""
        return 1 / 64 if np.dtype(self.dtype).kind == "f" else 1

    @property
    def bytes_moved(self):
        """The compulsory traffic: each array once."""
        return (1 + len(self.seeds)) * math.prod(self.space) * np.dtype(self.dtype).itemsize

    @property
    def sample(self):
        """Slices of the interior that take a few thousand places, the very last among them."""
        per_axis = 4096 ** (1 / len(self.space))
        steps = [int(n / per_axis) | 1 for n in self.space]
        return tuple(slice((n - 1) % step, n, step) for n, step in zip(self.space, steps))

    def host_input(self, seed):
        flat_index = np.arange(math.prod(self.shape)).reshape(self.shape)
        return (pattern(flat_index, seed) * self.scale).astype(self.dtype)

    def verify(self, sampled):
        places = np.meshgrid(*(np.arange(s.start, s.stop, s.step) for s in self.sample), indexing="ij")
        centre = np.ravel_multi_index([place + self.radius for place in places], self.shape)

        def read(seed, offset=0):
            return (pattern(centre + offset, seed) * self.scale).astype(self.dtype)

        if self.radius:
            strides = [math.prod(self.shape[axis + 1 :]) for axis in range(3)]
            expected = read(0)
            for d in range(1, self.radius + 1):
                expected += 0.1 / d * sum(read(0, -d * stride) + read(0, d * stride) for stride in strides)
        elif self.kernel == "transcendental":
            expected = np.exp(read(0)) * np.sin(read(1)) + np.log(read(0))
        else:
            expected = read(0) + 3 * read(1)
        tolerance = 1e-5 if self.dtype == "float32" else 1e-12
        if sampled.shape != expected.shape or not np.allclose(sampled, expected, tolerance, tolerance):
            raise AssertionError("wrong result")


LAUNCH = Work("launch", "triad", (256,), "float64")
COLD_COMPILE = Work("compile", "seven_point", (32, 32, 32), "float64")


def throughput_works(box, stencil_side, transcendental_length):
    """Each at the given round size, and at an odd one just below it."""
    works = []

    def add(name, kernel, space, dtype):
        works.append(Work(name, kernel, space, dtype))
        works.append(Work(f"{name}-odd", kernel, tuple(n - 3 for n in space), dtype))

    for short, dtype in [("f64", "float64"), ("f32", "float32"), ("u8", "uint8")]:
        add(f"triad-{short}", "triad", (math.prod(box),), dtype)
        add(f"box-{short}", "box_triad", box, dtype)
    add("7pt-f64", "seven_point", (stencil_side,) * 3, "float64")
    add("25pt-f32", "twenty_five_point", (stencil_side,) * 3, "float32")
    add("exp-sin-log", "transcendental", (transcendental_length,), "float64")
    return works


SMOKE_TEST_WORKS = throughput_works((8, 8, 32), 16, 2048)
