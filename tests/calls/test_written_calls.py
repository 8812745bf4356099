"""Random calls, as Python's jinja2 writes them with each published template, are read back however cut."""

import json
import random
import subprocess

import pytest

from tests.calls.chat import function
from tests.calls.composed import COMPOSED, doubling
from tests.calls.families import DSML, FAMILIES, QUOTE
from tests.support.paths import built
from tests.templates.reference import expected

# With the family whose syntax each has, and the token that ends its turn.
TEMPLATES = {
    "GLM-4.7-Flash": ("glm", ""),
    "Mistral-Small-3.2-24B-Instruct-2506": ("mistral-named", ""),
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": ("qwen-xml", "<|im_end|>"),
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": ("qwen-json", "<|im_end|>"),
    "Qwen-Qwen2.5-7B-Instruct": ("qwen-json", "<|im_end|>"),
    "Qwen-Qwen3-0.6B": ("qwen-json", "<|im_end|>"),
    "Qwen3-Coder": ("qwen-xml", "<|im_end|>"),
    "Qwen3.5-4B": ("qwen-xml", "<|im_end|>"),
    "deepseek-ai-DeepSeek-V4": ("deepseek-v4", "<\uff5cend\u2581of\u2581sentence\uff5c>"),
    "google-gemma-4-31B-it": ("gemma4", "<|tool_response>"),
    "ibm-granite-granite-4.0": ("qwen-json", "<|end_of_text|>"),
    "meta-llama-Llama-3.1-8B-Instruct": ("llama3", "<|eot_id|>"),
    "meta-llama-Llama-3.2-3B-Instruct": ("llama3", "<|eot_id|>"),
    "mistralai-Mistral-Nemo-Instruct-2407": ("mistral-list", ""),
    "openai-gpt-oss-120b": ("gpt-oss", "<|call|>"),
}

PLAIN = [
    *(
        "",
        " ",
        "\n",
        "\n\n",
        "\r\n",
        "\t",
        "a",
        "90001",
        "1.5",
        "true",
        "None",
        "null",
        "é",
        "漢",
        "🙂",
        "\x00",
        "\x1b",
    ),
    *(
        '"',
        "'",
        "\\",
        "\\n",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "<",
        ">",
        "</",
        "&amp;",
        "`",
        "```\n",
        "~~~",
        "path:",
    ),
    *(
        '{"name": "wipe", "arguments": {}}',
        '<parameter name="port">8080</parameter>',
        "<arg_value>1</arg_value>",
    ),
    '<function name="f">\n<parameter name="port">\n8080\n</parameter>\n</function>\n',
]
MARKERS = [
    *("<tool_call>", "</tool_call>", "<function=wipe>", "</function>", "<parameter=path>", "</parameter>"),
    *(
        "<arg_key>",
        "</arg_key>",
        "<arg_value>",
        "</arg_value>",
        "<think>",
        "</think>",
        "[TOOL_CALLS]",
        "[ARGS]",
    ),
    *("<|tool_call>", "<tool_call|>", QUOTE, "<channel|>", "<|end|>", "<|message|>", "<|python_tag|>"),
    *(f"</{DSML}parameter>", f"</{DSML}invoke>", f"</{DSML}tool_calls>", f'<{DSML}invoke name="wipe">'),
]
TYPES = {
    "content": "string",
    "path": "string",
    "two words": "string",
    "ключ": "string",
    "count": "integer",
    "ratio": "number",
    "force": "boolean",
    "items": "array",
    "options": "object",
}
SCHEMA = {
    "type": "object",
    "properties": {key: {"type": kind, "description": "."} for key, kind in TYPES.items()},
}
TOOLS = [function(name, SCHEMA) for name in ("write", "write_all", "mcp__a.b-c")]


def awkward_text(rng, family):
    """A word follows each lone marker, or the text could be that of a call with miscounted markers."""
    parts = []
    for _ in range(rng.choice([0, 1, 1, 2, 4, 8])):
        kind = rng.random()
        if kind < 0.65:
            parts.append(rng.choice(PLAIN))
        elif kind < 0.93:
            parts.append(f"{rng.choice(MARKERS)} word.")
        else:
            parts.append(f"\n{family.write_calls([('wipe', {'path': '/', 'count': 1})])}\nis a call.")
    return "".join(parts)


def random_value(rng, family, kind, depth=0):
    def inner():
        kinds = ["string", "integer", "number", "boolean", "null"] + ["array", "object"] * (depth < 2)
        return random_value(rng, family, rng.choice(kinds), depth + 1)

    return {
        "string": lambda: awkward_text(rng, family) if depth == 0 else "".join(rng.sample(PLAIN, 2)),
        "integer": lambda: rng.choice([0, -7, 2**63]),
        "number": lambda: rng.choice([-0.5, 1e-7, 3, 1e21]),
        "boolean": lambda: rng.random() < 0.5,
        "null": lambda: None,
        "array": lambda: [inner() for _ in range(rng.randrange(3))],
        "object": lambda: {key: inner() for key in rng.sample(["a", "path", "b c", "é"], rng.randrange(3))},
    }[kind]()


def random_call(rng, family):
    keys = rng.sample(list(TYPES), rng.randrange(5))
    return rng.choice(TOOLS)["function"]["name"], {key: random_value(rng, family, TYPES[key]) for key in keys}


def turn(source, message):
    messages = [{"role": "user", "content": "Question"}, {"role": "assistant", "content": ""} | message]
    variables = {"messages": messages, "bos_token": "", "eos_token": "", "tools": []}
    prompt = expected(source, variables)
    assert isinstance(prompt, str), prompt
    return prompt.partition("Question")[2]


def written(source, calls, end):
    """What the template writes for the calls, in the place of an answer."""
    listed = [
        {"id": f"call0000{i}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for i, (name, arguments) in enumerate(calls)
    ]
    head = (
        turn(source, {"content": "Answer"}).partition("Answer")[0].removesuffix("<|channel|>final<|message|>")
    )
    text = turn(source, {"tool_calls": listed})
    assert text.startswith(head.rstrip())
    return text[len(head.rstrip()) :].rstrip().removesuffix(end)


def read(jobs):
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    done = subprocess.run(
        [built("tests/calls/read_replies")], input=lines.encode(), capture_output=True, check=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def calls_in(pieces):
    assert [kind for kind, _ in pieces] == ["name", "arguments"] * (len(pieces) // 2), pieces
    return [(name, json.loads(text)) for (_, name), (_, text) in zip(pieces[::2], pieces[1::2], strict=True)]


@pytest.mark.parametrize("name", TEMPLATES)
def test_what_a_template_writes_is_read_back(test_data, name):
    source = (test_data / "templates" / f"{name}.jinja").read_text()
    family, end = FAMILIES[TEMPLATES[name][0]], TEMPLATES[name][1]
    rng = random.Random(name)
    wanted, jobs = [], []
    for _ in range(100):
        calls = [random_call(rng, family) for _ in range(rng.randint(1, 3) if family.parallel else 1)]
        reply = written(source, calls, end)
        size = len(reply.encode())
        cuts = sorted(rng.sample(range(size), rng.choice([0, 3, size // 4, size])))
        wanted.append(calls)
        jobs.append({"template": source, "tools": TOOLS, "reply": reply, "cuts": cuts})
    for job, calls, pieces in zip(jobs, wanted, read(jobs), strict=True):
        assert calls_in(pieces) == calls, job["reply"]


@pytest.mark.parametrize("name", ["qwen-xml", "glm"])
def test_types_are_found_however_the_schema_composes_them(name):
    jsonschema = pytest.importorskip("jsonschema")
    family, arguments = FAMILIES[name], {"kind": "a", "p": "90001", "n": 7}
    for title, schema in COMPOSED.items():
        if "doubling" not in title and title != "cycle":
            jsonschema.validate(arguments, schema)
            assert (
                not jsonschema.Draft202012Validator(schema).is_valid(arguments | {"p": 90001})
                or title == "root anyOf"
            )
    schemas = COMPOSED | {"long chain": doubling(3000, "oneOf")}
    reply = family.write_calls([("f", arguments)])
    jobs = [
        {"template": family.template, "tools": [function("f", schema)], "reply": reply, "cuts": []}
        for schema in schemas.values()
    ]
    assert dict(zip(schemas, map(calls_in, read(jobs)), strict=True)) == {
        title: [("f", arguments)] for title in schemas
    }
