"""A scripted model has each agent look at a picture in one turn, and write a file in the next."""

import base64
import struct
import zlib
from itertools import pairwise

import pytest

from tests.agents.programs import ClaudeCode, Codex
from tests.calls.families import FAMILIES
from tests.calls.scripted import CONTEXT, scripted

FAMILY = "qwen-xml"
TEXT = '<port name="http">8080</port> in Łódź\n'


def png():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, b"IDAT" + zlib.compress(bytes(72)), b"IEND"]))


@pytest.fixture
def server():
    with scripted(FAMILY) as running:
        yield running


def converse(server, *steps):
    """Scripts each step, a call or an answer. The result checks them all, and gives the last prompt."""
    reply = FAMILIES[FAMILY].reply
    server.say_in_turn(
        [
            reply(step, reasoning=f"Thought {i}.")
            if isinstance(step, str)
            else reply("", [step], f"Thought {i}.")
            for i, step in enumerate(steps)
        ]
    )

    def last_prompt():
        prompts = [server.prompt(turn) for turn in range(len(steps))]
        for earlier, later in pairwise(prompts):
            assert later[: len(earlier)] == earlier
        assert not [
            line
            for line in server.log().splitlines()
            if ": 4" in line or ": 5" in line
            if "tiny:" not in line
        ]
        return prompts[-1]

    return last_prompt


def test_codex(server, tmp_path):
    codex = Codex(server, tmp_path)
    (codex.folder / "picture.png").write_bytes(png())
    patch = f"*** Begin Patch\n*** Add File: out.xml\n+{TEXT}*** End Patch"
    last_prompt = converse(
        server,
        ("view_image", {"path": "picture.png"}),
        "Unseen.",
        ("apply_patch", {"input": patch}),
        "Written.",
    )
    first = codex.ask("Look at picture.png.")
    assert first.stdout.strip() == "Unseen." and "Thought 0." in first.stderr
    assert codex.ask("Write out.xml.", resume=True).stdout.strip() == "Written."
    assert "An image was left out" in last_prompt()
    assert (codex.folder / "out.xml").read_text() == TEXT


def test_claude_code(server, tmp_path):
    claude = ClaudeCode(server, tmp_path)
    picture, out = claude.folder / "picture.png", claude.folder / "out.xml"
    picture.write_bytes(png())
    write = ("Write", {"file_path": str(out), "content": TEXT})
    last_prompt = converse(server, ("Read", {"file_path": str(picture)}), "Unseen.", write, "Written.")
    first = claude.ask("Look at picture.png.")
    assert (first["result"], first["modelUsage"]["tiny"]["contextWindow"]) == ("Unseen.", CONTEXT)
    assert claude.ask("Write out.xml.", resume=True)["result"] == "Written."
    assert "An image was left out" in last_prompt()
    assert out.read_text() == TEXT


def test_claude_code_goes_on_after_a_pasted_picture_is_refused(server, tmp_path):
    server.say(FAMILIES[FAMILY].reply("Unseen."))
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png()).decode()}
    blocks = [{"type": "text", "text": "Look."}, {"type": "image", "source": source}]
    assert ClaudeCode(server, tmp_path).paste(*blocks)["result"] == "Unseen."
    assert "takes only text" in server.log()


def test_codex_sends_its_tools_as_items_and_searches_for_more(server, tmp_path):
    codex = Codex(server, tmp_path, use_responses_lite=True, supports_search_tool=True)
    last_prompt = converse(server, ("tool_search", {"query": "spawn agent"}), "Found.")
    assert codex.ask("Find a tool.").stdout.strip() == "Found."
    assert "You can now call this function: {" in last_prompt()


def test_claude_code_searches_for_a_tool(server, tmp_path):
    claude = ClaudeCode(server, tmp_path, ENABLE_TOOL_SEARCH="true")
    last_prompt = converse(server, ("ToolSearch", {"query": "select:CronList"}), ("CronList", {}), "Found.")
    assert claude.ask("Find a tool.")["result"] == "Found."
    assert "You can now call this function: {" in last_prompt()
