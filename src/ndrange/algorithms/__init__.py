"""Reductions, scans, selection and sorting, written in the kernel language."""
