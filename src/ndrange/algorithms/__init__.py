"""Reductions, scans, selection and sorting, written in the kernel language."""

from ndrange.algorithms.inputs import map
from ndrange.algorithms.reductions import all, any, argmax, argmin, max, min, reduce, sum
from ndrange.algorithms.scans import exclusive_scan, inclusive_scan, scan_by_key
from ndrange.algorithms.selection import copy_if, partition, reduce_by_key, unique
from ndrange.algorithms.sorting import argsort, histogram, searchsorted, sort, sort_by_key

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "copy_if",
    "exclusive_scan",
    "histogram",
    "inclusive_scan",
    "map",
    "max",
    "min",
    "partition",
    "reduce",
    "reduce_by_key",
    "scan_by_key",
    "searchsorted",
    "sort",
    "sort_by_key",
    "sum",
    "unique",
]
