"""Drafters through presets and HTTP. engine/checks/independence_test.cc compares the logits."""

import json
import subprocess
from dataclasses import replace

from tests.models.drafters import DRAFTERS, write_random_drafter
from tests.models.gguf_file import write_gguf
from tests.models.random_model import RandomWeights, write_model, write_random_model
from tests.models.shapes import SHAPES
from tests.models.vocabulary import TOKENIZER_CONFIG, tokenizer_metadata, word_tokenizer
from tests.router.calls import chat, content, statuses

SCHEMA = {"type": "array", "items": {"enum": ["ab", "cd"]}, "minItems": 12}
REQUESTS = [
    {"logprobs": True, "top_logprobs": 2},
    {"temperature": 1, "seed": 3, "presence_penalty": 1.5},
    {"temperature": 1, "seed": 4, "response_format": {"type": "json_object", "schema": SCHEMA}},
]


def replies(server, model):
    """Each request goes twice, so that a simulated drafter knows it."""
    return [chat(server, model, max_tokens=60, **fields).json() for fields in REQUESTS for _ in range(2)]


def test_drafters_change_no_reply(route, random_model):
    server = route(
        f"[*]\nm = {random_model()}\nc = 512\nmetrics = on\nignore-eos = on\n[plain]\n"
        f"[small]\nmd = {random_model('tiny-llama')}\n[both]\nmd = {random_model()}\nspec-type = ngram-mod\n"
        "[simulated]\nspec-simulate = 0.75"
    )
    plain = replies(server, "plain")
    assert all("draft_n" not in reply["timings"] for reply in plain)
    for name in ("small", "both", "simulated"):
        drafted = replies(server, name)
        assert [reply["choices"] for reply in drafted] == [reply["choices"] for reply in plain]
        metrics = server.get(f"/metrics?model={name}").text.splitlines()
        for field, metric in (("draft_n", "draft"), ("draft_n_accepted", "accepted")):
            count = sum(reply["timings"].get(field, 0) for reply in drafted)
            assert f"llamacpp:spec_decode_num_{metric}_tokens_total {count}" in metrics
            assert count > 0 or (name, metric) == ("small", "accepted")


def test_learned_drafters_load_from_presets_and_change_no_reply(route, random_model, tmp_path):
    """tiny-dspark is laid out like PrismML's. With three words to choose from, some random drafts stand."""
    sections = {"mtp": "spec-type = draft-mtp"} | {
        name: f"md = {write_random_drafter(tmp_path / f'{name}.gguf', DRAFTERS[name], 'Q4_1')}"
        for name in ("tiny-dspark", "tiny-dflash", "tiny-dflash2")
    }
    server = route(
        f"[*]\nm = {random_model('tiny-qwen35-mtp')}\nc = 512\nignore-eos = on\n[plain]\n"
        + "".join(f"[{name}]\n{keys}\n" for name, keys in sections.items())
    )
    fields = {"max_tokens": 40, "temperature": 1, "seed": 3, "logit_bias": [[500, 50], [501, 50], [502, 50]]}
    plain = chat(server, "plain", **fields).json()
    for name in sections:
        reply = chat(server, name, **fields).json()
        assert not statuses(server)[name].get("warnings")
        assert reply["choices"] == plain["choices"]
        assert reply["timings"]["draft_n"] > 0


def test_a_learned_drafter_for_another_model_is_a_warning(route, random_model, tmp_path):
    dspark = DRAFTERS["tiny-dspark"]
    misfits = {
        "its hidden size is 512": replace(dspark, layers=replace(dspark.layers, hidden=512)),
        "'token_embd.weight' has the shape [512, 256]": replace(
            dspark, layers=replace(dspark.layers, vocab=512)
        ),
        "does not suit a model of 4 layers": replace(dspark, taps=(0, 3)),
        "'dspark.dspark.block_size' is 65": replace(dspark, block=65),
    }
    causes = {"no MTP head": "spec-type = draft-mtp"} | {
        cause: f"md = {write_random_drafter(tmp_path / f'{i}.gguf', drafter, 'Q8_0')}"
        for i, (cause, drafter) in enumerate(misfits.items())
    }
    sections = "".join(f"[{i}]\n{keys}\n" for i, keys in enumerate(causes.values()))
    server = route(f"[*]\nm = {random_model('tiny-qwen35')}\nc = 512\n{sections}")
    for i, cause in enumerate(causes):
        assert content(chat(server, str(i)))
        assert cause in " ".join(statuses(server)[str(i)]["warnings"])


def test_a_stop_string_within_drafts_ends_the_reply_there(route, random_model):
    server = route(f"[m]\nm = {random_model()}\nc = 512\nignore-eos = on\nspec-simulate = 1")
    whole = content(chat(server, "m", max_tokens=60))
    stop = whole[len(whole) // 2 :][:6]
    assert content(chat(server, "m", max_tokens=60, stop=[stop])) == whole[: whole.index(stop)]


def test_a_draft_that_cannot_work_is_a_warning(route, random_model, tmp_path):
    eagle = write_gguf(tmp_path / "eagle.gguf", {"general.architecture": "eagle3"}, [])
    other = write_random_model(tmp_path / "other.gguf", replace(SHAPES["tiny-llama"], vocab=2048), "Q8_0")
    causes = {
        f"md = {eagle}": "draft-eagle3",
        f"md = {other}": "its vocabulary has 2048 tokens",
        f"md = {random_model('tiny-llama')}\nspec-type = draft-eagle3": "spec-type does not list",
        "spec-type = draft-simple": "needs model-draft",
        "hf-repo-draft = nobody/nothing": "nobody/nothing",
    }
    sections = "".join(f"[{i}]\n{keys}\n" for i, keys in enumerate(causes))
    server = route(f"[*]\nm = {random_model()}\nc = 512\n{sections}")
    for i, cause in enumerate(causes.values()):
        assert content(chat(server, str(i)))
        assert cause in " ".join(statuses(server)[str(i)]["warnings"])


def test_a_small_model_needs_the_same_tokens(route, random_model, tmp_path):
    def with_tokens(name, renamed, size=1024):
        shape = replace(SHAPES["tiny-llama"], vocab=size)
        metadata = tokenizer_metadata(word_tokenizer(size), TOKENIZER_CONFIG, "llama-bpe")
        metadata["tokenizer.ggml.tokens"] = [
            renamed.get(text, text) for text in metadata["tokenizer.ggml.tokens"]
        ]
        return write_model(tmp_path / name, shape, "Q8_0", metadata, RandomWeights(shape, 0).tensor, 1)

    drafts = {
        "swapped": with_tokens("swapped.gguf", {"Ġab": "Ġcd", "Ġcd": "Ġab"}),
        "padded": with_tokens("padded.gguf", {"<|im_start|>": "<|reserved|>"}, size=1056),
    }
    server = route(
        f"[*]\nm = {random_model()}\nc = 512\nignore-eos = on\n"
        + "".join(f"[{name}]\nmd = {path}\n" for name, path in drafts.items())
    )
    assert "draft_n" not in chat(server, "swapped").json()["timings"]
    assert "is ' cd' and the model's is ' ab'" in " ".join(statuses(server)["swapped"]["warnings"])
    assert chat(server, "padded", max_tokens=12).json()["timings"]["draft_n"] > 0


def test_a_draft_that_exceeds_the_budget_is_left_out(route, random_model):
    model = random_model()
    # A token of cache takes 1 KiB in each.
    server = route(
        f"[m]\nm = {model}\nmd = {model}\nc = 102400\nnp = 1", "--memory-limit", 150, "--device", "cpu"
    )
    assert content(chat(server, "m"))
    assert "the draft is left out" in " ".join(statuses(server)["m"]["warnings"])


def test_bench_simulates_acceptance(iskra, random_model):
    flags = (
        "--prefill= --batch 2 --decode 50 --repeat 1 --json --spec-simulate 1 --draft-max 4 --fixed-drafts"
    )
    done = subprocess.run(
        [iskra, "bench", "-m", random_model(), *flags.split()], capture_output=True, check=True
    )
    assert [json.loads(line)["tokens_per_step"] for line in done.stdout.splitlines()] == [5, 5]
