"""`run`."""


def run() -> None:
    """Run the daemon in the foreground."""
    import asyncio

    from neural_bridge import env_file
    from neural_bridge.cli import outage, starts
    from neural_bridge.home import Home

    # All else is inside, since even an import may be what fails.
    with starts.watched(home := Home.open()):
        env_file.load(home)
        from neural_bridge.app.daemon import Daemon
        from neural_bridge.cli.opening import open_home, open_hub
        from neural_bridge.service import inside
        from neural_bridge.store.failures import StoreFailure

        outage.sit_out(open_home(daemon=True))
        inside.beat()
        try:
            hub = open_hub(home, daemon=True)
        except StoreFailure as failure:
            outage.start_over(failure)
        outage.remember_owners(home, hub.config)
        asyncio.run(Daemon(hub).run(outage.start_over, inside.keep_pulse))
