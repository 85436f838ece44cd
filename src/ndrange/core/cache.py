"""The disk cache of compiled code: one checksummed file per content hash.

Any failure to read or write it costs a recompile and nothing else.
"""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from ndrange.core import settings

MAX_BYTES = 512 << 20
_DIGEST_BYTES = 32
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.bin")


def cached(key: tuple[str, ...], build: Callable[[], bytes]) -> bytes:
    """What `build` gives. `key` must hold everything that shapes it."""
    name = hashlib.sha256(repr(key).encode()).hexdigest()
    path = settings.cache_dir() / f"{name}.bin"
    with contextlib.suppress(OSError), path.open("rb") as file:
        digest, payload = file.read(_DIGEST_BYTES), file.read()
        # Entries are machine code, so another user's are never run.
        if os.fstat(file.fileno()).st_uid == os.getuid() and digest == _digest(name, payload):
            with contextlib.suppress(OSError):
                path.touch()
            return payload
    payload = build()
    with contextlib.suppress(OSError):
        _store(path, _digest(name, payload) + payload)
        if name.startswith("0"):  # one store in 16 pays for the listing
            trim(MAX_BYTES)
    return payload


def entries() -> list[Path]:
    return [path for path in settings.cache_dir().glob("*.bin") if _ENTRY_NAME.fullmatch(path.name)]


def trim(max_bytes: int) -> None:
    """Drop the least recently used entries until the rest fit."""
    total = 0
    for status, path in sorted(((p.stat(), p) for p in entries()), key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > max_bytes:
            path.unlink(missing_ok=True)


def _digest(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
