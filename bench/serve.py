"""Times `frit serve` over HTTP on the loopback interface, with seeded weights in the shape of a Llama."""

import argparse
import contextlib
import itertools
import json
import random
import re
import selectors
import socket
import statistics
import string
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from peers import llm_peer

Json = dict[str, Any]

WARM_UP, LONG_PROMPT, CONTEXT = 3, 512, 8192
TURNS, QUESTION_WORDS, ANSWER_TOKENS = 24, 64, 64
SAMPLING = {"temperature": 1, "top_p": 0.95, "ignore_eos": True}
FIRST_TEXT = re.compile(rb'"(text|content)":"[^"]')
TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PERSON = {
    "name": {"type": "string", "maxLength": 40},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "role": {"enum": ["admin", "editor", "viewer"]},
    "born": {"type": "string", "format": "date"},
    "score": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    "note": {"type": "string"},
}
# The list is too long to end before the last token.
SCHEMA = {
    "type": "array",
    "minItems": 1000,
    "items": {"type": "object", "properties": PERSON, "required": list(PERSON), "additionalProperties": False},
}


def write_tokenizer(folder: Path, size: int, only_words: bool) -> list[str]:
    """Returns the words. A text of only words has the same tokens when it comes back in a chat, as a trained model's
    has. Otherwise there are also parts of words, numbers and punctuation, which make masks costly."""
    generator = random.Random(0)
    pieces = dict.fromkeys(sorted(pre_tokenizers.ByteLevel.alphabet()))
    kinds = [("Ġ", string.ascii_lowercase, 12), ("", string.ascii_letters, 8)]
    kinds += [("", string.digits, 3), ("", '",.:;{}[]()-_\\ĊĠ', 5)]
    while len(pieces) < size - 2:
        start, letters, longest = kinds[0] if only_words else generator.choices(kinds, (50, 42, 2, 6))[0]
        pieces[start + "".join(generator.choices(letters, k=generator.randint(2, longest)))] = None
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, [], ignore_merges=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>", "chat_template": TEMPLATE}))
    return [f" {piece[1:]}" for piece in pieces if re.fullmatch("Ġ[a-z]+", piece)]


@contextlib.contextmanager
def serving(folder: Path, flags: list[str]) -> Iterator[int]:
    command = ["frit", "serve", str(folder), "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            if not (address := server.stdout.readline()):
                raise subprocess.CalledProcessError(server.wait(), command)
            yield int(address.rsplit(":", 1)[1])
        finally:
            server.terminate()


@dataclass
class Stream:
    """Its times count from the sending of the round's first request."""

    received: bytearray = field(default_factory=bytearray)
    first: float = 0
    last: float = 0

    def events(self) -> list[Json]:
        return [json.loads(event) for event in re.findall(rb"^data: (\{.*)$", self.received, re.MULTILINE)]


def run_round(port: int, path: str, requests: list[Json]) -> list[Stream]:
    """Sends all requests at once, on open connections. The events are parsed only after the last has come."""
    options = SAMPLING | {"stream": True, "stream_options": {"include_usage": True}}
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Length:"
    bodies = [json.dumps(options | request) for request in requests]
    streams = [Stream() for _ in requests]
    with contextlib.ExitStack() as opened, selectors.DefaultSelector() as selector:
        connections = [opened.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in requests]
        for connection, stream in zip(connections, streams, strict=True):
            selector.register(connection, selectors.EVENT_READ, (connection, stream))
        time.sleep(0.01)
        start = time.perf_counter()
        for connection, body in zip(connections, bodies, strict=True):
            connection.sendall(f"{head} {len(body)}\r\n\r\n{body}".encode())
        while selector.get_map():
            for connection, stream in (key.data for key, _ in selector.select()):
                if not (data := connection.recv(1 << 16)):
                    selector.unregister(connection)
                    continue
                stream.received += data
                stream.last = time.perf_counter() - start
                if not stream.first and FIRST_TEXT.search(stream.received):
                    stream.first = stream.last
    for request, stream in zip(requests, streams, strict=True):
        if f'"completion_tokens":{request["max_tokens"]},'.encode() not in stream.received:
            raise RuntimeError(f"a stream ended early: {bytes(stream.received[-300:])!r}")
    return streams


def complete(port: int, streams: int, prompt_tokens: int, request: Json) -> tuple[float, float]:
    """Tokens per second, and the seconds to the first."""
    requests = [request | {"prompt": random.choices(range(300, 40000), k=prompt_tokens)} for _ in range(streams)]
    done = run_round(port, "/v1/completions", requests)
    rate = streams * request["max_tokens"] / max(stream.last for stream in done)
    return rate, statistics.median(stream.first for stream in done)


def spread(rates: list[float]) -> str:
    low, rate, high = statistics.quantiles(rates, n=4)
    return f"{rate:.1f} ±{(high - low) / rate * 50:.0f}%"


def time_streams(port: int, _words: list[str], rounds: int, tokens: int) -> None:
    print(f"{'streams':>8}{'prompt':>8}{'temperature':>13}{'tokens/s':>16}{'first token':>16}")
    for streams, prompt, temperature in ((1, 1, 1), (32, 1, 1), (32, 1, 0), (1, LONG_PROMPT, 1)):
        request = {"max_tokens": tokens, "temperature": temperature}
        results = [complete(port, streams, prompt, request) for _ in range(WARM_UP + rounds)][WARM_UP:]
        speed, wait = spread([rate for rate, _ in results]), statistics.median(first for _, first in results)
        print(f"{streams:8}{prompt:8}{temperature:13}{speed:>16}{wait * 1e3:13.1f} ms", flush=True)


def time_schema(port: int, _words: list[str], rounds: int, tokens: int) -> None:
    """A schema is new if the server has not seen it, and so has none of its masks."""
    numbers = itertools.count()

    def rate(streams: int, schema: Json | None) -> float:
        asked = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}} if schema else {}
        return complete(port, streams, 1, {"max_tokens": tokens} | asked)[0]

    print(f"{'streams':>8}{'no schema':>16}{'known schema':>16}{'cost':>8}{'new schema':>16}{'cost':>8}")
    for streams in (1, 32):
        turns = [
            [rate(streams, schema) for schema in (None, SCHEMA, SCHEMA | {"title": str(next(numbers))})]
            for _ in range(WARM_UP + rounds)
        ]
        free, *bound = map(list, zip(*turns[WARM_UP:], strict=True))
        costs = (f"{spread(rates):>16}{1 - statistics.median(rates) / statistics.median(free):8.1%}" for rates in bound)
        print(f"{streams:8}{spread(free):>16}{''.join(costs)}", flush=True)


def time_turns(port: int, words: list[str], rounds: int, _tokens: int) -> None:
    def converse() -> list[tuple[float, Json]]:
        messages, turns = [], []
        for _ in range(TURNS):
            messages.append({"role": "user", "content": "".join(random.choices(words, k=QUESTION_WORDS))})
            (stream,) = run_round(port, "/v1/chat/completions", [{"messages": messages, "max_tokens": ANSWER_TOKENS}])
            *chunks, last = stream.events()
            answer = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
            messages.append({"role": "assistant", "content": answer})
            turns.append((stream.first, last["usage"]))
        return turns

    _, *chats = (converse() for _ in range(1 + rounds))
    waits = {turn: statistics.median(chat[turn - 1][0] for chat in chats) for turn in (1, 2, TURNS // 2, TURNS)}
    print(f"{'turn':>8}{'prompt':>8}{'cached':>8}{'first token':>16}{'of turn 1':>12}")
    for turn, wait in waits.items():
        usage = chats[-1][turn - 1][1]
        counts = f"{usage['prompt_tokens']:8}{usage['prompt_tokens_details']['cached_tokens']:8}"
        print(f"{turn:8}{counts}{wait * 1e3:13.1f} ms{wait / waits[1]:12.2f}", flush=True)


PARTS = {"streams": time_streams, "schema": time_schema, "turns": time_turns}


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench serve", description=__doc__, allow_abbrev=False)
    parser.epilog = "Other options, such as --cache-bits=8, go to `frit serve`."
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="by default all")
    parser.add_argument("--device", action="append", help="by default the best one present; may be repeated")
    parser.add_argument("--size", choices=llm_peer.SIZES, default="1b")
    parser.add_argument("--form", choices=["bf16", *llm_peer.GGUF_TYPES], default="bf16")
    parser.add_argument("--rounds", type=int, default=9, help="after those that warm up")
    parser.add_argument("--tokens", type=int, default=128, help="that each stream reads")
    arguments, flags = parser.parse_known_args(words)
    with tempfile.TemporaryDirectory() as scratch:
        work = llm_peer.Work.of(f"llama-{arguments.size}-{arguments.form}-streams", "")
        folder = llm_peer.model_folder(work, Path(scratch))
        config = json.loads((folder / "config.json").read_text()) | {"max_position_embeddings": CONTEXT}
        (folder / "config.json").write_text(json.dumps(config))
        for device, part in itertools.product(arguments.device or [""], arguments.parts or PARTS):
            vocabulary = write_tokenizer(folder, config["vocab_size"], only_words=part != "schema")
            dtype = "float32" if device == "cpu" else "bfloat16"
            print(f"{device} {part}".strip(), flush=True)
            with serving(folder, ["--device", device, "--dtype", dtype, *flags]) as port:
                PARTS[part](port, vocabulary, arguments.rounds, arguments.tokens)
