"""Tokenizers, against tokenizers and transformers."""

import functools
import json
import random
import re
import sys
import unicodedata

import pytest
import tokenizers

import frit
from frit.llm import DecodeStream, Tokenizer
from subword_tokenizers import BYTES, SUBWORD_FAMILIES
from support import sampled
from tiny_models import CORPUS, SPECIAL, make_tokenizer, save_tiny_llama, save_tokenizer

FAMILIES = ["gpt2", "smollm2", "qwen2", "llama3", "unusual"]
PUBLISHED = [
    "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2",
    "google-t5/t5-small", "google/flan-t5-small", "FacebookAI/xlm-roberta-base", "FacebookAI/roberta-base",
    "google-bert/bert-base-multilingual-cased", "sentence-transformers/all-mpnet-base-v2", "openai/whisper-tiny",
]  # fmt: skip
SPACES = "\t\n\v\f\r\x1c\x1f \x85\xa0\u1680\u180e\u2000\u200a\u200b\u2028\u2029\u202f\u205f\u3000\ufeff"
PIECES = [
    *SPACES, *SPECIAL, *"\0\x04\x7f;!<|>'0123\u0663\u00b2\u2167\u017f\u212a\U0010ffff", *" ".join(CORPUS[:4]).split(),
    "  ", "\r\n", "'s", "'LL", "'Re", "e\u0301", "e\u0301!", "\u00e9!", "\u0323\u0307", "\u0307\u0323", "\u212b",
    "\u1112\u1161\u11ab", "<tool_call>", "<l>", "<r>", "x", "x y", "aaaaa", "1234567",
    "\u2581", "_", "##", "[SEP]", "</s>", "<mask>", "<unk>", "<0x41>", "\u0130", "\ufb01", "\uff76\uff9e",
    "\ufffd", "\u200d",
]  # fmt: skip


@functools.cache
def samples():
    """Awkward neighbours at random, and every character that has a meaning, beside letters, digits and spaces."""
    generator = random.Random(0)
    texts = ["", *CORPUS[:4], *("".join(generator.choices(PIECES, k=generator.randint(1, 12))) for _ in range(1500))]
    characters = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) not in ("Cn", "Cs", "Co")]
    characters = [c for c in characters if unicodedata.category(c) != "Lo" or generator.random() < 0.1]
    for start in range(0, len(characters), 200):
        texts.append("".join(f"e{c}'s {c}1 {c}\u0323" for c in characters[start : start + 200]))
    return texts


def assert_same(ours, theirs):
    texts = samples()
    theirs.no_padding()
    theirs.no_truncation()
    for text, encoding in zip(texts, theirs.encode_batch_fast(texts), strict=True):
        ids = encoding.ids
        assert ours.encode(text) == ids, ascii(text)
        assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=False), ascii(text)
    theirs.encode_special_tokens = True
    special = {id for id, token in theirs.get_added_tokens_decoder().items() if token.special}
    for text in texts[:500]:
        expected = theirs.encode(text, add_special_tokens=False).ids
        # Their Unigram model still finds special tokens in its vocabulary.
        if not isinstance(theirs.model, tokenizers.models.Unigram) or not any(
            theirs.id_to_token(id) in text for id in special
        ):
            assert ours.encode(text, add_special_tokens=False, split_special_tokens=True) == expected, ascii(text)
    generator = random.Random(1)
    assert ours.vocab_size == theirs.get_vocab_size()
    # Where fallback bytes are malformed, they also replace the sound ones beside them.
    high_bytes = set(map(theirs.token_to_id, BYTES[128:]))
    for _ in range(1000):
        ids = [generator.randrange(generator.choice([300, ours.vocab_size + 5])) for _ in range(6)]
        ids = [id for id in ids if id not in high_bytes]
        assert ours.decode(ids, skip_special_tokens=True) == theirs.decode(ids), ids


@pytest.mark.parametrize("name", ["NFC", "NFKC", "NFKD", "StripAccents", "Lowercase", "BertNormalizer"])
def test_characters_newer_than_pythons_tables_are_normalized_alike(tmp_path, name):
    theirs = make_tokenizer("gpt2")
    theirs.normalizer = getattr(tokenizers.normalizers, name)()
    theirs.save(str(tmp_path / "tokenizer.json"))
    text = "".join(
        f"a\u0345{chr(code)}\u0334{chr(code)}\u0307"
        for code in (*range(0x600, 0x3400), *range(0xA000, 0xAC00), *range(0x10000, 0x20000))
    )
    text += "\U00011935\U00011930 \U0001611e\U0001611e \U00016d63\U00016d67 \U00011382\U000113c9"
    assert Tokenizer(tmp_path).decode(Tokenizer(tmp_path).encode(text)) == theirs.normalizer.normalize_str(text)


@pytest.mark.parametrize("family", FAMILIES)
def test_ids_equal_those_of_tokenizers(tmp_path, family):
    theirs = save_tokenizer(tmp_path, family)
    assert_same(Tokenizer(tmp_path), theirs)


@pytest.mark.parametrize("family", SUBWORD_FAMILIES)
def test_subword_ids_equal_those_of_tokenizers(tmp_path, family):
    path = tmp_path / "tokenizer.json"
    SUBWORD_FAMILIES[family]().save(str(path))
    assert_same(Tokenizer(path), tokenizers.Tokenizer.from_file(str(path)))


@pytest.mark.parametrize("name", sampled(PUBLISHED, range(4)))
def test_published_ids_equal_those_of_tokenizers(name):
    path = frit.hub.download(name, "tokenizer.json")
    assert_same(Tokenizer(path), tokenizers.Tokenizer.from_file(str(path)))


@pytest.mark.parametrize("family", ["smollm2", "qwen2"])
def test_huge_words_and_runs(tmp_path, family):
    """Anything quadratic would take hours."""
    theirs = save_tokenizer(tmp_path, family)
    ours = Tokenizer(tmp_path)
    for unit in ["a", " ", "\n ", "7", "!", "你", "<|im_", "\u0301\u0323"]:
        assert ours.encode(f"q{unit * 3000}x") == theirs.encode(f"q{unit * 3000}x").ids
        text = f"q{unit * 500_000}x"
        assert len(ours.decode(ours.encode(text))) == len(text)


@pytest.mark.parametrize("family", ["llama2", "unigram_with_bytes", "odd_word_pieces"])
def test_huge_words_in_subword_models(tmp_path, family):
    theirs = SUBWORD_FAMILIES[family]()
    theirs.save(str(tmp_path / "tokenizer.json"))
    for unit in ["a", " ", "你", "\u0301\u0323"]:
        text = f"q{unit * 100_000}x"
        assert Tokenizer(tmp_path).encode(text) == theirs.encode(text).ids


def test_a_continuation_keeps_its_first_space(tmp_path):
    save_tiny_llama(tmp_path)
    for name in ("tokenizer_config.json", "tokenizer.json"):
        (tmp_path / name).unlink()
    SUBWORD_FAMILIES["mistral"]().save(str(tmp_path / "tokenizer.json"))
    model = frit.llm.load(tmp_path)
    tokenizer, starts_with_space = model.tokenizer, 0
    prompt = tokenizer.encode("The quick")
    for seed in range(60):
        updates = []
        model.generate(prompt, max_new_tokens=3, temperature=5, seed=seed, on_update=updates.append)
        new, text = [update.token for update in updates], "".join(update.text for update in updates)
        assert "The quick" + text == tokenizer.decode(prompt + new, skip_special_tokens=True)
        starts_with_space += text.startswith(" ")
    assert starts_with_space


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("settings", [{}, {"do_lower_case": False}, {"strip_accents": False, "sep_token": "</s>"}])
def test_a_folder_with_only_vocab_txt(tmp_path, settings, newline):
    from transformers import AutoTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "</s>", "\u2028", *sorted(set("".join(CORPUS).split()))]
    tokens += [start + letter for start in ("", "##") for letter in "abcdefghiklmnopqrstuvwyzü"]
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    lines = "\n".join(dict.fromkeys(tokens))
    (tmp_path / "vocab.txt").write_text(lines)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text(
        lines if newline == "\n" else f"\ufeff{lines}\n".replace("\n", " \n"), newline=newline
    )
    ours = Tokenizer(tmp_path)
    assert [ours.encode(text) for text in samples()[:300]] == theirs(samples()[:300]).input_ids
    (tmp_path / "vocab.txt").write_text(lines, encoding="utf-16")
    with pytest.raises(frit.FileError, match=r"vocab\.txt.*not valid UTF-8"):
        Tokenizer(tmp_path)


def test_a_character_split_across_tokens(tmp_path):
    theirs = save_tokenizer(tmp_path)
    first, second, third = map(theirs.token_to_id, "âĤ¬")  # E2 82 AC
    stream = DecodeStream(Tokenizer(tmp_path))
    assert [stream.step(id) for id in (first, second, third, first, first)] == ["", "", "€", "", "\ufffd"]
    assert [stream.finish(), stream.finish()] == ["\ufffd", ""]


def test_bad_arguments(tmp_path):
    save_tokenizer(tmp_path)
    tokenizer = Tokenizer(tmp_path)
    with pytest.raises(frit.ValueError, match="not valid UTF-8, at byte 2"):
        tokenizer.encode("ab\ud800")
    with pytest.raises(frit.ValueError, match="-100 is not a token"):
        tokenizer.decode([5, -100])
    with pytest.raises(TypeError, match="flat sequence"):
        tokenizer.decode([[5]])
    with pytest.raises(frit.ValueError, match="'role' and 'content'"):
        tokenizer.apply_chat_template([{"role": "user"}])
    assert tokenizer.decode(frit.asarray(tokenizer.encode("hello"))) == "hello"


def edited(tmp_path, edit):
    contents = json.loads(make_tokenizer("qwen2").to_str())
    edit(contents)
    (tmp_path / "tokenizer.json").write_text("\ufeff" + json.dumps(contents, indent=1), newline="\r\n")
    return tmp_path


def test_merges_as_strings_in_a_file_saved_on_windows(tmp_path):
    folder = edited(tmp_path, lambda file: file["model"].update(merges=list(map(" ".join, file["model"]["merges"]))))
    assert Tokenizer(folder).encode(CORPUS[0]) == make_tokenizer("qwen2").encode(CORPUS[0]).ids


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda file: file["model"].update(type="WordLevel"), "model 'WordLevel' is not supported"),
        (lambda file: file["model"].update(type="Unigram"), "model after ByteLevel 'Unigram' is not supported"),
        (lambda file: file["model"].update(byte_fallback=True), "byte_fallback is not supported with ByteLevel"),
        (lambda file: file["model"].update(dropout=0.1), "'dropout' is not supported"),
        (lambda file: file["model"]["merges"].append(["a", "nothing"]), "'nothing' is used, but is not in the vocab"),
        (lambda file: file["model"]["vocab"].update(a=2**31), "id must be a whole number below"),
        (lambda file: file.update(normalizer={"type": "Nmt"}), "normalizer 'Nmt'"),
        (lambda file: file.update(normalizer={"type": "Precompiled", "precompiled_charsmap": "/////w=="}), "damaged"),
        (lambda file: file.update(pre_tokenizer={"type": "UnicodeScripts"}), "pre-tokenizer 'UnicodeScripts'"),
        (lambda file: file.update(decoder={"type": "\x1b[2J"}), r"decoder '\x1b[2J'"),
        (lambda file: file.update(post_processor={"type": "BertProcessing"}), "cls must be a list"),
        (lambda file: file["pre_tokenizer"]["pretokenizers"][0].update(pattern={"Regex": r"\h"}), r"'\h' in a regular"),
        (lambda file: file["pre_tokenizer"]["pretokenizers"][0].update(pattern={"Regex": "("}), "is malformed"),
        (lambda file: file.clear(), "no model with a vocab"),
    ],
)
def test_what_is_unsupported_is_named(tmp_path, edit, reason):
    with pytest.raises(frit.FileError, match=f"tokenizer.json.*{re.escape(reason)}"):
        Tokenizer(edited(tmp_path, edit))
