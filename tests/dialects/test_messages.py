"""/v1/messages through the official SDK, whose types check every reply and event."""

import pytest

from tests.calls.families import FAMILIES

anthropic = pytest.importorskip("anthropic")

QWEN = FAMILIES["qwen-json"]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "input_schema": CITY}
CALLS = [("weather", {"city": 'Łódź "PL"\n'}), ("weather", {"city": "90001"})]
QUESTION = [{"role": "user", "content": "Go on."}]


def connect(server):
    return anthropic.Anthropic(
        base_url=server.url, api_key="none", max_retries=0, _strict_response_validation=True
    )


def ask(server, stream=False, messages=QUESTION, max_tokens=4000, **fields):
    request = {"model": "tiny", "max_tokens": max_tokens, "messages": messages, "extra_body": fields}
    with connect(server) as client:
        if not stream:
            return client.messages.create(**request)
        with client.messages.stream(**request, extra_query={"beta": "true"}) as events:
            types = [event.type for event in events]
            assert (types[0], types[-2:]) == ("message_start", ["message_delta", "message_stop"])
            message = events.get_final_message()
            assert types.count("content_block_stop") == len(message.content)
            return message


def texts(*strings):
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}} for text in strings]


def replay(message):
    return {
        "role": "assistant",
        "content": [block.model_dump(exclude_none=True) for block in message.content],
    }


def test_round_trip_as_claude_code_makes_it(model, stream):
    family, server = model
    history = [*QUESTION, {"role": "system", "content": texts("Rule 2.")}]
    fields = {
        "system": texts("x-anthropic-billing-header: cch=1;", "Rule 1."),
        "tools": [WEATHER, {"type": "web_search_20250305", "name": "web_search"}],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": []},
        "metadata": {"user_id": "u"},
    }
    server.say(family.reply("I will look.", CALLS, reasoning="Which city?"))
    first = ask(server, stream, history, **fields)
    *said, call_1, call_2 = first.content
    assert (first.stop_reason, [(call.name, call.input) for call in (call_1, call_2)]) == ("tool_use", CALLS)
    assert [block.thinking for block in said[:-1]] == (["Which city?"] if family.thought_close else [])
    assert said[-1].text == "I will look."

    results = [
        {"type": "tool_result", "tool_use_id": call_1.id, "content": "result 1"},
        {"type": "tool_result", "tool_use_id": call_2.id, "content": texts("result 2"), "is_error": True},
    ]
    history += [replay(first), {"role": "user", "content": results + texts("Hurry.")}]
    server.say(family.reply("Sunny.", reasoning="Got it."))
    second = ask(server, stream, history, **fields)
    assert (second.stop_reason, second.content[-1].text) == ("end_turn", "Sunny.")
    order = ("Rule 1", "Go on", "Rule 2", "90001", "call failed", "result 2", "Hurry")
    places = [server.prompt().index(text) for text in order]
    assert places == sorted(places)
    assert "billing" not in server.prompt()


def test_blocks_and_strings_render_alike(qwen):
    qwen.say("Yes.")
    ask(qwen, system="x-anthropic-billing-header: cch=1;\nA\nB")
    from_strings = qwen.prompt()
    blocks = [{"role": "user", "content": texts("Go on.")}]
    ask(qwen, messages=blocks, system=texts("x-anthropic-billing-header: cch=2;", "A", "B"))
    assert qwen.prompt() == from_strings
    assert from_strings.startswith("<|im_start|>system\nA\nB<|im_end|>")


def test_a_deferred_tool_appears_at_its_reference_and_can_be_called(qwen):
    search = {"name": "search", "input_schema": {"type": "object"}}
    qwen.say(QWEN.reply(calls=[("search", {})]))
    first = ask(qwen, tools=[search])
    prefix = qwen.prompt()
    references = [{"type": "tool_reference", "tool_name": "weather"}] * 2
    result = {"type": "tool_result", "tool_use_id": first.content[0].id, "content": references}
    history = [*QUESTION, replay(first), {"role": "user", "content": [result]}]
    qwen.say(QWEN.reply(calls=CALLS[:1]))
    second = ask(qwen, messages=history, tools=[search, WEATHER | {"defer_loading": True}])
    assert qwen.prompt().startswith(prefix)
    assert qwen.prompt().count('"required"') == 1
    assert [(call.name, call.input) for call in second.content] == CALLS[:1]


def tool_change(kind, tool):
    return {"role": "system", "content": [{"type": f"tool_{kind}", "tool": tool}]}


@pytest.mark.parametrize("inline", [False, True])
def test_an_added_tool_appears_in_place_until_it_is_removed(qwen, stream, inline):
    search = {"name": "search", "input_schema": {"type": "object"}}
    qwen.say("Wait.")
    first = ask(qwen, stream, tools=[search])
    prefix = qwen.prompt()
    reference = {"type": "tool_reference", "name": "weather"}
    added = tool_change(
        "addition", {"type": "tool_definition", "definition": WEATHER} if inline else reference
    )
    history = [*QUESTION, replay(first), *QUESTION, added]
    fields = {
        "tools": [search] if inline else [search, WEATHER | {"defer_loading": True}],
        "tool_choice": {"type": "tool", "name": "weather"},
    }
    qwen.say(QWEN.reply(calls=CALLS[:1]))
    assert [(call.name, call.input) for call in ask(qwen, stream, history, **fields).content] == CALLS[:1]
    assert qwen.prompt().startswith(prefix) and qwen.prompt().count('"required"') == 1

    history.append(tool_change("removal", reference))
    with pytest.raises(anthropic.BadRequestError, match="not in tools"):
        ask(qwen, stream, history, **fields)
    ask(qwen, stream, history, tools=fields["tools"])
    assert qwen.prompt().startswith(prefix) and "no longer call this function: weather" in qwen.prompt()


def test_documents_and_search_results_are_read(qwen):
    qwen.say("Yes.")
    blocks = [
        {"type": "document", "title": "A", "context": "B", "source": {"type": "text", "data": "C"}},
        {"type": "document", "source": {"type": "content", "content": texts("D", "E")}},
        {"type": "search_result", "title": "F", "source": "G", "content": texts("H")},
    ]
    ask(qwen, messages=[{"role": "user", "content": blocks}])
    assert "\n".join("ABCDEFGH") in qwen.prompt()


def test_stop_reasons(qwen, stream):
    qwen.say("0123456789")
    stopped = ask(qwen, stream, stop_sequences=["56"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "56")
    assert stopped.content[0].text == "01234"
    cut = ask(qwen, stream, max_tokens=3)
    assert (cut.stop_reason, cut.content[0].text, cut.usage.output_tokens) == ("max_tokens", "012", 3)
    qwen.say(QWEN.reply(calls=CALLS[1:]).partition("001")[0])
    cut = ask(qwen, stream, tools=[WEATHER])
    assert (cut.stop_reason, cut.content[0].input) == ("max_tokens", {})
    qwen.say("")
    assert ask(qwen, stream).content == []


def test_one_call_at_a_time_and_prefill(qwen):
    qwen.say(QWEN.reply(calls=CALLS))
    choice = {"type": "auto", "disable_parallel_tool_use": True}
    assert len(ask(qwen, tools=[WEATHER], tool_choice=choice).content) == 1
    ask(qwen, messages=[*QUESTION, {"role": "assistant", "content": "It is"}])
    assert qwen.prompt().endswith("It is")


@pytest.mark.parametrize(
    "demand",
    [
        {"tools": [WEATHER], "tool_choice": {"type": "any"}},
        {"tools": [WEATHER], "tool_choice": {"type": "tool", "name": "weather"}},
        {"output_config": {"format": {"type": "json_schema", "schema": CITY}}},
    ],
)
def test_a_reply_that_the_masks_forbid_ends_the_stream_with_an_error(qwen, demand):
    qwen.say("No.")
    with pytest.raises(anthropic.APIStatusError, match="masks forbid"):
        ask(qwen, stream=True, **demand)


def test_counts_cached_tokens_and_overflow(real, stream):
    short, long = ([{"role": "user", "content": " ab" * count}] for count in (200, 600))
    with connect(real) as client:
        counts = [client.messages.count_tokens(model="tiny", messages=m).input_tokens for m in (short, long)]
    assert counts[1] - counts[0] == 400
    for _ in range(2):
        usage = ask(real, stream, short, max_tokens=1).usage
    assert usage.cache_read_input_tokens > 0
    assert usage.input_tokens + usage.cache_read_input_tokens == counts[0]
    with pytest.raises(anthropic.BadRequestError) as refusal:
        ask(real, stream, long)
    assert refusal.value.body["error"]["message"] == f"prompt is too long: {counts[1]} tokens > 512 maximum"


def test_message_start_carries_the_input_usage(real):
    body = {"messages": [{"role": "user", "content": " ac" * 200}], "max_tokens": 3, "stream": True}
    for cached in (False, True):
        start, *_, delta, _ = real.post("/v1/messages", body).events()
        assert start["message"]["usage"] == delta["usage"] | {"output_tokens": 0}
        assert (
            delta["usage"]["input_tokens"] > 0 and (delta["usage"]["cache_read_input_tokens"] > 0) == cached
        )


def test_a_refused_key_is_an_error_of_this_dialect(serve, random_model):
    reply = serve("-m", random_model(), "--api-key", "secret").post("/v1/messages", {})
    assert (reply.status, reply.json()["type"]) == (401, "error")
    assert reply.json()["error"]["type"] == "authentication_error"
