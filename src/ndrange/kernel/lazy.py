"""The values of a launch, unstored."""

from types import FunctionType
from typing import Any, NamedTuple

from ndrange.backends.device import Device
from ndrange.core.space import Space


class Lazy(NamedTuple):
    function: FunctionType
    space: Space
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    device: Device | None
