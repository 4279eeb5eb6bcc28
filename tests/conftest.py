import os
import shutil

import pytest

from tests.world import World


@pytest.fixture
async def world(tmp_path):
    async with World(tmp_path) as world:
        yield world
        logs = world.logs()
    print(logs)
    assert "Traceback" not in logs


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
