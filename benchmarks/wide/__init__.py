"""Kernels of many kinds, written as a user would first write them, each beside its peers."""
