"""What the tokenizer takes from each file, and how it refuses damaged or unsupported ones."""

import json
import random

import pytest

from tests.tokenizer.harness import load_error, run, tokenize, write_folder, write_gguf
from tests.tokenizer.trained import REPLACE

GGUF = {
    "model": "gpt2",
    "pre": "qwen2",
    "tokens": ["a", "b", "ab", "<s>", "<stop>"],
    "token_type": [1, 1, 1, 3, 3],
    "merges": ["a b"],
}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False}
MODEL = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
SPACES_REPLACED = {"normalizer": REPLACE, "pre_tokenizer": None}
TEMPLATE = {
    "type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
    "special_tokens": {"<s>": {"ids": [3]}},
}
TOKENIZER = {
    "model": MODEL,
    "pre_tokenizer": BYTE_LEVEL,
    "post_processor": TEMPLATE,
    "added_tokens": [{"id": 3, "content": "<s>", "special": True}, {"id": 4, "content": "<stop>"}],
}
SECOND_VERSION = TOKENIZER | {
    "piece_normalizer": {"type": "Metaspace", "replacement": "▁", "prepend": "first"},
    "pre_tokenizer": {"type": "Split", "pattern": {"String": "▁"}, "behavior": "MergedWithNext"},
    "post_processor": {"type": "TemplateProcessing", "single": [{"ids": [3]}, {"seq": "A"}]},
}


def test_gguf_roles(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", **GGUF, bos_token_id=3, eot_token_id=4, add_bos_token=True)
    result = tokenize(path, ["aba"], "add_special")
    assert (result.bos, result.eos, result.ends, result.tokens) == (3, -1, [4], [[3, 2, 0]])


def test_generated_model(random_model):
    result = tokenize(random_model(), [" ab<|im_end|>"], "parse_special")
    assert len(result.tokens[0]) == 2
    assert result.tokens[0][1] in result.ends


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": None}, ["model"]),
        ({"model": "bert"}, ["model", "bert"]),
        ({"pre": "falcon"}, ["pre", "falcon"]),
        ({"pre": None}, ["pre", "missing"]),
        ({"tokens": [1, 2]}, ["tokens"]),
        ({"token_type": [1]}, ["token_type", "5 tokens"]),
        ({"token_type": [1, 1, 1, 3, 9]}, ["token_type", "9"]),
        ({"token_type": [1, 1, 1, 3, 6]}, ["tokens", "<stop>"]),
        ({"merges": None}, ["merges"]),
        ({"merges": ["ab"]}, ["merges", "merge 0"]),
        ({"merges": ["a b", "b a"]}, ["merges", "b a"]),
        ({"eos_token_id": 5}, ["eos_token_id", "5"]),
        ({"add_bos_token": True}, ["add_bos_token"]),
        ({"model": "llama", "scores": [0.0]}, ["scores"]),
        ({"model": "llama", "scores": [float("nan")] * 5}, ["scores", "NaN"]),
    ],
)
def test_bad_gguf(change, words, tmp_path):
    error = load_error(write_gguf(tmp_path / "m.gguf", **GGUF | change))
    assert all(word in error for word in ["m.gguf", f"tokenizer.ggml.{words[0]}", *words]), error


def test_folder_roles(tmp_path):
    result = tokenize(write_folder(tmp_path, TOKENIZER, config={"eos_token_id": 4}), ["aba"], "add_special")
    assert (result.bos, result.eos, result.ends, result.tokens) == (3, 4, [4], [[3, 2, 0]])

    config = {
        "add_bos_token": False,
        "eos_token": {"content": "<late>"},
        "added_tokens_decoder": {"7": {"content": "<late>"}},
    }
    write_folder(tmp_path, TOKENIZER, tokenizer_config=config, generation_config={"eos_token_id": [3, 4]})
    result = tokenize(tmp_path, ["ab<late>"], "add_special", "parse_special")
    assert (result.eos, result.ends, result.tokens) == (7, [3, 4, 7], [[2, 7]])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": MODEL | {"type": "Unigram"}}, ["model.type", "Unigram"]),
        ({"model": MODEL | {"vocab": {"a": 2_000_000_000}}}, ["model.vocab"]),
        ({"model": MODEL | {"vocab": {"a": 0, "b": 0}}}, ["model.vocab", "same id"]),
        ({"model": MODEL | {"merges": [["a"]]}}, ["model.merges[0]"]),
        ({"model": MODEL | {"merges": [["a", "c"]]}}, ["model.merges", "a c"]),
        ({"model": MODEL | {"end_of_word_suffix": "</w>"}}, ["end_of_word_suffix"]),
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}}, ["normalizers[0]", "NFKC"]),
        ({"pre_tokenizer": {"type": "Whitespace"}}, ["pre_tokenizer.type", "Whitespace"]),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a+)+b"}}}, ["Regex", "(a+)+b"]),
        ({"pre_tokenizer": None}, ["pre_tokenizer"]),
        ({"normalizer": {"type": "Prepend", "prepend": "▁"}}, ["Prepend", "byte-level"]),
        ({"piece_normalizer": {"type": "Metaspace", "whitespace_match": "any_unicode"}}, ["any_unicode"]),
        ({"piece_normalizer": {"type": "Other"}}, ["piece_normalizer.type", "Other"]),
        (SPACES_REPLACED | {"pre_tokenizer": {"type": "Split", "pattern": {"String": "a"}}}, ["pattern"]),
        (SPACES_REPLACED | {"pre_tokenizer": {"type": "Split", "pattern": {"String": "▁"}}}, ["behavior"]),
        (SPACES_REPLACED | {"model": MODEL | {"byte_level": True}}, ["model.byte_level"]),
        ({"post_processor": {"type": "BertProcessing"}}, ["post_processor", "BertProcessing"]),
        ({"added_tokens": [{"id": -1, "content": "x"}]}, ["added_tokens[0].id"]),
    ],
)
def test_bad_tokenizer_json(change, words, tmp_path):
    error = load_error(write_folder(tmp_path, TOKENIZER | change))
    assert all(word in error for word in ["tokenizer.json", *words]), error


def test_errors_name_the_other_files(tmp_path):
    assert "tokenizer.json" in load_error(tmp_path)
    write_folder(tmp_path, TOKENIZER, generation_config={"eos_token_id": [4, 99]})
    assert "generation_config.json: eos_token_id[1]" in load_error(tmp_path)
    write_folder(tmp_path, TOKENIZER, tokenizer_config={"bos_token": "<gone>"})
    assert "tokenizer_config.json: bos_token" in load_error(tmp_path)


@pytest.mark.parametrize("tokenizer", [TOKENIZER, SECOND_VERSION])
def test_any_value_in_any_place_loads_or_is_refused(tokenizer, tmp_path):
    rng = random.Random(1)
    for _ in range(150):
        place = damaged = json.loads(json.dumps(tokenizer))
        while True:
            key = rng.choice(list(place) if isinstance(place, dict) else range(len(place)))
            if not isinstance(place[key], dict | list) or rng.random() < 0.2:
                break
            place = place[key]
        place[key] = rng.choice([None, True, -1, 9, 2**40, 0.5, "", "a", [], [[]], {}, {"a": {}}])
        process = run(write_folder(tmp_path, damaged), ["ab <s>\0é"], "add_special", "parse_special")
        assert process.returncode == 0 or "tokenizer.json" in process.stderr, damaged
