import os
import shutil

import pytest

from neural_bridge.engine import process
from tests.installing import managers  # noqa: F401
from tests.meshes import on_either, on_redis, on_sqlite, redis_server, sandbox  # noqa: F401
from tests.speech import whisper  # noqa: F401
from tests.standins.site import Site
from tests.world import World


@pytest.fixture
async def world(tmp_path):
    async with World(tmp_path) as world:
        yield world
        logs = world.logs()
    print(logs)
    assert "Traceback" not in logs


@pytest.fixture
async def site(world):
    """A loopback website, which the owner has listed so that agents may fetch from it."""
    site = Site()
    await site.start(world.folder)
    world.env |= site.env
    world.configure(web={"private_hosts": ["127.0.0.1"]})
    # Or the CLI would first ask Anthropic's real servers about the host.
    world.constants["engine.process._SETTINGS"] = {**process._SETTINGS, "skipWebFetchPreflight": True}
    yield site
    await site.stop()


@pytest.fixture
def gh():
    if not shutil.which("gh"):
        pytest.skip("gh is not installed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip fails: {report.longrepr[2]}"
    return report
