"""What every command does first."""

import logging
import sys
from logging.handlers import RotatingFileHandler

from neural_bridge.app.hub import Hub
from neural_bridge.home import Home
from neural_bridge.redaction import redact
from neural_bridge.service import inside


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def open_home(*, daemon: bool) -> Home:
    """Open the home and start its log."""
    home = Home.open()
    path = home.logs / ("daemon.log" if daemon else "terminal.log")
    handlers: list[logging.Handler] = [
        RotatingFileHandler(path, maxBytes=5_000_000, backupCount=3, encoding="utf-8", delay=True)
    ]
    if daemon and not inside.begin(home):
        handlers.append(logging.StreamHandler())
    for handler in handlers:
        handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=handlers)
    logging.getLogger("neural_bridge").setLevel(logging.INFO)
    # On a full disk every line would otherwise print a traceback.
    logging.raiseExceptions = False
    return home


def open_hub(home: Home | None = None, *, daemon: bool = False) -> Hub:
    """Open the home's team, and say what is wrong with its files."""
    hub = Hub(home or open_home(daemon=daemon))
    for problem in hub.problems():
        if daemon:
            logging.getLogger(__name__).error("%s", problem)
        else:
            print(redact(problem), file=sys.stderr)
    return hub
