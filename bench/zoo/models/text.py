"""Models of transformers, with the library's defaults for all but their sizes."""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from zoo.models import Batch, Task

IGNORED = -100


def library_task(kind: Any, config: Any, batch: Callable[[], Batch], **options: bool) -> Task:
    return Task(lambda _: kind(config), batch, lambda model, inputs: model(**inputs, **options).loss)


def tokens(vocabulary: int, batch: int, length: int) -> Any:
    return torch.randint(5, vocabulary - 5, (batch, length))


def padding_mask(batch: int, length: int) -> Any:
    """As a collator pads: to the longest sequence."""
    lengths = torch.randint(length // 2, length, (batch, 1))
    lengths[0] = length
    return (torch.arange(length) < lengths).long()


def decoder(
    kind: Any, layers: int, width: int, inner: int, vocabulary: int, batch: int, length: int, **settings: Any
) -> Task:
    config = kind.config_class(
        num_hidden_layers=layers, hidden_size=width, intermediate_size=inner, vocab_size=vocabulary, **settings
    )

    def packed_text() -> Batch:
        return dict.fromkeys(["input_ids", "labels"], tokens(vocabulary, batch, length))

    return library_task(kind, config, packed_text, use_cache=False)


def llama(**sizes: int) -> Task:
    heads = sizes["width"] // 64
    settings = dict(num_attention_heads=heads, num_key_value_heads=heads // 3, tie_word_embeddings=True)
    return decoder(transformers.LlamaForCausalLM, **sizes, **settings)


def qwen3(**sizes: int) -> Task:
    heads = sizes["width"] // 64
    settings = dict(num_attention_heads=heads, num_key_value_heads=heads // 2, head_dim=128, tie_word_embeddings=True)
    return decoder(transformers.Qwen3ForCausalLM, **sizes, **settings)


def gemma2(**sizes: int) -> Task:
    head = sizes["width"] // 9
    return decoder(transformers.Gemma2ForCausalLM, **sizes, head_dim=head, query_pre_attn_scalar=head)


def mixtral(**sizes: int) -> Task:
    heads = max(sizes["width"] // 128, 4)
    return decoder(transformers.MixtralForCausalLM, **sizes, num_attention_heads=heads, num_key_value_heads=heads // 4)


def encoder_settings(layers: int, width: int, inner: int) -> dict[str, int]:
    return dict(num_hidden_layers=layers, hidden_size=width, intermediate_size=inner, num_attention_heads=width // 64)


def bert(layers: int, width: int, inner: int, vocabulary: int, batch: int, length: int) -> Task:
    def masked_text() -> Batch:
        words, present = tokens(vocabulary, batch, length), padding_mask(batch, length)
        hidden = (torch.rand(batch, length) < 0.15) & present.bool()
        inputs = words.masked_fill(hidden, 103) * present
        return dict(input_ids=inputs, attention_mask=present, labels=words.masked_fill(~hidden, IGNORED))

    config = transformers.BertConfig(vocab_size=vocabulary, **encoder_settings(layers, width, inner))
    return library_task(transformers.BertForMaskedLM, config, masked_text)


def padded_labels(vocabulary: int, batch: int, length: int) -> Any:
    return tokens(vocabulary, batch, length).masked_fill(padding_mask(batch, length) == 0, IGNORED)


def t5(layers: int, width: int, inner: int, vocabulary: int, batch: int, length: int, target: int) -> Task:
    def pairs() -> Batch:
        present = padding_mask(batch, length)
        words = tokens(vocabulary, batch, length) * present
        return dict(input_ids=words, attention_mask=present, labels=padded_labels(vocabulary, batch, target))

    sizes = dict(num_layers=layers, d_model=width, d_ff=inner, num_heads=width // 64, vocab_size=vocabulary)
    config = transformers.T5Config(**sizes, decoder_start_token_id=0)
    return library_task(transformers.T5ForConditionalGeneration, config, pairs, use_cache=False)


def whisper(layers: int, width: int, inner: int, vocabulary: int, batch: int, length: int, target: int) -> Task:
    def speech() -> Batch:
        return dict(input_features=torch.randn(batch, 80, 2 * length), labels=padded_labels(vocabulary, batch, target))

    stack = dict(layers=layers, attention_heads=width // 64, ffn_dim=inner)
    settings = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in stack.items()}
    settings |= {f"{role}_token_id": vocabulary - 1 for role in ("pad", "bos", "eos", "decoder_start")}
    config = transformers.WhisperConfig(d_model=width, vocab_size=vocabulary, max_source_positions=length, **settings)
    return library_task(transformers.WhisperForConditionalGeneration, config, speech, use_cache=False)


def clip(layers: int, width: int, inner: int, vocabulary: int, batch: int, length: int) -> Task:
    end = vocabulary - 1

    def captioned_images() -> Batch:
        present = padding_mask(batch, length)
        is_word = torch.arange(length) < present.sum(1, keepdim=True) - 1
        words = tokens(vocabulary, batch, length).masked_fill(~is_word, end)
        return dict(input_ids=words, attention_mask=present, pixel_values=torch.randn(batch, 3, 224, 224))

    words = dict(vocab_size=vocabulary, bos_token_id=end - 1, eos_token_id=end)
    config = transformers.CLIPConfig(
        text_config=encoder_settings(layers, width * 2 // 3, inner * 2 // 3) | words,
        vision_config=encoder_settings(layers, width, inner),
    )
    return library_task(transformers.CLIPModel, config, captioned_images, return_loss=True)
