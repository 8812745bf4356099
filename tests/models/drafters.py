"""Block drafters' shapes, their GGUF files in llama.cpp's packing and PrismML's, and their safetensors."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tests.models.formats import F32, FORMATS, Format
from tests.models.gguf_file import Metadata, Tensor, write_gguf
from tests.models.hf_folder import Weights, hf_name, write_folder
from tests.models.metadata import shape_metadata
from tests.models.parameters import Extents, Parameter, parameters
from tests.models.random_model import RandomWeights
from tests.models.recipes import RECIPES
from tests.models.shapes import Shape

SNR_FEATURES = 128
CONVOLUTION_TAPS = 2
CONVOLUTION_GROUP = 16
CANDIDATES = 16

# PrismML's first files hold blocks of 128 weights under the id that Q2_0 has for blocks of 64.
_PRISM_Q2_0 = replace(FORMATS["PQ2_0"], gguf_type=FORMATS["Q2_0"].gguf_type)
_PRISM_NAMES = {
    "fc": "fc",
    "enc.output_norm": "hidden_norm",
    "markov_w1": "markov_head_a",
    "markov_w2": "markov_head_b",
    "conf_proj": "confidence_head",
    "log_snr_fc1": "log_snr_fc1",
    "log_snr_fc2": "log_snr_fc2",
}
_SAFETENSORS_NAMES = {
    "fc.weight": "fc.weight",
    "enc.output_norm.weight": "hidden_norm.weight",
    "markov_w1.weight": "markov_head.markov_w1.weight",
    "markov_w2.weight": "markov_head.markov_w2.weight",
    "conf_proj.weight": "confidence_head.proj.weight",
    "conf_proj.bias": "confidence_head.proj.bias",
    "selector_predecessor.weight": "candidate_selector.predecessor_codebook",
    "selector_successor.weight": "candidate_selector.successor_codebook",
    "selector_hidden.weight": "candidate_selector.hidden_projection.weight",
    "attn_conv_base": "attention_conv.base_kernel",
    "attn_conv_proj.weight": "attention_conv.kernel_projection.weight",
    "ffn_conv_base": "mlp_conv.base_kernel",
    "ffn_conv_proj.weight": "mlp_conv.kernel_projection.weight",
}


@dataclass(frozen=True)
class Drafter:
    layers: Shape  # Of the qwen3 family, with the target's hidden size and vocabulary.
    block: int
    taps: tuple[int, ...]  # The target's layers whose outputs it reads.
    rank: int = 0  # Of the Markov head, or the selector.
    dflash2: bool = False
    snr: bool = False
    borrows: bool = True
    windowed: tuple[bool, ...] = ()
    architecture: str = "dflash"  # Or PrismML's dspark.

    @property
    def markov(self) -> bool:
        return self.rank > 0 and not self.dflash2

    @property
    def mask_token(self) -> int:
        return self.layers.vocab - 1


_TINY = Shape("qwen3", 2, 256, 256, 4, 2, 64, 1024)

# The tiny ones suit every tiny shape of four layers.
DRAFTERS = {
    "bonsai-27b-dspark": Drafter(
        Shape("qwen3", 6, 5120, 5120, 40, 4, 128, 248320, rope_base=1e7),
        block=4,
        taps=(1, 16, 31, 46, 61),
        rank=256,
        snr=True,
        borrows=False,
        architecture="dspark",
    ),
    "tiny-dspark": Drafter(_TINY, 4, (0, 2), rank=32, snr=True, borrows=False, architecture="dspark"),
    "tiny-dflash": Drafter(_TINY, 16, (0, 2)),
    "tiny-dflash2": Drafter(_TINY, 8, (0, 2), rank=32, dflash2=True),
}


def drafter_parameters(drafter: Drafter) -> list[Parameter]:
    """With llama.cpp's names."""
    hidden, table = drafter.layers.hidden, (drafter.layers.vocab, drafter.rank)
    whole: Extents = {"fc.weight": (hidden, len(drafter.taps) * hidden), "enc.output_norm.weight": (hidden,)}
    each: Extents = {}
    if drafter.markov:
        whole |= {"markov_w1.weight": table, "markov_w2.weight": table}
        whole |= {"conf_proj.weight": (1, hidden + drafter.rank), "conf_proj.bias": (1,)}
    if drafter.snr:
        whole |= {"log_snr_fc1.weight": (hidden, SNR_FEATURES), "log_snr_fc1.bias": (hidden,)}
        whole |= {"log_snr_fc2.weight": (hidden, hidden), "log_snr_fc2.bias": (hidden,)}
    if drafter.dflash2:
        whole |= {"selector_predecessor.weight": table, "selector_successor.weight": table}
        whole["selector_hidden.weight"] = (drafter.rank, hidden)
        for part in ("attn", "ffn"):
            each[f"{part}_conv_base"] = (2, CONVOLUTION_TAPS, hidden)
            each[f"{part}_conv_proj.weight"] = (2 * CONVOLUTION_TAPS * hidden // CONVOLUTION_GROUP, hidden)
    borrowed = ("token_embd.weight", "output.weight") if drafter.borrows else ()
    return [
        *(parameter for parameter in parameters(drafter.layers) if parameter.role not in borrowed),
        *(Parameter(role, None, size) for role, size in whole.items()),
        *(Parameter(role, i, size) for i in range(drafter.layers.layers) for role, size in each.items()),
    ]


def _metadata(drafter: Drafter) -> Metadata:
    prism = drafter.architecture == "dspark"
    keys: Metadata = {
        "block_size": drafter.block,
        "target_layers": [np.int32(tap if prism else tap + 1) for tap in drafter.taps],
    }
    if drafter.snr:
        keys |= {"log_snr_conditioning": True, "min_log_snr": -9.0, "max_log_snr": 9.0}
    if drafter.dflash2:
        keys |= {"conv_kernel_size": CONVOLUTION_TAPS, "conv_group_size": CONVOLUTION_GROUP}
        keys |= {"selector_rank": drafter.rank, "selector_top_k": CANDIDATES, "attention.causal": False}
    if drafter.windowed:
        keys["attention.sliding_window_pattern"] = list(drafter.windowed)
    metadata = shape_metadata(replace(drafter.layers, family=drafter.architecture))
    if not prism:
        metadata["tokenizer.ggml.mask_token_id"] = drafter.mask_token
        return metadata | {f"dflash.{key}": value for key, value in keys.items()}
    keys |= {"mask_token_id": drafter.mask_token, "markov_rank": drafter.rank}
    keys |= {"confidence_head": drafter.markov, "confidence_head_with_markov": drafter.markov}
    metadata["tokenizer.ggml.model"] = "none"
    return metadata | {f"dspark.dspark.{key}": value for key, value in keys.items()}


def write_drafter(path: Path, drafter: Drafter, make_tensor: Callable[[Parameter], Tensor]) -> Path:
    tensors = []
    for parameter in drafter_parameters(drafter):
        tensor = make_tensor(parameter)
        module, _, kind = tensor.name.rpartition(".")
        if drafter.architecture == "dspark" and module in _PRISM_NAMES:
            tensor = replace(tensor, name=f"dspark.{_PRISM_NAMES[module]}.{kind}")
        tensors.append(tensor)
    return write_gguf(path, _metadata(drafter), tensors)


def safetensors_name(parameter: Parameter) -> str:
    if parameter.role not in _SAFETENSORS_NAMES:
        return hf_name(parameter).removeprefix("model.")
    return ("" if parameter.layer is None else f"layers.{parameter.layer}.") + _SAFETENSORS_NAMES[
        parameter.role
    ]


def _config(drafter: Drafter) -> dict[str, Any]:
    """DeepSpec's for DSpark, and z-lab's for the others."""
    own = {"target_layer_ids": drafter.taps, "mask_token_id": drafter.mask_token}
    if drafter.markov:
        return own | {
            "architectures": ["Qwen3DSparkModel"],
            "block_size": drafter.block,
            "markov_rank": drafter.rank,
        }
    windowed = drafter.windowed or (drafter.layers.sliding_window > 0,) * drafter.layers.layers
    config = {"layer_types": ["sliding_attention" if slides else "full_attention" for slides in windowed]}
    if not drafter.dflash2:
        return config | {
            "architectures": ["DFlashDraftModel"],
            "block_size": drafter.block,
            "dflash_config": own,
        }
    own |= {"block_size": drafter.block, "selector_rank": drafter.rank, "selector_top_k": CANDIDATES}
    own |= {"conv_kernel_size": CONVOLUTION_TAPS, "conv_group_size": CONVOLUTION_GROUP}
    return config | {"architectures": ["DFlash2DraftModel"], "is_causal": False, "dflash_config": own}


def write_drafter_folder(folder: Path, drafter: Drafter, weights: Weights, **changes: Any) -> Path:
    """`weights` have llama.cpp's names, and `changes` replace keys of config.json. It has no tokenizer."""
    named = {safetensors_name(part): weights[part.name] for part in drafter_parameters(drafter)}
    if drafter.markov:  # They stand for copies of the target's.
        copy = np.zeros((drafter.layers.vocab, drafter.layers.hidden), np.float32)
        named |= {"embed_tokens.weight": copy, "lm_head.weight": copy}
    write_folder(folder, drafter.layers, named, "F32", shards=1)
    for file in folder.glob("tokenizer*"):
        file.unlink()
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | _config(drafter) | changes))
    return folder


def write_random_drafter(path: Path, drafter: Drafter, recipe: str, seed: int = 0) -> Path:
    """Some small parts are BF16 whatever the recipe, and PrismML's embedding is ternary."""

    def format_of(parameter: Parameter) -> Format:
        if not parameter.quantizable:
            return F32
        if (
            parameter.role.startswith(("markov_w1", "conf", "log_snr", "selector"))
            or "_conv_" in parameter.role
        ):
            return FORMATS["BF16"]
        if parameter.role == "token_embd.weight" and drafter.architecture == "dspark":
            return _PRISM_Q2_0
        return RECIPES[recipe].format_of(drafter.layers, parameter, parameter.layer or 0)

    weights = RandomWeights(drafter.layers, seed)
    return write_drafter(path, drafter, lambda parameter: weights.tensor(parameter, format_of(parameter)))
