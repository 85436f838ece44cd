"""Sorting, searching and histograms."""

from ndrange.algorithms.sorting.histograms import histogram
from ndrange.algorithms.sorting.searching import searchsorted
from ndrange.algorithms.sorting.sorts import argsort, sort, sort_by_key

__all__ = ["argsort", "histogram", "searchsorted", "sort", "sort_by_key"]
