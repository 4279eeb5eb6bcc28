"""Writes a backup, while the home is in use."""

import os
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from neural_bridge.backups import MANIFEST, Manifest
from neural_bridge.errors import Fixable
from neural_bridge.home import Home, replacing
from neural_bridge.store import copies

# Caches, locks and logs.
_SKIPPED = (".index", ".run", "logs")


def save(home: Home, target: Path) -> tuple[int, list[str]]:
    """Returns how many files it holds, and the names of those that it cannot."""
    if target.is_relative_to(home.root):
        raise Fixable(f"{target} is inside the home. Put the backup somewhere else, best on another disk.")
    if target.exists() and not _may_replace(target):
        raise Fixable(f"{target} exists and is not a backup, so it was left alone. Name a new file.")
    if target.exists() and not home.database.exists():
        raise Fixable(f"{home.root} has never been used, so {target} was left alone. Check NB_HOME.")
    if not target.parent.is_dir():
        raise Fixable(f"There is no folder {target.parent}. Create it, or connect its disk.")
    # A file's labels are committed before it is written, and a log's entry is written before that is
    # committed. In this order no file lacks its labels and no entry is missed.
    order = {home.workspace: 0, home.database: 1, home.spool: -1}
    tops = sorted(home.root.iterdir(), key=lambda top: (order.get(top, 2), top))
    left_out = []
    try:
        with (
            replacing(target, 0o600) as file,
            zipfile.ZipFile(
                file, "w", zipfile.ZIP_DEFLATED, compresslevel=3, strict_timestamps=False
            ) as archive,
        ):
            archive.writestr(
                MANIFEST, Manifest(format=1, home=str(home.root), at=time.time()).model_dump_json()
            )
            for path in (
                path for top in tops if top.name not in (*_SKIPPED, MANIFEST) for path in _below(top)
            ):
                # It may have gone since it was listed.
                with suppress(FileNotFoundError):
                    if not _add(archive, path, home):
                        left_out.append(str(path.relative_to(home.root)))
            count = len(archive.filelist) - 1
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise Fixable(f"No backup was written: {error.strerror}{where}.") from error
    return count, left_out


def _may_replace(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile):
        if path.is_file() and not path.stat().st_size:
            return True
        with zipfile.ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    return False


def _below(top: Path) -> Iterator[Path]:
    """`top` may be a link to a folder. Links below it are not entered."""
    if not top.is_dir():
        yield top
        return

    def unreadable(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for folder, folders, files in os.walk(top, onerror=unreadable):
        yield from (Path(folder, name) for name in sorted(files))
        yield from (Path(folder, name) for name in folders if Path(folder, name).is_symlink())


def _add(archive: zipfile.ZipFile, path: Path, home: Home) -> bool:
    name, drafted = str(path.relative_to(home.root)), path.is_relative_to(home.workspace)
    if not drafted and copies.belongs_to_a_database(path):
        return True
    # Back in the workspace as a plain file, a link's target would have lost its folder's labels.
    if not path.is_file() or (drafted and path.is_symlink()):
        path.lstat()
        return False
    if path == home.database or (not drafted and copies.is_database(path)):
        # Beside the backup, since the home's own disk may be the one that is filling up.
        with tempfile.TemporaryDirectory(dir=Path(str(archive.filename)).parent) as folder:
            copies.copy(path, copy := Path(folder, path.name))
            archive.write(copy, name)
    else:
        archive.write(path, os.fsencode(name).decode(errors="replace"))
    return True
