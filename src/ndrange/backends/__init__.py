"""Devices: allocate, copy, compile, query, enqueue."""
