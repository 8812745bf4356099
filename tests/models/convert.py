"""Converts a Hugging Face folder with a byte-level BPE to GGUF. As a command, it converts SmolLM2."""

import argparse
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tests.models.formats import Format
from tests.models.gguf_file import Tensor, float_tensor, integer_tensor
from tests.models.hf_folder import Weights, hf_name, is_offset_norm, read_weights
from tests.models.parameters import EXPERT_TABLE, Parameter
from tests.models.recipes import write_model
from tests.models.shapes import Delta, Shape
from tests.models.vocabulary import tokenizer_metadata
from tests.support.hub import download_smollm2

SMOLLM2_SHAPE = Shape(
    "llama", 30, 576, 1536, 9, 3, 64, 49152, tied=True, context=8192, norm_epsilon=1e-5, rope_base=1e5
)
# Its rows of 576 are no multiple of 256, and the gguf package has no quantizers for K formats anyway.
SMOLLM2_RECIPES = ("F32", "F16", "BF16", "Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0-pure", "mixed-32")


def _interleave_halves(values: NDArray[np.floating], head_dim: int) -> NDArray[np.floating]:
    """GGUF's llama turns neighbouring dimensions together; transformers turns i with i + head_dim / 2."""
    heads = values.reshape(-1, 2, head_dim // 2, *values.shape[1:])
    return heads.swapaxes(1, 2).reshape(values.shape)


def _tile_value_heads(role: str, values: NDArray[np.floating], delta: Delta) -> NDArray[np.floating]:
    """GGUF's value heads take the key heads in turn; in transformers, a key head's are neighbours."""
    heads = np.arange(delta.value_heads).reshape(delta.key_heads, -1).T.ravel()
    channels = np.arange(delta.values).reshape(delta.value_heads, -1)[heads].ravel()
    keys = delta.channels - delta.values
    match role:
        case "attn_qkv.weight" | "ssm_conv1d.weight":
            return np.concatenate([values[:keys], values[keys + channels]])
        case "attn_gate.weight":
            return values[channels]
        case "ssm_out.weight":
            return values[:, channels]
        case "ssm_beta.weight" | "ssm_alpha.weight" | "ssm_a" | "ssm_dt.bias":
            return values[heads]
    return values


def gguf_values(shape: Shape, parameter: Parameter, weights: Weights) -> NDArray[np.floating]:
    name = hf_name(parameter)
    values = weights[name]
    if shape.family in ("llama", "mistral3") and parameter.role in ("attn_q.weight", "attn_k.weight"):
        return _interleave_halves(values, shape.head_dim)
    if is_offset_norm(shape, name):
        return values + 1
    if parameter.role == "ssm_a":
        values = -np.exp(values)
    if shape.delta and shape.family != "qwen3next":
        return _tile_value_heads(parameter.role, values, shape.delta)
    return values


def convert_to_gguf(
    folder: Path, shape: Shape, path: Path, recipe: str, pre_tokenizer: str = "gpt-2", parts: int = 1
) -> Path:
    """Returns the file to load. Tensors are named by hf_name. Quantized formats need the gguf package."""
    weights = read_weights(folder)

    def make_tensor(parameter: Parameter, format: Format) -> Tensor:
        values = gguf_values(shape, parameter, weights)
        if parameter.role == EXPERT_TABLE:
            return integer_tensor(parameter.name, values)
        if format.block_values == 1:
            return float_tensor(parameter.name, values, format)
        import gguf

        blocks = gguf.quantize(values, gguf.GGMLQuantizationType(format.gguf_type))
        return Tensor(parameter.name, values.shape, format, [blocks])

    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    return write_model(
        path, shape, recipe, tokenizer_metadata(tokenizer, config, pre_tokenizer), make_tensor, parts
    )


def convert_smollm2(folder: Path, path: Path, recipe: str) -> Path:
    return convert_to_gguf(folder, SMOLLM2_SHAPE, path, recipe, "smollm")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.models.convert", description=__doc__)
    parser.add_argument("recipe", choices=SMOLLM2_RECIPES)
    parser.add_argument("out", type=Path, metavar="OUT.gguf")
    args = parser.parse_args()
    print(convert_smollm2(download_smollm2(), args.out, args.recipe))


if __name__ == "__main__":
    main()
