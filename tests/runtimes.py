"""Where the tests find the runtimes and compilers that stand in for other vendors' GPUs."""

import os
import sys
from pathlib import Path

import pytest

# For OCL_ICD_VENDORS, which makes each the only OpenCL device of a process.
OPENCL = {
    "pocl": Path("/etc/OpenCL/vendors/pocl.icd"),
    "intel-cpu": Path(sys.prefix, "lib", "libintelocl.so"),
    "oclgrind": Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so"),
}
ROCM = Path(os.environ.get("ROCM_PATH") or "/opt/rocm")

# Every array kernel is staged, a launch takes few groups, and a large group has short rows.
TIGHT = {
    "max_parameter_size": 16,
    "max_group_counts": (1, 1, 37),
    "max_items_per_launch": 8192,
    "max_work_item_sizes": (4, 16, 64),
    "sub_group_sizes": (4,),
}

MISSING = "missing: "


def require(present, what):
    """Skip the test, or fail it under --require-runtimes."""
    if not present:
        pytest.skip(MISSING + what)
