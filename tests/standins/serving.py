"""Puts a stand-in on a free loopback port."""

from aiohttp import web


async def serve(app, ssl_context=None, **options):
    """The runner, whose `cleanup` stops it, and the port."""
    runner = web.AppRunner(app, access_log=None, **options)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=ssl_context).start()
    return runner, runner.addresses[0][1]
