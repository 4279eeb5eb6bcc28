"""Voice notes in and out. Whatever is heavy (`worker`, and all that it imports) runs in a child process."""

import asyncio
import tempfile
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from neural_bridge.children import Children, environment
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.speech.child import Child, last_line

_SAY_SECONDS = 120
_OUT = "{out}"


def _require(module: str) -> None:
    if not find_spec(module):
        raise Fixable(
            "Speech needs the `voice` extra. Start Neural Bridge with `scripts/start`, which installs it, "
            "or run `pip install '.[voice]'` in its checkout."
        )


class Speech:
    def __init__(
        self,
        children: Children,
        cwd: Path,
        *,
        model: str,
        language: str | None,
        idle: float,
        say_command: Sequence[str],
    ) -> None:
        self._children = children
        self._cwd = cwd
        self._model = model
        self._language = language
        self._say_command = say_command
        self._transcriber = Child(children, cwd, idle)
        # A child of its own, so that a reply never waits behind a long note or a download.
        self._encoder = Child(children, cwd, 0)

    async def transcribe(self, path: Path, progress: Callable[[str], None]) -> str:
        """The words in an audio file, or "" for silence. `progress` hears of a model's download."""
        _require("faster_whisper")
        request = {"path": str(path.absolute()), "model": self._model, "language": self._language}
        return await self._transcriber.ask({"task": "transcribe", **request}, progress)

    async def speak(self, text: str) -> bytes:
        """The text as an Ogg/Opus voice note, in the voice of the owner's command."""
        if not self._say_command:
            raise Fixable("No command is set to speak with. Set `voice.say_command` in config.yaml.")
        _require("av")
        with tempfile.TemporaryDirectory(prefix="neural-bridge-") as name:
            folder = Path(name).absolute()
            spoken, note = await self._say(text, folder), folder / "note.ogg"
            try:
                await self._encoder.ask({"task": "encode", "path": str(spoken), "target": str(note)})
            except (Fixable, Retryable) as error:
                raise Fixable(
                    f"Cannot make a voice note of what `{self._say_command[0]}` wrote. {error}"
                ) from error
            return await asyncio.to_thread(note.read_bytes)

    async def close(self) -> None:
        await asyncio.gather(self._transcriber.close(), self._encoder.close())

    async def _say(self, text: str, folder: Path) -> Path:
        """Run the owner's command, and return the file in `folder` that holds its audio."""
        program, out = self._say_command[0], folder / "spoken.wav"
        argv = [argument.replace(_OUT, str(out)) for argument in self._say_command]
        stdin = f"{text}\n".encode(errors="replace")
        try:
            ended = await self._children.run(
                argv, environment(), self._cwd, stdin=stdin, timeout=_SAY_SECONDS
            )
        except TimeoutError as error:
            raise Fixable(
                f"`{program}` did not finish within {_SAY_SECONDS} seconds. Set a faster `voice.say_command`."
            ) from error
        except OSError as error:
            raise Fixable(
                f"Cannot run `{program}`: {error.strerror}. Install it, or correct `voice.say_command`."
            ) from error
        if ended.code:
            reason = last_line(ended.stderr) or f"exit code {ended.code}"
            raise Fixable(f"`{program}` failed ({reason}). Check `voice.say_command`.")
        if not any(_OUT in argument for argument in self._say_command):
            await asyncio.to_thread(out.write_bytes, ended.stdout)
        # Some programs choose the format by the name, so the argument may add an ending: `{out}.aiff`.
        for path in sorted(folder.glob(f"{out.name}*")):
            if path.stat().st_size:
                return path
        raise Fixable(
            f"`{program}` made no audio. `voice.say_command` must read the text on stdin, and write audio to "
            f"stdout or to the file that `{_OUT}` stands for."
        )
