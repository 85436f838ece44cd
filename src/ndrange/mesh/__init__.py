"""Domains cut into boxes, across MPI ranks."""
