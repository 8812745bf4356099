"""Downloads from a mock hub. Each process gets only the variables that its test sets."""

import base64
import json
import math
import os
import pty
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.hub.mock_hub import REPO, running_hub
from tests.hub.user import DATA, EIGHT, NAME, finish, gguf

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_attention_heads": 1,
    "vocab_size": 8,
}


@pytest.fixture
def certificate(tmp_path):
    """A folder in OpenSSL's hashed layout, with a self-signed certificate for 127.0.0.1."""
    openssl, folder = Path(sys.executable).with_name("openssl"), tmp_path / "certificates"
    folder.mkdir()
    request = "req -x509 -newkey ed25519 -nodes -keyout key -out ca.pem -subj /CN=mock"
    for arguments in (f"{request} -addext subjectAltName=IP:127.0.0.1", "rehash ."):
        subprocess.run([openssl, *arguments.split()], cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"


@pytest.fixture
def secure_hub(hub, user, certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_name("key"))
    with running_hub(tls) as secure:
        secure.files = hub.files
        user.env["HF_ENDPOINT"] = secure.url
        yield secure


def test_downloads_once(hub, user):
    path = user.fetch()
    assert path == user.cache / "models--org--model/snapshots" / hub.commit / NAME
    assert path.read_bytes() == DATA
    assert user.fetch() == path
    assert hub.downloads() == [(NAME, None)]


def test_takes_split_parts_and_named_files(hub, user):
    parts = [f"Q6_K/a b+#-Q6_K-0000{part}-of-00002.gguf" for part in (1, 2)]
    hub.files |= {part: gguf(keys={"split.count": 2}, tensor=part) for part in parts}
    assert user.fetch(f"{REPO}:q6_k").name == Path(parts[0]).name
    assert user.fetch(REPO, "m-Q8_0.gguf").read_bytes() == EIGHT
    assert [name for name, _ in hub.downloads()] == [*parts, "m-Q8_0.gguf"]
    assert user.cached_models() == [f"{REPO}:Q6_K", f"{REPO}:Q8_0"]


def test_takes_only_the_needed_safetensors_files(hub, user):
    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    needed = {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer.json": b"{}",
        "chat_template.jinja": b"",
        "model.safetensors.index.json": json.dumps(index).encode(),
        "1.safetensors": b"one",
        "2.safetensors": b"two",
    }
    hub.files = needed | {"consolidated.safetensors": b"all", "pytorch_model.bin": b"old"}
    folder = user.fetch()
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == needed
    assert user.cached_models() == [REPO]
    (folder / "2.safetensors").resolve().unlink()
    assert user.cached_models() == []
    assert "2.safetensors" in user.error(HF_HUB_OFFLINE="1")
    assert (user.fetch() / "2.safetensors").read_bytes() == b"two"


def test_refuses_a_family_before_its_weights(hub, user):
    hub.files = {"config.json": b'{"model_type": "bert"}', "tokenizer.json": b"{}", "model.safetensors": DATA}
    assert "'model_type' is 'bert'" in user.error()
    assert hub.downloads() == [("config.json", None)]


def test_shares_the_cache_with_huggingface_hub(hub, user):
    library = pytest.importorskip("huggingface_hub")
    options = {"cache_dir": user.cache, "endpoint": hub.url, "token": False}
    theirs = library.hf_hub_download(REPO, "m-Q8_0.gguf", **options)
    hub.requests.clear()
    assert user.fetch(f"{REPO}:Q8_0") == user.fetch(HF_HUB_OFFLINE="1") == Path(theirs)
    assert hub.downloads() == []

    hub.commit = "b" * 40
    assert user.fetch() == Path(library.hf_hub_download(REPO, NAME, local_files_only=True, **options))
    scan = library.scan_cache_dir(user.cache)
    assert (scan.warnings, scan.size_on_disk) == ([], len(DATA) + len(EIGHT))


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["cut"] * 8, [0, *range(1000, 9000, 1000)]),
        ([503, "cut", 429], [0, 0, 1000, 1000]),
        (["cut", "whole"], [0, 1000]),
    ],
)
def test_survives_a_bad_connection(hub, user, faults, starts):
    hub.faults = list(faults)
    assert user.fetch().read_bytes() == DATA
    assert hub.downloads() == [(NAME, f"bytes={start}-" if start else None) for start in starts]


@pytest.mark.parametrize(
    ("faults", "message"), [(["flip"], "has the hash"), (["pad"], "more than"), ([503] * 9, "HTTP 503")]
)
def test_keeps_no_bad_download(hub, user, faults, message):
    hub.faults = list(faults)
    error = user.error()
    assert message in error and NAME in error
    assert not user.blob.exists() and user.partial.stat().st_size == 0
    assert user.cached_models() == []


@pytest.mark.parametrize("limited", ["/api/", "/resolve/"])
@pytest.mark.parametrize("headers", [{"Retry-After": "1"}, {"RateLimit": '"api";r=0;t=1'}])
def test_waits_as_long_as_a_429_asks(hub, user, limited, headers):
    hub.limited, hub.limit_headers, hub.limited_until = limited, headers, math.inf
    process = user.start(REPO)
    assert "HTTP 429 and asks to wait 1s" in process.stdout.readline()
    hub.limited_until = time.monotonic() + 0.5
    assert finish(process).count("HTTP 429") <= 1
    assert user.blob.read_bytes() == DATA


def test_a_wait_for_the_hub_has_an_end(hub, user):
    hub.limit_headers, hub.limited_until = {"Retry-After": "86400"}, math.inf
    assert "asks to wait 24h" in user.error()
    hub.limit_headers = {"Retry-After": "0"}
    assert "HTTP 429" in user.error()
    hub.limit_headers = {"Retry-After": "600"}
    process = user.start(REPO)
    assert "asks to wait 10m" in process.stdout.readline()
    process.terminate()
    assert "CANCELLED" in finish(process, status=1)


def test_a_cached_model_does_not_wait_for_a_429(hub, user):
    path = user.fetch()
    hub.limit_headers, hub.limited_until = {"Retry-After": "600"}, math.inf
    assert user.fetch() == path


def test_starts_over_when_old_bytes_are_wrong(hub, user):
    user.partial.parent.mkdir(parents=True)
    user.partial.write_bytes(b"junk")
    assert user.fetch().read_bytes() == DATA
    assert hub.downloads() == [(NAME, "bytes=4-"), (NAME, None)]


def test_a_waiting_process_resumes_a_cancelled_download(hub, user):
    hub.faults = ["stall"]
    first = user.start(REPO)
    assert hub.stalled.wait(60)
    while user.partial.stat().st_size < 1000:
        time.sleep(0.01)
    second, third = user.start(REPO), user.start(REPO)
    for process in (second, third):
        assert "waiting for another download" in process.stdout.readline()
    for process in (third, first):
        process.terminate()
        assert "CANCELLED" in finish(process, status=1)
    finish(second)
    assert user.blob.read_bytes() == DATA
    assert hub.downloads() == [(NAME, None), (NAME, "bytes=1000-")]


def test_starts_from_the_cache(hub, user):
    assert "offline" in user.error(HF_HUB_OFFLINE="true")
    assert hub.requests == []
    path = user.fetch()
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for endpoint in (silent, closed):
            assert user.fetch(HF_ENDPOINT=f"http://127.0.0.1:{endpoint.getsockname()[1]}") == path


def test_follows_the_main_branch(hub, user):
    old, eight, better = user.fetch(), user.fetch(f"{REPO}:Q8_0"), gguf(size=900)
    hub.commit, hub.files[NAME], hub.faults = "b" * 40, better, ["flip"]
    assert user.fetch() == user.fetch(HF_HUB_OFFLINE="1") == old
    assert user.fetch().read_bytes() == user.fetch(HF_HUB_OFFLINE="1").read_bytes() == better
    assert user.fetch(f"{REPO}:Q8_0", HF_HUB_OFFLINE="1") == eight


def test_the_token_goes_to_the_hub_alone(hub, user):
    hub.token = "hf_secret"
    error = user.error(HF_TOKEN="hf_wrong")
    assert "HF_TOKEN" in error and "hf_wrong" not in error
    with running_hub() as hub.storage:
        hub.storage.files, hub.storage.faults = hub.files, ["cut"]
        assert user.fetch(HF_TOKEN="hf_secret").read_bytes() == DATA
        (user.cache.parent / "token").write_text("hf_secret\r\n")
        assert user.fetch(f"{REPO}:Q8_0").read_bytes() == EIGHT
    assert len(hub.storage.downloads()) == 3 and len(hub.storage.peeks()) == 2
    for path, headers in hub.storage.requests:
        assert path.endswith("?Signature=a~b_") and "Authorization" not in headers


def test_a_mirror_takes_a_login_in_its_address(hub, user):
    user.fetch(HF_ENDPOINT=hub.url.replace("//", "//me:pw@") + "/")
    assert {headers["Authorization"] for _, headers in hub.requests} == {"Basic bWU6cHc="}


def test_names_from_the_hub_stay_in_the_cache(hub, user, tmp_path):
    outside = tmp_path / "outside.gguf"
    hub.files = {"../../../../../../outside.gguf": b"x", str(outside): b"x"}
    assert "neither a GGUF model" in user.error()
    hub.files = {NAME: DATA}
    hub.edit_entry = lambda entry: entry | {"lfs": {"oid": str(outside)}}
    assert "no valid hash" in user.error()
    hub.commit = "../../../../.."
    assert "invalid commit" in user.error()
    assert list(tmp_path.iterdir()) == []


def test_explains_what_it_cannot_do(hub, user):
    for name in ("model", "org/..", "a/b/c", "https://huggingface.co/org/model"):
        assert "write org/repo" in user.error(name)
    assert "org/other: " in (error := user.error("org/other")) and "no such repository" in error
    assert f"{NAME}, m-Q8_0.gguf" in user.error(f"{REPO}:Q2_K")
    assert "HF_ENDPOINT" in user.error(HF_ENDPOINT="mirror")
    assert "http_proxy" in user.error(ALL_PROXY="socks5://127.0.0.1")
    hub.edit_entry = lambda entry: entry | {"size": 1 << 60}
    assert "free" in user.error()


def test_cache_variables_in_order(user, tmp_path):
    folders = {"XDG_CACHE_HOME": "/huggingface/hub", "HF_HOME": "/hub", "HF_HUB_CACHE": "", "LLAMA_CACHE": ""}
    for variable, below in folders.items():
        user.env[variable] = f"~/{variable}"
        assert user.fetch().parents[3] == tmp_path / f"{variable}{below}"


def test_checks_certificates(secure_hub, hub, user, certificate):
    assert "SSL_CERT_FILE" in user.error()
    assert user.fetch(SSL_CERT_DIR=certificate.parent).read_bytes() == DATA
    secure_hub.storage = hub
    assert "refusing to leave HTTPS" in user.error(f"{REPO}:Q8_0", SSL_CERT_FILE=certificate)


def test_tunnels_through_a_proxy(secure_hub, hub, user, certificate):
    hub.tunnel_port = secure_hub.server_port
    user.env |= {"SSL_CERT_FILE": certificate, "HTTPS_PROXY": hub.url.replace("//", "//me:p%40ss@")}
    assert user.fetch(f"{REPO}:Q8_0", NO_PROXY="example.test,127.0.0.1").read_bytes() == EIGHT
    assert hub.requests == []
    assert user.fetch(HF_TOKEN="hf_secret").read_bytes() == DATA
    login = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    seen = {
        (path, headers["Proxy-Authorization"], headers["Authorization"]) for path, headers in hub.requests
    }
    assert seen == {(secure_hub.url.removeprefix("https://"), login, None)}
    assert not any(login in headers.values() for _, headers in secure_hub.requests)


def test_shows_a_bar_only_on_a_terminal(user, tmp_path):
    log = finish(user.start(REPO))
    assert "100% of 1.14 MiB" in log and "[#" not in log
    screen, terminal = pty.openpty()
    finish(user.start(REPO, stderr=terminal, HF_HOME=tmp_path))
    assert b"####] 100% of 1.14 MiB" in os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
