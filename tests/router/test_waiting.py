"""Requests whose model is still downloading."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.hub.mock_hub import REPO
from tests.router.calls import chat, chat_body, content, wait_for

CHAT = "/v1/chat/completions"


@pytest.fixture
def server(route, hub, random_model):
    """The download of "slow" stalls until `hub.released` is set."""
    hub.files["m-Q8_0.gguf"] = random_model().read_bytes()
    hub.faults = ["stall"]
    yield route(
        f"[*]\nc = 256\ntemp = 0\n[slow]\nhf = {REPO}\nalias = other\n[ready]\nm = {random_model()}",
        "--metrics",
    )
    hub.released.set()


def test_those_who_wait_for_a_download_leave_the_queue_to_a_loaded_model(server, hub):
    before = content(chat(server, "ready"))
    with ExitStack() as stack:
        waiting = [stack.enter_context(closing(server.connect())) for _ in range(8)]
        for connection in waiting:
            connection.request("POST", CHAT, json.dumps(chat_body("slow", n=128, max_tokens=1)))
        wait_for(lambda: "requests_deferred 8" in server.get("/metrics?model=slow").text)
        assert chat(server, "other").status == 429
        assert content(chat(server, "ready")) == before
        for connection in waiting[1:]:
            connection.close()
        wait_for(lambda: "requests_deferred 1" in server.get("/metrics?model=slow").text)
        hub.released.set()
        assert waiting[0].getresponse().status == 200


def open_streams(server, stack, prompt):
    """For each of the SDKs' dialects, a generator of the reply's text. Each has received its headers."""
    openai, anthropic = pytest.importorskip("openai"), pytest.importorskip("anthropic")
    options = {"api_key": "none", "max_retries": 0, "timeout": 30}
    client = stack.enter_context(openai.OpenAI(base_url=f"{server.url}/v1", **options))
    claude = stack.enter_context(anthropic.Anthropic(base_url=server.url, **options))
    common = {"model": "other", "stream": True}
    messages = [{"role": "user", "content": prompt}]
    dialects = [
        lambda: (
            chunk.choices[0].delta.content or ""
            for chunk in client.chat.completions.create(messages=messages, max_tokens=4, **common)
        ),
        lambda: (
            getattr(event, "delta", "")
            for event in client.responses.create(input=prompt, max_output_tokens=4, **common)
        ),
        lambda: (
            event.delta.text
            for event in claude.messages.create(messages=messages, max_tokens=4, **common)
            if event.type == "content_block_delta"
        ),
        lambda: (
            chunk.choices[0].text
            for chunk in client.completions.create(prompt=prompt, max_tokens=4, **common)
        ),
    ]
    with ThreadPoolExecutor(len(dialects)) as pool:
        return list(pool.map(lambda start: start(), dialects)), (openai.APIError, anthropic.APIStatusError)


def test_streams_begin_during_the_download_and_then_answer(server, hub):
    expected = content(chat(server, "ready"))
    text = server.post("/v1/completions", {"model": "ready", "prompt": "ab", "max_tokens": 4}).json()
    with ExitStack() as stack:
        raw = stack.enter_context(closing(server.connect()))
        raw.request(
            "POST",
            "/completion",
            json.dumps({"model": "slow", "prompt": "a", "n_predict": 1, "stream": True}),
        )
        streams, _ = open_streams(server, stack, "ab")
        response = raw.getresponse()
        assert response.read(6) == b":\n\n:\n\n"
        hub.released.set()
        assert ["".join(stream) for stream in streams] == [expected] * 3 + [text["choices"][0]["text"]]
        assert b'"stop":true' in response.read()


@pytest.mark.parametrize(
    ("faults", "prompt", "cause"),
    [([404], "ab", "failed to load"), ([], " ab" * 300, "maximum")],
    ids=["load", "prompt"],
)
def test_a_failure_after_the_first_byte_raises_in_the_sdks(server, hub, faults, prompt, cause):
    with ExitStack() as stack:
        streams, errors = open_streams(server, stack, prompt)
        hub.faults += faults
        hub.released.set()
        for stream in streams:
            with pytest.raises(errors, match=cause):
                list(stream)
    assert "a stream that waited for its model is refused: " in server.log()
