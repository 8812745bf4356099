"""Every family's logits against transformers, from safetensors and from GGUF, and against llama.cpp."""

from dataclasses import replace

import numpy as np
import pytest

from tests.models import layouts
from tests.models.convert import convert_smollm2
from tests.models.hf_folder import write_folder
from tests.models.shapes import Experts, Gemma, YarnScaling
from tests.oracle.cases import CASES, FIXTURES, LLAMA_CPP_CASES, LLAMA_CPP_POSITIONS
from tests.oracle.divergence import mean_kl, pool_the_rest


@pytest.mark.parametrize("name", CASES)
def test_safetensors_match_transformers(name, device, tmp_path):
    case = CASES[name]
    device.assert_close(case.reference(), device.logits(case.write(tmp_path / name), case.tokens()))


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].fits_gguf])
def test_gguf_matches_transformers_and_llama_cpp(name, device, tmp_path):
    case = CASES[name]
    logits = device.logits(case.write_gguf(tmp_path / name), case.tokens())
    device.assert_close(case.reference(), logits)
    if name in LLAMA_CPP_CASES:
        peer = np.load(FIXTURES / f"{name}-llama-cpp.npy")
        assert mean_kl(peer, logits[LLAMA_CPP_POSITIONS]) <= device.kl_limit


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("qwen3moe", layouts.mlx),
        ("qwen35", layouts.mlx),
        ("qwen35", layouts.multimodal),
        ("qwen35moe", layouts.mlx),
        ("qwen35moe", layouts.separate),
        ("gpt-oss", layouts.stacked),
        ("gemma3", layouts.llava),
        ("gemma4", layouts.gemma4_multimodal),
        ("gemma4-moe", layouts.gemma4_multimodal),
        ("gemma4-shared", layouts.gemma4_multimodal),
        ("mistral3", layouts.llava),
        ("mistral", layouts.llava),
        ("qwen3next", layouts.fused),
    ],
)
def test_other_layouts_match_transformers(name, layout, cpu, tmp_path):
    case = CASES[name]
    model = replace(case, layout=layout, dtype="F32").write(tmp_path / name, case.weights())
    cpu.assert_close(case.reference(), cpu.logits(model, case.tokens()))


def test_gpt_oss_in_mxfp4_equals_its_expansion(cpu, tmp_path):
    case, random = CASES["gpt-oss"], np.random.default_rng(0)
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    expanded = dict(case.layout(case.shape, case.weights()))
    stored = dict(expanded)
    for name in [name for name in expanded if name.endswith("_proj")]:
        experts, columns, rows = stored.pop(name).shape
        codes = random.integers(16, size=(experts, rows, columns // 32, 32), dtype=np.uint8)
        scales = random.integers(120, 123, codes.shape[:-1], np.uint8)
        stored |= {f"{name}_blocks": codes[..., ::2] | codes[..., 1::2] << 4, f"{name}_scales": scales}
        values = np.append(magnitudes, -magnitudes)[codes] * 2 ** (scales[..., None] - 127.0)
        expanded[name] = values.reshape(experts, rows, columns).swapaxes(1, 2)
    twin, model = (
        write_folder(tmp_path / name, case.shape, weights, "BF16", 1)
        for name, weights in (("twin", expanded), ("stored", stored))
    )
    assert np.array_equal(cpu.logits(twin, case.tokens()), cpu.logits(model, case.tokens()))


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("qwen2", "1.self_attn.q_proj.bias"),
        ("qwen35", "1.linear_attn.dt_bias"),
        ("qwen35", "3.self_attn.q_proj.weight"),
        ("qwen35moe", "2.mlp.shared_expert_gate.weight"),
        ("gpt-oss", "0.self_attn.sinks"),
        ("gpt-oss", "1.mlp.gate.bias"),
        ("gpt-oss", "1.mlp.experts.up_proj.bias"),
        ("gemma3", "2.post_feedforward_layernorm.weight"),
        ("gemma4", "3.self_attn.q_norm.weight"),
        ("gemma4-moe", "1.router.per_expert_scale"),
        ("gemma4-moe", "1.router.scale"),
        ("gemma4-shared", "5.per_layer_input_gate.weight"),
        ("gemma4-large", "2.per_layer_input_gate.weight"),
        ("gemma4-large", "3.experts.down_proj"),
        ("qwen3next", "1.linear_attn.in_proj_ba.weight"),
    ],
)
def test_a_dropped_tensor_is_caught(name, tensor, device, tmp_path):
    case = CASES[name]
    weights = case.weights()
    weights[f"model.layers.{tensor}"][:] = 0
    logits = device.logits(case.write(tmp_path / "model", weights), case.tokens())
    assert device.divergences(case.reference(), logits).min() > device.kl_limit


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("llama3", {"rope_scaling": None}),
        ("qwen3-yarn", {"rope_scaling": None}),
        ("mistral", {"sliding_window": 38}),
        ("qwen2-windows", {"full_layers": 0}),
        ("qwen3moe", {"experts": Experts(12, 3, renormalize=False)}),
        ("gpt-oss", {"sliding_window": 38}),
        ("gemma3", {"rope_scaling": None}),
        ("gemma3-scale", {"gemma": Gemma(period=2, soft_cap=5)}),
        ("gemma4", {"sliding_window": 38}),
        ("gemma4", {"gemma": replace(CASES["gemma4"].shape.gemma, soft_cap=0)}),
        ("mistral3", {"rope_scaling": YarnScaling(8, 64, temperature=0, mscale_all_dim=0.7)}),
        ("mistral3", {"rope_scaling": YarnScaling(8, 64, temperature=0.3, mscale_all_dim=0)}),
        ("qwen3next", {"experts": Experts(7, 2, 48, renormalize=False)}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_a_misread_setting_is_caught(name, change, device, tmp_path):
    case = replace(CASES[name], shape=replace(CASES[name].shape, **change))
    logits = device.logits(case.write(tmp_path / "model"), case.tokens())
    assert device.divergences(case.reference(), logits).min() > device.kl_limit


@pytest.mark.parametrize("container", ["safetensors", "gguf"])
def test_smollm2_matches_transformers(container, device, smollm2, tmp_path):
    fixture = np.load(FIXTURES / "smollm2.npz")
    model = convert_smollm2(smollm2, tmp_path / "model.gguf", "BF16") if container == "gguf" else smollm2
    logits = device.logits(model, fixture["tokens"])
    device.assert_close(fixture["logits"], pool_the_rest(logits, fixture["ids"]))
