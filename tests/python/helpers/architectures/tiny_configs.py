"""Shrinks any configuration of transformers by the names of its settings. No rule names an architecture."""

import inspect
import re

import transformers

from .specimen import is_rate_of_randomness

VOCABULARY, WIDTH, HEADS, LAYERS = 160, 64, 4, 2
DEPTH = r"(num|n)_(\w+_)?(layers?|blocks)|(en|de)coder_layers|depth|layers"
# The first pattern that matches the whole of a setting's name gives its largest value.
LIMITS = {
    r"(\w+_)?vocab_size(_\w+)?": VOCABULARY,
    DEPTH: LAYERS,
    r"\w*(key_value|kv)_heads": HEADS // 2,
    r"\w*(attention|num|n|index_n)_heads?": HEADS,
    r"qk_(rope|nope)_head_dim|rotary_dim": WIDTH // HEADS // 2,
    r"\w*head_dim|\w*head_size|d_kv|d_head|kv_channels|\w*lora_rank|\w*state_size|\w*d_state": WIDTH // HEADS,
    r"\w*(intermediate_size|ffn_dim|ffn_hidden_size|intermediate_dim|mlp_dim)\w*|d_ff|dff|d_inner|n_inner": 96,
    r"dim_feedforward|\w*feed_forward_size": 96,
    r"\w*(hidden_size|hidden_dim|embed_dim|embedding_size|embedding_dim|projection_dim|proj_dim)\w*": WIDTH,
    r"d_model|d_embed|n_embd|dim|emb_dim|width|\w+_width": WIDTH,
    r"(\w+_)?shared_experts?|n_groups?|topk_group|first_k_dense_replace": 1,
    r"\w*experts_per_tok\w*|\w*top_?k\w*|num_selected_experts|moe_k": 2,
    r"\w*num_(\w+_)?experts|n_routed_experts": 4,
    r"max_position_embeddings|n_positions|n_ctx|max_seq_len|max_(source|target)_positions": 128,
    r"sliding_window|attention_window|\w*chunk_size|num_queries": 8,
}
STAGE_WIDTHS = r"hidden_sizes|embed_dims?|conv_dim|\w*_channels|\w*hidden_sizes"


def shrunk_number(name, value, plain_heads):
    if re.fullmatch(r"\w*token_(id|index)|\w+_index", name) and value >= VOCABULARY:
        return VOCABULARY - 1 - value % 50  # Above the ids of the inputs, and apart from its neighbours.
    if plain_heads and re.fullmatch(r"\w*(key_value|kv)_heads", name):
        return HEADS
    return min(value, next((limit for pattern, limit in LIMITS.items() if re.fullmatch(pattern, name)), value))


def shrunk_list(name, values, depth):
    if name.endswith("token_id"):
        return [shrunk_number(name, value, False) for value in values]
    if name in ("depths", "num_blocks"):
        return [min(value, LAYERS) if isinstance(value, int) else value for value in values]
    if re.fullmatch(STAGE_WIDTHS, name) and all(isinstance(value, int) for value in values):
        return [value // 4 if min(values) >= 64 else value for value in values]
    if len(values) == depth > LAYERS and not name.startswith("conv_"):  # One for each layer: keep two kinds.
        return [values[0], next((value for value in values if value != values[0]), values[0])]
    return values


def shrunk(name, value, depth, plain_heads):
    if type(value) is int:
        return shrunk_number(name, value, plain_heads)
    return shrunk_list(name, value, depth) if isinstance(value, list | tuple) and value else value


def tiny_settings(config, plain_heads):
    """The constructor's arguments. What is unchanged is left out, so that derived settings are derived anew."""
    accepted = inspect.signature(type(config).__init__).parameters
    values = {name: value for name, value in vars(config).items() if name in accepted}
    depth = next((value for name, value in values.items() if re.fullmatch(DEPTH, name)), None)
    depth = depth if isinstance(depth, int) else -1
    settings = {}
    for name, value in values.items():
        if isinstance(value, transformers.PretrainedConfig):
            settings[name] = tiny_settings(value, plain_heads) | {"model_type": value.model_type}
            # A parent may have made its part with other settings than the part's own defaults.
            settings[name] = value.to_diff_dict() | settings[name]
        elif is_rate_of_randomness(name, value):
            settings[name] = 0.0
        elif name in ("use_cache", "apply_spec_augment"):
            settings[name] = False
        elif (small := shrunk(name, value, depth, plain_heads)) != value:
            settings[name] = small
        elif value is None and name in ("pad_token_id", "decoder_start_token_id"):
            settings[name] = 0
        elif value is None and name in ("head_dim", "num_key_value_heads"):
            settings[name] = WIDTH // HEADS if name == "head_dim" else HEADS
    image, patch = values.get("image_size"), values.get("patch_size")
    if isinstance(image, int) and isinstance(patch, int) and "window_size" not in values:
        settings["image_size"] = min(image, max(4 * patch, 64 // patch * patch))
    return settings


def candidate_settings(kind):
    """The preferred first: some architectures need as many heads for keys as for queries."""
    grouped, plain = (tiny_settings(kind(), plain_heads) for plain_heads in (False, True))
    return [grouped] if grouped == plain else [grouped, plain]
