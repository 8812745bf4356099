"""Headers with the keys, names and types of published files load. Their weights are holes in the file."""

import json
import math
import re
import struct
import subprocess
from collections import Counter

import numpy as np
import pytest

from tests.models import layouts
from tests.models.formats import F32
from tests.models.gguf_file import Tensor, float_tensor, write_gguf
from tests.models.hf_folder import hf_name
from tests.models.metadata import rope_divisors
from tests.models.parameters import parameters
from tests.models.recipes import RECIPES
from tests.models.shapes import SHAPES
from tests.support.paths import built

_GEMMA4_KEYS = {
    "rope.freq_base": 1e6,
    "rope.freq_base_swa": 1e4,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "final_logit_softcapping": 30.0,
    **dict.fromkeys(("attention.key_length", "attention.value_length", "rope.dimension_count"), 512),
    **dict.fromkeys(
        ("attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"), 256
    ),
}
# As llama.cpp's log lists them.
GGUF_KEYS = {
    "gemma4-26b-a4b": _GEMMA4_KEYS
    | {
        "block_count": 30,
        "context_length": 262144,
        "embedding_length": 2816,
        "feed_forward_length": 2112,
        "attention.head_count": 16,
        "attention.head_count_kv": [np.int32(n) for n in (8, 8, 8, 8, 8, 2)] * 5,
        "expert_count": 128,
        "expert_used_count": 8,
        "expert_feed_forward_length": 704,
        "attention.sliding_window": 1024,
        "attention.sliding_window_pattern": ([True] * 5 + [False]) * 5,
        "attention.shared_kv_layers": 0,
        "embedding_length_per_layer_input": 0,
    },
    "gemma4-e2b": _GEMMA4_KEYS
    | {
        "block_count": 35,
        "context_length": 131072,
        "embedding_length": 1536,
        "feed_forward_length": [np.int32(6144)] * 15 + [np.int32(12288)] * 20,
        "attention.head_count": 8,
        "attention.head_count_kv": 1,
        "attention.sliding_window": 512,
        "attention.sliding_window_pattern": ([True] * 4 + [False]) * 7,
        "attention.shared_kv_layers": 20,
        "embedding_length_per_layer_input": 256,
    },
    "gemma3-27b": {
        "block_count": 62,
        "context_length": 131072,
        "embedding_length": 5376,
        "feed_forward_length": 21504,
        "attention.head_count": 32,
        "attention.head_count_kv": 16,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.key_length": 128,
        "attention.value_length": 128,
        "attention.sliding_window": 1024,
        "rope.freq_base": 1e6,
        "rope.scaling.type": "linear",
        "rope.scaling.factor": 8.0,
    },
    "ministral3-3b": {
        "block_count": 26,
        "context_length": 262144,
        "embedding_length": 3072,
        "feed_forward_length": 9216,
        "vocab_size": 131072,
        "attention.head_count": 32,
        "attention.head_count_kv": 8,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "attention.key_length": 128,
        "attention.value_length": 128,
        "attention.temperature_scale": 0.1,
        "rope.freq_base": 1e6,
        "rope.dimension_count": 128,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 16.0,
        "rope.scaling.yarn_beta_fast": 32.0,
        "rope.scaling.yarn_beta_slow": 1.0,
        "rope.scaling.yarn_log_multiplier": 1.0,
        "rope.scaling.original_context_length": 16384,
    },
    "qwen3-next-80b-a3b": {
        "block_count": 48,
        "context_length": 262144,
        "embedding_length": 2048,
        "feed_forward_length": 5120,
        "attention.head_count": 16,
        "attention.head_count_kv": 2,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.key_length": 256,
        "attention.value_length": 256,
        "rope.freq_base": 1e7,
        "rope.dimension_count": 64,
        "expert_count": 512,
        "expert_used_count": 10,
        "expert_feed_forward_length": 512,
        "expert_shared_feed_forward_length": 512,
        "ssm.conv_kernel": 4,
        "ssm.state_size": 128,
        "ssm.group_count": 16,
        "ssm.time_step_rank": 32,
        "ssm.inner_size": 4096,
        "full_attention_interval": 4,
    },
}
# The wrapper's model_type, the layout, and text_config. Gemma 3's leaves out transformers' defaults.
CONFIGS = {
    "gemma3-27b": (
        "gemma3",
        layouts.llava,
        {
            "model_type": "gemma3_text",
            "num_hidden_layers": 62,
            "hidden_size": 5376,
            "intermediate_size": 21504,
            "num_attention_heads": 32,
            "num_key_value_heads": 16,
            "head_dim": 128,
            "query_pre_attn_scalar": 168,
            "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
            "sliding_window": 1024,
        },
    ),
    "gemma3-4b": (
        "gemma3",
        layouts.llava,
        {
            "model_type": "gemma3_text",
            "num_hidden_layers": 34,
            "hidden_size": 2560,
            "intermediate_size": 10240,
            "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
            "sliding_window": 1024,
        },
    ),
    "gemma4-26b-a4b": (
        "gemma4",
        layouts.gemma4_multimodal,
        {
            "model_type": "gemma4_text",
            "num_hidden_layers": 30,
            "hidden_size": 2816,
            "intermediate_size": 2112,
            "num_attention_heads": 16,
            "num_key_value_heads": 8,
            "num_global_key_value_heads": 2,
            "head_dim": 256,
            "global_head_dim": 512,
            "attention_k_eq_v": True,
            "num_kv_shared_layers": 0,
            "hidden_size_per_layer_input": 0,
            "vocab_size": 262144,
            "vocab_size_per_layer_input": 262144,
            "rms_norm_eps": 1e-6,
            "max_position_embeddings": 262144,
            "sliding_window": 1024,
            "final_logit_softcapping": 30.0,
            "use_double_wide_mlp": False,
            "tie_word_embeddings": True,
            "enable_moe_block": True,
            "num_experts": 128,
            "top_k_experts": 8,
            "moe_intermediate_size": 704,
            "use_bidirectional_attention": "vision",
            "layer_types": (["sliding_attention"] * 5 + ["full_attention"]) * 5,
            "rope_parameters": {
                "full_attention": {
                    "partial_rotary_factor": 0.25,
                    "rope_theta": 1e6,
                    "rope_type": "proportional",
                },
                "sliding_attention": {"rope_theta": 1e4, "rope_type": "default"},
            },
        },
    ),
    "ministral3-3b": (
        "mistral3",
        layouts.llava,
        {
            "model_type": "ministral3",
            "num_hidden_layers": 26,
            "hidden_size": 3072,
            "intermediate_size": 9216,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
            "head_dim": 128,
            "vocab_size": 131072,
            "rms_norm_eps": 1e-5,
            "max_position_embeddings": 262144,
            "sliding_window": None,
            "tie_word_embeddings": True,
            "rope_parameters": {
                "type": "yarn",
                "rope_type": "yarn",
                "rope_theta": 1e6,
                "factor": 16.0,
                "original_max_position_embeddings": 16384,
                "beta_fast": 32.0,
                "beta_slow": 1.0,
                "mscale": 1.0,
                "mscale_all_dim": 1.0,
                "llama_4_scaling_beta": 0.1,
            },
        },
    ),
}


def q4_k_m_tensors(shape):
    tensors = [
        Tensor(
            p.name,
            p.shape,
            RECIPES["Q4_K_M"].format_of(shape, p, 0) if p.quantizable else F32,
            [],
            hollow=True,
        )
        for p in parameters(shape)
    ]
    divisors = rope_divisors(shape)
    return tensors if divisors is None else [*tensors, float_tensor("rope_freqs.weight", divisors)]


@pytest.mark.parametrize(
    ("name", "types", "gib"),
    [
        ("gemma4-26b-a4b", {"F32": 392, "Q5_0": 32, "Q8_0": 28, "Q4_K": 192, "Q6_K": 14}, 15.63),
        ("ministral3-3b", {"F32": 53, "Q4_K": 156, "Q6_K": 27}, 1.99),
    ],
)
def test_q4_k_m_has_the_types_and_size_of_published_files(name, types, gib):
    tensors = q4_k_m_tensors(SHAPES[name])
    assert Counter(tensor.format.name for tensor in tensors) == types
    assert round(sum(tensor.size for tensor in tensors) / 2**30, 2) == gib


@pytest.mark.parametrize(
    ("name", "count"), [("gemma4-31b", 833), ("gemma4-e2b", 601), ("qwen3-next-80b-a3b", 843)]
)
def test_shapes_have_as_many_tensors_as_published_files(name, count):
    assert len(q4_k_m_tensors(SHAPES[name])) == count


def assert_loads(model, shape):
    """With every parameter but the unused ones of layers that share a KV cache."""
    writers = shape.layers - (shape.gemma.shared_kv_layers if shape.gemma else 0)
    used = [p for p in parameters(shape) if not (re.match(r"attn_[kv]", p.role) and p.layer >= writers)]
    output = subprocess.check_output([built("tests/oracle/dump_logits"), f"--model={model}", "--parameters"])
    # The experts' scales are folded into their matrices, and per-layer inputs add a norm of ones.
    assert int(output) == pytest.approx(sum(math.prod(p.shape) for p in used), abs=4000)


@pytest.mark.parametrize("name", GGUF_KEYS)
def test_a_published_gguf_header_loads(name, tmp_path):
    shape = SHAPES[name]
    keys = {f"{shape.family}.{key}": value for key, value in GGUF_KEYS[name].items()}
    model = write_gguf(
        tmp_path / "m.gguf", {"general.architecture": shape.family} | keys, q4_k_m_tensors(shape)
    )
    assert_loads(model, shape)
    model.unlink()


@pytest.mark.parametrize("name", CONFIGS)
def test_a_published_config_loads(name, tmp_path):
    shape, (wrapper, layout, config) = SHAPES[name], CONFIGS[name]
    (tmp_path / "config.json").write_text(json.dumps({"model_type": wrapper, "text_config": config}))
    header, end = {}, 0
    for key, values in layout(
        shape, {hf_name(p): np.broadcast_to(0, p.shape) for p in parameters(shape)}
    ).items():
        header[key] = {"dtype": "BF16", "shape": values.shape, "data_offsets": [end, end + 2 * values.size]}
        end += 2 * values.size
    encoded, model = json.dumps(header).encode(), tmp_path / "model.safetensors"
    with model.open("wb") as file:
        file.truncate(file.write(struct.pack("<Q", len(encoded)) + encoded) + end)
    assert_loads(tmp_path, shape)
    model.unlink()
