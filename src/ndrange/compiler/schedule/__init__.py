"""Wraps the body of one item in the loops or threads that cover a space."""
