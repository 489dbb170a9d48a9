"""Published chat templates, and tools to use with them."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tokenizers import Tokenizer

from tiny_models import make_tokenizer

CITY = {"type": "string", "description": "Its name, such as Köln", "maxLength": 20}
UNIT = {"type": "string", "description": "Of the temperature", "enum": ["celsius", "fahrenheit"]}
DAYS = {"type": "array", "description": "From today", "items": {"type": "integer"}, "maxItems": 2, "default": [0]}


def function(name, description, properties, **more):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:2]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters} | more}


def call(name, arguments, id="abcdefgh1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


WEATHER = function("get_weather", "Tells a city's weather", {"city": CITY, "unit": UNIT})
FORECAST = function("forecast", 'The "next" days', {"city": CITY, "days": DAYS})


def published_templates():
    """They come with TRL, which is slow to import."""
    folder = Path(find_spec("trl").origin).parent / "chat_templates"
    return {path.stem: path for path in sorted(folder.glob("*.jinja"))}


@cache
def plain_tokenizer():
    return make_tokenizer("smollm2").to_str()


def save_chat_tokenizer(folder, template, special=(), added=()):
    tokenizer = Tokenizer.from_str(plain_tokenizer())
    tokenizer.add_special_tokens(list(special))
    tokenizer.add_tokens(list(added))
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer
