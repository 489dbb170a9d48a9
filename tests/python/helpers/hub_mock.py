"""A small stand-in for the Hugging Face Hub and its storage, on two ports of the loopback interface."""

import contextlib
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers=(), body=b"", sent=None):
        self.send_response(status)
        for name, value in [*dict(headers).items(), ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body[:sent])

    def send_file(self, contents, headers=()):
        hub = self.server.hub
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.has_ranges else 0
        place = {"Content-Range": f"bytes {start}-{len(contents) - 1}/{len(contents)}"} if start else {}
        sent = hub.cuts.pop(0) if hub.cuts and self.command == "GET" else None
        self.answer(206 if start else 200, dict(headers) | place, hub.damage(contents)[start:], sent)

    def do_GET(self):
        hub, path = self.server.hub, urlsplit(self.path).path
        hub.requests.append(
            SimpleNamespace(server=self.server.role, method=self.command, path=self.path, headers=self.headers)
        )
        if self.server.role == "storage":
            return self.send_file(hub.files[unquote(path[1:])])
        repo, _, rest = path[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        if hub.status:
            return self.answer(*hub.status, body=b"sorry")
        if hub.failures.get(name):
            return self.answer(*hub.failures[name].pop(0), body=b"sorry")
        if repo == "old/name":
            return self.answer(307, {"Location": f"/{hub.repo}/resolve/{rest}"})
        if repo != hub.repo:
            return self.answer(401, {"X-Error-Code": "RepoNotFound"})
        if unquote(revision) not in ("main", "refs/pr/1", hub.commit):
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        if (contents := hub.files.get(unquote(name))) is None:
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": hub.commit}
        if not name.endswith(".safetensors"):
            blob = hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()
            return self.send_file(contents, headers | {"ETag": f'W/"{blob}"'})
        headers |= {"X-Linked-Etag": f'"{hashlib.sha256(contents).hexdigest()}"', "X-Linked-Size": len(contents)}
        return self.answer(302, headers | {"Location": f"{hub.storage}/{name}"})

    do_HEAD = do_GET


@contextlib.contextmanager
def serving(hub, role, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub, server.role = hub, role
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def mock_hub(monkeypatch, home, repo, files):
    """Points Hugging Face's variables at the stand-in and at an empty `home`, and yields its settings."""
    hub = SimpleNamespace(repo=repo, files=files, commit="a" * 40, requests=[])
    vars(hub).update(status=None, failures={}, has_ranges=True, cuts=[], damage=lambda contents: contents)
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with serving(hub, "hub") as hub.endpoint, serving(hub, "storage") as hub.storage:
        monkeypatch.setenv("HF_ENDPOINT", hub.endpoint + "/")
        monkeypatch.setenv("HF_HOME", str(home))
        yield hub
