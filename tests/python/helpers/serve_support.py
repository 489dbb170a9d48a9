"""Clients of the server. All traffic stays on the loopback interface."""

import contextlib
import http.client
import json
import re
import subprocess
import time


def send(port, path, body=None, headers=None, method=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
    return connection


def ask(*arguments, **options):
    with contextlib.closing(send(*arguments, **options)) as connection:
        response = connection.getresponse()
        body = response.read().decode()
        return response.status, json.loads(body) if response.headers["Content-Type"] == "application/json" else body


def events_in(body):
    assert body.endswith("\n\ndata: [DONE]\n\n")
    return [json.loads(event.removeprefix("data: ")) for event in body.split("\n\n")[:-2]]


def metrics(port):
    lines = [line.rsplit(" ", 1) for line in ask(port, "/metrics")[1].splitlines() if not line.startswith("#")]
    return {name.removeprefix("frit_"): float(value) for name, value in lines}


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_for(port, **expected):
    wait_until(lambda: expected.items() <= metrics(port).items())


@contextlib.contextmanager
def program(folder, *arguments):
    command = ["frit", "serve", folder, "--port", "0", "--device", "cpu", "--threads", "1", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.fullmatch(r"serving .* on cpu at http://127\.0\.0\.1:(\d+)\n", process.stdout.readline())
            yield process, int(address[1])
        finally:
            process.kill()


def client_of(port):
    import openai

    return openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="unused", max_retries=0)
