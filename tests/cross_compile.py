"""Compiles the kernels of a test run with each vendor's own compiler, and no GPU.

python -m pytest tests/conformance --device intel-cpu --save-kernels FOLDER
python -m tests.cross_compile FOLDER [TARGET ...]
"""

import argparse
import dataclasses
import hashlib
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ndrange.backends.cuda import compile_cubin
from ndrange.backends.hip import compile_code_object
from ndrange.compiler.printers.c import print_c
from ndrange.compiler.printers.dialects import DIALECTS
from ndrange.compiler.printers.parameters import Parameters
from ndrange.compiler.target import Target
from ndrange.core.errors import DeviceError
from ndrange.core.limits import AMD_MI300, INTEL_PVC, NVIDIA
from ndrange.kernel.variant import Variant
from ndrange.planning.staging import plan_passing
from tests.runtimes import ROCM

BATCH = 32  # starting a compiler costs more than most kernels do
LIMITS = {"cuda": NVIDIA, "hip": AMD_MI300, "opencl": INTEL_PVC}
DEFINED_NAME = re.compile(r"(?:inline \w+ |\} )(\w+)[(;]|\b(nd_\w*)\(")


def ocloc(source, architecture):
    """Intel's GPU compiler, with the options that the back end gives it on such a device."""
    options = (
        "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt -cl-intel-greater-than-4GB-buffer-required"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cl").write_text(source)
        command = ["ocloc", "compile", "-file", "kernel.cl", "-device", architecture, "-options", options]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise DeviceError(f"ocloc could not compile the kernel:\n{(done.stdout + done.stderr)[:2000]}")


hiprtc = partial(compile_code_object, ROCM / "lib")
TARGETS = {
    "sm_90": ("cuda", compile_cubin),
    "gfx942": ("hip", hiprtc),  # wavefronts of 64
    "gfx1100": ("hip", hiprtc),  # and of 32
    "pvc": ("opencl", ocloc),
}


def source_for(dialect, variant, table_bytes, most_parameter_bytes=None):
    """A kernel that was scheduled for an OpenCL device, as it would be printed for a vendor's GPU."""
    regions, limits = variant.regions, LIMITS[dialect]
    program = variant.schedule.build(regions.general, regions.inner, variant.sharing, Target(dialect))
    parameters = Parameters(program, variant.parameters.tables)
    most = most_parameter_bytes or limits["max_parameter_size"]
    passing = plan_passing(
        parameters.size,
        table_bytes,
        dataclasses.replace(variant.device.limits, max_parameter_size=most),
        indexable=dialect == "cuda",
    )
    width = max(limits["sub_group_sizes"])
    return print_c(
        program, parameters, DIALECTS[dialect], variant.name, passing.table_bytes, passing.staged, width
    )


def save_every_kernel(folder):
    folder.mkdir(parents=True, exist_ok=True)
    compile_binary, seen = Variant.binary, set()

    def binary(variant, passing):
        if variant.device.driver.target.dialect == "opencl" and variant not in seen:
            seen.add(variant)
            for dialect in LIMITS:
                source = source_for(dialect, variant, 256 * len(variant.parameters.tables))
                code = re.sub(r"#line .*|\bnd_\w*", "", source)
                (folder / f"{hashlib.sha256(code.encode()).hexdigest()[:20]}.{dialect}").write_text(source)
        return compile_binary(variant, passing)

    Variant.binary = binary


def renamed(source, suffix):
    """So that it can share a file with other kernels."""
    names = {name for match in DEFINED_NAME.findall(source) for name in match if name}
    return re.sub(rf"\b({'|'.join(names)})\b", rf"\1_{suffix}", source) + "#undef SUB_GROUP_SIZE\n"


def faults(target, paths):
    try:
        TARGETS[target][1]("".join(renamed(path.read_text(), path.stem) for path in paths), target)
    except DeviceError as error:
        if len(paths) == 1:
            return [f"{paths[0]}: {error}"]
        return faults(target, paths[::2]) + faults(target, paths[1::2])
    return []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    options, failed = parser.parse_args(), False
    for target in options.targets:
        paths, start = sorted(options.folder.glob(f"*.{TARGETS[target][0]}")), time.monotonic()
        if not paths:
            sys.exit(f"{options.folder} has no kernel for {target}")
        batches = [paths[k : k + BATCH] for k in range(0, len(paths), BATCH)]
        with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            os.environ["NDRANGE_CACHE_DIR"] = cache
            found = [fault for batch in pool.map(partial(faults, target), batches) for fault in batch]
        summary = f"{target}: {len(paths) - len(found)} of {len(paths)} kernels compiled"
        print(*found, f"{summary} in {time.monotonic() - start:.0f} s", sep="\n", flush=True)
        failed |= bool(found)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
