"""`run`."""


def run() -> None:
    """Run the daemon in the foreground."""
    import asyncio

    from neural_bridge.cli.opening import open_hub

    asyncio.run(open_hub(daemon=True).run_daemon())
