"""The child process: `python -m neural_bridge.speech.worker IDLE_SECONDS`.

A request is a line of JSON on stdin. Each line on stdout is `[kind, text]`: first "taken", then any number
of "progress", then one of "done", "fixable" and "retryable".
"""

import json
import os
import sys
import threading
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from neural_bridge.errors import Fixable, Retryable


class Worker:
    def __init__(self) -> None:
        self._requests: SimpleQueue[bytes] = SimpleQueue()
        # The replies get stdout to themselves, whatever a library prints.
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def serve(self, idle: float) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        line = self._requests.get()
        while True:
            self._reply("taken")
            try:
                self._reply("done", self._perform(json.loads(line)))
            except Fixable as error:
                self._reply("fixable", str(error))
            except Retryable as error:
                self._reply("retryable", str(error))
            try:
                line = self._requests.get(timeout=min(max(idle, 0), threading.TIMEOUT_MAX))
            except Empty:
                # Unloading the libraries in good order takes time, and the next note may be waiting.
                os._exit(0)

    def _listen(self) -> None:
        # Not sys.stdin, whose lock the interpreter needs if a bug ends the main thread.
        for line in os.fdopen(os.dup(0), "rb"):
            self._requests.put(line)
        # The pipe ends when the parent does, however it dies. Nobody is left to want the work in hand.
        os._exit(0)

    def _reply(self, kind: str, text: str = "") -> None:
        self._replies.write(f"{json.dumps([kind, text])}\n".encode())
        self._replies.flush()

    def _perform(self, request: dict[str, Any]) -> str:
        # Imported as needed: neither speaking nor refusing a file waits for Whisper.
        from neural_bridge.speech import audio

        path = Path(request["path"])
        if request["task"] == "encode":
            audio.encode(path, Path(request["target"]))
            return ""
        samples = audio.decode(path)

        from neural_bridge.speech import whisper

        return whisper.transcribe(
            samples, request["model"], request["language"], lambda line: self._reply("progress", line)
        )


if __name__ == "__main__":
    Worker().serve(float(sys.argv[1]))
