"""What the options of a request do, and that load changes nothing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.api.calls import CHAT, ENDLESS, TEXT, begin, complete, metric, texts, wait_until


def prompt(number, length):
    """Token ids that share no prefix with those of another number."""
    return [number] + [(number * 31 + i * 7) % 250 for i in range(length - 1)]


def test_a_seed_fixes_the_samples_and_its_absence_does_not(tiny):
    def sample(**fields):
        return texts(complete(tiny, " ab", temperature=5, top_k=0, top_p=1, min_p=0, n=2, **fields))

    seeded = sample(seed=1)
    assert seeded == sample(seed=1)
    assert len({*seeded, *sample(seed=2), *sample(), *sample()}) == 8


def test_logit_bias_forces_a_token(tiny):
    [token] = tiny.post("/tokenize", {"content": " ab"}).json()["tokens"]
    assert tiny.post("/detokenize", {"tokens": [token]}).json() == {"content": " ab"}
    assert texts(complete(tiny, "x", logit_bias={token: 100}, max_tokens=3)) == [" ab ab ab"]


def test_the_end_token_stops_unless_ignored(tiny):
    eos = tiny.get("/props").json()["eos_token"]
    ended = complete(tiny, "x", logit_bias=[[eos, 100]], ignore_eos=False)
    assert (texts(ended), ended["choices"][0]["finish_reason"]) == ([""], "stop")
    assert complete(tiny, "x", logit_bias=[[eos, 100]])["usage"]["completion_tokens"] == 16


@pytest.mark.parametrize("limit", [0, 1])
def test_max_tokens(tiny, limit):
    reply = complete(tiny, " ab", max_tokens=limit)
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (limit, "length")


def test_a_chat_is_its_rendered_prompt(tiny):
    request = {
        "messages": [{"role": "user", "content": " ab cd"}],
        "temperature": 0,
        "max_tokens": 16,
        "ignore_eos": True,
    }
    rendered = tiny.post("/apply-template", request).json()["prompt"]
    assert [tiny.post(CHAT, request).json()["choices"][0]["message"]["content"]] == texts(
        complete(tiny, rendered)
    )


def test_a_repeated_prefix_is_reused(tiny):
    def cached(reply):
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert cached(complete(tiny, prompt(200, 300))) == 0
    longer = [*prompt(200, 300), 1, 2, 3]
    warm, cold = complete(tiny, longer, logprobs=1), complete(tiny, longer, logprobs=1, cache_prompt=False)
    assert 300 - 64 <= cached(warm) <= 300
    assert warm["timings"]["prompt_n"] == 303 - cached(warm)
    assert cached(cold) == 0
    assert warm["choices"] == cold["choices"]


def test_256_streams_equal_their_solo_replies(tiny):
    solo = [texts(complete(tiny, prompt(number, 10 + 9 * number)))[0] for number in range(8)]
    request = {"temperature": 0, "max_tokens": 16, "ignore_eos": True, "stream": True}

    def stream(number):
        events = tiny.post(TEXT, request | {"prompt": prompt(number, 10 + 9 * number)}).events()
        return "".join(texts(event)[0] for event in events)

    with ThreadPoolExecutor(256) as pool:
        streamed = pool.map(stream, list(range(8)) * 32)
        assert tiny.get("/health").status == 200
        assert list(streamed) == solo * 32


def test_a_full_cache_aborts_nobody(serve, random_model):
    server = serve("-m", random_model(), "-c", 256, "--cache-ram", 0, "--metrics")
    capacity = int(metric(server, "kv_cache_capacity_tokens"))
    # One request, so that all arrive together. Each ends with a full context.
    prompts = [prompt(number, 60) for number in range(min(capacity // 128 + 2, 128))]
    together = complete(server, prompts, max_tokens=32000)
    assert together["usage"]["total_tokens"] == 256 * len(prompts) > capacity
    assert {choice["finish_reason"] for choice in together["choices"]} == {"length"}
    for number in (0, -1):
        assert texts(complete(server, prompts[number], max_tokens=32000)) == [texts(together)[number]]
    wait_until(lambda: metric(server, "kv_cache_usage_ratio") == 0)


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_cancels_running_and_queued_requests(serve, random_model, stream):
    server = serve("-m", random_model(), "-np", 1, "--metrics")
    with closing(begin(server, ENDLESS | {"stream": stream})):
        wait_until(lambda: metric(server, "tokens_predicted_total") > 0)
        with closing(begin(server, ENDLESS | {"stream": stream})):
            wait_until(lambda: metric(server, "requests_deferred") > 128)
        wait_until(lambda: metric(server, "requests_deferred") < 128)
        assert metric(server, "requests_processing") > 0
    wait_until(lambda: metric(server, "requests_processing") + metric(server, "requests_deferred") == 0)
    assert metric(server, "tokens_predicted_total") < 16 * 4096
    assert metric(server, "kv_cache_usage_ratio") == 0
