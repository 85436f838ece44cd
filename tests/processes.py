"""Scripts that run in a process of their own."""

import os
import subprocess
import sys
import textwrap

HEADER = "import math, os, sys, time\nimport numpy as np\nimport ndrange as nd\n"
TIMEOUT = 120


def start_script(folder, text, **settings):
    """The file is written once, since several processes may be running it."""
    script, source = folder / "script.py", HEADER + textwrap.dedent(text)
    if not script.exists() or script.read_text() != source:
        script.write_text(source, encoding="utf-8")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, script], cwd=folder, env=os.environ | settings, text=True, **pipes
    )


def finish(process, quietly=False):
    """What the process printed. It must succeed."""
    try:
        output, errors = process.communicate(timeout=TIMEOUT)
    finally:
        process.kill()
    assert process.returncode == 0 and not (quietly and errors), errors
    return output


def run_script(folder, text, **settings):
    return finish(start_script(folder, text, **settings))
