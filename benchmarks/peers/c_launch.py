"""The floor for a launch: `cuLaunchKernel` in a C loop."""

import subprocess
from pathlib import Path

from benchmarks.harness import SCRATCH


def seconds_per_launch():
    source, program = Path(__file__).with_suffix(".cu"), SCRATCH / "c_launch"
    subprocess.run(["nvcc", "-O2", "-arch=native", source, "-ldl", "-o", program], check=True)
    return float(subprocess.check_output([program]))
