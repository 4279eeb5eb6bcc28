"""Reads audio of any format and writes Ogg/Opus, through PyAV. Only the worker imports this."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
from av.container import InputContainer

from neural_bridge.errors import Fixable

WHISPER_RATE = 16_000
_OPUS_RATE = 48_000
_OPUS_BITS_PER_SECOND = 32_000
_MAX_MINUTES = 30
_TOO_LONG = f"The audio is longer than {_MAX_MINUTES} minutes, which is the limit. Split it into parts."
_NOT_AUDIO = "That is not audio that I can read. Ogg/Opus, MP3, M4A and WAV all work."
# A playlist passes for audio, and FFmpeg would open the files and addresses that it lists.
_THIS_FILE_ONLY = {"protocol_whitelist": "none"}


def decode(path: Path) -> bytes:
    """Mono 16-bit samples at Whisper's rate."""
    return b"".join(bytes(frame.planes[0])[: frame.samples * 2] for frame in _frames(path, WHISPER_RATE))


def encode(path: Path, target: Path) -> None:
    with av.open(str(target), "w", format="ogg") as container:
        stream = container.add_stream("libopus", rate=_OPUS_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = _OPUS_BITS_PER_SECOND
        for frame in _frames(path, _OPUS_RATE):
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _frames(path: Path, rate: int) -> Iterator[av.AudioFrame]:
    samples = 0
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=_THIS_FILE_ONLY, metadata_errors="ignore") as container,
        ):
            if (container.duration or 0) > _MAX_MINUTES * 60 * av.time_base:
                raise Fixable(_TOO_LONG)
            for frame in _resampled(container, rate):
                # The stated duration may be absent or false.
                samples += frame.samples
                if samples > _MAX_MINUTES * 60 * rate:
                    raise Fixable(_TOO_LONG)
                yield frame
    except FileNotFoundError as error:
        raise Fixable("The audio file is gone. Send it again.") from error
    except (av.FFmpegError, OSError, ValueError) as error:
        raise Fixable(_NOT_AUDIO) from error
    if not samples:
        raise Fixable(_NOT_AUDIO)


def _resampled(container: InputContainer, rate: int) -> Iterator[av.AudioFrame]:
    if not container.streams.audio:
        return
    resampler, shape = av.AudioResampler("s16", "mono", rate), None
    for packet in container.demux(container.streams.audio[0]):
        # One damaged packet costs a few milliseconds, and not the note.
        with suppress(av.InvalidDataError):
            for frame in packet.decode():
                # Recordings that were joined may differ, and a resampler serves one shape only.
                if shape != (shape := (frame.format.name, frame.layout.name, frame.rate)):
                    yield from resampler.resample(None)
                    resampler = av.AudioResampler("s16", "mono", rate)
                frame.pts = None
                yield from resampler.resample(frame)
    yield from resampler.resample(None)
