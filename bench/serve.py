"""Times `frit serve` over HTTP on the loopback interface, with seeded weights in the shape of a Llama."""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from peers import llm_peer

NEW_TOKENS, LONG_PROMPT, ROUNDS, WARM_UP = 128, 512, 9, 3


def write_tokenizer(folder: Path, size: int) -> None:
    """Nearly every token is a whole word, so that the server sends an event for each."""
    words = sorted(pre_tokenizers.ByteLevel.alphabet())
    words += [f"Ġw{i}" for i in range(size - len(words))]
    tokenizer = Tokenizer(models.BPE({word: i for i, word in enumerate(words)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


async def stream(port: int, prompt_tokens: int, new_tokens: int) -> float:
    """Reads one greedy completion to its end, and returns the seconds until its first event."""
    request = {"prompt": random.choices(range(1000, 40000), k=prompt_tokens), "max_tokens": new_tokens}
    options = {"temperature": 0, "ignore_eos": True, "stream": True, "stream_options": {"include_usage": True}}
    body = json.dumps(request | options)
    head = f"POST /v1/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Length: {len(body)}"
    start = time.perf_counter()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"{head}\r\n\r\n{body}".encode())
    await reader.readuntil(b"data: ")
    first = time.perf_counter() - start
    rest = await reader.read()
    writer.close()
    if f'"completion_tokens":{new_tokens},'.encode() not in rest:
        raise RuntimeError(f"the stream ended early: {rest[-300:]!r}")
    return first


async def report(port: int, streams: int, prompt_tokens: int, new_tokens: int) -> None:
    rates, waits = [], []
    for _ in range(WARM_UP + ROUNDS):
        start = time.perf_counter()
        firsts = await asyncio.gather(*(stream(port, prompt_tokens, new_tokens) for _ in range(streams)))
        rates.append(streams * new_tokens / (time.perf_counter() - start))
        waits.append(statistics.median(firsts))
    low, rate, high = statistics.quantiles(rates[WARM_UP:], n=4)
    speed = f"{rate:.1f} ±{(high - low) / rate * 50:.0f}%"
    print(f"{streams:8}{prompt_tokens:8}{speed:>16}{statistics.median(waits[WARM_UP:]) * 1e3:15.1f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+", metavar="DEVICE")
    parser.add_argument("--size", choices=llm_peer.SIZES, default="1b")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        llm_peer.write_seeded(arguments.size, Path(folder))
        write_tokenizer(Path(folder), llm_peer.SIZES[arguments.size][0])
        for device in arguments.devices:
            print(f"{device}\n{'streams':>8}{'prompt':>8}{'tokens/s':>16}{'first token':>18}", flush=True)
            command = ["frit", "serve", folder, "--port", "0", "--device", device, "--dtype", "bfloat16"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
                try:
                    assert server.stdout is not None
                    if not (address := server.stdout.readline()):
                        raise subprocess.CalledProcessError(server.wait(), command)
                    for streams, prompt_tokens in ((1, 1), (32, 1), (1, LONG_PROMPT)):
                        asyncio.run(report(int(address.rsplit(":", 1)[1]), streams, prompt_tokens, NEW_TOKENS))
                finally:
                    server.terminate()


if __name__ == "__main__":
    main()
