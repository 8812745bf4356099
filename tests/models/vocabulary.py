"""The random models' tokenizer, and the GGUF form of a byte-level BPE.

Ids 0 to 255 are the bytes, the next three are ChatML's control tokens, and the rest are the words " a" to
" z", " aa" to " zz", " aaa" and so on. From 961 tokens up, a space and two lower-case letters are one
token, and a client can write a prompt of an exact length without a tokenizer. A full-size vocabulary ends
with tokens such as ' ab",', which cross the end of a JSON string: they are what makes a token mask costly.
"""

import string
from typing import Any

import numpy as np

from tests.models.gguf_file import Metadata

CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
FIRST_WORD = 256 + len(CONTROL_TOKENS)
_QUOTED_WORDS = 800

TOKENIZER_CONFIG = {
    "bos_token": "<|endoftext|>",
    "eos_token": "<|im_end|>",
    "chat_template": (
        "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    ),
}


def byte_symbols() -> list[str]:
    """GPT-2's alphabet: bytes that print stand for themselves, and the others move to U+0100 onwards."""
    hidden = [byte for byte in range(256) if byte == ord(" ") or not chr(byte).isprintable()]
    return [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]


def word_tokenizer(size: int) -> dict[str, Any]:
    """The contents of a tokenizer.json with `size` tokens."""
    symbols = byte_symbols()
    stems = [symbols[ord(" ")]]
    merges: list[list[str]] = []
    quoted = _QUOTED_WORDS if size > 100_000 else 0
    for index in range(size - FIRST_WORD - 3 * quoted):
        merges.append([stems[index // 26], string.ascii_lowercase[index % 26]])
        stems.append("".join(merges[-1]))
    for word in stems[1 : quoted + 1]:
        merges += [[word, '"'], [f'{word}"', ","], [f'{word}"', ":"]]
    tokens = symbols + CONTROL_TOKENS + ["".join(merge) for merge in merges]
    flags = {"special": True, "normalized": False, "single_word": False, "lstrip": False, "rstrip": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": tokens.index(text), "content": text} | flags for text in CONTROL_TOKENS],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {text: id for id, text in enumerate(tokens)}, "merges": merges},
    }


def tokenizer_metadata(tokenizer: dict[str, Any], config: dict[str, Any], pre_tokenizer: str) -> Metadata:
    """From the contents of tokenizer.json and tokenizer_config.json, for a model that adds no BOS."""
    ids = tokenizer["model"]["vocab"] | {added["content"]: added["id"] for added in tokenizer["added_tokens"]}
    normal, control, user_defined = np.int32(1), np.int32(3), np.int32(4)
    types = {
        added["id"]: control if added["special"] else user_defined for added in tokenizer["added_tokens"]
    }
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre_tokenizer,
        "tokenizer.ggml.tokens": sorted(ids, key=ids.get),
        "tokenizer.ggml.token_type": [types.get(id, normal) for id in range(len(ids))],
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": ids[config["bos_token"]],
        "tokenizer.ggml.eos_token_id": ids[config["eos_token"]],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": config["chat_template"],
    }
