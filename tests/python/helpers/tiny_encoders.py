"""Seeded text encoders of a few thousand parameters, saved by transformers."""

import json

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *"abcdefghijklmnopqrstuvwxyz"]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
DISTILBERT_SIZES = {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 24}


def save_encoder(folder, architecture, **settings):
    """Returns transformers' model. Its biases and norms are random too, so that no mix-up of them goes unseen."""
    kind = getattr(transformers, architecture)
    sizes = DISTILBERT_SIZES if architecture.startswith("Distil") else SIZES
    defaults = {"vocab_size": len(WORDS), "max_position_embeddings": 140, "pad_token_id": 1}
    torch.manual_seed(0)
    model = kind(kind.config_class(**defaults | sizes | settings)).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    return model


def save_tokenizer(folder):
    """A token for each lower-case letter. Returns the tokenizer of the `tokenizers` library."""
    tokenizer = Tokenizer(models.WordPiece({word: i for i, word in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    tokenizer.enable_padding(pad_id=1, pad_token="[PAD]")
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def save_modules(folder, pooling, *after, **settings):
    """The files of sentence-transformers."""
    paths = {"Transformer": "", "Pooling": "1_Pooling"} | {name: f"2_{name}" for name in after}
    modules = [{"path": path, "type": f"sentence_transformers.models.{name}"} for name, path in paths.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "sentence_bert_config.json").write_text(json.dumps(settings))


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
