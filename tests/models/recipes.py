"""Recipes: which format each matrix of a GGUF file gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.models.formats import F32, FORMATS, Format
from tests.models.gguf_file import Metadata, Tensor, float_tensor, write_gguf
from tests.models.metadata import rope_divisors, shape_metadata
from tests.models.parameters import Parameter, is_head, parameters
from tests.models.shapes import Shape

# What llama-quantize takes where a row is no multiple of the format's block.
_FALLBACKS = {
    **{name: "IQ4_NL" for name in FORMATS if name.startswith("IQ")},
    **dict.fromkeys(("Q2_0", "Q2_K", "Q3_K", "TQ1_0", "TQ2_0"), "Q4_0"),
    "Q4_K": "Q5_0",
    "Q5_K": "Q5_1",
    "Q6_K": "Q8_0",
}


@dataclass(frozen=True)
class Recipe:
    file_type: int | None  # GGUF's general.file_type, which is only a label.
    formats: Sequence[str]  # Dealt to the matrices in turn.
    head: str | None = None  # The output matrix's, if it has its own.
    sensitive: str | None = None  # For values and down projections in half of the layers.
    beside_experts: str | None = None  # In a model with experts, for every other matrix.
    by_role: Sequence[tuple[str, str]] = ()  # The first whose part of a name fits goes before all that.

    def format_of(self, shape: Shape, parameter: Parameter, turn: int) -> Format:
        wanted = self._wanted(shape, parameter, turn)
        if parameter.role == "per_layer_model_proj.weight" and wanted.block_values > 1:
            return FORMATS["BF16"]  # llama-quantize leaves it as it was converted.
        for format in (wanted, FORMATS[_FALLBACKS.get(wanted.name, "F16")]):
            if parameter.shape[-1] % format.block_values == 0:
                return format
        return FORMATS["F16"]

    def _wanted(self, shape: Shape, parameter: Parameter, turn: int) -> Format:
        for part, name in self.by_role:
            if part in parameter.role:
                return FORMATS[name]
        if self.beside_experts and shape.experts and "_exps." not in parameter.role:
            return FORMATS[self.beside_experts]
        if self.head and (is_head(shape, parameter) or parameter.role == "per_layer_token_embd.weight"):
            return FORMATS[self.head]
        if self.sensitive and _is_sensitive(shape, parameter):
            return FORMATS[self.sensitive]
        return FORMATS[self.formats[turn % len(self.formats)]]


def _is_sensitive(shape: Shape, parameter: Parameter) -> bool:
    """llama-quantize's choice: all layers outside the middle three quarters, and every third one inside."""
    if parameter.layer is None or not parameter.role.startswith(("attn_v.", "attn_qkv.", "ffn_down")):
        return False
    layers = list(range(shape.layers))
    if parameter.role.startswith("attn_v.") and shape.gemma and shape.gemma.global_kv_heads:
        layers = list(filter(shape.gemma.slides, layers))  # It counts only those that have this matrix.
    middle = layers[len(layers) // 8 : len(layers) * 7 // 8]
    return parameter.layer not in middle or parameter.layer in middle[2::3]


_FILE_TYPES = {
    "F32": 0,
    "F16": 1,
    "Q4_0": 2,
    "Q4_1": 3,
    "Q8_0": 7,
    "Q5_0": 8,
    "Q5_1": 9,
    "Q2_K": 10,
    "Q6_K": 18,
    "IQ2_XXS": 19,
    "IQ2_XS": 20,
    "IQ3_XXS": 23,
    "IQ1_S": 24,
    "IQ4_NL": 25,
    "IQ3_S": 26,
    "IQ4_XS": 30,
    "IQ1_M": 31,
    "BF16": 32,
    "TQ1_0": 36,
    "TQ2_0": 37,
}

# A format's name gives that format throughout, except as published Q4_0 and MXFP4 files differ.
RECIPES = {name: Recipe(_FILE_TYPES.get(name), [name]) for name in FORMATS} | {
    "Q4_0": Recipe(2, ["Q4_0"], head="Q6_K"),
    "MXFP4": Recipe(38, ["MXFP4"], beside_experts="Q8_0"),
    "Q4_0-pure": Recipe(2, ["Q4_0"]),
    "Q3_K_M": Recipe(12, ["Q3_K"], head="Q6_K", sensitive="Q4_K"),
    "Q4_K_M": Recipe(15, ["Q4_K"], head="Q6_K", sensitive="Q6_K"),
    "Q5_K_M": Recipe(17, ["Q5_K"], head="Q6_K", sensitive="Q6_K"),
    "ds4": Recipe(
        19,
        ["IQ2_XXS"],
        beside_experts="Q8_0",
        by_role=[
            ("down_exps", "Q2_K"),
            *((part, "F16") for part in ("embd", "hc_", "compressor", "indexer")),
        ],
    ),
    "mixed": Recipe(None, list(FORMATS)),
    # For rows that are no multiple of 256, and formats that the gguf package can quantize to.
    "mixed-32": Recipe(None, ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"]),
}


def write_model(
    path: Path,
    shape: Shape,
    recipe: str,
    metadata: Metadata,
    make_tensor: Callable[[Parameter, Format], Tensor],
    parts: int = 1,
) -> Path:
    """Writes a GGUF model whose vectors are F32 and whose matrices follow `recipe`."""
    chosen = RECIPES[recipe]
    matrices = [parameter for parameter in parameters(shape) if parameter.quantizable]
    formats = {matrix: chosen.format_of(shape, matrix, turn) for turn, matrix in enumerate(matrices)}
    tensors = [make_tensor(parameter, formats.get(parameter, F32)) for parameter in parameters(shape)]
    if (divisors := rope_divisors(shape)) is not None:
        tensors.append(float_tensor("rope_freqs.weight", divisors))
    general: Metadata = {"general.quantization_version": 2}
    if chosen.file_type is not None:
        general["general.file_type"] = chosen.file_type
    return write_gguf(path, shape_metadata(shape) | general | metadata, tensors, parts)
