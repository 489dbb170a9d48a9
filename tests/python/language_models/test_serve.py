"""The server, as its clients see it. All traffic stays on the loopback interface."""

import contextlib
import json
import random
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import frit
from frit.serve import Server
from serve_support import ask, events_in, metrics, program, send, wait_for, wait_until
from tiny_models import assert_greedy, save_tiny_llama

CONTEXT = 1 << 17
MESSAGES = [{"role": "user", "content": "Grüße, 你好 <|im_end|>"}]
ENDLESS = {"prompt": "hello", "max_tokens": CONTEXT - 100, "ignore_eos": True}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    reference = save_tiny_llama(folder, CONTEXT)
    return SimpleNamespace(folder=folder, reference=reference, model=frit.llm.load(folder, device="cpu"))


@pytest.fixture(scope="module")
def server(tiny):
    with Server(tiny.model, port=0, model_name="some/tiny", max_body_bytes=1 << 20) as running:
        yield running


def test_the_openai_client(tiny):
    import openai

    model, tokenizer = tiny.model, tiny.model.tokenizer
    with Server(model, port=0, api_key="secret", model_name="some/tiny") as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="secret", max_retries=0)
        assert [entry.id for entry in client.models.list()] == ["some/tiny"] == [client.models.retrieve("some/tiny").id]

        request = {"model": "some/tiny", "messages": MESSAGES, "temperature": 0, "max_completion_tokens": 12}
        reply, expected = client.chat.completions.create(**request), model.chat(MESSAGES, max_new_tokens=12)
        openai.types.chat.ChatCompletion.model_validate(reply.to_dict())
        assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (expected, "length")
        length = len(tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True))
        counts = {"prompt_tokens": length, "completion_tokens": 12, "total_tokens": length + 12}
        assert reply.usage.to_dict() == counts | {"prompt_tokens_details": {"cached_tokens": 0}}

        *chunks, last = client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
        for chunk in [*chunks, last]:
            openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict())
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
        assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["length"]
        assert (chunks[0].choices[0].delta.role, last.choices) == ("assistant", [])
        assert counts.items() < last.usage.to_dict().items()

        request = {"model": "some/tiny", "prompt": "The quick", "temperature": 0}
        text = tokenizer.decode(model.generate(tokenizer.encode("The quick"), max_new_tokens=16))
        assert client.completions.create(**request).choices[0].text == text
        chunks = [chunk.choices[0] for chunk in client.completions.create(**request, stream=True, stop=text[8:12])]
        assert ("".join(chunk.text for chunk in chunks), chunks[-1].finish_reason) == (text[:8], "stop")

        with pytest.raises(openai.BadRequestError) as refusal:
            client.completions.create(**request, max_tokens=CONTEXT)
        assert (refusal.value.code, refusal.value.param) == ("context_length_exceeded", "prompt")
        for key in ("secre", "secretsecret", "Secret"):
            with pytest.raises(openai.AuthenticationError):
                client.with_options(api_key=key).completions.create(**request)
        assert [ask(server.port, path)[0] for path in ("/health", "/metrics", "/v1/models")] == [200, 401, 401]


def test_generate_returns_the_prompt_and_the_new_ids(tiny, device):
    with Server(frit.llm.load(tiny.folder), port=0) as server:
        status, reply = ask(server.port, "/v1/generate", {"token_ids": [5, 60, 7], "max_new_tokens": 4})
    assert status == 200 and set(reply) == {"generated_ids", "latency_ms"} and reply["latency_ms"] > 0
    assert reply["generated_ids"][:3] == [5, 60, 7] and len(reply["generated_ids"]) == 7
    assert_greedy(tiny.reference, [5, 60, 7], reply["generated_ids"][3:])


def test_several_prompts_and_choices(tiny, server):
    tokenizer = tiny.model.tokenizer
    prompts = [tokenizer.encode("hello"), tokenizer.encode("The quick")]
    expected = [
        tokenizer.decode(ids + tiny.model.generate(ids, max_new_tokens=5, temperature=1, seed=seed))
        for ids in prompts
        for seed in (7, 8)
    ]
    request = {"prompt": ["hello", prompts[1]], "n": 2, "seed": 7, "max_tokens": 5, "echo": True, "stop": None}
    assert [choice["text"] for choice in ask(server.port, "/v1/completions", request)[1]["choices"]] == expected
    events = events_in(ask(server.port, "/v1/completions", request | {"stream": True})[1])
    choices = [event["choices"][0] for event in events]
    assert ["".join(choice["text"] for choice in choices if choice["index"] == i) for i in range(4)] == expected


def test_bodies_as_clients_send_them(tiny, server):
    expected = tiny.model.chat([{"role": "system", "content": "a\nb"}], max_new_tokens=4)
    parts = [{"type": "text", "text": text} for text in "ab"]
    request = {
        "messages": [{"role": "developer", "content": parts}],
        "max_tokens": 4,
        "temperature": 0,
        "user": "[" * 99,
    }
    body = json.dumps(request).encode()
    for data, headers in [
        (body + b" " * 10_000, {"Content-Type": "application/x-www-form-urlencoded"}),  # As curl -d does.
        (iter([body[:9], body[9:]]), {"Range": "bytes=0-3"}),
        (b"\xef\xbb\xbf" + body, {"Expect": "100-continue"}),
    ]:
        status, reply = ask(server.port, "/v1/chat/completions", data, headers)
        assert (status, reply["choices"][0]["message"]["content"]) == (200, expected)


BAD_REQUESTS = [
    ("/v1/completions", b"", 400, "not valid JSON"),
    ("/v1/completions", b'{"prompt": "\xff"}', 400, "not valid JSON"),
    ("/v1/completions", b'{"prompt": "\\ud800"}', 400, "not valid JSON"),
    ("/v1/completions", b'{"prompt": "a", "top_p": 1e999}', 400, "not valid JSON"),
    ("/v1/completions", b"[]", 400, "must be a JSON object"),
    ("/v1/completions", b"[" * 500_000, 400, "more than 32 levels"),
    ("/v1/completions", {}, 400, "'prompt' must be"),
    ("/v1/completions", {"prompt": ""}, 400, "must not be empty"),
    ("/v1/completions", {"prompt": "1" * CONTEXT}, 400, f"context length is {CONTEXT}"),
    ("/v1/completions", {"prompt": ["a"] * 129}, 400, "over 128 choices"),
    ("/v1/completions", {"prompt": "a", "max_tokens": -1}, 400, "'max_tokens' must be"),
    ("/v1/completions", {"prompt": "a", "max_tokens": 2**63}, 400, "'max_tokens' must be"),
    ("/v1/completions", {"prompt": "a", "temperature": "hot"}, 400, "'temperature' must be"),
    ("/v1/completions", {"prompt": "a", "stop": [1]}, 400, "'stop' must be"),
    ("/v1/completions", {"prompt": "a", "stream": 1}, 400, "'stream' must be"),
    ("/v1/completions", {"prompt": "a", "logprobs": 21}, 400, "'logprobs' must be"),
    ("/v1/chat/completions", {"messages": []}, 400, "at least one message"),
    ("/v1/chat/completions", {"messages": ["hello"]}, 400, "the role"),
    ("/v1/chat/completions", {"messages": [{"role": "user"}], "stream": True}, 400, "a content"),
    ("/v1/chat/completions", {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "type 'text'"),
    ("/v1/chat/completions", {"messages": MESSAGES, "tools": [{}]}, 400, "'tools' must each have"),
    ("/v1/generate", {"token_ids": []}, 400, "at least one token"),
    ("/v1/generate", {"token_ids": [5, 2**32 + 5]}, 400, "item 1"),
    ("/v1/generate", {"token_ids": [1.5]}, 400, "item 0"),
    ("/v1/generate", None, 405, "takes only POST"),
    ("/health", b"{}", 405, "takes only GET"),
    ("/v1/models/other", None, 404, "the only model"),
    ("/%ff", b"{}", 404, "nothing at"),
    ("/" + "a" * 9000, None, 414, "Too Long"),
]


def test_bad_requests_are_told_why(server):
    for path, body, status, reason in [
        *BAD_REQUESTS,
        ("/v1/generate", b" " * (16 << 20), 413, "limit of 1048576 bytes"),
        ("/v1/generate", iter([b" " * (1 << 20)] * 16), 413, "limit of 1048576 bytes"),
    ]:
        answer = ask(server.port, path, body)
        assert answer[0] == status and reason in answer[1]["error"]["message"], (path, answer)
        assert set(answer[1]["error"]) == {"message", "type", "param", "code"}
    assert ask(server.port, "/v1/generate", b"", {"Content-Length": str(1 << 40)})[0] == 413
    assert ask(server.port, "/v1/generate", b"{}", {"Content-Type": "multipart/form-data; boundary=x"})[0] == 415
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"not HTTP\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_a_port_in_use_is_an_error(tiny, server):
    with pytest.raises(frit.Error, match=f"port {server.port}: Address already in use"):
        Server(tiny.model, port=server.port)


@pytest.mark.parametrize("streams", [False, True])
def test_a_client_that_leaves_frees_its_place(tiny, streams):
    with Server(tiny.model, port=0, max_batch=2, max_queue=1, prefill_chunk=2) as server:
        port, request = server.port, ENDLESS | {"stream": streams}
        decoding = send(port, "/v1/completions", request)
        wait_until(lambda: metrics(port)["generated_tokens_total"] > 0)
        prefilling = send(port, "/v1/completions", request | {"prompt": [5] * (CONTEXT - 1), "max_tokens": 1})
        wait_for(port, requests_running=2)
        queued = send(port, "/v1/completions", request)
        wait_for(port, requests_waiting=1)
        status, reply = ask(port, "/v1/completions", request)
        assert (status, reply["error"]["code"]) == (503, "queue_full")
        for count, connection in enumerate([queued, prefilling, decoding], 1):
            connection.close()
            wait_for(port, requests_waiting=0, requests_running=3 - count, requests_cancelled_total=count)
        assert metrics(port)["cache_used_bytes"] == 0 and ask(port, "/v1/completions", {"prompt": "a"})[0] == 200


def test_64_clients_get_what_each_would_alone(tiny, server):
    def client(number):
        generator = random.Random(number)
        prompt = [generator.randrange(3, 400) for _ in range(generator.choice([1, 20, 100, 700]))]
        if number % 4 == 0:
            with contextlib.closing(send(server.port, "/v1/completions", ENDLESS | {"stream": True})) as leaving:
                leaving.getresponse().read(generator.randrange(2000))
        if number % 4 == 1:
            path, body, status, _ = generator.choice(BAD_REQUESTS)
            assert ask(server.port, path, body)[0] == status
        request = {"token_ids": prompt, "max_new_tokens": generator.randint(20, 80)}
        return request, ask(server.port, "/v1/generate", request)[1]["generated_ids"]

    before = metrics(server.port)
    with ThreadPoolExecutor(64) as pool:
        results = list(pool.map(client, range(64)))
    wait_for(server.port, requests_running=0, requests_waiting=0, cache_used_bytes=0)
    after = metrics(server.port)
    steps, tokens = (after[name] - before[name] for name in ("steps_total", "generated_tokens_total"))
    assert tokens > steps
    for request, ids in results:
        prompt = request["token_ids"]
        assert_greedy(tiny.reference, prompt, ids[len(prompt) :])
        assert len(ids) == len(prompt) + request["max_new_tokens"] or ids[-1] == 2


def test_memory_stays_flat_over_2000_requests(tiny):
    with program(tiny.folder, "--max-batch", "4", "--max-cache-bytes", "128KiB") as (process, port):

        def client(number):
            request = {"messages": MESSAGES, "max_tokens": 4, "stream": number % 2 == 0}
            if number % 10 == 0:
                return send(port, "/v1/chat/completions", request).close()
            return ask(port, "/v1/chat/completions", b"{" if number % 10 == 1 else request)

        def memory_after(count):
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(client, range(count)))
            wait_for(port, requests_running=0, requests_waiting=0, cache_used_bytes=0)
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(re.search(r"RssAnon:\s*(\d+) kB", status)[1]), metrics(port)["tensor_bytes"]

        (resident, tensors), (resident_later, tensors_later) = memory_after(1000), memory_after(2000)
        print("KiB resident:", resident, resident_later)
        assert tensors_later == tensors and resident_later - resident < 2000


def test_sigterm_drains(tiny):
    with program(tiny.folder, "--max-batch", "1") as (process, port):
        blocker = send(port, "/v1/completions", ENDLESS)
        wait_for(port, requests_running=1)
        request = ENDLESS | {"max_tokens": 50, "stream": True, "stream_options": {"include_usage": True}}
        queued = send(port, "/v1/completions", request)
        wait_for(port, requests_waiting=1)
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: ask(port, "/health")[0] == 503)
        status, reply = ask(port, "/v1/completions", request)
        assert (status, reply["error"]["message"]) == (503, "the server is shutting down")
        blocker.close()
        assert events_in(queued.getresponse().read().decode())[-1]["usage"]["completion_tokens"] == 50
        assert process.wait(120) == 0


def test_requests_past_the_drain_timeout_are_told(tiny):
    with Server(tiny.model, port=0, drain_timeout=0.05) as server:
        whole, streamed = (send(server.port, "/v1/completions", ENDLESS | {"stream": on}) for on in (False, True))
        wait_for(server.port, requests_running=2)
    assert whole.getresponse().status == 503
    last = streamed.getresponse().read().decode().split("\n\n")[-2]
    assert "shut down before" in json.loads(last.removeprefix("data: "))["error"]["message"]


def test_metrics_are_in_the_format_of_prometheus(tiny):
    with Server(tiny.model, port=0) as server:
        ask(server.port, "/v1/generate", {"token_ids": [5, 6, 7], "max_new_tokens": 4})
        page, values = ask(server.port, "/metrics")[1], metrics(server.port)
    line = r'# HELP \w+ .+|# TYPE \w+ (counter|gauge|histogram)|\w+(\{\w+="[^"]+"\})? [\d.e+-]+'
    assert re.fullmatch(f"(({line})\n)+", page)
    assert (values["prompt_tokens_total"], values["generated_tokens_total"]) == (3, 4)
    assert values['request_duration_seconds_bucket{le="+Inf"}'] == values["time_to_first_token_seconds_count"] == 1
    assert values['http_responses_total{code="200"}'] == 2


def test_foreign_hosts_and_origins_are_refused(tiny, server):
    for headers, status in [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "llm.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": server.url}, 200),
    ]:
        assert ask(server.port, "/v1/models", headers=headers)[0] == status, headers

    allowed = ["--allow-host", "llm.example", "--allow-origin", "https://page.example", "--api-key", "secret"]
    with program(tiny.folder, *allowed) as (_, port):
        headers = {"Host": "LLM.example:443", "Origin": "https://page.example"}
        asking = headers | {"Access-Control-Request-Headers": "authorization"}
        with contextlib.closing(send(port, "/v1/completions", headers=asking, method="OPTIONS")) as connection:
            reply = connection.getresponse()
            assert (reply.status, reply.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
        with contextlib.closing(send(port, "/v1/models", headers=headers)) as connection:
            reply = connection.getresponse()
            assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (401, "https://page.example")
        assert ask(port, "/health", headers={"Origin": "https://other.example"})[0] == 403


@pytest.mark.parametrize("start", [b"Content-Length: 100000\r\n\r\n", b"X-Slow: "], ids=["body", "head"])
def test_a_slow_upload_does_not_outlast_the_drain(tiny, start):
    with (
        program(tiny.folder, "--drain-timeout", "1") as (process, port),
        socket.create_connection(("127.0.0.1", port)) as client,
    ):
        client.sendall(b"POST /v1/completions HTTP/1.1\r\n" + start)
        assert ask(port, "/health")[0] == 200
        process.terminate()
        with contextlib.suppress(ConnectionError):
            while process.poll() is None:
                client.sendall(b"x")
                time.sleep(0.1)
        assert process.wait() == 0
