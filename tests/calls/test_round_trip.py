"""Thoughts and calls in each family's syntax, from a scripted model to the official SDK and back."""

import dataclasses

import pytest

from tests.calls.chat import QUESTION, ask, calls_of, function, openai, reasoning_of, schema_format
from tests.calls.families import FAMILIES
from tests.calls.scripted import scripted

WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "postcode": {"type": "string", "pattern": "^[0-9]{5}$"},
        "days": {"type": "integer"},
        "hours": {"type": "array", "items": {"type": "number"}},
    },
    "required": ["city"],
}
TOOLS = [function("weather", WEATHER), function("now")]
CALLS = [("weather", {"city": 'Łódź "PL"\n<b>', "postcode": "90001", "days": 2, "hours": [1.5]}), ("now", {})]
THINK = {"reasoning_effort": "low"}

streams = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(
    scope="module", params=[(name, own) for name in FAMILIES for own in ("own", "published")], ids="-".join
)
def model(request):
    """A family and its server."""
    name, source = request.param
    family, template = FAMILIES[name], None
    if source == "published":
        template = (request.getfixturevalue("test_data") / "templates" / family.published).read_text()
        if name == "mistral-named":  # That model does not think.
            family = dataclasses.replace(family, thought_close="")
    with scripted(name, template) as server:
        yield family, server


@pytest.fixture(scope="module")
def qwen():
    with scripted("qwen-json") as server:
        yield server


@streams
def test_round_trip(model, stream):
    family, server = model
    server.say(family.reply("I will look.", CALLS, reasoning="Which city?"))
    first = ask(server, stream, tools=TOOLS, tool_choice="auto", **THINK)
    assert "postcode" in server.prompt()
    assert (first.finish_reason, first.message.content, calls_of(first)) == (
        "tool_calls",
        "I will look.",
        CALLS,
    )
    assert reasoning_of(first) == ("Which city?" if family.thought_close else "")
    ids = [call.id for call in first.message.tool_calls]
    assert len(set(ids)) == len(CALLS)

    results = [{"role": "tool", "tool_call_id": id, "content": f"result {i}"} for i, id in enumerate(ids)]
    server.say(family.reply("Sunny.", reasoning="Got it."))
    history = [*QUESTION, first.message.model_dump(exclude_none=True), *results]
    second = ask(server, stream, history, tools=TOOLS, **THINK)
    assert (second.finish_reason, second.message.content, calls_of(second)) == ("stop", "Sunny.", [])
    assert all(text in server.prompt() for text in ("90001", "result 0", "result 1"))


def test_the_masks_allow_what_the_model_was_trained_to_write(model):
    family, server = model
    calls = CALLS if family.parallel else CALLS[:1]
    for reasoning in ("", "Free {text}."):
        server.say(family.reply(calls=calls, reasoning=reasoning))
        assert calls_of(ask(server, tools=TOOLS, tool_choice="required", **THINK)) == calls
        assert calls_of(ask(server, tools=TOOLS, response_format=schema_format(WEATHER), **THINK)) == calls
        server.say(family.reply('{\n  "city": "Bern"\n}', reasoning=reasoning))
        assert "Bern" in ask(server, response_format=schema_format(WEATHER), **THINK).message.content
    with pytest.raises(openai.InternalServerError, match="masks forbid"):
        ask(server, tools=TOOLS, tool_choice="required", **THINK)


@streams
def test_a_cut_call_ends_with_length(model, stream):
    family, server = model
    text = family.reply(calls=CALLS[:1])
    server.say(text[: text.index("90001")])
    choice = ask(server, stream, tools=TOOLS, **THINK)
    assert choice.finish_reason == "length"
    assert "Łódź" in choice.message.tool_calls[0].function.arguments


def test_arguments_stream_as_they_are_generated(qwen):
    qwen.say(FAMILIES["qwen-json"].reply(calls=CALLS[:1]))
    events = qwen.post(
        "/v1/chat/completions", {"messages": QUESTION, "tools": TOOLS, "stream": True}
    ).events()
    deltas = [call for event in events for call in event["choices"][0]["delta"].get("tool_calls", [])]
    assert deltas[0]["function"] == {"name": "weather", "arguments": ""}
    assert {len(delta["function"]["arguments"]) for delta in deltas[1:]} == {1}


@streams
def test_stop_strings_apply_to_content_only(qwen, stream):
    qwen.say(FAMILIES["qwen-json"].reply("ci", CALLS, reasoning="city") + "ty, and city")
    choice = ask(qwen, stream, tools=TOOLS, stop="city", logprobs=True)
    assert (reasoning_of(choice), choice.message.content, calls_of(choice)) == ("city", "city, and ", CALLS)
    assert "".join(token.token for token in choice.logprobs.content).endswith("ty, and ")


def test_options_of_calls(qwen):
    text = FAMILIES["qwen-json"].reply(calls=CALLS)
    qwen.say(text)
    single = ask(qwen, tools=TOOLS, parallel_tool_calls=False)
    assert (single.finish_reason, calls_of(single)) == ("tool_calls", CALLS[:1])
    assert ask(qwen, tools=TOOLS, tool_choice="none").message.content == text
    assert "weather" not in qwen.prompt()
    with pytest.raises(openai.BadRequestError, match="tool_choice names"):
        ask(qwen, tools=TOOLS, tool_choice=function("absent"))


def test_allowed_tools(qwen):
    def only_now(mode):
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [function("now")]}}
        return ask(qwen, tools=TOOLS, tool_choice=choice)

    qwen.say(FAMILIES["qwen-json"].reply(calls=CALLS[1:]))
    assert calls_of(only_now("auto")) == calls_of(only_now("required")) == CALLS[1:]
    assert "weather" in qwen.prompt()
    qwen.say(FAMILIES["qwen-json"].reply(calls=CALLS[:1]))
    assert calls_of(only_now("auto")) == []
    with pytest.raises(openai.InternalServerError, match="masks forbid"):
        only_now("required")


def test_reasoning_formats_and_prefill(qwen):
    text = "<think>Hm.</think> Yes."
    qwen.say(text)
    for name, expected in {
        "none": ("", text),
        "deepseek": ("Hm.", "Yes."),
        "deepseek-legacy": ("Hm.", text),
    }.items():
        choice = ask(qwen, reasoning_format=name)
        assert (reasoning_of(choice), choice.message.content) == expected
    qwen.say("Hm.</think> Yes.")
    assert (
        reasoning_of(ask(qwen, messages=[*QUESTION, {"role": "assistant", "content": "<think>So"}])) == "Hm."
    )
    assert reasoning_of(ask(qwen, messages=[{"role": "user", "content": "<think>"}])) == ""


def test_a_template_without_tools_is_told_of_them():
    with scripted(template="chatml") as server:
        server.say(FAMILIES["qwen-json"].reply(calls=CALLS))
        assert calls_of(ask(server, tools=TOOLS)) == CALLS
        assert "postcode" in server.prompt()


def test_an_unknown_call_syntax_is_refused():
    family = dataclasses.replace(FAMILIES["llama3"], call_template="CALL {{ call | tojson }}")
    with scripted(template=family.template) as server, pytest.raises(openai.BadRequestError, match="syntax"):
        ask(server, tools=TOOLS)


def test_an_effort_that_the_template_refuses_becomes_the_nearest():
    template = "{{ raise_exception('no') if reasoning_effort == 'high' else reasoning_effort }}"
    with scripted(template=template) as server:
        server.say("Yes.")
        ask(server, reasoning_effort="high")
        assert server.prompt() == "xhigh"


ODD_PARAMETERS = [
    {"type": "string", "pattern": r"^(?<=a)(?!b)\p{L}+\1$"},
    {"type": "string", "pattern": "(a|b)*a(a|b){30}"},
    {"type": "string", "maxLength": 2**53},
    {"type": "string", "maxLength": 10**9},
    {"type": "array", "maxItems": 10**9},
    {"type": "integer", "minimum": -(2**64), "maximum": 2**64},
    {"type": "number", "minimum": -1.7e308, "maximum": 1.7e308},
    {"type": "integer", "minimum": 5, "maximum": 1},
    {"enum": [f"value {i}" for i in range(30000)]},
    {"type": "string", "pattern": "(" * 50000 + ")" * 50000},
    {"enum": []},
    {"$ref": "#"},
    {"$ref": "#/properties/odd"},
    {"$ref": "#/$defs/absent"},
    {"allOf": [{"type": "string"}, {"not": {"const": "a"}}]},
    False,
]


@pytest.mark.parametrize("name", ["qwen-json", "qwen-xml", "deepseek-v4"])
def test_no_function_schema_fails_a_request(name):
    with scripted(name) as server:
        server.say(FAMILIES[name].reply(calls=CALLS))
        for odd in ODD_PARAMETERS:
            tools = [function("odd", {"type": "object", "properties": {"odd": odd}}), *TOOLS]
            assert calls_of(ask(server, tools=tools, tool_choice="required")) == CALLS, str(odd)[:80]
