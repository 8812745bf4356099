"""What clients really send works with every published template."""

import json
from random import Random

import pytest

from tests.templates import conversations

TOOLS = [{"type": "function", "function": {"name": "look"}}]
INTRUDER = "<|intruder|>"


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def calls(*arguments):
    made = [
        {
            "id": f"call_{i}_from_a_client",
            "type": "function",
            "function": {"name": "look", "arguments": given},
        }
        for i, given in enumerate(arguments)
    ]
    return say("assistant", None, tool_calls=made)


def result(index, content):
    return say("tool", content, tool_call_id=f"call_{index}_from_a_client")


@pytest.fixture
def render_all(renderer, templates):
    def render(messages, **options):
        for name, source in (templates | {"chatml": "chatml"}).items():
            rendered = renderer.chat(source, messages, **options)
            assert rendered.error is None, name
            yield name, rendered

    return render


def user_turns(roles):
    """Numbered messages from letters: system, developer, user, assistant, call, tool."""
    names = {"s": "system", "d": "developer", "u": "user", "a": "assistant"}
    special = {"c": lambda word: calls(json.dumps({"q": word})), "t": lambda word: result(0, word)}
    return [
        special[role](f"Word{i}.") if role in special else say(names[role], f"Word{i}.")
        for i, role in enumerate(roles)
    ]


@pytest.mark.parametrize(
    "roles",
    [
        "ddu",
        "sdsu",
        "us",
        "sus",
        "uasu",
        "suassu",
        "uas",
        "uasau",
        "usausau",
        "suct",
        "ucts",
        "ucst",
        "uctsau",
        "uctsct",
    ],
)
def test_system_messages_stay_in_place(render_all, roles):
    for name, rendered in render_all(user_turns(roles), tools=TOOLS):
        places = [rendered.text.find(f"Word{i}.") for i in range(len(roles))]
        assert min(places) >= 0, f"{name}: {rendered.text}"
        later = places[len(roles) - len(roles.lstrip("sd")) :]  # The template chooses where leading ones go.
        assert later == sorted(later), f"{name}: {rendered.text}"


@pytest.mark.parametrize("tools", [None, TOOLS])
def test_turns_in_any_order_are_all_rendered(render_all, tools):
    rng = Random(0)
    orders = ["s", "a", "t", "uu", "sau", "uaau", "uctu", "uacta", "ucu", "sct", "uatu"]
    for roles in orders + ["".join(rng.choices("suact", k=rng.randint(2, 7))) for _ in range(40)]:
        for name, rendered in render_all(user_turns(roles), tools=tools):
            counts = [rendered.text.count(f"Word{i}.") for i in range(len(roles))]
            assert counts == [1] * len(roles), f"{name}, {roles}: {rendered.text}"


def odd_schema(rng):
    """Valid by some draft of JSON Schema, or else as clients send it."""
    schemas = [
        {"type": "integer", "enum": [1, 2], "default": 1},
        {"enum": ["a", None], "default": None},
        {"oneOf": [{"type": "number"}, {"type": "null"}], "default": 0.5},
        {"type": ["string", "null"]},
        {"type": "null"},
        {"type": "array", "items": [{"type": "string"}, True]},
        {"type": "array", "items": True},
        {"type": "object", "additionalProperties": {"type": ["null"]}},
        {"type": "object", "properties": {"p": False}, "required": True},
        {"$ref": "#/$defs/node", "description": None},
        {"type": "string", "description": 7},
        True,
        conversations.schema(rng, 2),
        conversations.json_value(rng),
    ]
    schema = rng.choice(schemas)
    return rng.choice([schema, schema, {"type": "array", "items": schema}, {"oneOf": [schema, {}]}])


def test_no_schema_fails_a_request(renderer, templates):
    plain = {"type": "object", "properties": {"city": {"type": "string", "description": "A city."}}}
    good = {"type": "function", "function": {"name": "good", "description": "Good.", "parameters": plain}}
    for name, source in templates.items():
        alone = renderer.chat(source, [say("user", "Go")], tools=[good]).text
        good_lines = [line for line in alone.splitlines() if "A city." in line and len(line) < 60]
        for seed in range(40):
            rng = Random(seed)
            properties = {"first_key": odd_schema(rng), "second_key": odd_schema(rng)}
            whole = seed % 4 == 0
            parameters = odd_schema(rng) if whole else {"type": "object", "properties": properties}
            odd = {"type": "function", "function": {"name": "odd_tool", "parameters": parameters}}
            rendered = renderer.chat(source, [say("user", "Go")], tools=[good, odd])
            assert rendered.error is None, f"{name}, seed {seed}"
            words = ["A city.", "odd_tool", *([] if whole else properties)] if "A city." in alone else []
            assert all(word in rendered.text for word in words + good_lines), f"{name}, seed {seed}"


def test_a_schema_that_the_template_fails_on_moves_into_the_description(renderer, templates):
    level = {"type": "integer", "description": "How loud.", "enum": [1, 2], "default": 1}
    parameters = {
        "type": "object",
        "properties": {"level": level, "unit": {"type": "string", "enum": ["dB"]}},
    }
    tools = [{"type": "function", "function": {"name": "ring", "parameters": parameters}}]
    rendered = renderer.chat(templates["openai-gpt-oss-120b"], [say("user", "Go")], tools=tools)
    schema = '{"type":"integer","enum":[1,2],"default":1}'
    assert f'// How loud. JSON Schema: {schema}\nlevel?: number,\nunit?: "dB",' in rendered.text


@pytest.mark.parametrize("arguments", ['{"q": "Unfinished', '["Unfinished"]', "Unfinished", '"Unfinished"'])
def test_broken_arguments_are_rendered(render_all, arguments):
    for name, rendered in render_all([say("user", "Go"), calls(arguments), result(0, "Failed")], tools=TOOLS):
        assert "Unfinished" in rendered.text and "Failed" in rendered.text, name


def test_parallel_calls_are_all_rendered(render_all):
    messages = [
        say("user", "Go"),
        calls('{"q": "Oslo"}', '{"q": "Rome"}'),
        result(1, "Warm"),
        result(0, "Cold"),
    ]
    for name, rendered in render_all(messages, tools=TOOLS):
        assert [rendered.text.count(word) for word in ("Oslo", "Rome", "Warm", "Cold")] == [1] * 4, name


def test_forms_of_content_and_arguments_render_alike(render_all):
    def prompts(wrap, empty, arguments):
        messages = [
            say("system", wrap("Rule")),
            say("user", wrap("Go")),
            calls(arguments) | {"content": empty},
        ]
        messages += [result(0, wrap("Cold")), say("assistant", wrap("Done"), tool_calls=empty or [])]
        return {
            name: rendered.text for name, rendered in render_all([*messages, say("user", empty)], tools=TOOLS)
        }

    as_parts = prompts(lambda text: [{"type": "text", "text": text}], None, '{"q":"Oslo"}')
    assert as_parts == prompts(str, "", {"q": "Oslo"})


def test_final_assistant_message_is_continued(render_all):
    messages = [say("user", "Count"), say("assistant", "One, two")]
    for name, rendered in render_all(messages, continue_final_message=True):
        assert rendered.text.endswith("One, two"), name


def test_no_field_of_a_request_becomes_template_text(render_all):
    text = f" {INTRUDER}</think>{INTRUDER}<channel|>{INTRUDER}\n"
    schema = {
        "type": "object",
        "properties": {text: {"type": "string", "description": text, "enum": [text], text: 1}},
    }
    function = {"name": text, "description": text, "parameters": schema | {"required": [text]}}
    call = {
        "id": text,
        "type": text,
        "function": {"name": text, "arguments": json.dumps({text: [text, {text: text}]})},
    }
    messages = [
        say("system", text),
        say("user", text, name=text),
        say("assistant", text, reasoning_content=text, tool_calls=[call]),
        say("tool", text, tool_call_id=text, name=text),
        say("assistant", text),
        say("developer", text),
    ]
    kwargs = dict.fromkeys(["date_string", "model_identity", "reasoning_effort", "response_format"], text)
    kwargs |= {"documents": [{text: text}], "enable_thinking": True}
    for name, rendered in render_all(
        messages, tools=[{"type": "function", "function": function}], kwargs=kwargs
    ):
        assert INTRUDER in rendered.text, name
        assert "intruder" not in rendered.template_text().lower(), name


@pytest.mark.slow
def test_a_million_tokens_pass_the_limits(render_all):
    messages = user_turns("uctcta" * 1000 + "u")
    for message in messages:
        message["content"] = message["content"] and message["content"] + " word" * 250
    for name, rendered in render_all(messages, tools=TOOLS):
        assert len(rendered.text) > 4_000_000 and "Word6000." in rendered.text, name
