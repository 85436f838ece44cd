"""Scheduled IR to text. The printers know nothing of Python."""
