import os

import pytest
from hypothesis import HealthCheck, settings

from shardline.aws import hedging
from tests.support import engines
from tests.support.blocking import stores_on_a_loop
from tests.support.engines import OFFLINE, running

for name in [name for name in os.environ if name.startswith(("AWS_", "SHARDLINE_"))]:
    del os.environ[name]
os.environ.update(OFFLINE)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the full-size and browser tests too")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("needs --long")


@pytest.fixture(scope="session", autouse=True)
def no_second_requests():
    """On a busy machine they would change what tests count. tests/read/test_hedging.py allows them again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hedging, "SHARE", 0)
        yield


@pytest.fixture(scope="module", params=["sync", "asyncio"])
def either_client(request):
    """Runs a module's tests twice: the second time, `deploy` gives a store whose calls go to the asyncio client."""
    with pytest.MonkeyPatch.context() as patch, stores_on_a_loop() as store_on:
        if request.param == "asyncio":
            patch.setattr(engines, "store_on", store_on)
        yield


@pytest.fixture(scope="session")
def dynalite():
    with running("dynalite") as url:
        yield url


@pytest.fixture(scope="session")
def ministack():
    with running("ministack") as url:
        yield url


@pytest.fixture(scope="session")
def moto():
    with running("moto") as url:
        yield url


@pytest.fixture(scope="session", params=["moto", "ministack", "dynalite"])
def engine(request):
    """The URL of each engine in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def long(request):
    """Whether to run at full size."""
    return request.config.getoption("--long")


@pytest.fixture
def report(capsys, long):
    """Prints figures, in the long run only."""

    def show(*figures):
        if long:
            with capsys.disabled():
                print("\n", *figures)

    return show
