"""Settings from the environment."""

import os
from pathlib import Path


def optimising() -> bool:
    return os.environ.get("NDRANGE_OPT", "1") != "0"


def cache_dir() -> Path:
    import platformdirs

    return Path(os.environ.get("NDRANGE_CACHE_DIR") or platformdirs.user_cache_dir("ndrange"))


def thread_count() -> int:
    """NDRANGE_NUM_THREADS, or else the cores that this process may run on."""
    text = os.environ.get("NDRANGE_NUM_THREADS")
    if not text:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not text.strip().isdecimal() or not 1 <= int(text) <= 4096:
        raise ValueError(f"NDRANGE_NUM_THREADS must be a whole number from 1 to 4096, not {text!r}")
    return int(text)
