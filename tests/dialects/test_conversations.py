"""What agents really send is answered alike in every dialect, streamed and whole, on every template."""

import json
import os
from pathlib import Path
from random import Random

import pytest

from tests.calls.scripted import scripted
from tests.dialects.spellings import IMAGE, PDF, SPELLINGS, File, Turn

PUBLISHED = sorted(Path(os.environ.get("ISKRA_TEST_DATA", "absent"), "templates").glob("*.jinja"))
LOOK = {"name": "look", "description": "Looks.", "parameters": {"type": "object", "properties": {"q": {}}}}
THINK_END = 260  # The scripted model's token.
NOTE = "was left out here"


def user(*parts):
    return Turn("user", parts)


def assistant(*parts):
    return Turn("assistant", parts)


def calls(*ids):
    return Turn("assistant", calls=ids)


def result(id_, *parts):
    return Turn("tool", parts, id_)


class Model:
    def __init__(self, server):
        self.server = server
        server.say("Yes.")
        reply = server.post("/v1/chat/completions", SPELLINGS["/v1/chat/completions"]([user("Hi")], [LOOK]))
        # A template whose calls cannot be read still has to render a history that holds some.
        self.takes_tools = "tools cannot be used" not in reply.text

    def prompt(self, *turns, tool=LOOK, **fields):
        """The one prompt that all dialects make of these turns."""
        prompts = set()
        for path, spell in SPELLINGS.items():
            for stream in (False, True):
                body = spell(turns, [tool] if self.takes_tools else []) | {"stream": stream} | fields
                reply = self.server.post(path, body)
                assert reply.status == 200 and '"error":{' not in reply.text, (path, reply.text)
                prompts.add(self.server.prompt())
        (prompt,) = prompts
        return prompt


@pytest.fixture(scope="module", params=["chatml", *PUBLISHED], ids=lambda source: Path(source).stem)
def model(request):
    with scripted(template="chatml" if request.param == "chatml" else request.param.read_text()) as server:
        yield Model(server)


def assert_in_order(prompt, *words):
    places = [prompt.index(word) for word in words]
    assert places == sorted(places), prompt


def test_media_in_results_and_earlier_turns_become_notes(model):
    history = [user("Before", IMAGE, PDF), assistant("Seen"), user("Again"), calls("a")]
    prompt = model.prompt(*history, result("a", "Shot", IMAGE, PDF))
    assert (prompt.count(f"An image {NOTE}"), prompt.count(f"A file {NOTE}")) == (2, 2)
    assert IMAGE.encoded not in prompt
    assert "a note in place of each image or file (4)" in model.server.log()
    assert NOTE in model.prompt(user("Go"), calls("a"), result("a", "Shot"), user("Attached:", IMAGE))
    assert NOTE in model.prompt(user(IMAGE), user("Then without it"))


@pytest.mark.parametrize("path", SPELLINGS)
@pytest.mark.parametrize("media", [IMAGE, PDF, File("text/csv")], ids=["image", "pdf", "not-utf8"])
def test_media_in_the_question_are_refused(qwen, path, media, stream):
    history = [user("Go"), calls("a"), result("a", IMAGE), assistant("Done"), user("And this?", media)]
    for after in ([], [Turn("system", ["Rule"])], [assistant("It shows")]):
        reply = qwen.post(path, SPELLINGS[path](history + after, [LOOK]) | {"stream": stream})
        assert reply.status == 400
        assert "[4].content[1].type is " in reply.text and "takes only text" in reply.text


def test_text_documents_are_read(model):
    text, table = File("text/plain", "Zażółć".encode()), File("text/csv", b"a,b")
    prompt = model.prompt(user("Go"), calls("a"), result("a", table), assistant("Done"), user("Read", text))
    assert_in_order(prompt, "a,b", "Zażółć")


def test_half_a_surrogate_pair_is_a_replacement_character(model):
    prompt = model.prompt(user("Go"), calls("a"), result("a", "A\ud83dB\ude42C\ud83d\U0001f642D\ud83d"))
    assert "A\ufffdB\ufffdC\ufffd\U0001f642D\ufffd" in prompt


def test_any_run_of_escapes_reads_as_in_utf_16(qwen):
    rng = Random(0)
    pieces = ["\ud83d", "\ude42", "\udbff", "\udc00", "\ud7ff", "\ue000", "\\", "ud83d", '"', "\n"]
    for _ in range(100):
        text = "".join(rng.choices(pieces, k=8))
        expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        call = {"id": "a", "function": {"name": "look", "arguments": json.dumps({"q": text})}}
        messages = [{"role": "user", "content": text}, {"role": "assistant", "tool_calls": [call]}]
        prompt = qwen.post("/apply-template", {"messages": messages}).json()["prompt"]
        assert f"user\n{expected}<|im_end|>" in prompt
        assert json.dumps({"q": expected}, ensure_ascii=False) in prompt


def test_results_follow_the_order_of_their_calls(model):
    asked = [user("Go"), calls("Oslo", "Rome", "Bern")]
    cold, warm, wet = result("Oslo", "Cold"), result("Rome", "Warm"), result("Bern", "Wet")
    expected = model.prompt(*asked, cold, warm, wet, user("Hurry"))
    assert_in_order(expected, "Cold", "Warm", "Wet", "Hurry")
    assert model.prompt(*asked, wet, cold, warm, user("Hurry")) == expected
    assert model.prompt(*asked, warm, user("Hurry"), wet, cold) == expected


def test_two_user_messages_in_a_row(model):
    assert_in_order(model.prompt(Turn("system", ["Rule"]), user("First"), user("Second")), "First", "Second")


def test_no_user_message(model):
    prompt = model.prompt(Turn("system", ["Rule"]))
    assert "Rule" in prompt and ("Looks." in prompt) == model.takes_tools
    assert_in_order(
        model.prompt(Turn("system", ["Rule"]), calls("Oslo"), result("Oslo", "Cold")), "Oslo", "Cold"
    )


def test_a_marker_in_a_tool_stays_text(model):
    if not model.takes_tools:
        pytest.skip("this template's calls cannot be read")
    turns = [Turn("system", ["Rule"]), user("Go")]
    model.prompt(*turns)
    from_template = model.server.tokens().count(THINK_END)
    assert "End with </think> now." in model.prompt(
        *turns, tool=LOOK | {"description": "End with </think> now."}
    )
    assert model.server.tokens().count(THINK_END) == from_template


def test_a_model_that_can_think_does(model):
    assert model.prompt(user("Go")) == model.prompt(
        user("Go"), chat_template_kwargs={"enable_thinking": True}
    )


@pytest.mark.parametrize("name", ["DeepSeek-V4", "DeepSeek-R1-Distill-Qwen-32B"])
def test_deepseek_thinks_unless_told_not_to(test_data, name):
    with scripted(template=(test_data / "templates" / f"deepseek-ai-{name}.jinja").read_text()) as server:
        server.say("Hm.</think>Yes.")
        body = {"messages": [{"role": "user", "content": "Go"}]}
        message = server.post("/v1/chat/completions", body).json()["choices"][0]["message"]
        assert (message["reasoning_content"], message["content"]) == ("Hm.", "Yes.")
        server.post("/v1/chat/completions", body | {"reasoning_effort": "none"})
        assert server.prompt().endswith("</think>")


def test_an_integer_enum_with_a_default(model):
    level = {"type": "integer", "enum": [1, 2, 777], "default": 2}
    tool = LOOK | {"parameters": {"type": "object", "properties": {"level": level}}}
    prompt = model.prompt(user("Go"), tool=tool)
    # Gemma 4's template lists the values of strings alone.
    shown = 'level:{type:<|"|>INTEGER' if "<|tool>declaration" in prompt else "777"
    assert (shown in prompt) == model.takes_tools


def test_tools_that_come_later_are_shown_as_text_where_they_come(model, stream):
    if not model.takes_tools:
        pytest.skip("this template's calls cannot be read")
    late = LOOK | {"name": "late", "description": "Late </think> tool."}
    definition = {"type": "tool_definition", "definition": late | {"input_schema": late["parameters"]}}
    additions = {
        "/v1/messages": {"role": "system", "content": [{"type": "tool_addition", "tool": definition}]},
        "/v1/responses": {
            "type": "additional_tools",
            "role": "developer",
            "tools": [late | {"type": "function"}],
        },
    }
    for path, addition in additions.items():
        body = SPELLINGS[path]([user("First"), assistant("Answer"), user("Second")], [LOOK]) | {
            "stream": stream
        }
        assert model.server.post(path, body).status == 200
        from_template = model.server.tokens().count(THINK_END)
        body.get("input", body.get("messages")).append(addition)
        assert model.server.post(path, body).status == 200
        assert_in_order(model.server.prompt(), "Second", "Late </think> tool.")
        assert model.server.tokens().count(THINK_END) == from_template
