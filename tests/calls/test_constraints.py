"""A model with random weights has only the token masks to keep it in form. jsonschema is the judge."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.calls.chat import QUESTION, ask, calls_of, function, openai, reasoning_of, schema_format
from tests.calls.families import FAMILIES
from tests.calls.schemas import BOOLEAN, COLOUR, DIGIT, LEAVES, array, record
from tests.calls.scripted import scripted
from tests.models.random_model import RandomWeights
from tests.models.recipes import write_model
from tests.models.shapes import SHAPES
from tests.models.vocabulary import TOKENIZER_CONFIG, tokenizer_metadata, word_tokenizer
from tests.soak.requests import output
from tests.support.server import running_server

jsonschema = pytest.importorskip("jsonschema")

# Makes a quotation mark likelier than one token in a thousand, so that free strings end soon.
SAMPLING = {
    "temperature": 1,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "max_tokens": 600,
    "logit_bias": {ord('"'): 3},
}


@pytest.fixture(scope="module")
def server(random_model):
    with running_server("-m", random_model(), "-t", 1) as running:
        yield running


def test_a_reply_does_not_depend_on_the_batch(server):
    def reply(seed):
        schema = array(LEAVES[seed], minItems=1, maxItems=3)
        return ask(server, response_format=schema_format(schema), seed=seed, **SAMPLING).message.content

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(reply, range(5, 13))) == list(map(reply, range(5, 13)))


def test_json_object(server):
    closing = {"logit_bias": {ord(mark): 6 for mark in '"}]'}}
    choice = ask(server, response_format={"type": "json_object"}, seed=1, **SAMPLING | closing)
    assert isinstance(json.loads(choice.message.content), dict)


def test_grammar_on_a_raw_prompt(server):
    grammar = 'root ::= answer " " [0-9]{3}  # A comment.\nanswer ::= "yes" | "né"'
    request = {"prompt": "a", "grammar": grammar, "n": 4, "ignore_eos": True, "seed": 1} | SAMPLING
    choices = server.post("/v1/completions", request).json()["choices"]
    assert [bool(re.fullmatch(r"(yes|né) \d{3}", choice["text"])) for choice in choices] == [True] * 4


def test_the_settings_give_a_format_to_requests_without_one(serve, random_model, tmp_path):
    schema = tmp_path / "colour.json"
    schema.write_text(json.dumps(COLOUR, indent=2))
    presets = f'[*]\nmodel = {random_model()}\ngrammar = root ::= "no"\n[other]\n[tiny]\njf = {schema}\n'
    (tmp_path / "models.ini").write_text(presets)
    server = serve("--models-preset", tmp_path / "models.ini", "-t", 1, env={"LLAMA_CACHE": str(tmp_path)})
    assert json.loads(ask(server).message.content) in COLOUR["enum"]
    assert ask(server, grammar='root ::= "yes"').message.content == "yes"
    assert server.post("/completion", {"model": "other", "prompt": "a"}).json()["content"] == "no"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"grammar": "root ::= missing"}, "grammar cannot be compiled.*missing"),
        ({"grammar": "root ::= " + "(" * 50000}, "grammar cannot be compiled"),
        ({"grammar": "#" * 300000}, "grammar is longer"),
        ({"json_schema": {"type": "colour"}}, "schema cannot be compiled.*colour"),
        ({"json_schema": {}, "grammar": 'root ::= "a"'}, "cannot be combined"),
        ({"json_schema": {"$ref": "#/$defs/missing"}}, "schema cannot be compiled.*missing"),
        ({"json_schema": record(a={"$ref": "#"})}, "schema cannot be compiled: no value"),
        ({"grammar": 'root ::= "a"', "logit_bias": [["a", False]]}, "no token"),
    ],
)
def test_a_bad_format_is_a_400(server, fields, message):
    with pytest.raises(openai.BadRequestError, match=message):
        ask(server, **fields)


@pytest.mark.parametrize("drafter", ["none", "ngram-simple"])
def test_an_ambiguous_grammar_ends_before_it_fills_the_memory(serve, random_model, drafter):
    server = serve("-m", random_model(), "-t", 1, "--spec-type", drafter)
    request = {"prompt": "a", "max_tokens": 3000, "logit_bias": {ord("x"): 100}}
    # Each letter adds a state for every letter before it.
    reply = server.post("/v1/completions", request | {"grammar": 'root ::= "x"* "x"{1,100000}'})
    assert reply.status == 400
    assert "too ambiguous" in reply.text
    assert "a grammar failed: it needs too much memory" in server.log()


def test_a_runaway_grammar_holds_up_neither_a_neighbour_nor_the_exit(serve, random_model):
    server = serve("-m", random_model(), "-t", 1)
    parts = " | ".join(f'[ -~]{{1,{most}}} piece? "{most}"?' for most in range(2, 32))
    runaway = {"prompt": "a", "grammar": f"root ::= piece+\npiece ::= {parts}", "stream": True}
    neighbour = {"prompt": "b", "max_tokens": 30, "seed": 1, "json_schema": array(DIGIT, minItems=40)}
    alone = server.post("/v1/completions", neighbour).json()["choices"]
    connection = server.connect()
    connection.request("POST", "/v1/completions", json.dumps(runaway | {"n": 8}))
    with connection.getresponse():
        assert server.post("/v1/completions", neighbour).json()["choices"] == alone
    connection.close()
    server.process.terminate()
    assert server.process.wait(60) == 0


def test_a_grammar_or_a_call_may_answer():
    with scripted() as server:
        request = {"grammar": 'root ::= "<no>"', "tools": [function("now")]}
        server.say("<think></think>\n<no>")
        assert ask(server, **request).message.content == "<no>"
        server.say(FAMILIES["qwen-json"].reply("", [("now", {})]))
        assert calls_of(ask(server, **request)) == [("now", {})]


def test_a_long_reply_of_dear_json_is_within_the_limits():
    text = json.dumps({"digits": [1] * 25000}, separators=(",", ":"))
    with scripted() as server:
        server.say(text)
        assert ask(server, response_format={"type": "json_object"}).message.content == text


@pytest.mark.parametrize("name", FAMILIES)
def test_forced_calls_follow_budgeted_thoughts(serve, random_model, name):
    family = FAMILIES[name]
    flags = [
        "--chat-template",
        family.template,
        "--reasoning-budget",
        5,
        "--reasoning-budget-message",
        "Enough.",
    ]
    server = serve("-m", random_model(), "-t", 1, *flags)
    schemas = {"paint": record(colour=COLOUR, at=array(DIGIT, maxItems=2), dry=BOOLEAN), "now": record()}
    tools = [function("paint", schemas["paint"]), function("now")]
    for seed, choice in enumerate(["required", "required", function("paint"), function("now")]):
        reply = ask(server, seed % 2 == 1, tools=tools, tool_choice=choice, seed=seed, **SAMPLING)
        assert (reply.finish_reason, reply.message.content or "") == ("tool_calls", "")
        if family.prompt_opens_thoughts:
            assert reasoning_of(reply).endswith("Enough.")
        if choice != "required":
            assert [called for called, _ in calls_of(reply)] == [choice["function"]["name"]]
        for called, arguments in calls_of(reply):
            jsonschema.validate(arguments, schemas[called])


@pytest.mark.parametrize(
    "drafter", [("--spec-type", "ngram-simple"), ("--spec-simulate", 0.8)], ids=["ngram", "simulated"]
)
def test_drafting_changes_no_constrained_reply(serve, random_model, drafter):
    tools = [function("paint", record(colour=COLOUR, at=array(COLOUR, minItems=4, maxItems=6)))]
    demands = [
        {"response_format": schema_format(array(schema, minItems=3, maxItems=3))} for schema in LEAVES[::2]
    ]
    demands += [{"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}] * 2
    common = SAMPLING | {"max_tokens": 150, "reasoning_budget_tokens": 5}
    requests = [
        common | demand | {"seed": seed, "messages": [{"role": "user", "content": str(seed)}]}
        for seed, demand in enumerate(demands)
    ]

    def replies(server):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda request: server.post("/v1/chat/completions", request), requests))

    flags = ("-m", random_model(), "-t", 1, "--chat-template", FAMILIES["qwen-xml"].template)
    drafting = serve(*flags, *drafter)
    if "--spec-simulate" in drafter:
        replies(drafting)  # It drafts from what it has said before.
    drafted = replies(drafting)
    assert list(map(output, drafted)) == list(map(output, replies(serve(*flags))))
    drafts, stood = (
        sum(reply.json()["timings"].get(key, 0) for reply in drafted)
        for key in ("draft_n", "draft_n_accepted")
    )
    print(f"{stood} of {drafts} drafts stood")
    assert stood > 0


def test_the_budget_counts_tokens(serve, random_model):
    server = serve("-m", random_model(), "-t", 1, "--chat-template", FAMILIES["qwen-xml"].template)
    for budget in (0, 7):
        request = {"reasoning_budget_tokens": budget, "logit_bias": {ord("x"): 100}, "max_tokens": 20}
        reply = server.post("/v1/chat/completions", {"messages": QUESTION} | request).json()
        spent = budget + len("</think>")
        assert reply["choices"][0]["message"].get("reasoning_content", "") == "x" * budget
        assert reply["choices"][0]["message"]["content"] == "x" * (20 - spent)
        assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == spent


def test_deepseek_v4_reasons_and_calls_a_tool(serve, random_model, test_data):
    template = test_data / "templates" / FAMILIES["deepseek-v4"].published
    server = serve("-m", random_model("tiny-deepseek4", "ds4"), "-t", 1, "--chat-template-file", template)
    request = {
        "tools": [function("now", {"type": "object", "properties": {}, "additionalProperties": False})],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "chat_template_kwargs": {"enable_thinking": True},
        "reasoning_budget_tokens": 5,
        "logit_bias": {ord("x"): 100, ord("<"): 50},
        "max_tokens": 200,
    }
    choice = ask(server, **request)
    assert (reasoning_of(choice), calls_of(choice)) == ("xxxxx", [("now", {})])


def test_a_second_template_serves_requests_with_tools(serve, tmp_path):
    shape = SHAPES["tiny-llama"]
    metadata = tokenizer_metadata(word_tokenizer(shape.vocab), TOKENIZER_CONFIG, "gpt-2")
    metadata["tokenizer.chat_template.tool_use"] = "For tools. " + FAMILIES["qwen-json"].template
    path = write_model(tmp_path / "model.gguf", shape, "Q8_0", metadata, RandomWeights(shape, 0).tensor, 1)
    server = serve("-m", path, "-t", 1)
    for tools in ([], [function("now")]):
        prompt = server.post("/apply-template", {"messages": QUESTION, "tools": tools}).json()["prompt"]
        assert prompt.startswith("For tools.") == bool(tools)
