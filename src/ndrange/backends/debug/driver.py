"""The debug device's driver."""

from ndrange.backends.driver import Driver


def drivers() -> list[Driver]:
    return []
