"""URLs: finding them in text, comparing them, and keeping fetches off private networks."""

import asyncio
import html
import ipaddress
import re
import socket
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit

from neural_bridge.errors import Fixable

if TYPE_CHECKING:
    import aiohttp

_IN_TEXT = re.compile(r"https?://[^\s<>\"`\\]+", re.IGNORECASE)
_BARE = re.compile(r"(?<![\w@/.:-])(?:[a-z0-9-]++\.)++[a-z]{2,}(?:/[^\s<>\"`\\]*)?", re.IGNORECASE | re.ASCII)
_HREF = re.compile(r"""href=["']?([^\s"'<>]+)""", re.IGNORECASE)
# Stricter than any one parser, so that ours and the CLI's cannot disagree about the host.
_PLAIN = re.compile(
    r"https?://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:\d{1,5})?([/?#][^\s\\]*)?", re.IGNORECASE | re.ASCII
)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_MAX_PAGE_BYTES = 2_000_000
_MAX_REDIRECTS = 3


def urls_in(text: str, *, bare: bool = False) -> Iterator[str]:
    """With `bare`, also those typed without https://. Each comes with and without closing punctuation."""
    found = _IN_TEXT.findall(text.replace("](", "] ("))
    for url in found + ([f"https://{name}" for name in _BARE.findall(text)] if bare else []):
        sentence_end = url.rstrip(".,;:!?'*_|")
        yield from {url, sentence_end, sentence_end.removesuffix(")"), url.rstrip(".,;:!?'*_|)]")}


def canonical(url: str) -> str:
    """What the server gets of a URL. WebFetch turns http into https."""
    host, rest = re.findall(r"(?:\w+://)?([^/?#]*)([^#]*)", url)[0]
    return f"{host.lower()}{rest.removesuffix('/')}"


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        ip = (
            ip.ipv4_mapped
            or ip.sixtofour
            or (ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else ip)
        )
    return ip.is_global and not ip.is_multicast


async def check_address(url: str, private_hosts: Collection[str], *, resolve: bool) -> str:
    """Return the URL's host, or raise Fixable if it is not on the public internet.

    Looking a name up tells its owner that we did, so that waits, with `resolve`, until the fetch is allowed.
    """
    return (await _checked(url, private_hosts, resolve=resolve))[0]


async def checked_connector(url: str, private_hosts: Collection[str]) -> "aiohttp.TCPConnector":
    """As `check_address`, for a fetch of our own. It connects only to the addresses that were checked.

    A second look-up could be given a private one. TLS is still verified against the name.
    """
    import aiohttp
    from aiohttp.abc import ResolveResult

    checked, addresses = await _checked(url, private_hosts, resolve=True)

    class Pinned(aiohttp.ThreadedResolver):
        async def resolve(
            self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
        ) -> list[ResolveResult]:
            if not addresses or host.lower().rstrip(".") != checked.rstrip("."):
                # A host that the owner has listed, or their proxy.
                return await super().resolve(host, port, family)
            return [
                ResolveResult(hostname=host, host=address, port=port, family=kind, proto=0, flags=0)
                for address, kind in addresses.items()
            ]

    return aiohttp.TCPConnector(resolver=Pinned())


async def _checked(url: str, private_hosts: Collection[str], *, resolve: bool) -> tuple[str, dict[str, int]]:
    """The host, and each of its addresses with its family."""
    if not (plain := _PLAIN.fullmatch(url)):
        raise Fixable("Give a plain http or https URL, with an ASCII host and no user name.")
    host = plain[1].lower().strip("[]").removesuffix(".")
    if host in private_hosts:
        return host, {}
    try:
        flags = 0 if resolve else socket.AI_NUMERICHOST
        found = await asyncio.get_running_loop().getaddrinfo(host, None, flags=flags)
    except (OSError, UnicodeError) as error:
        if resolve:
            raise Fixable(f"{host} cannot be found.") from error
        found = []
    addresses: dict[str, int] = {str(entry[4][0]): entry[0] for entry in found}
    if f".{host}".endswith(".localhost") or not all(map(is_public, addresses)):
        raise Fixable(f"{host} is a private address. The owner can list it in `web.private_hosts`.")
    return host, addresses


async def links_on(page: str, private_hosts: Collection[str]) -> set[str]:
    """The URLs that a page really holds or redirects to. None if it cannot be read."""
    import aiohttp

    links: set[str] = set()
    url, cookies = re.sub("(?i)^http:", "https:", page), aiohttp.CookieJar()
    with suppress(aiohttp.ClientError, OSError, ValueError, Fixable):
        async with asyncio.timeout(10):
            for _ in range(_MAX_REDIRECTS + 1):
                connector = await checked_connector(url, private_hosts)
                async with (
                    aiohttp.ClientSession(connector=connector, cookie_jar=cookies, trust_env=True) as session,
                    session.get(url, allow_redirects=False) as response,
                ):
                    if not (300 <= response.status < 400 and "Location" in response.headers):
                        body = bytearray()
                        while len(body) < _MAX_PAGE_BYTES and (chunk := await response.content.readany()):
                            body += chunk
                        return links | await asyncio.to_thread(_links, url, body.decode(errors="replace"))
                    links.add(url := urljoin(url, response.headers["Location"]))
                    if urlsplit(url).scheme != "https":
                        break
    return links


def _links(page: str, source: str) -> set[str]:
    links = set(urls_in(html.unescape(source)))
    for href in _HREF.findall(source):
        with suppress(ValueError):
            links.add(urljoin(page, html.unescape(href)))
    return links
