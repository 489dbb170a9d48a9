"""Small tokenizers that are not plain byte-level BPE, with the structure of published ones and some odd ones."""

import json

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from tiny_models import CORPUS, SPECIAL

MARK = "\u2581"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def trained(model, trainer, normalizer, pre_tokenizer, decoder, **settings):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, pre_tokenizer, decoder
    special = SPECIAL + BYTES * settings.pop("has_bytes", False)
    tokenizer.train_from_iterator(
        CORPUS, trainer(vocab_size=len(special) + 220, special_tokens=special, show_progress=False, **settings)
    )
    contents = json.loads(tokenizer.to_str())
    del contents["added_tokens"][len(SPECIAL) :]  # The bytes are ordinary tokens.
    if len(special) > len(SPECIAL):
        contents["model"]["byte_fallback"] = True
    return Tokenizer.from_str(json.dumps(contents))


def sentencepiece_bpe(normalizer, pre_tokenizer, strips=True):
    stages = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse(), *[decoders.Strip(" ", 1)] * strips]
    model = models.BPE(unk_token=SPECIAL[0], fuse_unk=True)
    tokenizer = trained(
        model, trainers.BpeTrainer, normalizer, pre_tokenizer, decoders.Sequence(stages), has_bytes=True
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        "<|im_start|> $A", "<|im_start|> $A <|im_start|>:1 $B:1", [("<|im_start|>", 1)]
    )
    return tokenizer


def llama2():
    tokenizer = sentencepiece_bpe(norm.Sequence([norm.Prepend(MARK), norm.Replace(" ", MARK)]), None)
    tokenizer.add_tokens([AddedToken("x y", normalized=True), AddedToken("<r>", rstrip=True, normalized=False)])
    return tokenizer


def mistral():
    return sentencepiece_bpe(None, pre.Metaspace(prepend_scheme="first", split=False))


def gemma():
    return sentencepiece_bpe(norm.Replace(" ", MARK), pre.Split(" ", "merged_with_previous"), strips=False)


def clip():
    normalizer = norm.Sequence([norm.NFC(), norm.Replace(Regex(r"\s+"), " "), norm.Lowercase()])
    words = pre.Split(Regex(r"'s|'t|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"), "removed", invert=True)
    stages = pre.Sequence([words, pre.ByteLevel(add_prefix_space=False)])
    model = models.BPE(unk_token=SPECIAL[0], end_of_word_suffix="</w>")
    tokenizer = trained(model, trainers.BpeTrainer, normalizer, stages, decoders.ByteLevel(), end_of_word_suffix="</w>")
    tokenizer.post_processor = processors.RobertaProcessing((SPECIAL[2], 2), (SPECIAL[1], 1))
    return tokenizer


def unigram_with_bytes():
    normalizer = norm.Sequence([norm.NFKC(), norm.Strip()])
    decoder = decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()])
    settings = dict(unk_token=SPECIAL[0], has_bytes=True)
    return trained(models.Unigram(), trainers.UnigramTrainer, normalizer, pre.Metaspace(), decoder, **settings)


def odd_word_pieces():
    normalizer = norm.Sequence([norm.NFKD(), norm.StripAccents()])
    stages = pre.Sequence([pre.Whitespace(), pre.Punctuation("merged_with_next")])
    model, decoder = models.WordPiece(unk_token=SPECIAL[0], max_input_chars_per_word=7), decoders.WordPiece("@", False)
    tokenizer = trained(model, trainers.WordPieceTrainer, normalizer, stages, decoder, continuing_subword_prefix="@")
    tokenizer.add_tokens([AddedToken("x", single_word=True), AddedToken("<l>", lstrip=True, single_word=True)])
    tokenizer.post_processor = processors.BertProcessing((SPECIAL[2], 2), (SPECIAL[1], 1))
    return tokenizer


def odd_characters():
    stages = [pre.Split(Regex(r"[0-9]*"), "merged_with_previous"), pre.Split(Regex("[a;]"), "contiguous")]
    stages += [pre.WhitespaceSplit(), pre.Metaspace("_", "first")]
    model = models.BPE(unk_token=SPECIAL[0], fuse_unk=True)
    return trained(model, trainers.BpeTrainer, None, pre.Sequence(stages), None)


SUBWORD_FAMILIES = {
    make.__name__: make for make in (llama2, mistral, gemma, clip, unigram_with_bytes, odd_word_pieces, odd_characters)
}
