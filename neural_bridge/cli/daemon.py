"""`run`."""


def run() -> None:
    """Run the daemon in the foreground."""
    import asyncio

    from neural_bridge.app.daemon import Daemon
    from neural_bridge.cli import outage
    from neural_bridge.cli.opening import open_home, open_hub
    from neural_bridge.service.inside import keep_pulse
    from neural_bridge.store.failures import StoreFailure

    outage.sit_out(home := open_home(daemon=True))
    try:
        hub = open_hub(home, daemon=True)
    except StoreFailure as failure:
        outage.start_over(failure)
    asyncio.run(Daemon(hub).run(outage.start_over, keep_pulse))
