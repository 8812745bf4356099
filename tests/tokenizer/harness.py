"""Runs iskra's tokenizer, writes its input files, and makes random text."""

import json
import random
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.paths import built

# Blocks whose properties are the same in the Unicode versions of both implementations.
BLOCKS = [
    (0x00, 0x7F),
    (0x80, 0x24F),
    (0x300, 0x36F),  # Combining marks.
    (0x391, 0x3C9),
    (0x400, 0x4FF),
    (0x621, 0x669),
    (0x900, 0x97F),
    (0xE01, 0xE5B),
    (0x1100, 0x11FF),  # Hangul letters, which compose.
    (0x1E00, 0x1FFF),
    (0x2000, 0x206F),  # Spaces and punctuation.
    (0x2100, 0x218B),
    (0x3000, 0x30FF),
    (0x4E00, 0x4E20),
    (0x9FA0, 0x9FB0),
    (0xAC00, 0xAC40),
    (0x1F600, 0x1F64F),
]
PIECES = [
    *"the The THE token tokenizer camelCase HTTPServer naïve Привет 漢字 かな 1 23 4567 3.14 ²½".split(),  # noqa: SIM905
    *(
        "'s",
        "'LL",
        "'re",
        "'T",
        "'ſ",
        ".",
        "...",
        "/",
        "://",
        "(a",
        "<",
        ">",
        "▁",
        "e\u0323\u0302",
        "가\u11a7",
    ),
    *(" ", " ", " ", "  ", "    ", "\n", "\n\n", "\r\n", "\t", "\xa0", "\x85", "\x1c", "\u180e", "\0"),
]


def random_texts(seed: int, count: int, extra: Iterable[str] = ()) -> list[str]:
    rng = random.Random(seed)

    def piece() -> str:
        if rng.random() < 0.7:
            return rng.choice([*PIECES, *extra])
        low, high = rng.choice(BLOCKS)
        return "".join(chr(rng.randint(low, high)) for _ in range(rng.randint(1, 4)))

    return ["".join(piece() for _ in range(rng.randint(0, 25))) for _ in range(count)]


@dataclass
class Result:
    bos: int
    eos: int
    ends: list[int]
    tokens: list[list[int]]
    decoded: list[bytes]


def run(model: Path, texts: Iterable[str | bytes] = (), *flags: str) -> subprocess.CompletedProcess[str]:
    lines = "".join((text.encode() if isinstance(text, str) else text).hex() + "\n" for text in texts)
    command: list[Path | str] = [built("tests/tokenizer/tokenize"), model, *flags]
    return subprocess.run(command, input=lines, capture_output=True, text=True, check=False)


def tokenize(model: Path, texts: Iterable[str | bytes] = (), *flags: str) -> Result:
    process = run(model, texts, *flags)
    assert process.returncode == 0, process.stderr
    header, *lines = process.stdout.splitlines()
    bos, eos, *ends = map(int, header.split())
    rows = [line.split(" ", 1) for line in lines]
    tokens = [[int(token) for token in ids.split()] for _, ids in rows]
    return Result(bos, eos, ends, tokens, [bytes.fromhex(text) for text, _ in rows])


def load_error(model: Path) -> str:
    process = run(model)
    assert process.returncode == 1, process.stderr
    return process.stderr


def assert_same_tokens(texts: list[str], actual: list[list[int]], expected: list[list[int]]) -> None:
    for text, ours, theirs in zip(texts, actual, expected, strict=True):
        assert ours == theirs, ascii(text)


def write_folder(folder: Path, tokenizer: object, **others: object) -> Path:
    """Writes each argument as NAME.json."""
    for name, content in {"tokenizer": tokenizer, **others}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def write_gguf(path: Path, architecture: str = "llama", **fields: object) -> Path:
    """Writes each field that is not None as tokenizer.ggml.NAME."""
    gguf = pytest.importorskip("gguf")
    writer = gguf.GGUFWriter(path, architecture)
    for name, value in fields.items():
        if value is not None:
            writer.add_key_value(f"tokenizer.ggml.{name}", value, gguf.GGUFValueType.get_type(value))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path
