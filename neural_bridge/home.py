"""The home, where everything written at run time goes, and the read-only files that it starts from."""

import os
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from neural_bridge.errors import Fixable

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries these files inside the package; a checkout has them beside it.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
BUNDLED_CHARTERS = BUNDLED / "plugins" / "neural-bridge-core" / "agents"
DEFAULT = "~/.neural-bridge"

_STARTERS = {
    "config.yaml": _PACKAGE / "starter_config.yaml",
    "knowledge/index.md": BUNDLED / "knowledge" / "index.md",
    "knowledge/owner.md": BUNDLED / "knowledge" / "owner.md",
    "daily-logs/README.md": BUNDLED / "daily-logs" / "README.md",
}


def folded(path: Path) -> Path:
    """As a Mac's disk compares names. It is used to refuse and to label, never to grant."""
    return Path(unicodedata.normalize("NFC", str(path)).casefold())


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """A reader, a crash or a full disk finds the old content or the new. The mode stays, unless given."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name(f".{path.name}.{os.getpid()}")
    mode = mode or (path.stat().st_mode & 0o777 if path.exists() else 0o666)
    try:
        new.unlink(missing_ok=True)
        with open(new, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file)
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="surrogateescape"))


@dataclass(frozen=True, slots=True)
class Home:
    root: Path

    @classmethod
    def named(cls) -> Self:
        """The home that NB_HOME names, which may not exist yet."""
        return cls(Path(os.environ.get("NB_HOME") or DEFAULT).expanduser().resolve())

    @classmethod
    def open(cls) -> Self:
        """That home, created on first use."""
        home = cls.named()
        try:
            home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            home.root.chmod(0o700)
            for folder in (home.agents, home.workspace, home.logs, home.run, home.knowledge):
                folder.mkdir(exist_ok=True)
            if not home.database.exists():
                home._add_starters()
            home._sign()
        except OSError as error:
            raise Fixable(
                f"Cannot use {home.root} as the home: {error.strerror}. "
                "Set NB_HOME to a folder that you can write to."
            ) from error
        return home

    def _add_starters(self) -> None:
        for name, source in _STARTERS.items():
            target = self.root / name
            if not target.exists():
                replace_text(target, source.read_text("utf-8"))

    def _sign(self) -> None:
        """Tell the plugin's hooks where this program is. A clone's is on nobody's PATH."""
        path, text = self.run / "program", f"{sys.executable}\n{_PACKAGE}\n"
        if not path.exists() or path.read_bytes() != os.fsencode(text):
            replace_text(path, text)

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def database(self) -> Path:
        return self.root / "state.db"

    @property
    def agents(self) -> Path:
        return self.root / "agents"

    @property
    def knowledge(self) -> Path:
        return self.root / "knowledge"

    @property
    def quarantine(self) -> Path:
        return self.knowledge / "quarantine"

    @property
    def concepts(self) -> Path:
        return self.knowledge / "concepts"

    @property
    def history(self) -> Path:
        """The concepts as they were before each revision."""
        return self.knowledge / "history"

    @property
    def notes(self) -> Path:
        """Holds `<agent>/notes.md`."""
        return self.knowledge / "agents"

    @property
    def index(self) -> Path:
        return self.knowledge / "index.md"

    @property
    def owner_card(self) -> Path:
        return self.knowledge / "owner.md"

    @property
    def daemon_lock(self) -> Path:
        return self.run / "daemon.lock"

    @property
    def private(self) -> Path:
        """Notes and a voice profile that drew on private text. Neither file tools nor recall reach it."""
        return self.root / "private"

    @property
    def daily_logs(self) -> Path:
        return self.root / "daily-logs"

    @property
    def reports(self) -> Path:
        """For the owner. No agent reads them."""
        return self.root / "reports"

    @property
    def spool(self) -> Path:
        """What the plugin's hooks leave for the daily logs."""
        return self.root / ".spool"

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def run(self) -> Path:
        """Locks and other files that matter only while a process runs."""
        return self.root / ".run"
