"""Pairs, truncation and padding, against transformers."""

import itertools
import json
import random

import pytest
from transformers import PreTrainedTokenizerFast

import frit
from frit.llm import Tokenizer
from subword_tokenizers import SUBWORD_FAMILIES
from tiny_models import CORPUS, SPECIAL, save_tokenizer


def saved(folder, family, **settings):
    SUBWORD_FAMILIES[family]().save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": SPECIAL[0], **settings}))
    return Tokenizer(folder), PreTrainedTokenizerFast.from_pretrained(folder)


def sentences(count, seed, most_words=12):
    generator, words = random.Random(seed), " ".join(CORPUS).split()
    return [" ".join(generator.choices(words, k=generator.randint(0, most_words))) for _ in range(count)]


def as_lists(batch):
    return {name: values.tolist() for name, values in batch.items()}


@pytest.mark.parametrize("family", ["odd_word_pieces", "clip", "mistral", "unigram_with_bytes"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_batches_equal_those_of_transformers(tmp_path, family, side):
    ours, theirs = saved(tmp_path, family, model_max_length=16, padding_side=side, truncation_side=side)
    firsts, seconds = sentences(40, 0), sentences(40, 1)
    choices = [{}, {"pad_to_multiple_of": 8}, {"truncation": True}, {"truncation": True, "max_length": 11}]
    choices += [{"truncation": True, "max_length": 300, "padding": "max_length", "padding_side": "left"}]
    for choice, pairs, adds in itertools.product(choices, [None, seconds], [True, False]):
        options = {"padding": True, "add_special_tokens": adds, "return_token_type_ids": True} | choice
        assert as_lists(ours(firsts, pairs, **options)) == dict(theirs(firsts, pairs, **options)), options
    for strategy, texts in [("only_second", (["a b"] * 40, seconds)), ("only_first", (firsts, ["a b"] * 40))]:
        options = {"padding": True, "truncation": strategy, "return_token_type_ids": True}
        assert as_lists(ours(*texts, **options)) == dict(theirs(*texts, **options))


def test_a_large_batch_on_several_threads(tmp_path, device):
    ours, theirs = saved(tmp_path, "odd_word_pieces")
    texts = sentences(3000, 2)
    frit.set_num_threads(3)
    batch = ours(texts)
    assert as_lists(batch) == dict(theirs(texts, padding=True, return_token_type_ids=False))
    assert all((values.device, values.dtype) == (device, frit.int64) for values in batch.values())
    texts[2500] = texts[2900] = "a\ud800"
    with pytest.raises(frit.ValueError, match="text 2500 is not valid UTF-8, at byte 1"):
        ours(texts)


def test_one_text_no_text_and_no_pad_token(tmp_path):
    save_tokenizer(tmp_path)
    tokenizer = Tokenizer(tmp_path)
    assert tokenizer("hello")["input_ids"].tolist() == [tokenizer.encode("hello")]
    assert tokenizer([])["input_ids"].shape == (0, 0) and tokenizer([""])["attention_mask"].shape == (1, 0)
    assert (tokenizer.pad_token_id, tokenizer.model_max_length) == (SPECIAL.index("<|im_end|>"), None)
    assert tokenizer(["", "a"], truncation=True)["input_ids"][0].tolist() == [tokenizer.pad_token_id]
    assert tokenizer("a", "b")["token_type_ids"].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("pairs", "options", "reason"),
    [
        (None, {"max_length": 4}, "row 1 has 5 tokens, and max_length is 4; turn on truncation"),
        (["a", "a"], {"max_length": 6, "truncation": "only_second"}, "row 1 .* the text that may be cut is too short"),
        (None, {"max_length": 2, "truncation": True}, "max_length must be from 3"),
        (None, {"padding": "max_length"}, "needs max_length"),
        (None, {"truncation": "only_second"}, "needs pairs"),
        (None, {"truncation": "left"}, "truncation must be one of"),
        (None, {"padding": False}, "padding must be"),
        (None, {"pad_to_multiple_of": 0}, "pad_to_multiple_of must be from 1"),
        ([], {}, "2 texts, but 0 second texts"),
    ],
)
def test_bad_batches(tmp_path, pairs, options, reason):
    with pytest.raises(frit.ValueError, match=reason):
        saved(tmp_path, "odd_word_pieces")[0](["a", "a a a"], pairs, **options)
