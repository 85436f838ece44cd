"""`python -m ndrange.cli`, for where the `ndrange` script is not on the path."""

from ndrange.cli import app

app(prog_name="ndrange")
