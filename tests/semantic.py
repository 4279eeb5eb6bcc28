"""The `semantic` extra and its model, kept where only the tests that ask for them find them."""

import fcntl
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from tests.speech import MODELS
from tests.world import ROOT


def semantic_environment():
    """The variables under which the product has both. The first worker to ask fetches them."""
    folder = MODELS / "semantic"
    MODELS.mkdir(parents=True, exist_ok=True)
    with (MODELS / "semantic.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=MODELS) as scratch:
                try:
                    _obtain(Path(scratch, "ready"))
                except (OSError, subprocess.CalledProcessError) as error:
                    pytest.skip(f"The semantic extra cannot be downloaded: {error}")
                Path(scratch, "ready").rename(folder)
    return {"PYTHONPATH": f"{ROOT}:{folder}/site", "HF_HUB_CACHE": f"{folder}/hub", "HF_HUB_OFFLINE": "1"}


def _obtain(folder):
    from huggingface_hub import hf_hub_download

    # `voice` has brought the rest. In the environment itself, this one would switch the model on everywhere.
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    (wanted,) = [each for each in extras["semantic"] if each.startswith("numkong")]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", folder / "site", wanted], check=True
    )
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name, cache_dir=folder / "hub")
