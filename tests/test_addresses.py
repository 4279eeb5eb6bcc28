"""A fetch goes to the address that was checked, whatever its name says next."""

import os
import socket
import ssl
from contextlib import AsyncExitStack
from types import SimpleNamespace

import aiohttp
import pytest
import trustme
from aiohttp import web as http

from neural_bridge import agenda, web
from neural_bridge.errors import Fixable
from neural_bridge.mesh import executors
from tests.standins.serving import serve

NAME = "shifty.test"


@pytest.fixture
async def net(monkeypatch):
    """Loopback servers. A name's first look-up leads to `checked`, and any later one to `other`."""
    monkeypatch.setattr(os, "environ", {})
    authority, served = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(NAME).configure_cert(served)
    authority.configure_trust(trusting := ssl.create_default_context())
    monkeypatch.setattr(aiohttp.connector, "_SSL_CONTEXT_VERIFIED", trusting)
    net = SimpleNamespace(ports={}, visits=[], asked=[], public=True)

    def look_up(host, port, *_arguments, **_options):
        assert host.rstrip(".").endswith(".test")
        later = host.rstrip(".") in net.asked
        net.asked.append(host.rstrip("."))
        address = ("127.0.0.1", net.ports["other"] if later else port or 0)
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", address)]

    async with AsyncExitStack() as stack:
        for name, context in (("checked", served), ("other", served), ("plain", None)):

            async def page(request, name=name):
                net.visits.append((name, "Authorization" in request.headers))
                if to := request.query.get("to"):
                    raise http.HTTPFound(to)
                return http.Response(text=f"https://{name}.test/")

            app = http.Application()
            app.router.add_get("/", page)
            runner, net.ports[name] = await serve(app, context, shutdown_timeout=0.05)
            stack.push_async_callback(runner.cleanup)
        monkeypatch.setattr(socket, "getaddrinfo", look_up)
        monkeypatch.setattr(web, "is_public", lambda _: net.public)
        yield net


async def api(net, url):
    return await executors._request(url, {}, {}, SimpleNamespace(network=False), 10)


async def links(net, url):
    return " ".join(await web.links_on(url, ()))


async def calendar(net, url):
    return (await agenda._fetch(f"http://127.0.0.1:{net.ports['plain']}/?to={url}", ())).decode()


@pytest.mark.parametrize("fetch", [api, links, calendar])
@pytest.mark.parametrize("host", [NAME, "Shifty.TEST."])
async def test_a_name_is_looked_up_once_and_the_checked_address_is_the_one_asked(net, fetch, host):
    assert await fetch(net, f"https://{host}:{net.ports['checked']}/") == "https://checked.test/"
    assert net.asked == [NAME]


async def test_the_certificate_must_still_be_the_names(net):
    with pytest.raises(Fixable, match="CERTIFICATE_VERIFY_FAILED"):
        await api(net, f"https://impostor.test:{net.ports['checked']}/")
    assert not net.visits


async def test_a_calendar_may_be_on_your_network_but_may_not_redirect_into_it(net):
    net.public, here = False, f"127.0.0.1:{net.ports['plain']}/"
    elsewhere = f"http://sam:dummy@{here}?to=https://{NAME}:{net.ports['checked']}/"
    with pytest.raises(Fixable, match=f"{NAME} is a private address"):
        await agenda._fetch(elsewhere, ())
    assert net.visits == [("plain", True)]

    net.asked.clear()
    await agenda._fetch(elsewhere, [NAME])
    await agenda._fetch(f"http://sam:dummy@{here}?to=http://{here}", ())
    assert net.visits[1:] == [("plain", True), ("checked", False), ("plain", True), ("plain", True)]
