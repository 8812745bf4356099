"""Gemma's tokenizers, in the forms in which they are published, against the `tokenizers` library."""

import pytest

from tests.tokenizer import trained
from tests.tokenizer.harness import assert_same_tokens, random_texts, tokenize, write_folder, write_gguf
from tests.tokenizer.trained import BYTE_TOKENS, FALLBACK, REPLACE, encode

FIRST = ["<pad>", "<eos>", "<bos>", "<unk>"]
TURNS = {3: ["<start_of_turn>", "<end_of_turn>"], 4: ["<|turn>", "<turn|>"]}
REPLY_TAGS = ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", '<|"|>']
RUNS = [character * length for length in range(7, 1, -1) for character in "\n▁\t"]
HTML = ["<table>", "</table>", "<b>", "</blockquote>", "<s>", "</s>"]
SPECIAL = {3: [*FIRST, *TURNS[3]], 4: [*FIRST, *TURNS[4], *REPLY_TAGS]}
ADDED_WORDS = {3: [*RUNS, "\n", *HTML], 4: []}  # Gemma 4 has the same tokens, but only in its vocabulary.
ENDS = {3: ["<eos>", "<end_of_turn>"], 4: ["<eos>", "<turn|>", "<|tool_response>"]}
PLAIN = [*HTML, "> </", " " * 9, "\n" * 9, "\t\t"]


def scores_of(tokens):
    return {text: -float(rank) for rank, text in enumerate(tokens)}


def describe(version):
    """As transformers converts a SentencePiece model: every way to join two tokens, by the result's score."""
    words, _ = trained.character_vocabulary("▁?[^▁\n\t]+")
    scores = scores_of(dict.fromkeys([*RUNS, *words, "</", ">▁", ">▁</"]))
    merges = [
        (text[:cut], text[cut:])
        for text in scores
        for cut in range(len(text) - 1, 0, -1)
        if text[:cut] in scores and text[cut:] in scores
    ]
    added = {text: {"special": text in SPECIAL[version]} for text in SPECIAL[version] + ADDED_WORDS[version]}
    tokens = [*SPECIAL[version], *HTML, *BYTE_TOKENS, *scores]
    split = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}
    steps = {
        "normalizer": REPLACE,
        "pre_tokenizer": split,
        "post_processor": trained.opening_with("<bos>", 2),
    }
    return trained.describe(tokens, merges, added, **FALLBACK) | steps


def as_gguf(version, described, folder):
    """With the keys that llama.cpp's converter writes."""
    tokens = trained.tokens_of(described)
    added = REPLY_TAGS + ADDED_WORDS[version]
    types = dict.fromkeys(SPECIAL[version], 3) | dict.fromkeys(added, 4) | dict.fromkeys(BYTE_TOKENS, 6)
    fields = {
        "tokens": [text.replace("▁", " ") if text in added else text for text in tokens],
        "token_type": [types.get(text, 1) for text in tokens],
        "bos_token_id": 2,
        "eos_token_id": 1,
        "unknown_token_id": 3,
        "add_space_prefix": False,
    }
    if version == 3:
        scores = [-1000.0 if text in types else score for text, score in scores_of(tokens).items()]
        fields |= {"model": "llama", "pre": "default", "scores": scores, "add_bos_token": True}
    else:
        merges = [" ".join(merge) for merge in described["model"]["merges"]]
        fields |= {
            "model": "gemma4",
            "scores": [-1000.0] * len(tokens),
            "merges": merges,
            "add_bos_token": False,
        }
    return write_gguf(folder / "gemma.gguf", f"gemma{version}", **fields)


def as_folder(_, described, folder):
    return write_folder(folder, described, tokenizer_config={"bos_token": "<bos>", "eos_token": "<eos>"})


@pytest.fixture(params=[(version, write) for version in (3, 4) for write in (as_gguf, as_folder)])
def gemma(request, tmp_path):
    version, write = request.param
    described = describe(version)
    return version, described, write(version, described, tmp_path)


def texts_with(extra):
    """Without U+2581, which stands for a space but is no part of an added run in Gemma 3's GGUF."""
    return [text.replace("▁", " ") for text in random_texts(seed=4, count=800, extra=extra)]


def test_tokens_equal_the_librarys_and_decode_to_the_text(gemma):
    version, described, path = gemma
    texts = texts_with([*PLAIN, *SPECIAL[version][4:]])
    result = tokenize(path, texts, "add_special", "parse_special")
    assert_same_tokens(texts, result.tokens, encode(described, texts, add_special=True))
    assert result.decoded == [f"<bos>{text}".encode() for text in texts]


def test_a_users_html_gets_its_tokens_but_a_turn_stays_text(gemma):
    version, described, path = gemma
    texts = texts_with([*PLAIN, *SPECIAL[version]])
    expected = encode(described, texts, add_special=True, parse_special=False)
    assert_same_tokens(texts, tokenize(path, texts, "from_user").tokens, expected)


def test_turns_end_a_reply_and_html_does_not(gemma):
    version, described, path = gemma
    tokens = trained.tokens_of(described)
    assert [tokens[token] for token in tokenize(path).ends] == ENDS[version]


@pytest.mark.parametrize("write", [as_gguf, as_folder])
def test_the_tags_of_a_reply_are_markers_in_both_files(write, tmp_path):
    described, texts = describe(4), ["<|channel>a<channel|><|tool_call>b<tool_call|>"]
    assert tokenize(write(4, described, tmp_path), texts).tokens == encode(described, texts)


def test_an_image_token_past_the_embedding_is_text(tmp_path):
    described, texts = describe(3), ["a<image_soft_token>"]
    rows = len(trained.tokens_of(described))
    config = {"added_tokens_decoder": {rows: {"content": "<image_soft_token>", "special": True}}}
    write_folder(tmp_path, described, tokenizer_config=config, config={"vocab_size": rows + 64})
    assert tokenize(tmp_path, texts, "parse_special").tokens[0][-1] == rows
    write_folder(tmp_path, described, config={"vocab_size": rows})
    assert tokenize(tmp_path, texts, "parse_special").tokens == encode(described, texts)
