"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import signal
import sys
import traceback

import typer

from neural_bridge import env_file
from neural_bridge.cli import (
    daemon,
    data,
    doctor,
    memory,
    mesh,
    recall,
    service,
    setup,
    status,
    talk,
    team,
    telemetry,
    trust,
)
from neural_bridge.errors import Fixable, reasons
from neural_bridge.home import Home
from neural_bridge.redaction import learn_environment, redact

# sysexits.h: a service manager can be told that restarting will not mend it.
_CONFIG_ERROR = 78

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(talk.chat)
app.command(context_settings={"ignore_unknown_options": True})(talk.ask)
app.command()(daemon.run)
app.command()(setup.setup)
app.command()(doctor.doctor)
app.command()(status.status)
app.command()(status.usage)
app.command()(team.agents)
app.command()(memory.flush)
app.command("compile")(memory.compile_concepts)
app.command()(memory.lint)
app.command()(memory.forget)
app.command()(memory.evaluate_gate)
app.command(context_settings={"ignore_unknown_options": True})(recall.recall)
app.command()(trust.review)
app.command()(trust.audit)
app.command()(team.login)
app.command()(data.backup)
app.command()(data.restore)
for _command in app.registered_commands:
    # Or the list would cut each at the edge of the line.
    _command.short_help = (_command.callback.__doc__ or "").partition(". ")[0].rstrip(".") + "."
app.add_typer(telemetry.app, name="telemetry")
app.add_typer(mesh.app, name="mesh")
app.add_typer(service.app, name="service")


@app.callback(invoke_without_command=True)
def _default(context: typer.Context) -> None:
    """A personal AI team. With no command, chat with it here."""
    # Set here, because typer installs a hook of its own as it starts.
    sys.excepthook = _print_bug
    # These load it too, and have their own ways to report a mistake there.
    if context.invoked_subcommand not in ("doctor", "run"):
        env_file.load(Home.named())
    if context.invoked_subcommand is None:
        talk.chat()


def lighten_imports() -> None:
    # Importing makes objects that stay. Collecting among them, and again at the exit, is a third of a start.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # httpx would load its optional command line, and with it rich and pygments: 40 ms and 4 MiB.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]


def main() -> None:
    lighten_imports()
    learn_environment()
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # By line, so that a reader who has gone is noticed here, and not as the interpreter exits.
        sys.stdout.reconfigure(errors="replace", line_buffering=True)
    try:
        app(prog_name="neural-bridge")
    except* Fixable as problems:
        print(redact(reasons(problems)), file=sys.stderr)
    except* BrokenPipeError:
        # Whatever read our output has had enough, as `head` does.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
    sys.exit(_CONFIG_ERROR)


def _print_bug(_kind: type[BaseException], error: BaseException, _where: object) -> None:
    print(redact("".join(traceback.format_exception(error))), end="", file=sys.stderr)
