"""Small BPE vocabularies, trained on random text, in the forms of tokenizer.json that models publish."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import Any

import pytest

from tests.models.vocabulary import byte_symbols
from tests.tokenizer.harness import random_texts

type Json = dict[str, Any]
type Merge = tuple[str, str]

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
FALLBACK: Json = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
REPLACE: Json = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}

_ROUNDS, _MERGES_A_ROUND, _CHARACTERS = 14, 150, 400


def _merge(word: list[str], merges: set[Merge]) -> list[str]:
    merged: list[str] = []
    for symbol in word:
        if merged and (merged[-1], symbol) in merges:
            merged[-1] += symbol
        else:
            merged.append(symbol)
    return merged


def _train(texts: Iterable[str], alphabet: list[str]) -> tuple[list[str], list[Merge]]:
    words, known = [list(text) for text in texts], set(alphabet)
    merges: list[Merge] = []
    for _ in range(_ROUNDS):
        counts = Counter(pair for word in words for pair in pairwise(word) if known.issuperset(pair))
        best = [pair for pair, _ in counts.most_common(_MERGES_A_ROUND) if pair not in merges]
        merges += best
        known.update(map("".join, best))
        chosen = set(best)
        words = [_merge(word, chosen) for word in words]
    return list(dict.fromkeys([*alphabet, *map("".join, merges)])), merges


@cache
def byte_vocabulary() -> tuple[list[str], list[Merge]]:
    """Its merges cross the words' bounds, which makes every wrong cut show."""
    symbols = byte_symbols()
    texts = random_texts(seed=2, count=600)
    return _train(("".join(symbols[byte] for byte in text.encode()) for text in texts), symbols)


@cache
def character_vocabulary(word: str = "(?s).+") -> tuple[list[str], list[Merge]]:
    """In SentencePiece's spelling, without the rare characters. Merges stay inside the matches of `word`."""
    texts = [text.replace(" ", "▁") for text in random_texts(seed=2, count=600)]
    alphabet = [character for character, _ in Counter("".join(texts)).most_common(_CHARACTERS)]
    return _train((found for text in texts for found in re.findall(word, text)), alphabet)


def describe(tokens: Iterable[str], merges: list[Merge], added: dict[str, Json], **model: object) -> Json:
    """A tokenizer.json without its steps. `added` has each added token's flags."""
    vocab = {text: token for token, text in enumerate(dict.fromkeys(tokens))}
    ids = {text: token for token, text in enumerate(dict.fromkeys([*vocab, *added]))}
    unset = dict.fromkeys(["special", "normalized", "single_word", "lstrip", "rstrip"], False)
    return {
        "version": "1.0",
        "added_tokens": [{"id": ids[text], "content": text} | unset | flags for text, flags in added.items()],
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, **model},
    }


def tokens_of(described: Json) -> list[str]:
    ids = described["model"]["vocab"] | {added["content"]: added["id"] for added in described["added_tokens"]}
    return sorted(ids, key=ids.get)


def opening_with(text: str, token: int) -> Json:
    """A post-processor."""
    single = [{"SpecialToken": {"id": text, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {text: {"id": text, "ids": [token], "tokens": [text]}},
    }


def in_library(described: Json) -> Any:
    return pytest.importorskip("tokenizers").Tokenizer.from_str(json.dumps(described))


def encode(described: Json, texts: list[str], add_special: bool = False, parse_special: bool = True) -> Any:
    """By the `tokenizers` library."""
    compiled = in_library(described).compile()
    options = {"add_special_tokens": add_special, "encode_special_tokens": not parse_special}
    return [compiled.encode(text, **options).ids for text in texts]
