"""A model with random weights has only the token masks to keep it valid, and jsonschema is the judge.
A scripted one shows that the masks also allow what is valid."""

import json
import random
import re

import pytest

from tests.calls.chat import ask, openai, schema_format
from tests.calls.scripted import scripted
from tests.support.server import running_server

jsonschema = pytest.importorskip("jsonschema")
pytest.importorskip("pydantic")

from tests.calls.schemas import (  # noqa: E402
    COLOUR,
    DIGIT,
    INTEGER,
    NUMBER,
    ORDINARY,
    TEXT,
    array,
    matching,
    record,
)

# The marks that end something are made likelier than one token in a thousand, so that replies are short.
BIAS = {ord('"'): 5} | {ord(mark): 3 for mark in "]},@:"} | {ord(space): -2 for space in " \t\r\n"}
SAMPLING = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 150, "logit_bias": BIAS}


@pytest.fixture(scope="module")
def server(random_model):
    with running_server("-m", random_model(), "-t", 1) as running:
        yield running


@pytest.fixture(scope="module")
def speaker():
    with scripted() as running:
        yield running


def validator(schema):
    draft = jsonschema.validators.validator_for(schema)
    if re.search(r'"items": \[', json.dumps(schema)):
        draft = jsonschema.Draft7Validator
    return draft(schema, format_checker=draft.FORMAT_CHECKER)


def sample(server, schema, count=4):
    """The values of the replies that end in `stop`, which must be valid. None if the schema is refused."""
    request = {"prompt": "a", "response_format": schema_format(schema, True), "n": count, "seed": 1}
    reply = server.post("/v1/completions", request | SAMPLING)
    if reply.status == 400 and re.search("cannot be (enforced|compiled)", reply.text):
        return None
    assert reply.status == 200, (schema, reply.text)
    values = [json.loads(one["text"]) for one in reply.json()["choices"] if one["finish_reason"] == "stop"]
    for value in values:
        assert validator(schema).is_valid(value), (schema, value)
    return values


@pytest.mark.parametrize("schema", ORDINARY, ids=range(len(ORDINARY)))
def test_replies_to_ordinary_schemas_are_valid(server, schema):
    assert sample(server, schema) or sample(server, schema, 16), schema


def test_replies_to_a_collection_of_schemas_are_valid(server, test_data):
    schemas = json.loads((test_data / "schemas.json").read_text())
    del schemas["pat_dash"]  # Python cannot compile its pattern.
    results = {name: sample(server, schema) for name, schema in schemas.items()}
    assert [name for name, values in results.items() if values is None] == []
    assert sum(map(bool, results.values())) >= 0.9 * len(schemas)


def random_schema(rng, depth):
    if depth == 0:
        kinds = [
            {"type": rng.choice(["integer", "number", "string", "array", "object"])},
            {"enum": [1, "a", [], {}]},
        ]
        limits = {"minimum": 2, "exclusiveMaximum": 7, "multipleOf": 2, "maxLength": 1, "pattern": "^[ab]*$"}
        limits |= {"minItems": 1, "maxItems": 2, "required": [rng.choice("ab")], "maxProperties": 1}
        return rng.choice(kinds) | dict(rng.sample(sorted(limits.items()), 2))
    one, two, three = (random_schema(rng, rng.randrange(depth)) for _ in range(3))
    forms = [{keyword: [one, two]} for keyword in ("allOf", "anyOf", "oneOf", "prefixItems")]
    forms += [{"not": one}, {"if": one, "then": two, "else": three}, {"items": one}]
    forms += [{"properties": {"a": one, "b": two}, "additionalProperties": rng.choice([False, three])}]
    return rng.choice(forms) | rng.choice(forms)


def test_replies_to_random_combinations_are_valid(server):
    results = [sample(server, random_schema(random.Random(seed), 2)) for seed in range(60)]
    assert sum(map(bool, results)) >= 45


def allows(speaker, schema, text):
    speaker.say(text)
    request = {"prompt": "a", "response_format": schema_format(schema, True)}
    reply = speaker.post("/v1/completions", request)
    assert reply.status == 200 or "masks forbid" in reply.text, reply.text
    return reply.status == 200


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        (TEXT | {"minLength": 3, "maxLength": 4}, ['a\n"b', "\\é😀", "😀😀", "abcde", "\x01\t/"]),
        (matching(r"^[A-Z]:\\[a-z]+$"), ["C:\\tmp", "C:tmp", "C:\\\\tmp"]),
        (matching("^.{1,5000}$"), ['say "hi"', "", "a\nb"]),
        (matching(r"^(\w+\s?){20,200}$"), ["a" * 19, "a" * 20, "a " * 200, "a " * 201]),
        (matching("b.d"), ["abcde", "bd"]),
        (NUMBER | {"exclusiveMinimum": 0, "maximum": 1e24}, [6.02e23, 1e-9, 0, -1, 0.1 + 0.2, 2e24]),
        (INTEGER | {"minimum": 10, "multipleOf": 5}, [5, 10, 12, 1005]),
        (
            array({}, uniqueItems=True),
            [[1, True, "1"], [1, 1.0], [{"a": 1, "b": 2}, {"b": 2, "a": 1}], [[], {}]],
        ),
        ({"type": "array", "items": [TEXT, DIGIT]}, [["a", 1], ["a"], [1, "a"]]),
        (record([], a=COLOUR, b=DIGIT), [{}, {"b": 1}, {"a": "grün", "b": 2}, {"a": "blue"}, {"c": 1}]),
    ],
)
def test_the_masks_allow_a_value_just_if_it_is_valid(speaker, schema, values):
    for value in values:
        for text in {json.dumps(value), json.dumps(value, ensure_ascii=False, indent=2)}:
            assert allows(speaker, schema, text) == validator(schema).is_valid(value), text


def test_formats_allow_their_usual_spellings(speaker):
    usual = {
        "date-time": "2024-02-29T23:59:01.25+05:30",
        "duration": "P1DT12H",
        "email": "first.last+tag@mail.example.org",
        "hostname": "a-1.example.org",
        "ipv6": "fe80::1:10.0.0.1",
        "uri": "https://user@example.org:8080/a/b%20c?x=1&y=/#top",
        "uri-reference": "../a?b",
        "uri-template": "/users/{id}{?page,size}",
        "json-pointer": "/a~1b/0",
        "regex": r"^(\d{3}|[a-z_]+)\.txt$",
    }
    for name, text in usual.items():
        assert allows(speaker, TEXT | {"format": name}, json.dumps(text)), name


@pytest.mark.parametrize(
    ("schema", "keyword"),
    [
        (matching(r"^(a|b)\1$"), "pattern"),
        (matching("a.{30}$"), "pattern"),
        (NUMBER | {"multipleOf": 0.01}, "multipleOf"),
        ({"$ref": "https://example.org/other.json"}, r"\$ref"),
        ({"$dynamicRef": "#node"}, r"\$dynamicRef"),
        (TEXT | {"maxLength": "3"}, "maxLength"),
    ],
)
def test_what_is_not_enforced_is_refused_by_name_or_else_still_json(speaker, schema, keyword):
    value = {"a": ["aa" if schema.get("type") == "string" else 19.99]}
    speaker.say(json.dumps(value))
    nested = record(a=array(schema))
    with pytest.raises(openai.BadRequestError, match=f"uses {keyword} .*cannot be enforced"):
        ask(speaker, response_format=schema_format(nested, True))
    assert json.loads(ask(speaker, response_format=schema_format(nested)).message.content) == value
    assert re.search(f"uses {keyword} .*not enforced", speaker.log())
