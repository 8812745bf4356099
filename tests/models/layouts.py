"""The forms in which checkpoints are published. Each takes weights that are keyed by hf_name."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from tests.models.hf_folder import Weights, is_offset_norm
from tests.models.shapes import Shape

type Layout = Callable[[Shape, Weights], Weights]


def stacked(shape: Shape, weights: Weights) -> Weights:
    """With the names and extents of transformers, but for the experts. It is also MLX's form of gpt-oss."""
    result = {}
    for name, values in weights.items():
        key = name.replace("mlp.gate.", "mlp.router.") if shape.family == "gpt-oss" else name
        key = key.replace("shared_expert.", "shared_experts.") if shape.latent else key
        result[key] = (
            np.expand_dims(values, -2) if "conv1d" in name or "shared_expert_gate" in name else values
        )
    if shape.family == "qwen3next" and shape.delta:
        for name in [name for name in result if "in_proj_qkv." in name]:
            keys = shape.delta.key_heads * shape.delta.head_dim
            parts = [*np.split(result.pop(name), [keys, 2 * keys]), result.pop(name.replace("qkv", "z"))]
            by_head = np.hstack([part.reshape(shape.delta.key_heads, -1, shape.hidden) for part in parts])
            result[name.replace("qkv", "qkvz")] = by_head.reshape(-1, shape.hidden)
    return result


def separate(shape: Shape, weights: Weights) -> Weights:
    """A tensor for each expert."""
    result: dict[str, NDArray[np.floating]] = {}
    for name, values in stacked(shape, weights).items():
        if ".experts." in name:
            result |= {name.replace(".experts.", f".experts.{i}."): matrix for i, matrix in enumerate(values)}
        else:
            result[name] = values
    return result


def fused(shape: Shape, weights: Weights) -> Weights:
    """Gate and up in one tensor: as halves, or in gpt-oss interleaved, and with the inputs first."""
    result = dict(stacked(shape, weights))
    for name in [name for name in result if ".experts.gate_proj" in name]:
        gate, up, down = (
            result.pop(name.replace("gate_proj", f"{part}_proj")) for part in ("gate", "up", "down")
        )
        both = np.concatenate([gate, up], axis=1)
        if shape.family == "gpt-oss":
            both[:, ::2], both[:, 1::2] = gate, up
            both, down = both.swapaxes(1, -1), down.swapaxes(1, -1)
        key = name.removesuffix(".weight").replace(".bias", "_bias")
        result |= {
            key.replace("gate_proj", "gate_up_proj"): both,
            key.replace("gate_proj", "down_proj"): down,
        }
    return result


def multimodal(shape: Shape, weights: Weights) -> Weights:
    """Qwen3.5 as it ships, beside a vision tower and a drafting layer."""
    text = {
        name.replace("model.", "model.language_model."): values
        for name, values in fused(shape, weights).items()
    }
    vision = {"model.visual.patch_embed.proj.weight": np.ones((4, 3, 2, 2, 2))}
    return {"mtp.fc.weight": np.ones((4, 8)), **text, **vision}


def gemma4_multimodal(shape: Shape, weights: Weights) -> Weights:
    """Gemma 4 as it ships, beside its towers."""
    towers = (
        "vision_tower.patch_embedder.input_proj",
        "audio_tower.output_proj",
        "embed_vision.embedding_projection",
        "embed_audio.embedding_projection",
    )
    text = {name.replace("model.", "model.language_model.", 1): values for name, values in weights.items()}
    return text | {f"model.{name}.weight": np.ones((4, 8)) for name in towers}


def llava(shape: Shape, weights: Weights) -> Weights:
    """Gemma 3 and Mistral 3 as they ship, beside a vision tower."""
    towers = ("vision_tower.ln_pre.weight", "multi_modal_projector.norm.weight")
    return {f"language_model.{name}": values for name, values in weights.items()} | dict.fromkeys(
        towers, np.ones(8)
    )


def mlx(shape: Shape, weights: Weights) -> Weights:
    """As mlx-lm converts the Qwen families."""
    result = {}
    for name, values in stacked(shape, weights).items():
        key = ("language_model." if shape.delta else "") + name.replace(".experts.", ".switch_mlp.")
        result[key] = values.swapaxes(1, 2) if "conv1d" in name else values + is_offset_norm(shape, name)
    return result


# In this order.
_DEEPSEEK_NAMES = {
    "model.": "",
    "embed_tokens": "embed",
    "lm_head": "head",
    "hc_head.hc_": "hc_head_",
    "attn_hc.": "hc_attn_",
    "ffn_hc.": "hc_ffn_",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn": "attn",
    "sinks": "attn_sink",
    "compressor.indexer.q_b": "indexer.q_b",
    "compressor.indexer.scorer": "indexer",
    "compressor.indexer": "indexer.compressor",
    "compressor.kv_norm": "compressor.norm",
    "compressor.gate_proj": "compressor.wgate",
    "position_bias": "ape",
    "q_a_norm": "q_norm",
    **{f"{part}_proj": f"w{part}" for part in ("q_a", "q_b", "kv", "o_a", "o_b")},
    "mlp": "ffn",
    "e_score_correction_bias": "bias",
    "gate_proj": "w1",
    "down_proj": "w2",
    "up_proj": "w3",
}


def deepseek(shape: Shape, weights: Weights) -> Weights:
    """With DeepSeek's own names, beside a drafting layer."""
    result: dict[str, NDArray[np.floating]] = {"mtp.0.e_proj.weight": np.ones((4, 8))}
    for name, values in separate(shape, weights).items():
        result[reduce(lambda key, pair: key.replace(*pair), _DEEPSEEK_NAMES.items(), name)] = values
    return result
