"""Each target's first inputs, in the forms that targets.h describes. All are the project's own."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from gguf import GGUFReader

from tests.calls.composed import COMPOSED
from tests.calls.families import FAMILIES, Call
from tests.calls.schemas import ORDINARY
from tests.models import layouts
from tests.models.hf_folder import hf_name, write_folder
from tests.models.parameters import parameters
from tests.models.random_model import write_random_model
from tests.models.shapes import SHAPES, Shape
from tests.models.vocabulary import FIRST_WORD
from tests.quantized.fixture import FIXTURES, Fixture
from tests.support.paths import ROOT
from tests.templates import snippets


def _small_shapes() -> dict[str, Shape]:
    """With few tokens, or most mutations would fall into the vocabulary."""
    return {name: replace(SHAPES[name], vocab=FIRST_WORD + 64) for name in SHAPES if name.startswith("tiny-")}


def _gguf(scratch: Path) -> Iterator[bytes]:
    for name, shape in _small_shapes().items():
        for recipe in ("F16", "Q4_K_M"):
            path = write_random_model(scratch / f"{name}-{recipe}.gguf", shape, recipe)
            yield path.read_bytes()[: GGUFReader(path).data_offset]


def _safetensors_input(file: bytes, config: bytes, data_bytes: int) -> bytes:
    end = 8 + int.from_bytes(file[:8], "little")
    return b"\0".join([file[8:end], config, file[end : end + data_bytes]])


def _safetensors(scratch: Path) -> Iterator[bytes]:
    for name, shape in _small_shapes().items():
        weights = {hf_name(parameter): np.zeros(parameter.shape) for parameter in parameters(shape)}
        folder = write_folder(scratch / name, shape, layouts.stacked(shape, weights), "BF16", 1)
        yield _safetensors_input(
            (folder / "model.safetensors").read_bytes(), (folder / "config.json").read_bytes(), 0
        )
    for fixture in (Fixture.load(path.stem) for path in FIXTURES.glob("*.npz")):
        config = json.dumps(fixture.documents.get("config.json", {})).encode()
        yield _safetensors_input(fixture.safetensors, config, 1024)


def _ini(_: Path) -> Iterator[bytes]:
    for path in (ROOT / "configs").glob("*.ini"):
        yield path.read_bytes()
    yield '\ufeffc = 1\r\n[*]\n[a]\nmodel = "x;y" # z\nsamplers = top_k;top_p'.encode()
    yield b'[a]\nchat-template-kwargs = {"a": [1]}\nno-jinja = off\nLLAMA_ARG_CTX_SIZE = 8\nhf = a/b:Q8_0'


def _jinja(_: Path) -> Iterator[bytes]:
    sources = [f"{{{{ {line} }}}}" for line in snippets.EXPRESSIONS] + snippets.STATEMENTS + snippets.FAILURES
    for source in sources:
        yield f"{source}\0{json.dumps(snippets.VARIABLES)}".encode()
    call = {"function": {"name": "f", "arguments": {"n": 1}}}
    variables = {"tools": [call], "messages": [{"role": "assistant", "content": "Hi", "tool_calls": [call]}]}
    for family in FAMILIES.values():
        yield f"{family.template}\0{json.dumps(variables)}".encode()


def _reply(_: Path) -> Iterator[bytes]:
    calls: list[Call] = [("f", {"s": 'é "x"\n', "n": 1.5, "l": [1, {"a": None}], "e": "x"}), ("now", {})]
    for family in FAMILIES.values():
        markers = family.call_template + family.thought_open + family.thought_close
        call = family.write_calls(calls[:1])
        for reply in (
            family.reply("So.", calls, "Hm."),
            family.reply("", calls[:1]),
            family.reply("a <b> {c}"),
            family.reply(f"See `{call}`:\n```xml\n{call}\n```\n> {call}", calls[:1], f"Or {call}?"),
            family.reply(calls=[("f", {"s": f"a\n{call}\nb", "n": 1}), ("other", {"s": call})]),
            family.reply(reasoning=call).removesuffix(family.thought_close),
        ):
            yield bytes([family.prompt_opens_thoughts, 0]) + f"{markers}\0{reply}".encode()


def _types(_: Path) -> Iterator[bytes]:
    for schema in COMPOSED.values():
        yield f"p\0{json.dumps(schema)}".encode()


def _wait(_: Path) -> Iterator[bytes]:
    yield b'120\0"api";r=0;t=55, "pages";r=3;t=9'
    yield b"Sun, 06 Nov 1994 08:49:37 GMT"


def _schema(_: Path) -> Iterator[bytes]:
    for schema in ORDINARY:
        yield json.dumps(schema).encode() + b'\0{"a1":[-2.5,"\\u00e9"]}' * 3


SEEDS: dict[str, Callable[[Path], Iterator[bytes]]] = {
    "ini": _ini,
    "jinja": _jinja,
    "reply": _reply,
    "types": _types,
    "wait": _wait,
    "schema": _schema,
    "gguf": _gguf,
    "safetensors": _safetensors,
}
