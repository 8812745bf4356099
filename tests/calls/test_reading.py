"""What is a call and what is text, in each family's syntax and each dialect, streamed and whole."""

import dataclasses
import json
from typing import NamedTuple

import pytest

from tests.calls import chat
from tests.calls.chat import ask, calls_of, function, openai, schema_format
from tests.calls.families import DSML, FAMILIES, QUOTE
from tests.calls.scripted import scripted
from tests.calls.test_written_calls import TEMPLATES
from tests.dialects import test_messages, test_responses

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "text": {"type": "string"}}}
TOOLS = [function("write", SCHEMA), function("wipe")]
WIPE = [("wipe", {})]
WRITE = [("write", {"path": "a.xml", "text": "Hello"})]


class Reply(NamedTuple):
    content: str = ""
    calls: tuple = ()
    reasoning: str = ""


def through_chat(server, stream):
    choice = ask(server, stream, tools=TOOLS)
    assert choice.finish_reason == ("tool_calls" if calls_of(choice) else "stop")
    return Reply(choice.message.content or "", tuple(calls_of(choice)), chat.reasoning_of(choice))


def through_responses(server, stream):
    response = test_responses.ask(
        server, stream, tools=[{"type": "function"} | tool["function"] for tool in TOOLS]
    )
    assert response.status == "completed"
    return Reply(
        response.output_text,
        tuple(
            (item.name, json.loads(item.arguments))
            for item in response.output
            if item.type == "function_call"
        ),
        "".join(item.content[0].text for item in response.output if item.type == "reasoning"),
    )


def through_messages(server, stream):
    tools = [{"name": "write", "input_schema": SCHEMA}, {"name": "wipe", "input_schema": {"type": "object"}}]
    message = test_messages.ask(server, stream, tools=tools)
    calls = tuple((block.name, block.input) for block in message.content if block.type == "tool_use")
    assert message.stop_reason == ("tool_use" if calls else "end_turn")
    text, thinking = (
        "".join(getattr(block, kind, "") for block in message.content) for kind in ("text", "thinking")
    )
    return Reply(text, calls, thinking)


@pytest.fixture(scope="module", params=FAMILIES)
def model(request):
    """The family's name, the family and its server."""
    with scripted(request.param) as server:
        yield request.param, FAMILIES[request.param], server


def check(server, cases):
    """The first case goes every way, and the others take the ways in turns."""
    ways = [
        (through, stream)
        for stream in (False, True)
        for through in (through_chat, through_responses, through_messages)
    ]
    for number, (text, expected) in enumerate(cases):
        server.say(text)
        for through, stream in ways if number == 0 else [ways[number % len(ways)]]:
            assert through(server, stream) == expected._replace(calls=tuple(expected.calls)), text


def test_a_value_holds_markers(model):
    _, family, server = model
    texts = [
        '<config>\n  <parameter name="port">8080</parameter>\n</config>\n',
        '<parameter name="port">8080</parameter>',
        f"Call it so:\n{family.write_calls(WRITE)}\nand wait.",
        f"End with </parameter> or </arg_value> or </{DSML}parameter> or {QUOTE} and then </tool_call>.",
    ]
    calls = [[("write", {"text": text, "path": "a"})] for text in texts]
    check(server, [(family.reply(calls=each), Reply(calls=each)) for each in calls])


def test_a_quoted_call_is_content(model):
    name, family, server = model
    call = family.write_calls(WRITE)
    texts = [
        f"Like this:\n```xml\n{call}\n```\nShall I?",
        f"~~~\n{call}\n~~~",
        f"````md\n```\n{call}\n```\n````",
        f"Use `{call}` with care.",
        f"You would write {call} to do it.",
        "Example:\n\n" + "".join(f"    {line}" for line in call.splitlines(keepends=True)),
        "Use `<function=wipe>` with care",
        "<function=wipe> is dangerous",
        'The record is {"name": "wipe"}, see',
        'The record is {"name": "wipe", "parameters": {}}',
        '{"name": "wipe"}',
        '{"name": "Ada", "parameters": {}, "age": 3}',
    ]
    cases = [(family.reply(text), Reply(text)) for text in texts]
    cases += [
        (family.reply(text, WIPE), Reply(text, WIPE)) for text in (texts[0], texts[3], "A stray ` mark.")
    ]
    if name != "llama3":
        unclosed = "```python\nprint(1)"
        cases.append((family.reply(unclosed, WRITE), Reply(unclosed, WRITE)))
    check(server, cases)


def test_a_call_in_a_thought(model):
    _, family, server = model
    if not family.thought_close:
        pytest.skip("the family does not think")
    call = family.write_calls(WRITE)
    opening = "" if family.prompt_opens_thoughts else family.thought_open
    quoted = f"I could write\n{call}\nbut no."
    cases = [
        (f"{opening}Hm.\n{call}", Reply("", WRITE, "Hm.")),
        (f"{opening}{quoted} {family.write_calls(WIPE)}\n", Reply("", WIPE, quoted)),
        (opening + quoted, Reply(reasoning=quoted)),
        (family.reply("No.", reasoning=quoted), Reply("No.", (), quoted)),
        (family.reply("No.", reasoning=call), Reply("No.", (), call)),
    ]
    check(server, cases)

    # The rest of the thought might have rejected it.
    server.say(f"{opening}{call} is wrong")
    whole = server.post("/v1/chat/completions", {"messages": chat.QUESTION}).json()["usage"][
        "completion_tokens"
    ]
    choice = ask(server, tools=TOOLS, max_tokens=whole - len(" is wrong") - 1)
    assert (choice.finish_reason, calls_of(choice), chat.reasoning_of(choice)) == ("length", [], call)


# The markers that may each be left out, and those that may only be repeated.
MARKERS = {
    "llama3": ([], []),
    "mistral-list": (["[TOOL_CALLS]"], []),
    "mistral-named": (["[TOOL_CALLS]", "[ARGS]"], []),
    "qwen-json": (["<tool_call>\n", "\n</tool_call>"], []),
    "qwen-xml": (
        ["<tool_call>\n", "</parameter>\n", "</function>\n", "</tool_call>"],
        ["<function=write>\n", "<parameter=text>\n"],
    ),
    "gpt-oss": (["<|channel|>", "commentary ", "to=", "functions.", "<|constrain|>", "<|message|>"], []),
    "deepseek-v4": (
        [f"<{DSML}tool_calls>\n", f"</{DSML}parameter>", f"</{DSML}invoke>\n", f"</{DSML}tool_calls>"],
        [f'<{DSML}invoke name="write">\n'],
    ),
    "gemma4": (["<|tool_call>", "call:", QUOTE, "}", "<tool_call|>"], ["{"]),
    "glm": (["<tool_call>", "</arg_key>", "<arg_value>", "</arg_value>", "</tool_call>"], ["<arg_key>"]),
}


def test_a_marker_is_left_out_or_repeated(model):
    name, family, server = model
    call = family.write_calls(WRITE)
    optional, repeatable = MARKERS[name]
    damaged = [
        call[:at] + marker * count + call[at + len(marker) :]
        for marker in optional + repeatable
        for at in range(len(call))
        if call.startswith(marker, at)
        for count in ([0, 2] if marker in optional else [2])
    ]
    if call.endswith("]"):
        damaged += [call[:-1], call + "]", call.replace("][", "]")]
    if call.count("}") == 2:  # The arguments are in an object.
        damaged += [call.replace("}}", "}"), call.replace("}}", "}}}")]
    check(server, [(family.reply() + text, Reply(calls=WRITE)) for text in damaged])


def test_a_marker_of_thoughts_is_repeated(model):
    name, family, server = model
    if not family.thought_close:
        pytest.skip("the family does not think")
    text = family.reply("Yes.", reasoning="Hm.")
    damaged = [text.replace(family.thought_close, family.thought_close * 2), family.thought_open + text]
    if name == "gpt-oss":
        for marker in ("<|end|>", "<|start|>", "assistant", "<|channel|>", "<|message|>"):
            head, _, tail = text.rpartition(marker)
            damaged += [head + tail, head + marker * 2 + tail, text.replace(marker, "", 1)]
    check(server, [(text, Reply("Yes.", (), "Hm.")) for text in damaged])


def test_a_function_that_was_not_offered_is_called(model):
    _, family, server = model
    calls = [("apply_patch", {"input": "*** Begin Patch\n+a\n*** End Patch"})]
    cases = [(family.reply(calls=calls), Reply(calls=calls))]
    cases.append((family.reply(calls=WIPE + calls), Reply(calls=WIPE + calls)))
    check(server, cases)


def test_a_formatted_answer_holds_no_call():
    answer = json.dumps({"name": "Ada", "parameters": {}})
    with scripted("llama3") as server:
        server.say(answer)
        assert ask(server, tools=TOOLS, response_format=schema_format({})).message.content == answer


def test_each_published_template_is_read_or_refused(test_data):
    without_tools = {"HuggingFaceTB-SmolLM3-3B", "microsoft-Phi-3.5-mini-instruct"}
    for path in sorted((test_data / "templates").glob("*.jinja")):
        family = FAMILIES[TEMPLATES.get(path.stem, ("qwen-json",))[0]]
        with scripted(template=path.read_text()) as server:
            server.say(family.write_calls(WRITE))
            if path.stem in TEMPLATES or path.stem in without_tools:
                assert calls_of(ask(server, tools=TOOLS)) == WRITE, path.stem
                assert ("You can call these" in server.prompt()) == (path.stem in without_tools)
            else:
                with pytest.raises(openai.BadRequestError, match="syntax"):
                    ask(server, tools=TOOLS)


NAME, ARGUMENTS = "{{ call.name }}", "{{ call.arguments | tojson }}"


@pytest.mark.parametrize(
    "call_template",
    [
        f'<tool_call>{{"name": "{NAME}", "args": {ARGUMENTS}}}</tool_call>',
        f'<tool_call>{{"name": "{NAME}"}}\n{ARGUMENTS}</tool_call>',
        f'<calls><tool_call>{{"name": "{NAME}", "arguments": {ARGUMENTS}}}</tool_call></calls>',
        f'{{# <|start_header_id|> "parameters" #}}<function={NAME}>{ARGUMENTS}</function>',
        f"[TOOL_CALLS]{NAME}({ARGUMENTS})",
        FAMILIES["qwen-xml"].call_template.replace("{{ value }}", "{{ value | tojson }}"),
        "",  # It lists tools, and may ask for any syntax.
    ],
)
def test_a_template_that_only_resembles_a_known_one_is_refused(call_template):
    template = dataclasses.replace(FAMILIES["llama3"], call_template=call_template).template
    with scripted(template=template) as server, pytest.raises(openai.BadRequestError, match="syntax"):
        ask(server, tools=TOOLS)


@pytest.mark.parametrize("name", ["qwen-xml", "gemma4", "mistral-named"])
def test_a_template_that_lists_no_tools_keeps_its_own_syntax(name):
    family = FAMILIES[name]
    with scripted(template=family.template.replace("if tools", "if false")) as server:
        server.say(family.reply(calls=WRITE))
        assert calls_of(ask(server, tools=TOOLS)) == WRITE
        assert '"wipe"' in server.prompt()
        assert family.write_calls([("FUNCTION", {})]).partition("FUNCTION")[0] + "FUNCTION" in server.prompt()
