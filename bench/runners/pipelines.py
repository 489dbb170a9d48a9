"""frit's side of the Whisper and embedding rows: `pipelines.py DEVICE NAME FILE` writes one result to FILE."""

import sys
from typing import Any

import frit
from timing import serve_calls
from workloads import pipelines


def main(device: str, name: str, path: str) -> None:
    folder = pipelines.folder_beside(path, name)
    if name in pipelines.WHISPERS:
        transcriber, samples = frit.models.Transcriber(folder, device), pipelines.minute_of_sound()

        def call() -> Any:
            return transcriber.transcribe(frit.asarray(samples), max_new_tokens=pipelines.TOKENS_PER_WINDOW)

        segments = call().segments
        starts = [round(segment.start * pipelines.SAMPLE_RATE) for segment in segments]
        results = {"starts": frit.asarray(starts), "result": frit.asarray([segment.tokens for segment in segments])}
    else:
        embedder, texts = frit.models.Embedder(folder, device), pipelines.sentences()

        def call() -> Any:
            return embedder.embed(texts)

        results = {"result": call()}
    frit.save(results, path)
    serve_calls(call)


if __name__ == "__main__":
    main(*sys.argv[1:])
