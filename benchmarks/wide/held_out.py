"""Kernels kept out of tuning, to show whether its gains carry over."""

import math

import numpy as np

from benchmarks.wide.case import NO_FORTRAN, Problem, case, everywhere, interior, shifted, whole

CASES = []
