import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.helpers")

# No deadline: an example may have to compile a kernel.
settings.register_profile(
    "quick", max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=10_000)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        default=[],
        metavar="NAME",
        help="run the conformance suite on this device (repeatable; default: every device present)",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "large: billions of items and gigabytes of memory; GPUs only")
    config.addinivalue_line("markers", "many_items: too much work for a simulated device")
    cache = tempfile.mkdtemp(prefix="ndrange-cache-")
    os.environ["NDRANGE_CACHE_DIR"] = cache
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        import ndrange as nd  # only once the cache folder is set

        names = metafunc.config.getoption("--device") or [d.name for d in nd.devices() if d.name != "debug"]
        metafunc.parametrize("device", names, indirect=True, scope="session")


@pytest.fixture(scope="session")
def device(request):
    import ndrange as nd

    return nd.device(request.param)


@pytest.fixture(autouse=True)
def no_error_left_pending():
    """Blame a deferred kernel error on the test that caused it, not on the next one."""
    yield
    import ndrange as nd

    nd.synchronize()
