"""Seeded models of the published sizes, and their inputs, for the rows that go from sound or text to a result."""

import json
from pathlib import Path
from typing import Any

import numpy as np

WHISPERS = {"whisper-base": (512, 6), "whisper-small": (768, 12)}  # The width, and the layers of each half.
NAMES = [*WHISPERS, "embed-sentences"]
SAMPLE_RATE = 16000
TOKENS_PER_WINDOW = 64  # A minute of speech has about 190 tokens.
SENTENCES = 10_000


def folder_beside(shared_file: str, name: str) -> Path:
    return Path(f"{shared_file}.{name}")


def minute_of_sound() -> Any:
    """Its two pauses make three windows, as a minute of speech has."""
    samples = np.random.default_rng(0).normal(0, 0.1, 60 * SAMPLE_RATE).astype(np.float32)
    for second in (26, 52):
        samples[second * SAMPLE_RATE : (second + 1) * SAMPLE_RATE] = 0
    return samples


def words(count: int) -> list[str]:
    random, found = np.random.default_rng(0), dict[str, None]()
    while len(found) < count:
        found["".join(map(chr, random.integers(ord("a"), ord("z") + 1, random.integers(2, 10))))] = None
    return sorted(found, key=len)


def sentences() -> list[str]:
    """Of 3 to 100 words, and 14 in the median. Frequent words are short, and a tenth have an ending of their own."""
    random, known = np.random.default_rng(1), np.array(words(30_000))
    lengths = random.lognormal(np.log(14), 0.6, SENTENCES).clip(3, 100).astype(int)
    ranks = (len(known) ** random.random(lengths.sum())).astype(int)
    drawn = np.char.add(known[ranks], np.where(random.random(len(ranks)) < 0.1, "s", ""))
    return [" ".join(sentence).capitalize() + "." for sentence in np.split(drawn, lengths.cumsum()[:-1])]


def save_whisper(folder: Path, width: int, layers: int) -> None:
    import tokenizers
    import transformers

    ends = {"bos_token_id": 50257, "eos_token_id": 50257, "pad_token_id": 50257, "decoder_start_token_id": 50258}
    half = {"layers": layers, "attention_heads": width // 64, "ffn_dim": 4 * width}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in half.items()}
    model = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig(d_model=width, **sizes, **ends))
    codes = [f"<|{code}|>" for code in transformers.models.whisper.tokenization_whisper.LANGUAGES][:99]
    model.generation_config = transformers.GenerationConfig(
        **ends,
        is_multilingual=True,
        lang_to_id={code: 50259 + i for i, code in enumerate(codes)},
        task_to_id={"translate": 50358, "transcribe": 50359},
        no_timestamps_token_id=50363,
        suppress_tokens=list(range(50257, 51865)),  # It never ends, so each window has as many tokens.
    )
    model.half().float().save_pretrained(folder)  # The published weights too are float16 values in float32.
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({word: i for i, word in enumerate(words(50257))}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = tokenizers.pre_tokenizers.ByteLevel(), tokenizers.decoders.ByteLevel()
    tasks = ["translate", "transcribe", "startoflm", "startofprev", "nocaptions", "notimestamps"]
    tokenizer.add_special_tokens(["<|endoftext|>", "<|startoftranscript|>", *codes, *(f"<|{x}|>" for x in tasks)])
    tokenizer.save(str(folder / "tokenizer.json"))


def save_minilm(folder: Path) -> None:
    import transformers

    from peers.onnx_peer import seeded

    seeded("minilm").bert.save_pretrained(folder)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "##s", *words(30_000)]
    transformers.BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}).save_pretrained(folder)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(paths.items())
    ]
    files = {
        "modules.json": modules,
        "sentence_bert_config.json": {"max_seq_length": 256},
        "1_Pooling/config.json": {"word_embedding_dimension": 384, "pooling_mode_mean_tokens": True},
    }
    for name, contents in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(contents))


def prepare(name: str, shared_file: str) -> None:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    folder = folder_beside(shared_file, name)
    save_whisper(folder, *WHISPERS[name]) if name in WHISPERS else save_minilm(folder)
