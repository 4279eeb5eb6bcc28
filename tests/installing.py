"""Fixtures for `setup`, `doctor` and `service`."""

import json

import pytest

from tests.standins.managers import Managers


@pytest.fixture
async def managers(world):
    """Stand-ins come first on PATH, so no test can reach this machine's own service manager."""
    managers = Managers(world)
    await managers.start()
    settings = {"NATIVE": "launchd", "START_SECONDS": 45, "SETTLE_SECONDS": 45}
    world.constants |= {f"service.control.{name}": value for name, value in settings.items()}
    yield managers
    await managers.stop()


async def doctor(world, *options):
    """The report, with each check's findings by its name as "state: detail" lines."""
    result = await world.cli("doctor", "--json", *options)
    report = json.loads(result.out)
    assert result.code == (0 if report["ok"] else 1)
    for row in report["checks"]:
        report[row["name"]] = report.get(row["name"], "") + f"{row['state']}: {row['detail']}\n"
    return report
