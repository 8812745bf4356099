"""Keys, limits, the log, TLS and stopping, on the real process."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
from contextlib import closing

import numpy as np
import pytest

from tests.api.calls import CHAT, ENDLESS, TEXT, begin, complete, metric, wait_until
from tests.models.gguf_file import float_tensor
from tests.models.random_model import RandomWeights
from tests.models.recipes import write_model
from tests.models.shapes import SHAPES
from tests.models.vocabulary import TOKENIZER_CONFIG, tokenizer_metadata, word_tokenizer
from tests.support.server import HOST, TIMEOUT_SECONDS


def test_props_describe_the_model(tiny, random_model):
    props = tiny.get("/props").json()
    assert props["model_path"] == str(random_model())
    assert props["default_generation_settings"]["n_ctx"] == 4096
    assert props["default_generation_settings"]["params"]["temperature"] == pytest.approx(0.8)
    assert "<|im_start|>" in props["chat_template"]
    assert props["device"]


def test_limits_answer_with_their_cause(tiny):
    too_large = tiny.post(TEXT, b" " * (65 << 20))
    assert (too_large.status, too_large.json()["error"]["code"]) == (413, 413)
    assert "nested" in tiny.post(TEXT, b'{"a":' * 100_000).json()["error"]["message"]
    assert "values" in tiny.post(TEXT, b'{"prompt":[' + b"1," * 4_000_001 + b"1]}").json()["error"]["message"]
    overflow = tiny.post(CHAT, {"messages": [{"role": "user", "content": " ab" * 1_000_000}]}).json()["error"]
    assert overflow["n_prompt_tokens"] >= overflow["n_ctx"] == 4096
    assert f"more than {overflow['n_prompt_tokens']} tokens" in overflow["message"]


def test_other_sites_are_refused(tiny):
    assert tiny.post(TEXT, {"prompt": "a"}, {"Origin": "https://other.example"}).status == 403
    assert tiny.get("/v1/models", {"Host": "other.example", "Accept-Language": "en"}).status == 403
    assert tiny.get("/v1/models", {"Host": "llm.example", "X-Forwarded-For": "192.0.2.1"}).status == 200
    assert tiny.get("/v1/models", {"Origin": tiny.url}).status == 200


def test_keys_guard_the_api_and_no_secret_reaches_the_log(serve, random_model):
    server = serve("-m", random_model(), "--api-key", "secret-one,secret-two", "--verbose")
    request = {"prompt": "secret prompt", "max_tokens": 1}
    assert server.post(TEXT, request).status == 401
    assert server.post(TEXT, request, {"Authorization": "Bearer secret-wrong"}).status == 401
    assert server.get("/metrics?key=secret-one").status == 401
    assert server.post(TEXT, request, {"Authorization": "Bearer secret-one"}).status == 200
    assert server.post(TEXT, b'{"prompt": "secret', {"X-Api-Key": "secret-two"}).status == 400
    assert server.get("/a%0Aforged%1B").status == 404
    wait_until(lambda: r"/a\nforged\033" in server.log())
    assert "secret" not in server.log()


def test_a_request_cannot_name_a_file_or_a_repository(serve, random_model, tmp_path):
    with socket.create_server((HOST, 0)) as hub:
        hub.setblocking(False)
        environment = {"LLAMA_CACHE": str(tmp_path), "HF_ENDPOINT": f"http://{HOST}:{hub.getsockname()[1]}"}
        server = serve("--models-dir", tmp_path, env=environment)
        for name in (
            str(random_model()),
            os.path.relpath(random_model().with_suffix(""), tmp_path),
            "some/repo:Q4_0",
        ):
            assert server.post(TEXT, {"model": name, "prompt": "a"}).status == 400
            assert server.post("/models/load", {"model": name}).status == 404
        with pytest.raises(BlockingIOError):
            hub.accept()
    assert server.get("/web/../../../etc/hostname").status == 404


def test_logits_that_are_not_finite_fail_only_their_request(serve, tmp_path):
    shape, poisoned = SHAPES["tiny-qwen3"], 7
    weights = RandomWeights(shape, 0)

    def tensor(parameter, format):
        if parameter.role != "token_embd.weight":
            return weights.tensor(parameter, format)
        table = np.random.default_rng(0).normal(size=parameter.shape)
        table[poisoned] = np.nan
        return float_tensor(parameter.name, table)

    metadata = tokenizer_metadata(word_tokenizer(shape.vocab), TOKENIZER_CONFIG, "qwen2")
    model = write_model(tmp_path / "model.gguf", shape, "Q8_0", metadata, tensor)
    server = serve("-m", model, "-c", 128, "--embeddings")
    healthy = complete(server, [1, 2])["choices"]
    request = {"prompt": [1] + [poisoned] * 100, "input": [poisoned]}
    [event] = server.post(TEXT, request | {"stream": True}).events()
    assert "non-finite" in event["error"]["message"]
    assert [server.post(route, request).status for route in (TEXT, "/v1/embeddings")] == [500, 500]
    assert complete(server, [1, 2])["choices"] == healthy, "what was left in its cache pages must not matter"


def test_embeddings_are_not_predicted_tokens(serve, random_model):
    server = serve("-m", random_model(), "--embeddings", "--metrics")
    complete(server, [1, 2])
    assert server.post("/v1/embeddings", {"input": [[3, 4], [5]]}).status == 200
    wait_until(lambda: metric(server, "prompt_tokens_total") == 5)
    assert metric(server, "tokens_predicted_total") == 16


def pipelined_statuses(connection):
    """Of a stream, a refusal and a whole reply that are asked for in one write."""
    requests = ""
    for fields, header in (
        ({"stream": True}, "Content-Encoding: identity"),
        ({"top_p": 7}, "Connection: keep-alive"),
        ({"padding": "a" * 20_000}, "Connection: close"),
    ):
        body = json.dumps({"prompt": "a", "max_tokens": 2} | fields)
        requests += f"POST {TEXT} HTTP/1.1\r\nContent-Length: {len(body)}\r\n{header}\r\n\r\n{body}"
    connection.sendall(requests.encode())
    return re.findall(rb"HTTP/1.1 (\d+)", connection.makefile("rb").read())


def test_pipelined_requests_are_answered_in_order(tiny):
    with socket.create_connection((HOST, tiny.port)) as connection:
        assert pipelined_statuses(connection) == [b"200", b"400", b"200"]


def test_a_connection_serves_many_requests(tiny):
    with closing(tiny.connect()) as connection:
        connection.connect()
        first_socket = connection.sock
        for stream in (True, False, True):
            connection.request("POST", TEXT, json.dumps({"prompt": "a", "max_tokens": 2, "stream": stream}))
            assert connection.getresponse().read().endswith(b"data: [DONE]\n\n" if stream else b"}")
        assert connection.sock is first_socket


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_lets_a_stream_finish(serve, random_model, stop):
    server = serve("-m", random_model())
    request = {"prompt": " ab", "max_tokens": 500, "n": 4, "ignore_eos": True, "stream": True}
    with closing(begin(server, request)) as connection:
        response = connection.getresponse()
        server.process.send_signal(stop)
        wait_until(lambda: "stopping" in server.log() or server.process.poll() is not None)
        server.process.send_signal(signal.SIGHUP)  # A terminal that closes sends more than one.
        body = response.read()
    assert body.count(b'"finish_reason":"length"') == 4
    assert body.endswith(b"data: [DONE]\n\n")
    assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_under_nohup_a_hangup_stops_nothing(serve, iskra, random_model):
    server = serve(iskra, "-m", random_model(), program=shutil.which("nohup"))
    server.process.send_signal(signal.SIGHUP)
    assert complete(server, " ab")["usage"]["completion_tokens"] == 16
    assert "stopping" not in server.log()


def test_a_second_signal_ends_a_stream_with_an_error(serve, random_model):
    server = serve("-m", random_model())
    with closing(begin(server, ENDLESS | {"stream": True})) as connection:
        response = connection.getresponse()
        server.process.terminate()
        wait_until(lambda: server.get("/health").status == 503)
        assert server.post(TEXT, {"prompt": "a"}).headers["Retry-After"] == "1"
        server.process.send_signal(signal.SIGINT)
        assert b"shutting down" in response.read().splitlines()[-2]
    server.process.wait(TIMEOUT_SECONDS)


def test_a_stalled_reader_holds_up_nobody(tiny):
    with closing(begin(tiny, ENDLESS | {"n": 4, "stream": True, "logprobs": 20})) as connection:
        assert connection.getresponse().status == 200
        assert complete(tiny, " ab", max_tokens=500)["usage"]["completion_tokens"] == 500


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
def test_https(serve, random_model, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    server = serve("-m", random_model(), "--ssl-key-file", key, "--ssl-cert-file", certificate, wait=False)
    context = ssl.create_default_context(cafile=certificate)

    def stream_ends():
        with closing(http.client.HTTPSConnection(HOST, server.port, context=context)) as connection:
            try:
                connection.request("POST", TEXT, json.dumps({"prompt": "a", "max_tokens": 8, "stream": True}))
            except ConnectionRefusedError:
                return False
            return connection.getresponse().read().endswith(b"data: [DONE]\n\n")

    wait_until(stream_ends)
    with context.wrap_socket(
        socket.create_connection((HOST, server.port)), server_hostname=HOST
    ) as connection:
        assert pipelined_statuses(connection) == [b"200", b"400", b"200"]
