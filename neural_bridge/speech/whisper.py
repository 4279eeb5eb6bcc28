"""Turns samples into words with faster-whisper. Only the worker imports this."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
from faster_whisper import WhisperModel  # type: ignore[import-untyped]

from neural_bridge.errors import Fixable
from neural_bridge.speech import models
from neural_bridge.speech.audio import WHISPER_RATE

_WINDOW_SECONDS = 30
_loaded: dict[str, WhisperModel] = {}


def transcribe(samples: bytes, name: str, language: str | None, progress: Callable[[str], None]) -> str:
    if name not in _loaded:
        _loaded[name] = _load(models.find(name, progress))
    model = _loaded[name]
    if language and language not in model.supported_languages:
        raise Fixable(
            f"The speech model does not know the language code `{language}`. "
            "Leave `voice.language` unset to have it detected, or use one of: "
            f"{', '.join(sorted(model.supported_languages))}."
        )
    audio = np.frombuffer(samples, np.int16).astype(np.float32) / 32768
    # Detecting the language beforehand runs the encoder twice, and the encoder is most of the cost.
    # `multilingual` detects it from each window's own pass instead, overriding the language given. A longer
    # note is detected beforehand, since its last window may be too short to tell by.
    in_passing = not language and len(audio) <= _WINDOW_SECONDS * WHISPER_RATE
    segments, _ = model.transcribe(
        audio,
        language="en" if in_passing else language or None,
        multilingual=in_passing,
        # A quarter faster than the default of five, and the owner is waiting.
        beam_size=1,
        # Without it, Whisper hears words in silence.
        vad_filter=True,
        # Or one misheard window can repeat itself to the end of the note.
        condition_on_previous_text=False,
    )
    return "".join(segment.text for segment in segments).strip()


def _load(folder: Path) -> WhisperModel:
    # More threads than cores is far slower, and past four the gain is small.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count()
    try:
        return WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=min(cores or 1, 4))
    # The tokenizer's library raises plain `Exception`.
    except Exception as error:
        raise Fixable(
            f"Cannot load the speech model in {folder}: {error}. "
            "Replace its files, or set another `voice.model`."
        ) from error
