"""Finds the folder of a Whisper model, downloading it the first time. Only the worker imports this."""

import errno
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from faster_whisper.utils import _MODELS, disabled_tqdm, download_model  # type: ignore[import-untyped]
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError, RepositoryNotFoundError

from neural_bridge.errors import Fixable, Retryable

_WEIGHTS = "model.bin"
# Without tokenizer.json, faster-whisper would fetch one at every start.
_NEEDED = (_WEIGHTS, "config.json", "tokenizer.json", "vocabulary.*")
_SECONDS_BETWEEN_REPORTS = 0.5
_ABANDONED_SECONDS = 600
_CURE = (
    "Set `voice.model` to a name such as tiny, base, small, medium or turbo, "
    "or to the folder of a Whisper model in CTranslate2's format."
)


def find(name: str, progress: Callable[[str], None]) -> Path:
    """`name` is one of faster-whisper's names, a folder, or `owner/name` on the hub."""
    if name in _MODELS:
        folder = _fetch(_MODELS[name], progress)
    elif (folder := _as_path(name)).is_dir():
        pass
    elif name.count("/") == 1 and not name.startswith(("/", "~", ".")):
        folder = _fetch(name, progress)
    else:
        raise Fixable(f"`{name}` is neither a speech model's name nor a folder. {_CURE}")
    if missing := _missing(folder):
        raise Fixable(f"{folder} is not a speech model: it lacks {', '.join(missing)}. {_CURE}")
    return folder


def _as_path(name: str) -> Path:
    # `~somebody` may name nobody.
    with suppress(RuntimeError):
        return Path(name).expanduser().absolute()
    return Path(name)


def _missing(folder: Path) -> list[str]:
    return [pattern for pattern in _NEEDED if not any(path.is_file() for path in folder.glob(pattern))]


def _fetch(repository: str, progress: Callable[[str], None]) -> Path:
    # A download that was cut short leaves a folder too.
    with suppress(OSError, HFValidationError):
        if not _missing(folder := Path(download_model(repository, local_files_only=True))):
            return folder
    try:
        _clear_leftovers(repository)
        # The weights are nearly all of the bytes, so they stand for the whole.
        hf_hub_download(repository, _WEIGHTS, tqdm_class=_bar(progress))
        return Path(download_model(repository))
    except (HFValidationError, RepositoryNotFoundError, RemoteEntryNotFoundError) as error:
        raise Fixable(f"There is no speech model `{repository}` to download. {_CURE}") from error
    # The hub's client lets through the errors of its HTTP and Xet libraries, which share no base.
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            raise Fixable(
                f"Cannot save the speech model in {constants.HF_HUB_CACHE}: {error.strerror}. "
                "Make room there, or set HF_HOME to another folder."
            ) from error
        reason = type(error.__cause__ or error).__name__
        raise Retryable(
            f"Could not download the speech model `{repository}` ({reason}). "
            "Check the connection, then try again."
        ) from error


def _clear_leftovers(repository: str) -> None:
    """A download that was killed leaves a partial file, which the client neither resumes nor removes."""
    blobs = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "blobs")
    for path in blobs.glob("*.incomplete"):
        # The cache is shared, so a fresh one may belong to another program.
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()


def _bar(progress: Callable[[str], None]) -> Any:
    """A progress bar class that reports to `progress`. The client may run several, in several threads."""
    lock, reported, due = threading.Lock(), -1, 0.0

    class Bar(disabled_tqdm):  # type: ignore[misc]
        def update(self, n: float | None = 1) -> None:
            nonlocal reported, due
            with lock:
                self.n += n or 0
                percent = min(100, int(100 * self.n / self.total)) if self.total else 0
                if percent > reported and (percent == 100 or time.monotonic() >= due):
                    reported, due = percent, time.monotonic() + _SECONDS_BETWEEN_REPORTS
                    progress(f"Downloading the speech model, {percent}%")

    return Bar
