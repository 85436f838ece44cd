"""Settings from the environment."""

import os
from pathlib import Path


def optimising() -> bool:
    return os.environ.get("NDRANGE_OPT", "1") != "0"


def cache_dir() -> Path:
    if named := os.environ.get("NDRANGE_CACHE_DIR"):
        return Path(os.path.expanduser(named))
    import platformdirs

    return Path(platformdirs.user_cache_dir("ndrange"))


def cache_bytes() -> int:
    return (_whole_number("NDRANGE_CACHE_MB", 1 << 20) or 512) << 20


def thread_count() -> int:
    """NDRANGE_NUM_THREADS, or else the cores that this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return _whole_number("NDRANGE_NUM_THREADS", 4096) or cores


def _whole_number(name: str, largest: int) -> int | None:
    text = os.environ.get(name)
    if text and not (text.strip().isdecimal() and 1 <= int(text) <= largest):
        raise ValueError(f"{name} must be a whole number from 1 to {largest}, not {text!r}")
    return int(text) if text else None
