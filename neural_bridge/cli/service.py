"""`service`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from neural_bridge.service.manager import Manager

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Keep the daemon running unattended.")

_Kind = Annotated[
    Literal["launchd", "systemd"] | None,
    typer.Option(case_sensitive=False, help="By default launchd on macOS, and systemd elsewhere."),
]


def _manager(kind: str | None) -> "Manager":
    from neural_bridge.home import Home
    from neural_bridge.service.control import manager_for

    return manager_for(Home.open(), kind)


@app.command()
def install(kind: _Kind = None) -> None:
    """Start the daemon now and at each login, with this shell's PATH and keys."""
    from neural_bridge.service import control

    for line in control.install(_manager(kind)):
        print(line, flush=True)


@app.command()
def uninstall(kind: _Kind = None) -> None:
    """Stop the service and remove it. The home stays."""
    from neural_bridge.service import control

    print(control.uninstall(_manager(kind)))


@app.command()
def restart(kind: _Kind = None) -> None:
    """Let running turns finish, then start afresh with the current config."""
    from neural_bridge.service import control

    print(control.restart(_manager(kind)))


@app.command()
def stop(kind: _Kind = None) -> None:
    """Let running turns finish, then stop until `restart` or a reboot."""
    from neural_bridge.service import control

    print(control.stop(_manager(kind)))


@app.command("print")
def print_unit(kind: _Kind = None) -> None:
    """Write the plist or the unit to stdout, and install nothing."""
    print(_manager(kind).render(), end="")
