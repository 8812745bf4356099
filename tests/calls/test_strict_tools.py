"""A scripted reply that the token masks forbid ends with an error, which shows what they hold."""

import pytest

from tests.calls.chat import QUESTION, ask, calls_of, function, openai
from tests.calls.families import FAMILIES
from tests.calls.schemas import COLOUR, DIGIT, TEXT, array, matching, record
from tests.calls.scripted import scripted

PAINT = record(["colour", "coats"], colour=COLOUR, coats=DIGIT, note=TEXT, at=array(record(x=DIGIT)))
GOOD = {"note": 'Mind "the" <edge>\n', "coats": 2, "at": [{"x": 1}], "colour": "grün"}
BAD = [GOOD | {"coats": 12}, GOOD | {"colour": "blue"}, GOOD | {"more": 1}, {"coats": 2}, {}]


def strict(name, parameters):
    tool = function(name, parameters)
    tool["function"]["strict"] = True
    return tool


TOOLS = [strict("paint", PAINT), function("paint_freely", PAINT)]


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_strict_functions_arguments_are_masked(name, choice):
    family = FAMILIES[name]
    with scripted(name) as server:
        calls = [("paint", GOOD)] * (2 if family.parallel else 1)
        server.say(family.reply("", calls).replace("\n</think>\n\n", "</think>"))
        for stream in (False, True):
            assert calls_of(ask(server, stream, tools=TOOLS, tool_choice=choice)) == calls
        for arguments in BAD:
            server.say(family.reply("", [("paint", arguments)]))
            with pytest.raises(openai.InternalServerError, match="masks forbid"):
                ask(server, tools=TOOLS, tool_choice=choice)


@pytest.mark.parametrize("name", FAMILIES)
def test_all_else_stays_free_under_auto(name):
    family = FAMILIES[name]
    with scripted(name) as server:
        text = 'Use `<function=paint>` or "paint" {with} care.'
        server.say(family.reply(text, reasoning="Hm."))
        assert ask(server, tools=TOOLS).message.content == text
        server.say(family.reply("", [("paint_freely", BAD[0])]))
        assert calls_of(ask(server, tools=TOOLS)) == [("paint_freely", BAD[0])]


def test_a_value_may_hold_its_closing_marker_inside_a_line():
    calls = [("paint", GOOD | {"note": '<parameter name="port">8080</parameter> and on'})]
    with scripted("qwen-xml") as server:
        server.say(FAMILIES["qwen-xml"].reply("", calls))
        assert calls_of(ask(server, tools=TOOLS)) == calls


def test_a_call_that_the_masks_cannot_see_is_checked_at_its_end():
    with scripted() as server:
        server.say('<tool_call>{"arguments": {"coats": 2, "colour": "red"}, "name": "paint"}</tool_call>')
        assert calls_of(ask(server, tools=TOOLS)) == [("paint", {"coats": 2, "colour": "red"})]
        server.say('<tool_call>{"arguments": {"coats": 2}, "name": "paint"}</tool_call>')
        with pytest.raises(openai.InternalServerError, match="strict function paint"):
            ask(server, tools=TOOLS)


def test_strict_counts_in_every_dialect():
    requests = {
        "/v1/responses": {"input": "a", "tools": [{"type": "function"} | TOOLS[0]["function"]]},
        "/v1/messages": {
            "messages": QUESTION,
            "max_tokens": 500,
            "tools": [{"name": "paint", "input_schema": PAINT, "strict": True}],
        },
    }
    with scripted() as server:
        for arguments, status in ((GOOD, 200), (BAD[0], 500)):
            server.say(FAMILIES["qwen-json"].reply("", [("paint", arguments)]))
            for path, request in requests.items():
                assert server.post(path, request | {"model": "tiny"}).status == status


def test_a_schema_that_cannot_be_enforced_costs_only_its_own_function():
    hard = record(text=matching("a.{30}$"), n=DIGIT)
    tools = [
        function("hard", hard),
        function("broken", record(a={"type": "colour"})),
        function("paint", PAINT),
    ]
    write = FAMILIES["qwen-json"].write_calls
    with scripted() as server:
        with pytest.raises(openai.BadRequestError, match="function hard uses pattern"):
            ask(server, tools=[strict("hard", hard)])
        calls = [("hard", {"text": "", "n": 1}), ("broken", {"b": 1}), ("paint", GOOD)]
        server.say(write(calls))
        assert calls_of(ask(server, tools=tools, tool_choice="required")) == calls
        for call in (("hard", {"text": "", "n": 10}), ("paint", BAD[0])):
            server.say(write([call]))
            with pytest.raises(openai.InternalServerError, match="masks forbid"):
                ask(server, tools=tools, tool_choice="required")
