"""Real voice notes from espeak-ng, and a real Whisper model to hear them."""

import fcntl
import io
import json
import shutil
import subprocess
import tempfile
import wave
from functools import cache
from pathlib import Path

import pytest

MODELS = Path(__file__).resolve().parent.parent / ".venv" / "models"


def silence(seconds, rate=16_000):
    """As a WAV file."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(2 * rate * seconds))
    return buffer.getvalue()


@cache
def voice_note(text, voice="en"):
    """Ogg/Opus, as a phone sends it. Without text, three seconds of silence."""
    import av

    argv = ["espeak-ng", "--stdout", "-v", voice, "-s", "150"]
    wav = subprocess.check_output(argv, input=text.encode()) if text else silence(3)
    note = io.BytesIO()
    with av.open(io.BytesIO(wav)) as source, av.open(note, "w", format="ogg") as target:
        stream = target.add_stream("libopus", rate=48_000, layout="mono")
        for frame in (*source.decode(audio=0), None):
            target.mux(stream.encode(frame))
    return note.getvalue()


@pytest.fixture(scope="session")
def whisper():
    """The folder of Whisper tiny."""
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")
    try:
        return whisper_model()
    except OSError as error:
        pytest.skip(f"Whisper tiny cannot be downloaded: {error}")


def whisper_model(size="tiny"):
    """Made once for the checkout. The first worker to ask makes it, and the others wait."""
    folder = MODELS / f"whisper-{size}"
    MODELS.mkdir(parents=True, exist_ok=True)
    with (MODELS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=MODELS) as scratch:
                _obtain(size, Path(scratch)).rename(folder)
    return folder


def _obtain(size, scratch):
    from huggingface_hub import snapshot_download

    ready, original = scratch / "ready", scratch / "original"
    places = {"cache_dir": scratch / "cache"}
    try:
        snapshot_download(f"Systran/faster-whisper-{size}", local_dir=ready, **places)
    except OSError as error:
        print(f"The converted model is not to be had, so converting the original: {error}")
        files = ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
        snapshot_download(f"openai/whisper-{size}", local_dir=original, allow_patterns=files, **places)
        _convert(original, ready)
    return ready


def _tensors(path):
    """A safetensors file is the length of a JSON header, the header, and the bytes that it indexes."""
    import numpy as np

    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        first, last = entry["data_offsets"]
        values = np.frombuffer(
            data[start + first : start + last], {"F32": "<f4", "F16": "<f2"}[entry["dtype"]]
        )
        tensors[name.removeprefix("model.")] = values.reshape(entry["shape"]).astype(np.float32)
    return tensors


def _convert(source, target):
    """To CTranslate2's format, without the torch that its own converter needs."""
    import numpy as np
    from ctranslate2.specs import WhisperSpec
    from tokenizers import Tokenizer

    tensors = _tensors(source / "model.safetensors")
    config = json.loads((source / "config.json").read_bytes())
    generation = json.loads((source / "generation_config.json").read_bytes())

    def linear(part, *names):
        """Several are fused into one. A key's projection has no bias."""
        weights = [tensors[f"{name}.weight"] for name in names]
        zeros = np.zeros(len(weights[0]), np.float32)
        part.weight = np.concatenate(weights)
        part.bias = np.concatenate([tensors.get(f"{name}.bias", zeros) for name in names])

    def norm(part, name):
        part.gamma, part.beta = tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def attention(part, name, *groups):
        norm(part.layer_norm, f"{name}_layer_norm")
        for fused, group in zip(part.linear, (*groups, ["out"]), strict=True):
            linear(fused, *(f"{name}.{projection}_proj" for projection in group))

    sides = ("encoder", "decoder")
    spec = WhisperSpec(
        *(config[f"{side}_{size}"] for side in sides for size in ("layers", "attention_heads"))
    )
    for side in sides:
        stack = getattr(spec, side)
        stack.position_encodings.encodings = tensors[f"{side}.embed_positions.weight"]
        norm(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{side}.layers.{number}"
            attention(layer.self_attention, f"{name}.self_attn", "qkv")
            if side == "decoder":
                attention(layer.attention, f"{name}.encoder_attn", "q", "kv")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = tensors["decoder.embed_tokens.weight"]

    ids = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
    timestamps = [f"<|{step * 0.02:.2f}|>" for step in range(config["vocab_size"] - len(ids))]
    spec.register_vocabulary(sorted(ids, key=ids.get) + timestamps)
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir(exist_ok=True)
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
