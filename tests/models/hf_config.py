"""A shape's config.json."""

from typing import Any

from tests.models.shapes import Gemma, Latent, LinearScaling, Llama3Scaling, Shape, YarnScaling

_MODEL_TYPES = {
    "qwen3moe": "qwen3_moe",
    "qwen35": "qwen3_5_text",
    "qwen35moe": "qwen3_5_moe_text",
    "qwen3next": "qwen3_next",
    "gemma3": "gemma3_text",
    "gemma4": "gemma4_text",
    "mistral3": "ministral3",
    "gpt-oss": "gpt_oss",
    "deepseek4": "deepseek_v4",
}


def _rope_scaling(shape: Shape) -> dict[str, Any] | None:
    match shape.rope_scaling:
        case Llama3Scaling(factor, context, low, high):
            extra = {"rope_type": "llama3", "low_freq_factor": float(low), "high_freq_factor": float(high)}
        case LinearScaling(factor):
            return {"rope_type": "linear", "factor": float(factor)}
        case YarnScaling(factor, context, temperature, weight) if shape.family == "mistral3":
            extra = {
                "rope_type": "yarn",
                "mscale": 1.0,
                "mscale_all_dim": float(weight),
                "llama_4_scaling_beta": float(temperature),
            }
        case YarnScaling(factor, context):
            extra = {"rope_type": "yarn", "truncate": shape.family != "gpt-oss"}
        case _:
            return None
    return {"factor": float(factor), "original_max_position_embeddings": context, **extra}


def _latent_config(shape: Shape, latent: Latent) -> dict[str, Any]:
    return {
        "moe_intermediate_size": shape.feed_forward,
        "compress_ratios": [*latent.ratios, 0],
        "compress_rope_theta": latent.rope_base,
        "num_hash_layers": latent.hashed_layers,
        "qk_rope_head_dim": latent.turning,
        "q_lora_rank": latent.query_rank,
        "o_groups": latent.output_groups,
        "o_lora_rank": latent.output_rank,
        "index_n_heads": latent.index_heads,
        "index_head_dim": latent.index_dim,
        "index_topk": latent.index_kept,
        "hc_mult": latent.streams,
        "hc_sinkhorn_iters": latent.rounds,
        "hc_eps": latent.stream_epsilon,
        "routed_scaling_factor": float(latent.expert_scale),
        "swiglu_limit": float(latent.limit),
    }


def _gemma_config(shape: Shape, gemma: Gemma) -> dict[str, Any]:
    config: dict[str, Any] = {"final_logit_softcapping": float(gemma.soft_cap) or None}
    if shape.family == "gemma3":
        return config | {
            "sliding_window_pattern": gemma.period,
            "rope_local_base_freq": gemma.window_rope_base,
            "query_pre_attn_scalar": gemma.scale_dim or shape.head_dim,
        }
    if experts := shape.experts:
        config |= {
            "enable_moe_block": True,
            "num_experts": experts.count,
            "top_k_experts": experts.active,
            "moe_intermediate_size": shape.feed_forward,
            "intermediate_size": experts.shared_width,
        }
    return config | {
        "layer_types": [
            "sliding_attention" if gemma.slides(i) else "full_attention" for i in range(shape.layers)
        ],
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": gemma.window_rope_base},
            "full_attention": {
                "rope_type": "proportional",
                "partial_rotary_factor": 0.25,
                "rope_theta": shape.rope_base,
            },
        },
        "global_head_dim": gemma.global_head_dim,
        "attention_k_eq_v": gemma.global_kv_heads > 0,
        "num_global_key_value_heads": gemma.global_kv_heads or None,
        "num_kv_shared_layers": gemma.shared_kv_layers,
        "use_double_wide_mlp": gemma.double_wide,
        "hidden_size_per_layer_input": gemma.input_width,
        "vocab_size_per_layer_input": shape.vocab,
    }


def _family_config(shape: Shape) -> dict[str, Any]:
    if shape.gemma:
        return _gemma_config(shape, shape.gemma)
    config: dict[str, Any] = {}
    if shape.sliding_window and shape.family.startswith("qwen"):
        config |= {"use_sliding_window": True, "max_window_layers": shape.full_layers}
    if experts := shape.experts:
        config["num_experts_per_tok"] = experts.active
        if shape.family == "gpt-oss":
            return config | {"num_local_experts": experts.count}
        if shape.latent:
            return {"n_routed_experts": experts.count, **config, **_latent_config(shape, shape.latent)}
        config |= {
            "num_experts": experts.count,
            "moe_intermediate_size": shape.feed_forward,
            "intermediate_size": shape.feed_forward * experts.active,
            "shared_expert_intermediate_size": experts.shared_width,
            "norm_topk_prob": experts.renormalize,
        }
    if delta := shape.delta:
        rope = {"rope_type": "default", "partial_rotary_factor": 0.25}
        if shape.family != "qwen3next":
            rope |= {"mrope_section": [11, 11, 10], "mrope_interleaved": True}
        config |= {
            "rope_parameters": rope | {"rope_theta": shape.rope_base},
            "linear_num_key_heads": delta.key_heads,
            "linear_num_value_heads": delta.value_heads,
            "linear_key_head_dim": delta.head_dim,
            "linear_value_head_dim": delta.head_dim,
        }
    return config


def hf_config(shape: Shape) -> dict[str, Any]:
    mistral = shape.family == "llama" and shape.sliding_window
    model_type = "mistral" if mistral else _MODEL_TYPES.get(shape.family, shape.family)
    rope: dict[str, Any] = {"rope_theta": shape.rope_base, "rope_scaling": _rope_scaling(shape)}
    if shape.family == "mistral3":
        rope = {"rope_parameters": rope.pop("rope_scaling") | rope}
    return {
        "architectures": [f"{model_type.capitalize()}ForCausalLM"],
        "model_type": model_type,
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.hidden,
        "intermediate_size": shape.feed_forward,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head_dim,
        "vocab_size": shape.vocab,
        "tie_word_embeddings": shape.tied,
        "max_position_embeddings": shape.context,
        **({"hidden_activation": "gelu_pytorch_tanh"} if shape.gemma else {"hidden_act": "silu"}),
        "rms_norm_eps": shape.norm_epsilon,
        **({} if shape.family == "gemma4" else rope),
        "sliding_window": shape.sliding_window or None,
    } | _family_config(shape)
