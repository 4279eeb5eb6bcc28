"""The `semantic` extra: MiniLM's vectors of the lines, and the search among them."""

import threading
from array import array
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count, islice
from typing import Any

import numkong  # type: ignore[import-not-found, unused-ignore]
import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from numpy.typing import NDArray
from tokenizers import Tokenizer

from neural_bridge.errors import Retryable
from neural_bridge.home import Home
from neural_bridge.memory.recall.indexing import writing
from neural_bridge.memory.recall.lines import unpacked
from neural_bridge.memory.recall.sources import index_path
from neural_bridge.store.recall import Index

MODEL = "Xenova/all-MiniLM-L6-v2"
_WIDTH = 384
_TOKENS = 128
# No part of a unit vector of this model is much over a quarter.
_SCALE = 400
_SIFTED_LINES = 80
_NEAREST_PASSAGES = 28
_EMBEDDED_AT_ONCE = 8
_BATCHES_BETWEEN_SWEEPS = 100
_LOADED_AT_ONCE = 1_000


def _fetch(name: str) -> str:
    with suppress(OSError):
        return hf_hub_download(MODEL, name, local_files_only=True)
    # Offline, this fails at once, where the download would retry for 23 seconds.
    get_hf_file_metadata(hf_hub_url(MODEL, name))
    return hf_hub_download(MODEL, name)


class Model:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._tokenizer = Tokenizer.from_file(_fetch("tokenizer.json"))
            self._session = onnxruntime.InferenceSession(_fetch("onnx/model_quantized.onnx"), options)
        # The hub's client, the tokenizer and the runtime raise errors that share no base.
        except Exception as error:
            raise Retryable(
                f"Could not load the model {MODEL} ({type(error).__name__}), so recall goes by words alone. "
                "Check the connection and the disk, or set `memory.semantic` to false."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_TOKENS)

    def embed(self, text: str) -> NDArray[np.int8]:
        """One text at a time: in a batch, the quantized model gives each a vector that the others colour."""
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: Any = self._session.run(None, inputs)[0][0].mean(axis=0)
        vector: NDArray[np.int8] = (
            np.rint(_SCALE * mean / np.linalg.norm(mean)).clip(-127, 127).astype(np.int8)
        )
        return vector


class Meanings:
    """One thread may call `advance` while another searches. Only the vectors' signs are in memory."""

    def __init__(self, home: Home, model: Model) -> None:
        self._home, self._model = home, model
        self._writer, self._reader = Index(index_path(home)), Index(index_path(home))
        self._lock = threading.Lock()
        self._signs, self._passages = bytearray(), array("q")
        self._batches = count(1)
        self._last = self._generation = 0
        self._sifter = ThreadPoolExecutor(1, "recall-model")
        self._begun: Future[tuple[NDArray[np.int8], list[int], list[int]]]
        self._hidden = 0

    def unembedded(self) -> int:
        """How many passages have no vectors yet."""
        with self._writer.transaction():
            return self._writer.count_unembedded(self._last)

    def advance(self, *, embed: bool = True) -> int | None:
        """Take in the next few passages, and say how many had to be embedded. None when none is left."""
        with self._writer.transaction():
            if self._generation != self._writer.generation:
                with self._lock:
                    self._signs, self._passages = bytearray(), array("q")
                self._last, self._generation = 0, self._writer.generation
            batch = self._writer.vectors_after(self._last, _LOADED_AT_ONCE)
            missing = [number for number, vectors in batch.items() if embed and not vectors]
            passages = self._writer.passages(missing[:_EMBEDDED_AT_ONCE])
        if not batch:
            return None
        for passage in passages:
            batch[passage.id] = b"".join(self._model.embed(line.text).tobytes() for line in unpacked(passage))
        if passages:
            with writing(self._home), self._writer.transaction(write=True):
                for passage in passages:
                    self._writer.put_vectors(passage, batch[passage.id])
                if next(self._batches) % _BATCHES_BETWEEN_SWEEPS == 0:
                    self._writer.drop_unused_vectors()
        with self._lock:
            for number, vectors in batch.items():
                if embed and not vectors:
                    break
                self._signs += np.packbits(np.frombuffer(vectors, np.int8) > 0).tobytes()
                self._passages.extend([number] * (len(vectors) // _WIDTH))
                self._last = number
        return len(passages)

    def begin(self, message: str, hidden: int) -> bool:
        def sift() -> tuple[NDArray[np.int8], list[int], list[int]]:
            asked = self._model.embed(message)
            with self._lock:
                return asked, *self._sift(asked, hidden)

        self._begun, self._hidden = self._sifter.submit(sift), hidden
        return True

    def likeness(self, ids: Collection[int]) -> dict[int, list[float]]:
        (asked, rows, sifted), hidden = self._begun.result(), self._hidden
        with self._reader.transaction():
            stored = self._reader.vectors({*ids, *sifted})
        with self._lock:
            for row, number in zip(rows, sifted, strict=True):
                if number not in stored and row < len(self._passages) and self._passages[row] == number:
                    self._passages[row] = 0  # Removed since, so it need not crowd out others again.
        direction = asked.astype(np.float32) / _SCALE**2
        cosines = iter(
            (np.frombuffer(b"".join(stored.values()), np.int8).reshape(-1, _WIDTH) @ direction).tolist()
        )
        alike = {number: list(islice(cosines, len(vectors) // _WIDTH)) for number, vectors in stored.items()}
        nearest = sorted(alike.keys() & sifted, key=lambda number: -max(alike[number]))[:_NEAREST_PASSAGES]
        return {
            number: alike[number] for number in (*ids, *nearest) if number in alike and not number & hidden
        }

    def _sift(self, asked: NDArray[np.int8], hidden: int) -> tuple[list[int], list[int]]:
        """The rows, and their passages, whose signs differ least from the message's."""
        if not self._passages:
            return [], []
        passages = np.frombuffer(self._passages, np.int64)
        signs = np.frombuffer(self._signs, np.uint8).reshape(len(passages), -1)
        apart = np.asarray(
            numkong.cdist(np.packbits(asked > 0)[None], signs, metric="hamming", dtype="uint1")
        )[0]
        allowed = np.flatnonzero((passages > 0) & (passages & hidden == 0))
        if len(allowed) > _SIFTED_LINES:
            allowed = allowed[np.argpartition(apart[allowed], _SIFTED_LINES)[:_SIFTED_LINES]]
        return allowed.tolist(), passages[allowed].tolist()
