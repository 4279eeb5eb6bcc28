"""A website on loopback. It speaks TLS, because WebFetch speaks nothing else."""

import ssl

import trustme
from aiohttp import web

from .serving import serve


class Site:
    def __init__(self):
        self.pages = {}
        self.visits = []  # paths with their queries

    async def start(self, folder):
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(trusted := str(folder / "authority.pem"))
        self.env = {"NODE_EXTRA_CA_CERTS": trusted, "SSL_CERT_FILE": trusted}
        app = web.Application()
        app.router.add_get("/{path:.*}", self._page)
        self._runner, port = await serve(app, ssl_context=context, shutdown_timeout=0.05)
        self.url = f"https://127.0.0.1:{port}"

    async def stop(self):
        await self._runner.cleanup()

    async def _page(self, request):
        self.visits.append(request.path_qs)
        return web.Response(text=self.pages.get(request.path, "<p>A page.</p>"), content_type="text/html")
