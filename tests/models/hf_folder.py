"""Reads and writes Hugging Face model folders with numpy alone."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.models.formats import FORMATS, decode_floats, encode_floats
from tests.models.hf_config import hf_config
from tests.models.parameters import EXPERT_TABLE, Parameter
from tests.models.shapes import Shape
from tests.models.vocabulary import TOKENIZER_CONFIG, word_tokenizer

type Weights = Mapping[str, NDArray[np.floating]]

_COMPRESSORS = {"attn": "self_attn.compressor", "indexer": "self_attn.compressor.indexer"}
_MODULES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "post_attention_norm": "post_attention_layernorm",
    "attn_qkv": "linear_attn.in_proj_qkv",
    "attn_gate": "linear_attn.in_proj_z",
    "ssm_beta": "linear_attn.in_proj_b",
    "ssm_alpha": "linear_attn.in_proj_a",
    "ssm_ba": "linear_attn.in_proj_ba",
    "per_layer_token_embd": "model.embed_tokens_per_layer",
    "per_layer_model_proj": "model.per_layer_model_projection",
    "per_layer_proj_norm": "model.per_layer_projection_norm",
    "ssm_conv1d": "linear_attn.conv1d",
    "ssm_norm": "linear_attn.norm",
    "ssm_out": "linear_attn.out_proj",
    "ffn_gate_inp": "mlp.gate",
    "ffn_gate_inp_shexp": "mlp.shared_expert_gate",
    **{f"ffn_{part}_exps": f"mlp.experts.{part}_proj" for part in ("gate", "up", "down")},
    **{f"ffn_{part}_shexp": f"mlp.shared_expert.{part}_proj" for part in ("gate", "up", "down")},
    "attn_q_a": "self_attn.q_a_proj",
    "attn_q_a_norm": "self_attn.q_a_norm",
    "attn_q_b": "self_attn.q_b_proj",
    "attn_kv": "self_attn.kv_proj",
    "attn_kv_a_norm": "self_attn.kv_norm",
    "attn_output_a": "self_attn.o_a_proj",
    "attn_output_b": "self_attn.o_b_proj",
    "indexer.attn_q_b": "self_attn.compressor.indexer.q_b_proj",
    "indexer.proj": "self_attn.compressor.indexer.scorer.weights_proj",
    **{
        f"{owner}_compressor_{part}": f"{module}.{name}"
        for owner, module in _COMPRESSORS.items()
        for part, name in (("kv", "kv_proj"), ("gate", "gate_proj"), ("norm", "kv_norm"))
    },
}
_BARE_PARAMETERS = {
    "attn_sinks.weight": "self_attn.sinks",
    "ssm_a": "linear_attn.A_log",
    "ssm_dt.bias": "linear_attn.dt_bias",
    EXPERT_TABLE: "mlp.gate.tid2eid",
    "exp_probs_b.bias": "mlp.gate.e_score_correction_bias",
    **{f"{owner}_compressor_ape.weight": f"{module}.position_bias" for owner, module in _COMPRESSORS.items()},
    **{
        f"{mix}_{part}.weight": f"{start}{part}"
        for mix, start in (("hc_attn", "attn_hc."), ("hc_ffn", "ffn_hc."), ("output_hc", "model.hc_head.hc_"))
        for part in ("fn", "scale", "base")
    },
}
_GEMMA_PARAMETERS = {
    "ffn_norm.weight": "pre_feedforward_layernorm.weight",
    "pre_ffw_norm_2.weight": "pre_feedforward_layernorm_2.weight",
    **{f"post_ffw_norm{end}.weight": f"post_feedforward_layernorm{end}.weight" for end in ("", "_1", "_2")},
    "ffn_gate_inp.weight": "router.proj.weight",
    "ffn_gate_inp.scale": "router.scale",
    "ffn_gate_up_exps.weight": "experts.gate_up_proj",
    "ffn_down_exps.weight": "experts.down_proj",
    "ffn_down_exps.scale": "router.per_expert_scale",
    "inp_gate.weight": "per_layer_input_gate.weight",
    "proj.weight": "per_layer_projection.weight",
    "post_norm.weight": "post_per_layer_input_norm.weight",
    "layer_output_scale.weight": "layer_scalar",
}
_MTP_PARAMETERS = {
    "nextn.eh_proj.weight": "mtp.fc.weight",
    "nextn.enorm.weight": "mtp.pre_fc_norm_embedding.weight",
    "nextn.hnorm.weight": "mtp.pre_fc_norm_hidden.weight",
    "nextn.shared_head_norm.weight": "mtp.norm.weight",
}


def hf_name(parameter: Parameter) -> str:
    """Experts are stacked under it, and tests.models.layouts gives the published forms."""
    prefix = "" if parameter.layer is None else f"model.layers.{parameter.layer}."
    if parameter.role in _MTP_PARAMETERS:
        return _MTP_PARAMETERS[parameter.role]
    if parameter.mtp:
        prefix = "mtp.layers.0."
    if parameter.gemma and parameter.role in _GEMMA_PARAMETERS:
        return prefix + _GEMMA_PARAMETERS[parameter.role]
    if parameter.role in _BARE_PARAMETERS:
        return prefix + _BARE_PARAMETERS[parameter.role]
    module, kind = parameter.role.rsplit(".", 1)
    return f"{prefix}{_MODULES[module]}.{kind}"


def is_offset_norm(shape: Shape, name: str) -> bool:
    """Whether transformers multiplies by 1 + this weight."""
    return (
        (shape.delta is not None or shape.family == "gemma3") and "norm" in name and "linear_attn" not in name
    )


def read_weights(folder: Path) -> Weights:
    weights = {}
    for path in folder.glob("*.safetensors"):
        file = np.fromfile(path, np.uint8)
        data_start = 8 + int(file[:8].view("<u8")[0])
        header = json.loads(file[8:data_start].tobytes())
        header.pop("__metadata__", None)
        for name, entry in header.items():
            data = file[data_start:][slice(*entry["data_offsets"])]
            values = (
                data.view("<i8") if entry["dtype"] == "I64" else decode_floats(data, FORMATS[entry["dtype"]])
            )
            weights[name] = values.reshape(entry["shape"])
    return weights


def _raw_dtype(dtype: np.dtype[Any]) -> str | None:
    """A type that numpy lacks is given as the name of a record's only field."""
    return dtype.names[0] if dtype.names else {"uint8": "U8", "int8": "I8", "int64": "I64"}.get(dtype.name)


def _write_safetensors(path: Path, weights: Weights, dtype: str) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, values in weights.items():
        start = len(data)
        raw = _raw_dtype(values.dtype)
        data += values.tobytes() if raw else encode_floats(values, FORMATS[dtype]).tobytes()
        header[name] = {
            "dtype": raw or dtype,
            "shape": values.shape,
            "data_offsets": [start, len(data)],
        }
    encoded = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(encoded)) + encoded + data)


def write_folder(folder: Path, shape: Shape, weights: Weights, dtype: str, shards: int) -> Path:
    """Writes a model with the word tokenizer. `weights` are keyed as in the files."""
    config = hf_config(shape)
    if any(name.endswith("_blocks") for name in weights):
        config["quantization_config"] = {"quant_method": "mxfp4"}
    if any(_raw_dtype(values.dtype) == "F8_E4M3" for values in weights.values()):
        config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    if any("language_model." in name for name in weights):
        inner = config["model_type"]
        wrapper = "mistral3" if inner in ("mistral", "ministral3") else inner.removesuffix("_text")
        config = {"model_type": wrapper, "text_config": config}
    documents: dict[str, Any] = {
        "config.json": config,
        "tokenizer.json": word_tokenizer(shape.vocab),
        "tokenizer_config.json": TOKENIZER_CONFIG,
    }
    files = dict.fromkeys(weights, "model.safetensors")
    if shards > 1:
        files = {
            name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(weights)
        }
        documents["model.safetensors.index.json"] = {"metadata": {}, "weight_map": files}
    folder.mkdir(parents=True)
    for file in set(files.values()):
        _write_safetensors(
            folder / file, {name: weights[name] for name in weights if files[name] == file}, dtype
        )
    for file, document in documents.items():
        (folder / file).write_text(json.dumps(document))
    return folder
