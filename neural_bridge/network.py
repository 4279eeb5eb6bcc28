"""What this computer's settings mean for a connection: its proxy, and the certificates that it trusts."""

import ssl
import sys
from base64 import b64encode
from urllib.parse import unquote, urlsplit

from neural_bridge.redaction import learn


def proxy_for(url: str) -> str | None:
    """The HTTP proxy that the environment names. aiohttp speaks no SOCKS, and reads no `ALL_PROXY`."""
    from urllib.request import getproxies, proxy_bypass

    where, named = urlsplit(url), getproxies()
    proxy = (named.get(where.scheme) or named.get("all", "")).strip()
    if not proxy or proxy.lower().startswith("socks") or proxy_bypass(where.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if ":" in (login := proxy.partition("://")[2].rpartition("@")[0]):
        # An error quotes the proxy's URL, or the header that is made of it.
        learn(login)
        learn(b64encode(unquote(login).encode()).decode())
    return proxy


def untrusted(error: BaseException | None) -> str:
    """The cause and its cures, if a certificate is behind this error."""
    if error is None:
        return ""
    # aiohttp's own error is of a subclass, which lacks the reason.
    if type(error) is not ssl.SSLCertVerificationError:
        return untrusted(error.__cause__)
    return (
        f"The server's certificate is not trusted ({error.verify_message}). With python.org's Python on a "
        f"Mac, run Install Certificates in /Applications/Python 3.{sys.version_info.minor}. Otherwise check "
        "the clock and the system's certificates, or name your proxy's in `SSL_CERT_FILE`. Then start again."
    )
