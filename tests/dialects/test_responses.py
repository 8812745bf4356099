"""/v1/responses through the official SDK, whose types check every reply and event."""

import json

import pytest

from tests.calls.families import FAMILIES

openai = pytest.importorskip("openai")

QWEN = FAMILIES["qwen-json"]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "name": "weather", "parameters": CITY}
CALLS = [("weather", {"city": 'Łódź "PL"\n'}), ("weather", {"city": "90001"})]


def check_stream(events):
    """The deltas of each item join to the item, and the items to the last response."""
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.type for event in events[:2]] == ["response.created", "response.in_progress"]
    response = events[-1].response
    assert events[-1].type == f"response.{response.status}"
    assert [event.item for event in events if event.type == "response.output_item.done"] == response.output
    for index, item in enumerate(response.output):
        own = [event for event in events if getattr(event, "output_index", None) == index]
        assert (own[0].type, own[0].item.id) == ("response.output_item.added", item.id)
        assert all(event.item_id == item.id for event in own[1:-1])
        if item.type == "tool_search_call":
            continue
        text = getattr(item, "arguments", None) or getattr(item, "input", None) or item.content[0].text
        assert "".join(getattr(event, "delta", "") for event in own) == text
    return response


def connect(server):
    return openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="none", max_retries=0, _strict_response_validation=True
    )


def ask(server, stream=False, input="Go on.", **fields):
    with connect(server) as client:
        reply = client.responses.create(model="tiny", input=input, stream=stream, extra_body=fields)
        return check_stream(list(reply)) if stream else reply


def replay(response):
    return [item.model_dump(exclude_none=True) for item in response.output]


def test_round_trip_as_codex_makes_it(model, stream):
    family, server = model
    history = [
        {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
        for role, text in [("developer", "Rule 1."), ("developer", "Rule 2."), ("user", "Weather?")]
    ]
    fields = {
        "tools": [WEATHER, {"type": "web_search"}],
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "low", "summary": "auto"},
        "prompt_cache_key": "k",
    }
    server.say(family.reply("I will look.", CALLS, reasoning="Which city?"))
    first = ask(server, stream, history, **fields)
    calls = [item for item in first.output if item.type == "function_call"]
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    assert (first.status, first.output_text) == ("completed", "I will look.")
    thoughts = [item.content[0].text for item in first.output if item.type == "reasoning"]
    assert thoughts == (["Which city?"] if family.thought_close else [])
    assert (first.usage.output_tokens_details.reasoning_tokens > 0) == bool(thoughts)

    history += replay(first)
    for i, call in enumerate(calls):
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": f"result {i}"})
    history.append({"role": "developer", "content": "Rule 3."})
    server.say(family.reply("Sunny.", reasoning="Got it."))
    assert ask(server, stream, history, **fields).output_text == "Sunny."
    places = [server.prompt().index(text) for text in ("Rule 1", "Rule 2", "90001", "result 1", "Rule 3")]
    assert places == sorted(places)


def test_a_replayed_turn_is_one_message(qwen):
    qwen.say(QWEN.reply("Looking.", CALLS, reasoning="Hm."))
    with (
        connect(qwen) as client,
        client.responses.stream(model="tiny", input="Hi", tools=[WEATHER]) as events,
    ):
        first = events.get_final_response()
    ask(qwen, input=[{"role": "user", "content": "Hi"}, *replay(first)], instructions="Be brief.")
    assert qwen.prompt().startswith("<|im_start|>system\nBe brief.")
    assert "<think>\nHm.\n</think>\n\nLooking.<tool_call>" in qwen.prompt()
    assert qwen.prompt().count("<|im_start|>assistant") == 2


def test_namespaces_and_custom_tools(qwen, stream):
    patch = '*** Begin Patch\n+ "é"\n'
    tools = [
        {"type": "namespace", "name": "mcp__sky", "description": "Of the sky.", "tools": [WEATHER]},
        {
            "type": "custom",
            "name": "patch",
            "format": {"type": "grammar", "syntax": "lark", "definition": "s: X"},
        },
    ]
    qwen.say(QWEN.reply(calls=[("mcp__sky__weather", {"city": "Bern"}), ("patch", {"input": patch})]))
    first = ask(qwen, stream, tools=tools)
    assert all(text in qwen.prompt() for text in ("mcp__sky__weather", "Of the sky.", "s: X"))
    function, custom = first.output
    assert (function.type, function.namespace, function.name) == ("function_call", "mcp__sky", "weather")
    assert (custom.type, custom.name, custom.input) == ("custom_tool_call", "patch", patch)

    parts = [{"type": "input_text", "text": "Patched."}]
    result = {"type": "custom_tool_call_output", "call_id": custom.call_id, "output": parts}
    ask(qwen, stream, [{"role": "user", "content": "Hi"}, *replay(first), result])
    assert all(text in qwen.prompt() for text in ("mcp__sky__weather", '{"input": "*** Begin', "Patched."))

    qwen.say(QWEN.reply(calls=[("patch", {"input": patch})]))
    for allowed, kind in [({"type": "custom", "name": "patch"}, "custom_tool_call"), (WEATHER, "message")]:
        choice = {"type": "allowed_tools", "mode": "auto", "tools": [allowed, {"type": "web_search"}]}
        assert [item.type for item in ask(qwen, stream, tools=tools, tool_choice=choice).output] == [kind]


def test_additional_tools_at_the_start_are_the_list_of_tools(qwen, stream):
    question = {"role": "user", "content": "Hi"}
    qwen.say(QWEN.reply(calls=CALLS[:1]))
    ask(qwen, stream, [question], tools=[WEATHER])
    listed = qwen.prompt()
    added = {"type": "additional_tools", "role": "developer", "tools": [WEATHER]}
    assert [item.name for item in ask(qwen, stream, [added, question]).output] == ["weather"]
    assert qwen.prompt() == listed
    assert [item.name for item in ask(qwen, stream, [question, added]).output] == ["weather"]


@pytest.mark.parametrize("declared", [False, True])
def test_a_tool_search_brings_tools_that_can_be_called(qwen, stream, declared):
    found = {
        "type": "namespace",
        "name": "sky",
        "description": "",
        "tools": [WEATHER | {"defer_loading": True}],
    }
    tools = [{"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}] + [
        found
    ] * declared
    qwen.say(QWEN.reply(calls=[("tool_search", {"query": "rain"})]))
    first = ask(qwen, stream, tools=tools)
    (search,) = first.output
    assert (search.type, search.execution, search.arguments) == (
        "tool_search_call",
        "client",
        {"query": "rain"},
    )
    prefix = qwen.prompt()
    assert "weather" not in prefix

    output = {
        "type": "tool_search_output",
        "call_id": search.call_id,
        "execution": "client",
        "tools": [found],
    }
    qwen.say(QWEN.reply(calls=[("sky__weather", {"city": "Bern"})]))
    (call,) = ask(
        qwen, stream, [{"role": "user", "content": "Go on."}, *replay(first), output], tools=tools
    ).output
    assert (call.type, call.namespace, call.name) == ("function_call", "sky", "weather")
    assert qwen.prompt().startswith(prefix) and qwen.prompt().count('"required"') == 1


def test_a_search_that_another_server_ran_leaves_its_tools(qwen):
    hosted = {"execution": "server", "call_id": None}
    history = [
        {"role": "user", "content": "Hi"},
        hosted | {"type": "tool_search_call", "arguments": {"paths": ["weather"]}},
        hosted | {"type": "tool_search_output", "tools": [WEATHER]},
    ]
    qwen.say(QWEN.reply(calls=CALLS[:1]))
    assert [item.name for item in ask(qwen, input=history, tools=[{"type": "tool_search"}]).output] == [
        "weather"
    ]


def test_the_limit_makes_a_response_incomplete(qwen, stream):
    qwen.say("0123456789")
    response = ask(qwen, stream, max_output_tokens=4)
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (response.output_text, response.output[0].status) == ("0123", "incomplete")
    assert response.usage.total_tokens == response.usage.input_tokens + 4


@pytest.mark.parametrize(
    "demand",
    [
        {"tools": [WEATHER], "tool_choice": "required"},
        {"tools": [WEATHER], "tool_choice": {"type": "function", "name": "weather"}},
        {"text": {"format": {"type": "json_schema", "name": "city", "schema": CITY, "strict": True}}},
        {"text": {"format": {"type": "json_object"}}},
    ],
)
def test_a_reply_that_the_masks_forbid_is_a_failed_response(qwen, demand):
    qwen.say("No.")
    events = []
    with connect(qwen) as client, pytest.raises(openai.APIError, match="masks forbid"):
        events.extend(client.responses.create(model="tiny", input="Go on.", stream=True, extra_body=demand))
    response = check_stream(events)
    assert (response.status, response.error.code) == ("failed", "server_error")
    assert "masks forbid" in response.error.message


def test_cached_tokens_and_overflow(real, stream):
    for _ in range(2):
        usage = ask(real, stream, " ab" * 200, max_output_tokens=1).usage
    assert 0 < usage.input_tokens_details.cached_tokens < usage.input_tokens
    with pytest.raises(openai.BadRequestError) as refusal:
        ask(real, stream, " ab" * 600)
    assert refusal.value.code == "context_length_exceeded"
