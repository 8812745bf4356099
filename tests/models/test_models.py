"""The model generator against the loader's format table and the gguf package."""

import json
import subprocess

import numpy as np
import pytest

from tests.models.formats import FORMATS, random_blocks
from tests.models.parameters import Parameter, parameters
from tests.models.random_model import RandomWeights, write_random_model
from tests.models.recipes import RECIPES
from tests.models.shapes import SHAPES
from tests.models.vocabulary import FIRST_WORD, word_tokenizer
from tests.support.dequantize import dequantize
from tests.support.paths import built


def test_the_generator_has_exactly_the_loaders_formats():
    listing = subprocess.check_output([built("tests/oracle/dump_logits"), "--formats"], text=True)
    ours = {f"{f.name} {f.gguf_type} {f.block_values} {f.block_bytes}" for f in FORMATS.values()}
    assert set(listing.splitlines()) == ours


@pytest.mark.parametrize("name", FORMATS)
def test_random_blocks_have_the_deviation_asked_for(name):
    format = FORMATS[name]
    blocks = random_blocks(format, 2**18 // format.block_values, 0.02, np.random.default_rng(0))
    values = dequantize(blocks, format)
    assert abs(values.mean()) < 0.001
    assert values.std() == pytest.approx(0.02, rel=0.05)


def test_rows_drawn_from_the_stock_all_differ():
    output = Parameter("output.weight", None, (151936, 128))
    tensor = RandomWeights(SHAPES["qwen3-8b"], seed=0).tensor(output, FORMATS["Q4_0"])
    rows = np.concatenate(tensor.pieces).reshape(151936, -1)
    assert len({row.tobytes() for row in rows}) == 151936


@pytest.mark.parametrize(
    ("name", "recipe", "published"),
    [
        ("qwen3-8b", "Q4_K_M", 5_021_827_072),
        ("qwen3-30b-a3b", "Q4_K_M", 18_550_716_416),
        ("gpt-oss-20b", "MXFP4", 12_096_558_336),
        ("qwen35-27b", "Q2_0", 7_574_337_536),
    ],
)
def test_models_have_the_sizes_behind_the_published_figures(name, recipe, published):
    shape = SHAPES[name]
    size = 0
    for parameter in parameters(shape):
        format = RECIPES[recipe].format_of(shape, parameter, 0) if parameter.quantizable else FORMATS["F32"]
        size += np.prod(parameter.shape) // format.block_values * format.block_bytes
    assert size == published


@pytest.mark.parametrize("name", [name for name in SHAPES if name.startswith("tiny-")])
def test_tiny_models_give_logits_of_the_deviation_meant(name, tmp_path):
    model = write_random_model(tmp_path / "m.gguf", SHAPES[name], "MXFP4")
    command = [
        built("tests/oracle/dump_logits"),
        f"--model={model}",
        "--device=cpu",
        "--prompt=300,400,500",
        "--continuation=600",
    ]
    logits = np.frombuffer(subprocess.check_output(command), np.float32).reshape(4, -1)
    assert logits[:, FIRST_WORD:].std() == pytest.approx(2, rel=0.25)


def test_split_files_hold_the_tensors_of_the_whole(tmp_path):
    gguf = pytest.importorskip("gguf")

    def tensors(*paths):
        return {
            tensor.name: tensor.data.tobytes() for path in paths for tensor in gguf.GGUFReader(path).tensors
        }

    whole = write_random_model(tmp_path / "whole.gguf", SHAPES["tiny-qwen2"], "mixed-32")
    first = write_random_model(tmp_path / "split.gguf", SHAPES["tiny-qwen2"], "mixed-32", parts=3)
    assert first.name == "split-00001-of-00003.gguf"
    assert tensors(*tmp_path.glob("split-*")) == tensors(whole)
    assert len(tensors(whole)) == len(parameters(SHAPES["tiny-qwen2"]))


def test_a_space_and_two_letters_are_one_token():
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(word_tokenizer(1024))).compile()
    assert len(tokenizer.encode(" aa qx zz").ids) == 3
    assert tokenizer.encode("\n\u00e9").ids == list("\n\u00e9".encode())
