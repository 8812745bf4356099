"""A wrong request is a 400 that names the field."""

import copy
import random

import pytest

USER = {"role": "user", "content": "Hi"}
TEXT = [{"type": "text", "text": "Hi"}]
GROUP = {"type": "namespace", "name": "a", "tools": [{"type": "custom", "name": "b"}]}
RESULT = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "hologram"}]}


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/responses", {}, "input"),
        ("/v1/responses", {"input": "Hi", "previous_response_id": "r"}, "previous_response_id"),
        ("/v1/responses", {"input": "Hi", "n": 2}, "n"),
        ("/v1/responses", {"input": [USER, {"type": "item_reference"}]}, "input[1].type"),
        (
            "/v1/responses",
            {"input": [USER | {"content": [{"type": "input_image"}]}]},
            "input[0].content[0].type",
        ),
        (
            "/v1/responses",
            {"input": "Hi", "tools": [GROUP, {"type": "custom", "name": "a__b"}]},
            "tools[1].name",
        ),
        ("/v1/messages", {"messages": []}, "messages"),
        ("/v1/messages", {"messages": [USER, 1]}, "messages[1]"),
        (
            "/v1/messages",
            {"messages": [USER | {"content": [RESULT]}]},
            "messages[0].content[0].content[0].type",
        ),
        ("/v1/messages", {"messages": [USER], "stop_sequences": [1]}, "stop_sequences"),
        ("/v1/messages/count_tokens", {"messages": [{"content": "Hi"}]}, "messages[0].role"),
        ("/completion", {"prompt": ["a", "b"]}, "prompt"),
    ],
)
def test_the_error_names_the_field(qwen, path, body, field):
    reply = qwen.post(path, body)
    assert reply.status == 400
    assert reply.json()["error"]["message"].startswith(f"{field} ")
    assert reply.json().get("type") == ("error" if "messages" in path else None)


VALID = {
    "/v1/responses": {
        "input": [
            USER,
            {"type": "reasoning", "content": TEXT, "summary": []},
            {"type": "custom_tool_call", "call_id": "1", "namespace": "a", "name": "b", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "1", "output": TEXT},
        ],
        "tools": [GROUP, {"type": "function", "name": "f", "parameters": {"type": "object"}}],
        "tool_choice": "auto",
        "text": {"format": {"type": "text"}},
        "reasoning": {"effort": "low"},
    },
    "/v1/messages": {
        "system": TEXT,
        "messages": [
            USER,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]},
            {
                "role": "user",
                "content": [RESULT | {"content": [{"type": "tool_reference", "tool_name": "g"}]}],
            },
        ],
        "tools": [{"name": "f", "input_schema": {"type": "object"}}, {"name": "g", "defer_loading": True}],
        "tool_choice": {"type": "auto"},
        "thinking": {"type": "enabled", "budget_tokens": 100},
    },
}


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


@pytest.mark.parametrize("path", VALID)
def test_no_value_of_another_type_is_a_server_error(qwen, path):
    qwen.say("Yes.")
    assert qwen.post(path, VALID[path]).status == 200
    generator = random.Random(0)
    for _ in range(300):
        body = copy.deepcopy(VALID[path])
        parent, key = generator.choice(list(places(body)))
        parent[key] = generator.choice([None, True, -1.5, "", "x y", [], [[]], {}, {"type": 1}])
        assert qwen.post(path, body).status in (200, 400), body
