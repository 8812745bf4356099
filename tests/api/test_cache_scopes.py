"""One key or salt finds nothing of another's prompts in the cache, on any route."""

import itertools

import pytest

from tests.api.calls import CHAT, TEXT
from tests.support.server import running_server

ALICE, BOB = {"Authorization": "Bearer alice"}, {"Authorization": "Bearer bob"}
BODIES = {
    CHAT: lambda text: {"messages": [{"role": "user", "content": text}], "max_tokens": 1},
    TEXT: lambda text: {"prompt": text, "max_tokens": 1},
    "/completion": lambda text: {"prompt": text, "n_predict": 1},
    "/v1/responses": lambda text: {"input": text, "max_output_tokens": 16},
    "/v1/messages": lambda text: {"messages": [{"role": "user", "content": text}], "max_tokens": 1},
    "/v1/embeddings": lambda text: {"input": text},
    "/embedding": lambda text: {"content": text},
}
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def keyed(random_model):
    flags = ("--api-key", "alice,bob", "--embeddings", "--metrics", "-t", 1)
    with running_server("-m", random_model(), *flags) as server:
        yield server


def counter(server, name):
    lines = server.get("/metrics", ALICE).text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"llamacpp:{name} "))


def prober(server, route):
    """Gives a function that sends one new prompt again and again, and tells whether it was found."""
    body = BODIES[route](f"{next(NUMBERS)}" + " ab" * 80)

    def hits(headers, **fields):
        before = counter(server, "prompt_tokens_cached_total")
        response = server.post(route, body | fields, headers)
        assert response.status == 200, response.text
        return counter(server, "prompt_tokens_cached_total") > before

    return hits


@pytest.mark.parametrize("route", BODIES)
def test_keys_share_no_prefix(keyed, route):
    hits = prober(keyed, route)
    assert [hits(ALICE), hits(BOB, stream=True), hits(ALICE), hits(BOB)] == [False, False, True, True]


def test_the_key_that_lets_a_request_in_counts(keyed):
    hits = prober(keyed, TEXT)
    assert not hits(ALICE)
    assert hits({"X-Api-Key": "alice", "Authorization": "Bearer unknown"})
    assert not hits({"X-Api-Key": "bob", "Authorization": "Bearer unknown"})


@pytest.mark.parametrize("route", BODIES)
def test_a_salt_separates_further(keyed, route):
    hits = prober(keyed, route)
    first_visits = [hits(ALICE), hits(ALICE, cache_salt="a"), hits(ALICE, cache_salt="b")]
    assert [*first_visits, hits(BOB, cache_salt="a")] == [False] * 4
    assert hits(ALICE, cache_salt="a")
    for bad in ("", 7, "a" * 1025):
        response = keyed.post(route, BODIES[route]("a") | {"cache_salt": bad}, ALICE)
        assert (response.status, "cache_salt" in response.text) == (400, True)


@pytest.mark.parametrize("route", BODIES)
def test_an_uncached_prompt_is_not_indexed(keyed, route):
    hits = prober(keyed, route)
    assert [hits(ALICE, cache_prompt=False), hits(ALICE), hits(ALICE, cache_prompt=False)] == [False] * 3


def test_a_request_cannot_turn_the_cache_on(serve, random_model):
    server = serve("-m", random_model(), "--no-cache-prompt", "--embeddings", "--metrics", "-t", 1)
    for route in BODIES:
        hits = prober(server, route)
        assert [hits({}, cache_prompt=True), hits({}, cache_prompt=True)] == [False, False], route


@pytest.mark.parametrize("cache_prompt", [False, True])
def test_the_choices_of_a_request_share_their_prompt(keyed, cache_prompt):
    before = counter(keyed, "prompt_tokens_total")
    body = {"prompt": [30 + cache_prompt] * 130, "n": 8, "max_tokens": 1, "cache_prompt": cache_prompt}
    assert keyed.post(TEXT, body, ALICE).json()["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert counter(keyed, "prompt_tokens_total") - before == 130 + 7 * 2
