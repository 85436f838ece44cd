"""The lock around compilation and other one-time set-up."""

import os
import threading

COMPILING = threading.RLock()

# A child must not inherit the lock from a thread that it does not have.
_renew = COMPILING._at_fork_reinit  # type: ignore[attr-defined]
os.register_at_fork(before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=_renew)
