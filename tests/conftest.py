import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import runtimes

pytest.register_assert_rewrite("tests.helpers")

# No deadline: an example may have to compile a kernel.
settings.register_profile(
    "quick", max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=10_000)
settings.load_profile("quick")

LIMITS = ("INTEL_PVC", "AMD_MI300", "NVIDIA", "TIGHT")
MISSING_RUNTIME = re.compile(
    rf"{runtimes.MISSING}|could not import '(mpi4py|yt|scipy|matplotlib|IPython|pyopencl)"
)


def pytest_addoption(parser):
    add = parser.getgroup("ndrange").addoption
    add(
        "--device",
        action="append",
        default=[],
        metavar="NAME",
        help="run the conformance suite on this device (repeatable; default: every device present). "
        f"One of {', '.join(runtimes.OPENCL)} makes that runtime opencl:0",
    )
    add("--limits", action="append", default=[], choices=LIMITS, help="restrict each device (repeatable)")
    add("--part", default="1/1", metavar="K/N", help="run only every Nth test, from the Kth")
    add("--require-runtimes", action="store_true", help="fail, and do not skip, where a runtime is missing")
    add("--kernel-cache", metavar="FOLDER", help="share compiled kernels between runs (default: start cold)")
    add("--save-kernels", metavar="FOLDER", help="keep each GPU kernel's source, for tests.cross_compile")


def pytest_configure(config):
    config.addinivalue_line("markers", "large: billions of items and gigabytes of memory; GPUs only")
    config.addinivalue_line("markers", "many_items: too much work for a simulated device")
    scratch = Path(tempfile.mkdtemp(prefix="ndrange-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    if not hasattr(config, "workerinput"):  # xdist's workers inherit it
        os.environ["NDRANGE_CACHE_DIR"] = os.path.abspath(
            config.getoption("--kernel-cache") or scratch / "cache"
        )
    chosen = [name for name in config.getoption("--device") if name in runtimes.OPENCL]
    if len(chosen) > 1:
        raise pytest.UsageError(f"{' and '.join(chosen)} each bring an LLVM, so they need separate runs")
    for name in chosen:
        if not runtimes.OPENCL[name].exists():
            raise pytest.UsageError(f"{name} is not installed: there is no {runtimes.OPENCL[name]}")
        os.environ["OCL_ICD_VENDORS"] = str(runtimes.OPENCL[name])
    if chosen == ["oclgrind"]:
        os.environ.update(OCLGRIND_DATA_RACES="1", OCLGRIND_LOG=str(scratch / "oclgrind.log"))
    if folder := config.getoption("--save-kernels"):
        from tests.cross_compile import save_every_kernel

        save_every_kernel(Path(folder))


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        import ndrange as nd  # only once the environment is set

        option = metafunc.config.getoption
        names = option("--device") or [d.name for d in nd.devices() if d.name != "debug"]
        forms = [f"{name}/{limits}".rstrip("/") for name in names for limits in option("--limits") or [""]]
        metafunc.parametrize("device", forms, indirect=True, scope="session")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("large"):  # in one process, since several would not fit on the GPU
            item.add_marker(pytest.mark.xdist_group("large"))
    first, step = map(int, config.getoption("--part").split("/"))
    config.hook.pytest_deselected(items=[item for k, item in enumerate(items) if k % step != first - 1])
    items[:] = items[first - 1 :: step]


@pytest.fixture(scope="session")
def device(request):
    import ndrange as nd

    name, _, limits = request.param.partition("/")
    found = nd.device("opencl:0" if name in runtimes.OPENCL else name)
    if not limits:
        return found
    return found.restricted(**(runtimes.TIGHT if limits == "TIGHT" else getattr(nd.limits, limits)))


@pytest.fixture(autouse=True)
def suits_the_device(request):
    if "device" not in request.fixturenames:
        return
    device, marked = request.getfixturevalue("device"), request.node.get_closest_marker
    is_tight = device.max_items_per_launch <= runtimes.TIGHT["max_items_per_launch"]
    if marked("large") and (
        device.kind != "gpu" or device.driver.emulated or device.memory_size < 12 * 2**30
    ):
        pytest.skip("needs a GPU with 12 GiB")
    if marked("large") and is_tight:
        pytest.skip("it would take millions of launches")
    if marked("many_items") and "Oclgrind" in device.description:
        pytest.skip("too much work for a simulator")


@pytest.fixture(autouse=True)
def nothing_left_behind():
    """Blame a deferred kernel error, or Oclgrind's report of a race, on the test that caused it."""
    log = Path(os.environ.get("OCLGRIND_LOG", os.devnull))
    start = log.stat().st_size if log.exists() else 0
    yield
    import ndrange as nd

    nd.synchronize()
    report = log.read_bytes()[start:].decode() if log.exists() else ""
    assert not report, report[:3000]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    import ndrange as nd

    try:
        return (yield)
    except nd.DeviceError as error:
        if "has no shared virtual memory" in str(error):
            pytest.skip("needs shared virtual memory")
        raise


def fail_for_a_missing_runtime(config, report):
    if (
        report.skipped
        and config.getoption("--require-runtimes")
        and MISSING_RUNTIME.search(str(report.longrepr))
    ):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_for_a_missing_runtime(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_for_a_missing_runtime(collector.config, (yield))
