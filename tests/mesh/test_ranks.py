"""Several MPI ranks on this machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ndrange as nd

pytest.importorskip("mpi4py")
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="needs mpiexec")

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def run(ranks, scenario, kind, folder):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", "tests.mesh.ranks", scenario, kind, folder]
    root, environment = Path(__file__).parents[2], os.environ | OPEN_MPI
    with subprocess.Popen(command, cwd=root, env=environment, stderr=subprocess.PIPE, text=True) as job:
        try:
            errors = job.communicate(timeout=240)[1]
        finally:
            job.terminate()  # unlike a kill, this lets mpiexec end the ranks
    return job.returncode, errors


@pytest.mark.parametrize(
    "kind, counts", [("cpu", (1, 2, 3, 4)), ("cuda", (1, 2, 3, 4)), ("hip", (1, 3)), ("opencl", (1, 3))]
)
def test_any_number_of_ranks_gives_the_same_results(kind, counts, tmp_path):
    if kind in nd.unavailable():
        pytest.skip(f"no {kind} device")
    for ranks in counts:
        status, errors = run(ranks, "everything", kind, tmp_path)
        assert status == 0, errors
    first, *others = map(np.load, sorted(tmp_path.glob("heat*.npy")))
    assert len(others) == sum(counts) - 1
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    "scenario, message", [("raises", "lost on rank 1"), ("exits", "rank 1 exited without")]
)
def test_a_failing_rank_ends_the_job(scenario, message, tmp_path):
    status, errors = run(3, scenario, "cpu", tmp_path)
    assert status != 0 and message in errors
