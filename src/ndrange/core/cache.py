"""The disk cache of compiled code: one checksummed file per content hash.

Any failure to read or write it costs a recompile and nothing else.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from ndrange.core import settings

_DIGEST_BYTES = 32
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.bin(\.\w+\.tmp)?")  # a killed process may leave its draft
_TRIMS_PER_FILL = 64


def cached(key: tuple[str, ...], build: Callable[[], bytes]) -> bytes:
    """What `build` gives. `key` must hold everything that shapes it."""
    name = hashlib.sha256(repr(key).encode()).hexdigest()
    path = settings.cache_dir() / f"{name}.bin"
    with contextlib.suppress(OSError), path.open("rb") as file:
        digest, payload = file.read(_DIGEST_BYTES), file.read()
        # Entries are machine code, so another user's are never run.
        if os.fstat(file.fileno()).st_uid == os.getuid() and digest == _digest(name, payload):
            with contextlib.suppress(OSError):
                os.utime(path)
            return payload
    payload = build()
    limit = settings.cache_bytes()
    with contextlib.suppress(OSError):
        _store(path, _digest(name, payload) + payload)
        # Listing the folder is slow, so the hash picks the stores that pay for it, in proportion to size.
        if int(name, 16) % limit < _TRIMS_PER_FILL * len(payload):
            trim(limit - limit // 8)
    return payload


def entries() -> dict[Path, os.stat_result]:
    """The cache's own files, the most recently used first."""
    found = {}
    for path in settings.cache_dir().glob("*.bin*"):
        with contextlib.suppress(FileNotFoundError):  # another process has trimmed it
            if _ENTRY_NAME.fullmatch(path.name):
                found[path] = path.lstat()
    return dict(sorted(found.items(), key=lambda entry: -entry[1].st_mtime))


def trim(max_bytes: int) -> None:
    """Drop the least recently used entries until the rest are smaller than `max_bytes`."""
    total = 0
    for path, status in entries().items():
        total += status.st_size
        if total >= max_bytes:
            path.unlink(missing_ok=True)


def _digest(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _store(path: Path, content: bytes) -> None:
    import tempfile

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
