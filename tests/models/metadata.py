"""A shape's settings as GGUF has them: its keys, and its table of RoPE divisors."""

import numpy as np
from numpy.typing import NDArray

from tests.models.gguf_file import Metadata
from tests.models.shapes import (
    ATTENTION_INTERVAL,
    CONVOLUTION_TAPS,
    Gemma,
    Latent,
    LinearScaling,
    Llama3Scaling,
    Shape,
    YarnScaling,
)


def rope_divisors(shape: Shape) -> NDArray[np.float64] | None:
    """GGUF's rope_freqs, if the model has it."""
    if shape.family == "gemma4" and shape.gemma:
        pairs = shape.gemma.global_head_dim // 2
        return np.where(np.arange(pairs) < pairs // 4, 1, 1e30)
    if not isinstance(scaling := shape.rope_scaling, Llama3Scaling):
        return None
    # Pairs that turn often in the original context stay, and slow ones stretch.
    frequencies = shape.rope_base ** -(np.arange(0, shape.head_dim, 2) / shape.head_dim)
    turns = scaling.original_context * frequencies / (2 * np.pi)
    return 1 / np.interp(turns, [scaling.low_frequency, scaling.high_frequency], [1 / scaling.factor, 1])


def _latent_metadata(shape: Shape, latent: Latent) -> Metadata:
    """As in ds4's files, it declares a drafting layer that is not there."""
    return {
        "nextn_predict_layers": 1,
        "rope.dimension_count": latent.turning,
        "attention.compress_ratios": [np.int32(ratio) for ratio in (*latent.ratios, 0)],
        "attention.compress_rope_freq_base": float(latent.rope_base),
        "attention.q_lora_rank": latent.query_rank,
        "attention.output_group_count": latent.output_groups,
        "attention.output_lora_rank": latent.output_rank,
        "attention.indexer.head_count": latent.index_heads,
        "attention.indexer.key_length": latent.index_dim,
        "attention.indexer.top_k": latent.index_kept,
        "hyper_connection.count": latent.streams,
        "hyper_connection.sinkhorn_iterations": latent.rounds,
        "hyper_connection.epsilon": latent.stream_epsilon,
        "hash_layer_count": latent.hashed_layers,
        "expert_gating_func": 4,
        "expert_shared_count": 1,
        "expert_weights_norm": True,
        "expert_weights_scale": float(latent.expert_scale),
        "swiglu_clamp_exp": [float(latent.limit)] * shape.layers,
    }


def _one_or_each(sizes: list[int]) -> int | list[np.int32]:
    return sizes[0] if len(set(sizes)) == 1 else [np.int32(size) for size in sizes]


def _gemma_metadata(shape: Shape, gemma: Gemma) -> Metadata:
    keys: Metadata = {"rope.freq_base_swa": float(gemma.window_rope_base)}
    if gemma.soft_cap:
        keys["final_logit_softcapping"] = float(gemma.soft_cap)
    if shape.family == "gemma3":
        return keys if gemma.period == 6 else keys | {"attention.sliding_window_pattern": gemma.period}
    layers = [shape.in_layer(layer) for layer in range(shape.layers)]
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        keys |= {key: gemma.global_head_dim, f"{key}_swa": shape.head_dim}
    widths = [shape.experts.shared_width] if shape.experts else [layer.feed_forward for layer in layers]
    return keys | {
        "feed_forward_length": _one_or_each(widths),
        "attention.head_count_kv": _one_or_each([layer.kv_heads for layer in layers]),
        "attention.sliding_window_pattern": [gemma.slides(layer) for layer in range(shape.layers)],
        "attention.shared_kv_layers": gemma.shared_kv_layers,
        "embedding_length_per_layer_input": gemma.input_width,
    }


def shape_metadata(shape: Shape) -> Metadata:
    keys: Metadata = {
        "block_count": shape.layers,
        "context_length": shape.context,
        "embedding_length": shape.hidden,
        "feed_forward_length": shape.feed_forward,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.head_dim,
        "attention.value_length": shape.head_dim,
        "attention.layer_norm_rms_epsilon": shape.norm_epsilon,
        "rope.freq_base": float(shape.rope_base),
    }
    if shape.family in ("llama", "mistral3"):
        keys |= {"vocab_size": shape.vocab, "rope.dimension_count": shape.head_dim}
    if shape.experts:
        keys["expert_count"] = shape.experts.count
        keys["expert_used_count"] = shape.experts.active
        keys["expert_feed_forward_length"] = shape.feed_forward
        if shape.experts.shared_width and not shape.gemma:
            del keys["feed_forward_length"]
            keys["expert_shared_feed_forward_length"] = shape.experts.shared_width
    if shape.delta:
        keys |= {
            "rope.dimension_count": shape.head_dim // 4,
            "full_attention_interval": ATTENTION_INTERVAL,
            "ssm.conv_kernel": CONVOLUTION_TAPS,
            "ssm.state_size": shape.delta.head_dim,
            "ssm.group_count": shape.delta.key_heads,
            "ssm.time_step_rank": shape.delta.value_heads,
            "ssm.inner_size": shape.delta.values,
        }
    if shape.family.startswith("qwen35"):
        keys["rope.dimension_sections"] = [np.int32(pairs) for pairs in (11, 11, 10, 0)]
    if shape.gemma:
        keys |= _gemma_metadata(shape, shape.gemma)
    if shape.latent:
        del keys["expert_shared_feed_forward_length"]
        keys |= _latent_metadata(shape, shape.latent)
    if shape.mtp:
        keys |= {"block_count": shape.layers + 1, "nextn_predict_layers": 1}
    if shape.sliding_window:
        keys["attention.sliding_window"] = shape.sliding_window
    if isinstance(shape.rope_scaling, LinearScaling):
        keys |= {"rope.scaling.type": "linear", "rope.scaling.factor": float(shape.rope_scaling.factor)}
    if isinstance(shape.rope_scaling, YarnScaling):
        keys["rope.scaling.type"] = "yarn"
        keys["rope.scaling.factor"] = float(shape.rope_scaling.factor)
        keys["rope.scaling.original_context_length"] = shape.rope_scaling.original_context
        if shape.family == "mistral3":
            keys["rope.scaling.yarn_log_multiplier"] = float(shape.rope_scaling.mscale_all_dim)
            keys["attention.temperature_scale"] = float(shape.rope_scaling.temperature)
    return {"general.architecture": shape.family} | {f"{shape.family}.{key}": keys[key] for key in keys}
