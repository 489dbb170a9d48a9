"""Downloads, from a stand-in for the Hub."""

import hashlib
import os
import random
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import frit
from frit.hub import download
from hub_mock import mock_hub, serving
from support import run_python

REPO, LARGE, SMALL = "some/model-1.0", "model.safetensors", "sub folder/größe #1?.json"
WEIGHTS = random.Random(0).randbytes(300_000)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with mock_hub(monkeypatch, tmp_path, REPO, {LARGE: WEIGHTS, SMALL: b"{}", "empty": b""}) as running:
        yield running


def ranges_asked(hub):
    return [request.headers["Range"] for request in hub.requests if request.server == "storage"]


def test_files_land_in_the_standard_layout_and_are_fetched_once(hub, tmp_path):
    folder, reports = tmp_path / "hub" / "models--some--model-1.0", []
    path = download(REPO, LARGE, on_progress=lambda *figures: reports.append(figures))
    assert path == folder / "snapshots" / hub.commit / LARGE and path.read_bytes() == WEIGHTS
    assert os.readlink(path) == f"../../blobs/{hashlib.sha256(WEIGHTS).hexdigest()}"
    assert (folder / "refs" / "main").read_text() == hub.commit
    assert reports == sorted(reports) and reports[-1] == (len(WEIGHTS), len(WEIGHTS))
    assert (
        download(REPO, SMALL, revision="refs/pr/1").read_bytes() == b"{}"
        and download(REPO, "empty").read_bytes() == b""
    )
    assert (folder / "refs" / "refs" / "pr" / "1").exists() and len(list((folder / "blobs").iterdir())) == 3

    hub.requests.clear()
    assert download(REPO, LARGE, revision=hub.commit) == path and hub.requests == []
    hub.commit = "b" * 40  # A new commit, in which the file is the same.
    assert download(REPO, LARGE).parent.name == hub.commit == (folder / "refs" / "main").read_text()
    assert [request.method for request in hub.requests] == ["HEAD"]


def test_cache_follows_the_variables(hub, monkeypatch, tmp_path):
    monkeypatch.delenv("HF_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert download(REPO, "empty").is_relative_to(tmp_path / ".cache" / "huggingface" / "hub")
    for name, inside in [("XDG_CACHE_HOME", "huggingface/hub"), ("HF_HOME", "hub"), ("HF_HUB_CACHE", ".")]:
        monkeypatch.setenv(name, f"~/{name}")
        assert download(REPO, "empty").parents[3] == tmp_path / name / inside
    assert download(REPO, "empty", cache_dir=tmp_path / "given").parents[3] == tmp_path / "given"


def test_token_goes_only_to_the_endpoint(hub, monkeypatch, tmp_path):
    def sent(cache, **options):
        hub.requests.clear()
        assert download("old/name", LARGE, cache_dir=tmp_path / cache, **options).read_bytes() == WEIGHTS
        return {(request.server, request.headers["Authorization"]) for request in hub.requests}

    (tmp_path / "token").write_text("stored\n")
    assert sent("1") == {("hub", "Bearer stored"), ("storage", None)}
    monkeypatch.setenv("HF_TOKEN", "variable\r\n")
    assert sent("2") == {("hub", "Bearer variable"), ("storage", None)}
    assert sent("3", token="") == {("hub", None), ("storage", None)}
    with pytest.raises(frit.ValueError, match="token has") as raised:
        download(REPO, LARGE, token="made\r\nUp: 1")
    assert "made" not in str(raised.value)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_broken_connections_are_resumed(hub, has_ranges):
    hub.cuts, hub.has_ranges = [1000, 50_000], has_ranges
    assert download(REPO, LARGE).read_bytes() == WEIGHTS
    assert ranges_asked(hub) == [None, "bytes=1000-", f"bytes={51_000 if has_ranges else 50_000}-"]


def test_interrupted_download_is_resumed_by_the_next(hub):
    def interrupt(done, total):
        if done > 0:
            raise KeyboardInterrupt

    hub.cuts = [1000]
    with pytest.raises(KeyboardInterrupt):
        download(REPO, LARGE, on_progress=interrupt)
    hub.requests.clear()
    assert download(REPO, LARGE).read_bytes() == WEIGHTS and ranges_asked(hub) == ["bytes=1000-"]


@pytest.mark.parametrize(
    ("damage", "message"), [(lambda data: data[::-1], "SHA-256"), (lambda data: data * 2, "more than the 300000")]
)
def test_damaged_download_never_enters_the_cache(hub, damage, message):
    sound, hub.damage = hub.damage, damage
    with pytest.raises(frit.FileError, match=message):
        download(REPO, LARGE)
    hub.damage = sound
    assert download(REPO, LARGE).read_bytes() == WEIGHTS


def test_small_files_are_verified_too(hub):
    hub.damage = lambda data: data[::-1]
    with pytest.raises(frit.FileError, match="SHA-1"):
        download(REPO, SMALL)


def test_another_attempt_s_file_is_never_written(hub, tmp_path):
    blobs = tmp_path / "hub" / "models--some--model-1.0" / "blobs"
    blobs.mkdir(parents=True)
    with open(blobs / f"{hashlib.sha256(WEIGHTS).hexdigest()}.incomplete", "wb", buffering=0) as other:
        other.write(WEIGHTS[:500])
        path = download(REPO, LARGE)
        other.write(b"late")
    assert path.read_bytes() == WEIGHTS and ranges_asked(hub) == ["bytes=500-"] and len(list(blobs.iterdir())) == 1


def test_retry_after_is_obeyed(hub):
    hub.failures, start = (
        {LARGE: [(429, {"Retry-After": "1"})], "empty": [(503, {"Retry-After": "9000"})]},
        time.monotonic(),
    )
    assert download(REPO, LARGE).read_bytes() == WEIGHTS and time.monotonic() - start >= 1
    with pytest.raises(frit.FileError, match="try again in 9000 seconds"):
        download(REPO, "empty")


def test_threads_share_one_download(hub):
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(download, [REPO] * 4, [LARGE] * 4))
    assert [path.read_bytes() for path in paths] == [WEIGHTS] and ranges_asked(hub) == [None]


def test_cache_serves_offline_and_when_the_hub_fails(hub, monkeypatch):
    path = download(REPO, LARGE)
    for hub.status in [(503,), (200,)]:  # The second is a login page.
        assert download(REPO, LARGE) == path
        with pytest.raises(frit.FileError, match="cannot be reached"):
            download(REPO, SMALL)
    hub.requests.clear()
    assert download(REPO, LARGE, local_files_only=True) == path
    monkeypatch.setenv("HF_HUB_OFFLINE", "TRUE")
    assert download(REPO, LARGE) == path
    with pytest.raises(frit.FileError, match="HF_HUB_OFFLINE forbids"):
        download(REPO, SMALL)
    assert hub.requests == []


BAD_DOWNLOADS = [
    ((REPO, "lost"), {}, "'lost' of some/model-1.0.*no such file"),
    ((REPO, LARGE), {"revision": "v9"}, "no such revision"),
    (("other/model", LARGE), {}, "401.*HF_TOKEN"),
    (("../model", LARGE), {}, "not a repository's name"),
    (("a/b/c", LARGE), {}, "not a repository's name"),
    ((REPO, "../../../outside"), {}, "not a path inside"),
    ((REPO, "/outside"), {}, "not a path inside"),
    ((REPO, LARGE), {"revision": "../outside"}, "not a branch"),
    ((REPO, LARGE), {"endpoint": "file:///nowhere"}, "not an http or https address"),
    ((REPO, LARGE), {"cache_dir": __file__}, "cannot write to the cache"),
]


@pytest.mark.parametrize(("names", "options", "message"), BAD_DOWNLOADS, ids=[row[2] for row in BAD_DOWNLOADS])
def test_bad_download_names_the_cause(hub, tmp_path, names, options, message):
    with pytest.raises(frit.Error, match=message):
        download(*names, **options)
    assert list(tmp_path.iterdir()) == []


BAD_ANSWERS = [
    ((200, {"X-Repo-Commit": "a" * 40, "ETag": "../../outside"}), "no valid commit and ETag"),
    ((200, {"X-Repo-Commit": "../outside", "ETag": "a"}), "no valid commit and ETag"),
    ((302, {"Location": "/again"}), "more than 10 redirects"),
    ((302, {"Location": "file:///nowhere"}), "leads away from http"),
    ((403, {"X-Error-Code": "GatedRepo"}), "accept its terms"),
]


@pytest.mark.parametrize(("status", "message"), BAD_ANSWERS, ids=[row[1] for row in BAD_ANSWERS])
def test_bad_answer_writes_nothing(hub, tmp_path, status, message):
    hub.status = status
    with pytest.raises(frit.FileError, match=message):
        download(REPO, LARGE)
    assert list(tmp_path.iterdir()) == []


def test_proxy_variables(hub, monkeypatch):
    with serving(hub, "proxy") as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        download(REPO, SMALL)
        assert {request.server for request in hub.requests} == {"proxy"}
        hub.requests.clear()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        download(REPO, SMALL)
        assert {request.server for request in hub.requests} == {"hub"}


def test_certificate_variables_and_no_way_back_to_plain_http(hub, monkeypatch, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    names = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"]
    for name in names:
        monkeypatch.delenv(name, raising=False)
    with serving(hub, "hub", tls) as endpoint:
        for name in names:
            with pytest.raises(frit.FileError, match="certificate"):
                download(REPO, SMALL, endpoint=endpoint, cache_dir=tmp_path / name)
            with monkeypatch.context() as patch:
                patch.setenv(name, str(certificate))
                assert download(REPO, SMALL, endpoint=endpoint, cache_dir=tmp_path / name).read_bytes() == b"{}"
        monkeypatch.setenv(names[0], str(certificate))
        with pytest.raises(frit.FileError, match="leads away from https"):
            download(REPO, LARGE, endpoint=endpoint)
    assert ranges_asked(hub) == []


def test_importing_frit_loads_no_curl():
    assert run_python("import frit; print('libcurl' in open('/proc/self/maps').read())").stdout == "False\n"
