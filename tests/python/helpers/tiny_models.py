"""Small tokenizers with the structure of the published ones, and seeded models to go with them."""

import json
from pathlib import Path

import torch
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

CORPUS = [
    "The quick brown fox doesn't jump over the lazy dog's back; they've said it's 12345 o'clock, and I'LL wait.\n\n",
    "def f(x):\n    return x + 1000  # aaaaaaaa\r\n\t\t        \n",
    "Grüße aus Köln, 100 €. Привет, мир! 你好，世界。こんにちは 안녕하세요 مرحبا नमस्ते 👩‍👩‍👧 🙂",  # noqa: RUF001
    "system user assistant: you are a helpful assistant, hello there",
] * 3
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def words(digits):
    """Llama 3 takes up to three digits at a time, and Qwen2 one."""
    parts = [r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?\p{L}+", digits, r" ?[^\s\p{L}\p{N}]+[\r\n]*"]
    return pre_tokenizers.Split(Regex("|".join([*parts, r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+"])), "isolated")


def make_tokenizer(family, size=600):
    def byte_level(splits=False, spaces=False):
        return pre_tokenizers.ByteLevel(add_prefix_space=spaces, use_regex=splits)

    stages = {
        "gpt2": [byte_level(splits=True)],
        "smollm2": [pre_tokenizers.Digits(individual_digits=True), byte_level(splits=True)],
        "qwen2": [words(r"\p{N}"), byte_level()],
        "llama3": [words(r"\p{N}{1,3}"), byte_level()],
        "unusual": [
            pre_tokenizers.Split(";", "removed"),
            pre_tokenizers.Split(Regex(r"[^!]+"), "removed", invert=True),
            pre_tokenizers.Digits(individual_digits=False),
            byte_level(splits=True, spaces=True),
        ],
    }[family]
    tokenizer = Tokenizer(models.BPE(ignore_merges=family == "llama3"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(stages), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    if family == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.add_tokens([AddedToken("<tool_call>", normalized=False), AddedToken("é!", normalized=True)])
    if family == "llama3":
        start = processors.TemplateProcessing(single="<|im_start|> $A", special_tokens=[("<|im_start|>", 1)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), start])
        contents = json.loads(tokenizer.to_str())
        del contents["model"]["merges"][-60:]  # These words can now be had only by ignoring the merges.
        tokenizer = Tokenizer.from_str(json.dumps(contents))
    if family == "unusual":
        tokenizer.add_tokens([AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True), "<l>x", "x y", "<|im"])
        tokenizer.post_processor = processors.TemplateProcessing("$A <|im_end|>", special_tokens=[("<|im_end|>", 2)])
    return tokenizer


def save_tokenizer(folder, family="smollm2", template=CHATML):
    tokenizer = make_tokenizer(family)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer


def save_tiny_llama(folder, context=2048, **saving):
    """Returns transformers' model. Its weights are large enough for every token of a prompt to matter."""
    from transformers import LlamaConfig, LlamaForCausalLM

    Path(folder).mkdir(exist_ok=True)
    config = LlamaConfig(
        vocab_size=save_tokenizer(folder).get_vocab_size() + 3,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=context,
        initializer_range=0.25,
        bos_token_id=1,
        eos_token_id=2,
    )
    torch.manual_seed(0)
    model = LlamaForCausalLM(config).eval()
    model.save_pretrained(folder, **saving)
    return model


TIE = 1e-3


def assert_greedy(reference, prompt, generated, tie=TIE):
    """Each token has the highest of transformers' logits, or one within `tie` of that."""
    with torch.no_grad():
        logits = reference(torch.tensor([[*prompt, *generated[:-1]]])).logits[0, len(prompt) - 1 :]
    shortfall = logits.max(1).values - logits[range(len(generated)), generated]
    assert generated and shortfall.max() <= tie
