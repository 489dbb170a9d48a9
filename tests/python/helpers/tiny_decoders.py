"""A tiny seeded model of each family of decoders, with that family's oddities."""

import torch
import transformers

SIZES = {"vocab_size": 301, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 100.0, "original_max_position_embeddings": 64}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0, 1.5, 2.0], "long_factor": [2.0, 5.0, 9.0]}
GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 12, "sliding_window": 9}
GEMMA3_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1000.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
}
DECODERS = {
    "gpt2": {"vocab_size": 301, "n_embd": 32, "n_layer": 2, "n_head": 4, "scale_attn_by_inverse_layer_idx": True},
    "llama": {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 64}, "tie_word_embeddings": True},
    "mistral": {"sliding_window": 37, "head_dim": 16},
    "qwen2": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1, "rope_parameters": YARN},
    "qwen3": {"head_dim": 16, "attention_bias": True},
    "gemma2": GEMMA | {"attn_logit_softcapping": 0.7, "final_logit_softcapping": 2.0},
    "gemma3_text": GEMMA | {"layer_types": ["sliding_attention", "full_attention"], "rope_parameters": GEMMA3_ROPE},
    "phi3": {
        "rope_parameters": LONGROPE | {"partial_rotary_factor": 0.75, "rope_theta": 100.0},
        "original_max_position_embeddings": 72,
        "pad_token_id": 3,
    },
    "mixtral": {"num_local_experts": 4, "sliding_window": 11},
    "qwen3_moe": {"num_experts": 5, "num_experts_per_tok": 3, "moe_intermediate_size": 16, "mlp_only_layers": [0]},
}


@torch.no_grad()
def save_decoder(family, folder, **changes):
    """Returns transformers' model."""
    settings = ({} if family == "gpt2" else SIZES | HEADS) | {"initializer_range": 0.2, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(family, **settings | DECODERS[family] | changes)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    for parameter in model.parameters():  # Fresh biases and norms would hide a mistake.
        parameter += 0.1 * torch.randn_like(parameter) * (parameter.ndim == 1)
    model.save_pretrained(folder)
    return model
