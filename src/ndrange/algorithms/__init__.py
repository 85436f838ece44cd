"""Reductions, scans, selection and sorting, written in the kernel language."""

from ndrange.algorithms.inputs import map
from ndrange.algorithms.reductions import all, any, argmax, argmin, max, min, reduce, sum

__all__ = ["all", "any", "argmax", "argmin", "map", "max", "min", "reduce", "sum"]
