"""What the commands share."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, NoReturn

import typer

import ndrange as nd

DeviceOption = Annotated[
    str | None, typer.Option(help="A name from `ndrange devices`.", show_default="a GPU, or else the CPU")
]


def chosen_device(name: str | None) -> nd.Device:
    if name is not None:
        return nd.device(name)
    gpus = (device for device in nd.devices() if device.kind == "gpu" and not device.driver.emulated)
    return next(gpus, nd.device("cpu"))


def fail(reason: object) -> NoReturn:
    typer.echo(f"Error: {reason}", err=True)
    raise typer.Exit(1)


@contextlib.contextmanager
def reported_errors() -> Iterator[None]:
    """A missing device, a bad setting or a full memory needs a message, not a traceback."""
    try:
        yield
    except (nd.DeviceError, nd.CompileError, ValueError, MemoryError, OSError) as error:
        fail(error)
