"""Finds devices. A back end's library is loaded only when one of its devices is asked for."""

import importlib
import re

from ndrange.backends.device import Device
from ndrange.core.errors import DeviceError
from ndrange.core.locks import COMPILING

# Each module has `drivers()`, which raises DeviceError to say what is missing.
_MODULES = {"cpu": "cpu.driver", "cuda": "cuda", "hip": "hip", "opencl": "opencl", "debug": "debug.driver"}

_found: dict[str, list[Device] | str] = {}
_by_name: dict[str, Device] = {}


def _backend(name: str) -> list[Device] | str:
    with COMPILING:
        if name not in _found:
            try:
                module = importlib.import_module(f"ndrange.backends.{_MODULES[name]}")
                _found[name] = [Device(driver) for driver in module.drivers()]
            except DeviceError as error:
                _found[name] = str(error)
        return _found[name]


def devices() -> list[Device]:
    """Every device present, the CPU first and the debug device last."""
    return [device for found in map(_backend, _MODULES) if isinstance(found, list) for device in found]


def unavailable() -> dict[str, str]:
    """For each back end with no device, why, and what to install."""
    return {name: found for name in _MODULES if isinstance(found := _backend(name), str)}


def device(name: "str | Device" = "cpu") -> Device:
    """The device called "cpu", "cuda:0" and so on. Without a number, the first of its kind."""
    if isinstance(name, Device):
        return name
    if name not in _by_name:
        match = re.fullmatch(r"([a-z]+)(?::(\d+))?", str(name))
        if match is None or match[1] not in _MODULES:
            raise DeviceError(f"there is no device {name!r}: the kinds are {', '.join(_MODULES)}")
        found = _backend(match[1])
        if isinstance(found, str):
            raise DeviceError(f"{name} is not available: {found}")
        if int(match[2] or 0) >= len(found):
            raise DeviceError(f"there is no device {name}: there is {', '.join(each.name for each in found)}")
        _by_name[name] = found[int(match[2] or 0)]
    return _by_name[name]


def synchronize() -> None:
    """Wait for every device in use, and raise the first error that a kernel met."""
    for found in list(_found.values()):
        for each in found if isinstance(found, list) else ():
            each.synchronize()
