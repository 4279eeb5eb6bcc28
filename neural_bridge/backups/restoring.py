"""Puts a backup in the home's place. All is unpacked and checked beside the home before anything moves."""

import os
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from neural_bridge import env_file
from neural_bridge.backups import MANIFEST, Manifest
from neural_bridge.clock import day_and_time
from neural_bridge.config import Config, Owner
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.locks import Lock
from neural_bridge.store import rewinding


def bring_back(home: Home, source: Path, folders: Iterable[Path] = ()) -> str:
    """Returns what to tell the owner. `folders` are those of the owner's in which agents may write."""
    for path in (home.daemon_lock, home.run / "jobs.lock"):
        # Held until this process ends.
        if not (lock := Lock(path)).take():
            raise Fixable(
                f"Process {lock.holder()} is using {home.root}. Stop the daemon, as with "
                "`neural-bridge service stop`, and any chat. Then restore."
            )
    root = home.root
    try:
        staged = Home(Path(tempfile.mkdtemp(prefix=f"{root.name}.restoring-", dir=root.parent)))
        try:
            report = _prepare(staged, home, source, folders)
            prefix = f"{root.name}.before-restore-{time.strftime('%Y%m%d')}-"
            aside = root.replace(tempfile.mkdtemp(prefix=prefix, dir=root.parent))
            try:
                staged.root.rename(root)
            except OSError as error:
                raise Fixable(f"{root} came back meanwhile. Your home is in {aside}.") from error
        finally:
            shutil.rmtree(staged.root, ignore_errors=True)
    except OSError as error:
        raise Fixable(f"Nothing was restored: {error.strerror} ({error.filename or root.parent}).") from error
    return f"{report}\nThe home as it was is in {aside}. Delete that when you are sure."


def _prepare(staged: Home, home: Home, source: Path, folders: Iterable[Path]) -> str:
    manifest = _unpack(source, staged.root)
    try:
        owner = Config.load(staged.config).settings.owner
    except Fixable:
        # Its mistakes are for the next command to name.
        owner = Owner()
    report = f"Restored the backup of {day_and_time(manifest.at, owner)}."
    try:
        changed = _changed_since(manifest.at, folders)
        report = rewinding.rewind(staged, Path(manifest.home), home, changed, owner, report)
    except Fixable as problem:
        cause = str(problem).replace(str(staged.database), "Its store").partition(", and was left")[0]
        raise Fixable(f"Nothing was restored from {source}. {cause.rstrip('.')}.") from problem
    # A token that was reset since the backup would leave its bot deaf.
    with suppress(Fixable):
        env_file.update(staged, env_file.read(home))
    # A service manager starts nothing whose log has no folder.
    staged.logs.mkdir(exist_ok=True)
    os.sync()
    return report


def _changed_since(moment: float, folders: Iterable[Path]) -> Iterator[Path]:
    for folder in folders:
        for path in folder.rglob("*"):
            if path.is_file() and not path.is_symlink() and path.stat().st_mtime >= moment:
                yield path.resolve()


def _unpack(source: Path, folder: Path) -> Manifest:
    try:
        with zipfile.ZipFile(source) as archive:
            manifest = Manifest.model_validate_json(archive.read(MANIFEST))
            members = [each for each in archive.infolist() if each.filename != MANIFEST]
            if sum(each.file_size for each in members) > shutil.disk_usage(folder).free:
                raise Fixable(f"Nothing was restored: {folder.parent} has no room for it. Free some space.")
            for member in members:
                # `extract` keeps every name inside the folder, and makes no links.
                path = Path(archive.extract(member, folder))
                path.chmod(0o600 | (member.external_attr >> 16 & 0o100) | 0o100 * member.is_dir())
                os.utime(path, (modified := time.mktime((*member.date_time, 0, 0, -1)), modified))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValidationError) as error:
        raise Fixable(
            f"Nothing was restored: {source} is not a whole backup that this Neural Bridge can read."
        ) from error
    return manifest
