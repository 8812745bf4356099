"""What a client and the log are told of a request that gets no whole reply."""

import json
import re
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.calls.scripted import scripted
from tests.dialects.spellings import IMAGE, SPELLINGS, Turn


def wait_for_log(server, text):
    deadline = time.monotonic() + 60
    while text not in server.log():
        assert time.monotonic() < deadline, server.log()
        time.sleep(0.02)


def question(path, *parts):
    return SPELLINGS[path]([Turn("user", parts)], [])


def test_the_log_gives_the_reason_and_no_text_of_the_request():
    template = """{% for m in messages %}
        {% if m.content == 'secret 1' %}{{ raise_exception('Cannot take ' + m.content) }}{% endif %}
        {% if m.content == 'secret 2' %}{{ raise_exception('Take turns') }}{% endif %}
        {% if m.content == 'secret 3' %}{{ m[m.content].x }}{% endif %}{{ m.content }}{% endfor %}"""
    path = "/v1/chat/completions"
    refusals = [
        (b'{"messages": "secret', "the request body is not valid JSON"),
        (
            question(path, "secret", IMAGE),
            "messages[0].content[1].type is image_url, but the model takes only text",
        ),
        (
            {"messages": [{"role": "user", "content": [{"type": "secret"}]}]},
            "messages[0].content[0].type is not supported",
        ),
        (question(path, "secret") | {"top_p": 2}, "top_p must be between 0 and 1"),
        (question(path, "secret") | {"grammar": "root ::= secret"}, "grammar"),
        (question(path, "secret 1"), "the template refuses the conversation"),
        (question(path, "secret 2"), "the template refuses the conversation: Take turns"),
        (question(path, "secret 3"), "the template failed at line 4"),
    ]
    with scripted(template=template) as server:
        for body, reason in refusals:
            assert server.post(path, body).status == 400
            assert re.search(rf"{path}: 400 .*{re.escape(reason)}", server.log().splitlines()[-1])
        assert "secret" not in server.log()


@pytest.mark.parametrize("path", SPELLINGS)
def test_the_log_notes_a_cancelled_reply(serve, random_model, path, stream):
    server = serve("-m", random_model(), "-c", 100_000, "-t", 1, "--metrics")
    with closing(server.connect()) as connection:
        body = question(path, "secret") | {"stream": stream, "ignore_eos": True}
        connection.request("POST", path, json.dumps(body))
        while "requests_processing 1" not in re.sub(r"\{.*\}", "", server.get("/metrics").text):
            time.sleep(0.02)
    wait_for_log(server, "was cancelled")
    assert "secret" not in server.log()


def peak_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


def prompts(text):
    yield from ((path, question(path, text)) for path in SPELLINGS)
    yield "/v1/completions", {"prompt": text}
    yield "/completion", {"prompt": [5, text]}
    yield "/v1/embeddings", {"input": ["a", text]}


def test_a_huge_prompt_is_counted_only_until_it_cannot_fit(serve, random_model):
    megabytes = 8
    server = serve("-m", random_model(), "-c", 512, "-t", 1, "--embeddings")
    before = peak_megabytes(server)
    for path, body in prompts("a" * megabytes * 10**6):
        reply = server.post(path, body)
        error = reply.json()["error"]
        assert (reply.status, error["code"], error["n_ctx"]) == (400, "context_length_exceeded", 512), path
        assert f"more than {error['n_prompt_tokens']} tokens" in error["message"]
        assert 512 < error["n_prompt_tokens"] < megabytes * 10**6 / 8
    assert peak_megabytes(server) - before < 15 * megabytes


def test_a_large_prompt_that_fits_is_answered(qwen):
    qwen.say("Yes.")
    count = 250_000
    reply = qwen.post("/v1/completions", {"prompt": "<|im_end|>" * count})
    assert reply.json()["usage"]["prompt_tokens"] == count
