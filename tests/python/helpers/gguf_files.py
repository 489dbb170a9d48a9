"""GGUF files, written with llama.cpp's `gguf` package as its converter does, and llama.cpp's programs on them."""

import json
import math
import subprocess

import gguf
import numpy as np
import torch

from tiny_models import CHATML

ARCHITECTURES = {"mistral": "llama", "mixtral": "llama", "gemma3_text": "gemma3", "qwen3_moe": "qwen3moe"}


def llama_cpp(program, *arguments):
    done = subprocess.run([f"llama-{program}", *map(str, arguments)], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer, tokenizer, pre, size=0, template=CHATML):
    """Without `pre` it is SentencePiece's kind, in which the runs of spaces share one score, as in Llama 2."""
    contents = json.loads(tokenizer.to_str())
    tokens = [tokenizer.id_to_token(i) or f"[PAD{i}]" for i in range(max(size, tokenizer.get_vocab_size()))]
    types = [gguf.TokenType.BYTE if token.startswith("<0x") else gguf.TokenType.NORMAL for token in tokens]
    for added in contents["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2" if pre else "llama")
    writer.add_tokenizer_pre(pre or "default")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    if pre:
        writer.add_token_merges([" ".join(pair) for pair in contents["model"]["merges"]])
    else:
        writer.add_token_scores([-float(i) if token.strip("▁") else -1e9 for i, token in enumerate(tokens)])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template(template)


def add_rotary(writer, model):
    config = model.config
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(int(head_size * rope.get("partial_rotary_factor", 1)))
    writer.add_rope_freq_base(rope["rope_theta"])
    if config.model_type == "gemma3_text":
        writer.add_rope_freq_base_swa(config.rope_parameters["sliding_attention"]["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] in ("yarn", "longrope"):
        writer.add_rope_scaling_orig_ctx_len(first := rope["original_max_position_embeddings"])
    if rope["rope_type"] == "longrope":
        growth = math.log(config.max_position_embeddings / first) / math.log(first)
        writer.add_rope_scaling_attn_factors(math.sqrt(1 + growth))
        for kind in ("long", "short"):
            writer.add_tensor(f"rope_factors_{kind}.weight", np.array(rope[f"{kind}_factor"], "f4"))
    if rope["rope_type"] == "llama3":
        plain = rope["rope_theta"] ** -(torch.arange(0, head_size, 2) / head_size)
        writer.add_tensor("rope_freqs.weight", (plain / model.model.rotary_emb.inv_freq).numpy())


def add_settings(writer, model):
    config = model.config
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    add_rotary(writer, model)
    for setting, add in [
        ("sliding_window", writer.add_sliding_window),
        ("attn_logit_softcapping", writer.add_attn_logit_softcapping),
        ("final_logit_softcapping", writer.add_final_logit_softcapping),
        ("num_experts", writer.add_expert_count),
        ("num_experts_per_tok", writer.add_expert_used_count),
        ("moe_intermediate_size", writer.add_expert_feed_forward_length),
    ]:
        if getattr(config, setting, None):
            add(getattr(config, setting))


def converted_tensors(model, architecture):
    config = model.config
    number = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    for name, value in model.named_parameters():
        if ".experts." in name:
            kinds = ["gate", "up"] if name.endswith("gate_up_proj") else ["down"]
            for kind, part in zip(kinds, value.chunk(len(kinds), 1), strict=True):
                yield f"blk.{name.split('.')[2]}.ffn_{kind}_exps.weight", part
            continue
        if architecture == "llama" and (".q_proj." in name or ".k_proj." in name):
            heads = config.num_attention_heads if ".q_proj." in name else config.num_key_value_heads
            value = value.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)
        if architecture == "gpt2" and ".c_" in name:
            value = value.t()
        if architecture.startswith("gemma") and name.endswith("norm.weight"):
            value = value + 1
        yield names.get_name(name, try_suffixes=[".weight", ".bias"]), value


@torch.no_grad()
def write_gguf(model, tokenizer, path, pre="smollm", **tokenizer_settings):
    architecture = ARCHITECTURES.get(model.config.model_type, model.config.model_type)
    writer = gguf.GGUFWriter(path, architecture)
    add_settings(writer, model)
    add_tokenizer(writer, tokenizer, pre, model.config.vocab_size, **tokenizer_settings)
    for name, value in converted_tensors(model, architecture):
        writer.add_tensor(name, value.detach().float().contiguous().numpy())
    finish(writer)
    return path


def requantized(path, form, *flags):
    target = path.with_name(f"{path.stem}-{form}.gguf")
    llama_cpp("quantize", "--allow-requantize", *flags, path, target, form, 1)
    return target


def last_logits(path, prompt):
    """llama.cpp's ids of the prompt, and its logits after the last."""
    folder = path.with_suffix(".logits")
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", 1, "--no-warmup"]
    llama_cpp("debug", "-m", path, "-p", prompt, "--save-logits", "--logits-output-dir", folder, *exact)
    stem = folder / f"llamacpp-{path.stem}"
    return np.fromfile(f"{stem}-tokens.bin", "i4").tolist(), np.fromfile(f"{stem}.bin", "f4")
