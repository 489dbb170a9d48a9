"""The peers of the Whisper and embedding rows: transformers, sentence-transformers, and on the CPU ONNX Runtime."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from peers import onnx_peer
from timing import serve_calls
from workloads import pipelines

type Peer = tuple[Callable[[], Any], dict[str, str]]


def by_transformers(folder: Path, saved: dict[str, Any], device: str) -> Peer:
    """It gets frit's windows as one batch."""
    import transformers

    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder).to(device)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    windows = np.split(pipelines.minute_of_sound(), saved["starts"][1:].tolist())

    def features() -> Any:
        made = extractor(windows, sampling_rate=pipelines.SAMPLE_RATE, return_tensors="pt", device=device)
        return made.input_features.to(device)

    def call() -> Any:
        return model.generate(features(), task="transcribe", max_new_tokens=pipelines.TOKENS_PER_WINDOW).tolist()

    # Seeded weights make near ties, so each of frit's tokens only has to be about the likeliest after those before it.
    tokens, inputs = saved["result"].to(device), features()
    prompt = tokens.new_tensor([50258, model.detect_language(inputs[:1]).item(), 50359, 50363]).expand(len(tokens), -1)
    logits = model(inputs, decoder_input_ids=torch.cat([prompt, tokens], 1)).logits[:, 3:-1, :50257].float()
    shortfall = float((logits.amax(-1) - logits.gather(-1, tokens[..., None])[..., 0]).max() / logits.std())
    if np.shape(call()) != tokens.shape or not shortfall < 1e-3:
        sys.exit(f"frit's tokens differ from transformers': one falls short by {shortfall:.2g} deviations")
    return call, {"library": "transformers", "version": transformers.__version__}


def by_sentence_transformers(folder: Path, texts: list[str]) -> Peer:
    import sentence_transformers

    model = sentence_transformers.SentenceTransformer(str(folder), device="cuda")
    facts = {"library": "sentence-transformers", "version": sentence_transformers.__version__}
    return lambda: model.encode(texts, batch_size=256), facts  # Its default of 32 leaves a GPU idle.


def by_onnxruntime(folder: Path, texts: list[str]) -> Peer:
    import tokenizers

    onnx_peer.export("minilm", str(folder / "model"), {0: "batch", 1: "length"})
    session, facts = onnx_peer.open_session(str(folder / "model"))
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def call() -> Any:
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order = np.argsort([-len(row) for row in rows])
        embeddings = np.empty((len(rows), 384), np.float32)
        for batch in np.split(order, range(32, len(order), 32)):
            ids = np.array([rows[i] + [0] * (len(rows[batch[0]]) - len(rows[i])) for i in batch])
            inputs = dict(zip(onnx_peer.TOKEN_INPUTS, (ids, np.minimum(ids, 1), ids * 0), strict=True))
            embeddings[batch] = session.run(None, inputs)[0].sum(1, where=ids[..., None] > 0)
        return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)

    return call, facts


def serve(name: str, path: str, device: str) -> None:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    saved, folder = load_file(path), pipelines.folder_beside(path, name)
    if name in pipelines.WHISPERS:
        with torch.inference_mode():
            call, facts = by_transformers(folder, saved, device)
            return serve_calls(call, json.dumps(facts))
    texts = pipelines.sentences()
    call, facts = by_onnxruntime(folder, texts) if device == "cpu" else by_sentence_transformers(folder, texts)
    error = float((saved["result"] - torch.as_tensor(call())).norm(dim=1).max())
    if not error < 1e-4:
        sys.exit(f"{name}: an embedding of frit's differs from {facts['library']}'s by {error:.2g}")
    return serve_calls(call, json.dumps(facts))
