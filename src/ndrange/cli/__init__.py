"""The `ndrange` command."""

import typer

from ndrange.cli.bench import bench
from ndrange.cli.cache import cache
from ndrange.cli.check import check
from ndrange.cli.demo import demo
from ndrange.cli.devices import devices

app = typer.Typer(
    help="Write a loop body once in Python; run it on CPUs and GPUs.",
    no_args_is_help=True,
    add_completion=False,
)
for command in (demo, devices, bench, check, cache):
    app.command()(command)
