"""Settles Python's meaning once, by interpreting a function over typed IR values."""
