"""Files that state a model of cases.py in another way give the same logits, or are refused by name."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.models import layouts
from tests.models.convert import gguf_values
from tests.models.gguf_file import float_tensor, write_gguf
from tests.models.metadata import rope_divisors, shape_metadata
from tests.models.parameters import parameters
from tests.models.shapes import Gemma
from tests.oracle.cases import CASES, configured


def gguf_weights(case):
    weights, divisors = case.weights(), rope_divisors(case.shape)
    stored = {part.name: gguf_values(case.shape, part, weights) for part in parameters(case.shape)}
    return stored if divisors is None else stored | {"rope_freqs.weight": divisors}


def write(folder, case, weights, keys=None):
    own = {f"{case.shape.family}.{key}": value for key, value in (keys or {}).items()}
    tensors = [float_tensor(name, values) for name, values in weights.items()]
    return write_gguf(folder / "m.gguf", shape_metadata(case.shape) | own, tensors)


@pytest.mark.parametrize("name", ["qwen2", "llama", "qwen35", "gpt-oss"])
def test_a_fused_attn_qkv_matches(name, device, tmp_path):
    case = CASES[name]
    weights = gguf_weights(case)
    for query in [key for key in weights if ".attn_q." in key]:
        parts = [weights.pop(query.replace("attn_q", f"attn_{part}")) for part in "qkv"]
        weights[query.replace("attn_q", "attn_qkv")] = np.concatenate(parts)
    device.assert_close(case.reference(), device.logits(write(tmp_path, case, weights), case.tokens()))


def test_the_first_ggufs_of_qwen3_next_match(cpu, tmp_path):
    case = CASES["qwen3next"]
    weights, published = gguf_weights(case), layouts.stacked(case.shape, case.weights())
    for layer in range(3):
        del weights[f"blk.{layer}.attn_qkv.weight"], weights[f"blk.{layer}.attn_gate.weight"]
        weights[f"blk.{layer}.ssm_in.weight"] = published[
            f"model.layers.{layer}.linear_attn.in_proj_qkvz.weight"
        ]
    cpu.assert_close(case.reference(), cpu.logits(write(tmp_path, case, weights), case.tokens()))


def test_a_gguf_of_62_layers_has_the_attention_scale_of_gemma_3_27b(cpu, tmp_path):
    shape = replace(
        CASES["gemma3"].shape, layers=62, hidden=16, feed_forward=8, heads=2, kv_heads=1, head_dim=16
    )
    case = replace(CASES["gemma3"], shape=replace(shape, gemma=Gemma(scale_dim=8)), dtype="F32")
    tokens = case.tokens()[:12]
    stated = cpu.logits(case.write(tmp_path / "folder"), tokens)
    np.testing.assert_allclose(cpu.logits(case.write_gguf(tmp_path / "gguf"), tokens), stated, atol=1e-3)


def without_unused_keys(shape, weights):
    """As transformers saves layers that share a KV cache."""
    return {name: weights[name] for name in weights if not re.search(r"\.[345]\.self_attn\.[kv]_", name)}


def one_by_one(shape, weights):
    """As quantizers save Gemma 4's experts."""
    result = dict(weights)
    for name in [name for name in weights if name.endswith("gate_up_proj")]:
        stem = name.removesuffix("gate_up_proj")
        parts = [*np.split(result.pop(name), 2, axis=1), result.pop(f"{stem}down_proj")]
        for part, stack in zip(("gate", "up", "down"), parts, strict=True):
            result |= {f"{stem}{i}.{part}_proj.weight": matrix for i, matrix in enumerate(stack)}
    return result


@pytest.mark.parametrize(
    ("name", "layout"), [("gemma4-shared", without_unused_keys), ("gemma4-moe", one_by_one)]
)
def test_gemma_4_saved_again_matches(name, layout, cpu, tmp_path):
    case = replace(CASES[name], layout=layout)
    cpu.assert_close(case.reference(), cpu.logits(case.write(tmp_path / "m"), case.tokens()))


_GLOBAL_HEADS = {"head_dim": 512, "num_key_value_heads": 1}
_UNLISTED = {"global_head_dim": None, "num_global_key_value_heads": None}


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("gemma4", _UNLISTED | {"per_layer_config": {"1": _GLOBAL_HEADS, "3": _GLOBAL_HEADS}}),
        ("gemma4", _UNLISTED | {"per_layer_config": {"01": _GLOBAL_HEADS, "03": _GLOBAL_HEADS}}),
        (
            "gemma4",
            {
                "model_type": "gemma4_unified_text",
                "hidden_size_per_layer_input": None,
                "use_bidirectional_attention": "vision",
            },
        ),
        (
            "gemma3",
            dict.fromkeys(
                ("rope_theta", "rope_scaling", "rope_local_base_freq", "sliding_window_pattern", "vocab_size")
            )
            | {
                "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
                "rope_parameters": {
                    "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 3e4},
                    "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
                },
            },
        ),
        (
            "qwen3next",
            {
                "rope_parameters": None,
                "partial_rotary_factor": 0.25,
                "full_attention_interval": 4,
                "decoder_sparse_step": 1,
                "mlp_only_layers": [],
                "use_sliding_window": False,
            },
        ),
    ],
)
def test_other_keys_for_the_same_settings_match(name, keys, cpu, tmp_path):
    case = CASES[name]
    cpu.assert_close(
        case.reference(), cpu.logits(configured(case.write(tmp_path / "m"), **keys), case.tokens())
    )


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        ("gemma3", {"attn_logit_softcapping": 50}, "'attn_logit_softcapping'"),
        ("gemma3", {"use_bidirectional_attention": True}, "bidirectional"),
        ("gemma3", {"hidden_activation": "silu"}, "'hidden_activation'"),
        ("gemma3", {"num_key_value_heads": 3}, "does not divide"),
        ("gemma4", {"use_bidirectional_attention": "all"}, "bidirectional"),
        ("gemma4", {"num_kv_shared_layers": 3}, "layer 1 shares a KV cache"),
        ("gemma4", {"per_layer_config": {"1": _GLOBAL_HEADS | {"sliding_window": 4}}}, "1.sliding_window'"),
        ("gemma4", {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "rope_type' is 'yarn'"),
        ("mistral3", {"rope_parameters": None}, "'rope_parameters' is missing"),
        ("mistral3", {"model_type": "mistral3", "text_config": {"model_type": "mistral4"}}, "'mistral4'"),
    ],
)
def test_other_settings_are_refused_by_name(name, keys, cause, cpu, tmp_path, capfd):
    cpu.assert_refuses(configured(CASES[name].write(tmp_path / "m"), **keys), cause, capfd)


@pytest.mark.parametrize(
    ("dropped", "keys", "cause"),
    [
        ("rope_freqs.weight", {}, "'rope_freqs.weight' is missing"),
        ("", {"attention.head_count_kv": [np.int32(2), np.int32(1)]}, "head_count_kv'"),
        ("", {"attention.head_count_kv": [np.int32(0)] * 4}, "head_count_kv'"),
        ("", {"attention.sliding_window_pattern": [True, False]}, "sliding_window_pattern'"),
    ],
)
def test_an_incomplete_gguf_of_gemma_4_is_refused(dropped, keys, cause, cpu, tmp_path, capfd):
    weights = {name: values for name, values in gguf_weights(CASES["gemma4"]).items() if name != dropped}
    cpu.assert_refuses(write(tmp_path, CASES["gemma4"], weights, keys), cause, capfd)
