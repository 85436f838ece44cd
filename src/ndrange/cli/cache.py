"""`ndrange cache`."""

from typing import Annotated

import typer

from ndrange.cli.common import reported_errors
from ndrange.cli.devices import size_text
from ndrange.core import settings
from ndrange.core.cache import entries, trim


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the compiled code first.")] = False,
) -> None:
    """Show where compiled code is kept, and how much there is."""
    with reported_errors():
        if clear:
            trim(0)
        sizes = [status.st_size for status in entries().values()]
        typer.echo(settings.cache_dir())
        typer.echo(f"{len(sizes):,} entries, {size_text(sum(sizes))} of {size_text(settings.cache_bytes())}")
