"""Times frit's tokenizers beside tokenizers and transformers, on a batch of the manual's lines."""

import itertools
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

from transformers import AutoTokenizer

import frit

MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": "WordPiece",
    "FacebookAI/roberta-base": "BPE",
    "FacebookAI/xlm-roberta-base": "Unigram",
}


def milliseconds(work: Callable[[], object]) -> float:
    return 1e3 * statistics.median(timeit.repeat(work, number=1, repeat=5))


def row(name: str, texts: list[str]) -> str:
    theirs = AutoTokenizer.from_pretrained(name)  # It fills the folder.
    ours = frit.llm.Tokenizer(frit.hub.download(name, "tokenizer.json").parent)

    def by_frit() -> frit.Tensor:
        return ours(texts, truncation=True, max_length=128)["input_ids"]

    def by_transformers() -> object:
        return theirs(texts, padding=True, truncation=True, max_length=128, return_tensors="np").input_ids

    if not (by_frit().numpy() == by_transformers()).all():
        raise SystemExit(f"the ids of {name} differ")
    # The call above has set the truncation and padding of the tokenizer beneath.
    sides = [by_frit, lambda: theirs.backend_tokenizer.encode_batch_fast(texts), by_transformers]
    return (
        f"| {MODELS[name]}, `{name.split('/')[1]}` | "
        + " | ".join(f"{milliseconds(side):.0f}" for side in sides)
        + " |"
    )


def main() -> None:
    pages = sorted((Path(__file__).parents[1] / "docs").glob("*/*.md"))
    lines = [line for page in pages for line in page.read_text(encoding="utf-8").splitlines() if len(line) > 20]
    texts = list(itertools.islice(itertools.cycle(lines), 10_000))
    print("| Tokenizer | frit | `tokenizers` | transformers |\n|---|--:|--:|--:|")
    for name in MODELS:
        print(row(name, texts), flush=True)


if __name__ == "__main__":
    main()
