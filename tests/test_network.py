"""Proxies, and certificates that are not trusted."""

import asyncio
import os
from base64 import b64encode

import discord
import pytest

from neural_bridge.core.health import Health
from neural_bridge.errors import Retryable
from neural_bridge.network import proxy_for
from neural_bridge.redaction import MASK, redact
from neural_bridge.store import Store
from neural_bridge.tokens import Token
from neural_bridge.transports.discord.portal import portal
from neural_bridge.transports.telegram import bot
from neural_bridge.transports.telegram.pairing import account
from tests.standins.redis import free_port
from tests.world import until


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({"HTTPS_PROXY": "gate:3128"}, "http://gate:3128"),
        ({"ALL_PROXY": "http://gate"}, "http://gate"),
        ({"https_proxy": "http://gate", "all_proxy": "socks5://other"}, "http://gate"),
        ({"ALL_PROXY": "socks5://gate"}, None),
        ({"HTTP_PROXY": "http://gate"}, None),
        ({"ALL_PROXY": "http://gate", "NO_PROXY": "other, .example.org"}, None),
    ],
)
def test_a_proxy_is_found_as_people_name_it(monkeypatch, variables, proxy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for("https://api.example.org/bot") == proxy


async def test_discord_is_reached_through_the_proxy_whose_login_is_a_secret(world, monkeypatch):
    # Nothing listens at its address, and the stand-in serves as the proxy.
    monkeypatch.setattr(discord.http.Route, "BASE", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("http_proxy", world.discord.api_url.replace("//", "//dummy:p%40ss@"))
    async with portal(world.discord.add_bot("luna").token) as found:
        assert found.name == "luna"
    assert redact(f"dummy:p%40ss {b64encode(b'dummy:p@ss').decode()}") == f"{MASK} {MASK}"


async def test_a_certificate_that_is_not_trusted_is_named_with_its_cure(site, tmp_path, monkeypatch):
    monkeypatch.setattr(discord.http.Route, "BASE", site.url)
    monkeypatch.setattr(bot, "API_URL", f"{site.url}/bot")
    for log_in in (portal, account):
        with pytest.raises(Retryable, match=r"not trusted \(unable to get local .* Install Certificates"):
            async with log_in("1:dummy"):
                pass

    store = Store(tmp_path / "state.db")
    running = asyncio.create_task(
        bot.Bot("luna", Token("1:dummy", ""), Health(store, lambda: None), None).run()
    )
    await until(lambda: any("Install Certificates" in each.detail for each in store.conditions.all()))
    running.cancel()
