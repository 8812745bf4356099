"""DeepSeek V4 against transformers, from each kind of file."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.models import layouts
from tests.models.convert import convert_to_gguf
from tests.models.gguf_file import float_tensor, integer_tensor, write_gguf
from tests.models.hf_folder import hf_name, write_folder
from tests.models.metadata import shape_metadata
from tests.models.parameters import EXPERT_TABLE, parameters
from tests.oracle.cases import DEEPSEEK, FIXTURES, PROMPT_TOKENS, configured
from tests.oracle.divergence import mean_kl

PLAIN, ROUNDED = (dict(np.load(FIXTURES / name)) for name in ("deepseek4.npz", "deepseek4-rounded.npz"))
SHAPE = DEEPSEEK.shape


def unrounded(device, model):
    return device.logits(model, PLAIN["tokens"], "--norounded")


@pytest.mark.parametrize("layout", [layouts.deepseek, layouts.fused, layouts.separate])
def test_safetensors_match_transformers(layout, cpu, tmp_path):
    cpu.assert_close(PLAIN["logits"], unrounded(cpu, replace(DEEPSEEK, layout=layout).write(tmp_path / "m")))


def test_a_folder_as_transformers_saves_it_matches(cpu, tmp_path):
    """It has settings of its own, and DeepSeek's names for some tensors only."""
    own, weights = (layout(SHAPE, DEEPSEEK.weights()) for layout in (layouts.deepseek, layouts.separate))
    saved = {name: weights[name] for name in weights if not re.search("layers|lm_head", name)}
    saved |= {f"model.{name}".replace("kv_norm", "norm"): own[name] for name in own if "layers" in name}
    folder = write_folder(tmp_path / "m", SHAPE, saved | {"head.weight": own["head.weight"]}, "BF16", 1)
    shutil.copy(FIXTURES / "deepseek4-config.json", folder / "config.json")
    cpu.assert_close(PLAIN["logits"], unrounded(cpu, folder))


def test_gguf_matches_transformers(device, tmp_path):
    device.assert_close(PLAIN["logits"], unrounded(device, DEEPSEEK.write_gguf(tmp_path / "m")))


def gguf_tensors():
    weights = DEEPSEEK.weights()
    return [
        (integer_tensor if parameter.role == EXPERT_TABLE else float_tensor)(
            parameter.name, weights[hf_name(parameter)]
        )
        for parameter in parameters(SHAPE)
    ]


def test_the_routers_biases_for_images_change_nothing(cpu, tmp_path):
    random = np.random.default_rng(0)
    biases = [
        float_tensor(f"blk.{layer}.exp_probs_b_vl.bias", random.normal(0, 5, SHAPE.experts.count))
        for layer in range(SHAPE.layers)
    ]
    model = write_gguf(tmp_path / "m.gguf", shape_metadata(SHAPE), gguf_tensors() + biases)
    cpu.assert_close(PLAIN["logits"], unrounded(cpu, model))


def test_a_gguf_with_llama_cpps_drafting_layer_matches(cpu, tmp_path):
    tensors = gguf_tensors()
    tensors.append(float_tensor(f"blk.{SHAPE.layers}.nextn.eh_proj.weight", np.ones((4, 8))))
    keys = {
        "deepseek4.block_count": SHAPE.layers + 1,
        "deepseek4.embedding_length_out": SHAPE.latent.streams * SHAPE.hidden,
        "deepseek4.swiglu_clamp_shexp": [SHAPE.latent.limit] * (SHAPE.layers + 1),
    }
    model = write_gguf(tmp_path / "m.gguf", shape_metadata(SHAPE) | keys, tensors)
    cpu.assert_close(PLAIN["logits"], unrounded(cpu, model))


def median_kls(logits):
    """Of each phase. Medians, as a value may lie so near the middle of two codes that it takes the other."""
    kls = [mean_kl(*pair) for pair in zip(ROUNDED["logits"][:, None], logits[:, None], strict=True)]
    return np.array([np.median(phase) for phase in np.split(kls, [PROMPT_TOKENS])])


def test_the_models_own_rounding_is_the_default(device, tmp_path):
    model = DEEPSEEK.write(tmp_path / "m")
    rounded, plain = (device.logits(model, ROUNDED["tokens"], *flags) for flags in ([], ["--norounded"]))
    print(f"median KL of each phase: {median_kls(rounded)}, and without the rounding {median_kls(plain)}")
    limits = np.minimum(device.kl_limit, median_kls(plain) / 10)
    assert (median_kls(rounded) <= limits).all()
    # Either phase alone fails it, if it does not round.
    for first, second in ((rounded, plain), (plain, rounded)):
        assert (median_kls(np.vstack([first[:PROMPT_TOKENS], second[PROMPT_TOKENS:]])) > limits).any()


def _quantize(values, expert, random):
    """Random codes and scales of the official kinds for a matrix of this shape, and what they stand for."""
    rows, columns = values.shape
    if expert:
        codes = random.integers(16, size=values.shape, dtype=np.uint8)
        scales = random.integers(120, 123, (rows, columns // 32), np.uint8)
        magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        numbers, block = np.append(magnitudes, -magnitudes)[codes], (1, 32)
        stored = (codes[:, ::2] | codes[:, 1::2] << 4).view(np.int8)
    else:
        sign, exponent, mantissa = random.integers([0, 1, 0], [2, 15, 8], (rows, columns, 3)).transpose(
            2, 0, 1
        )
        scales = random.integers(115, 118, (-(-rows // 128), -(-columns // 128)), np.uint8)
        numbers, block = (1 - 2 * sign) * (8 + mantissa) * 2.0 ** (exponent - 10), (128, 128)
        stored = (sign << 7 | exponent << 3 | mantissa).astype(np.uint8).view([("F8_E4M3", "u1")])
    factors = np.kron(2 ** (scales - 127.0), np.ones(block))[:rows, :columns]
    return stored, scales.view([("F8_E8M0", "u1")]), numbers * factors


def test_official_fp8_and_mxfp4_equal_their_expansion(cpu, tmp_path):
    random = np.random.default_rng(0)
    expanded = dict(layouts.deepseek(SHAPE, DEEPSEEK.weights()))
    stored = dict(expanded)
    for name in [name for name in expanded if re.search(r"attn\.w|wq_b|\.w[123]\.", name)]:
        codes, scales, expanded[name] = _quantize(expanded[name], ".experts." in name, random)
        stored |= {name: codes, name.replace(".weight", ".scale"): scales}
    twin, model = (
        cpu.logits(write_folder(tmp_path / name, SHAPE, weights, "F32", 1), PLAIN["tokens"])
        for name, weights in (("twin", expanded), ("stored", stored))
    )
    assert np.array_equal(twin, model)


@pytest.mark.parametrize(
    "tensor",
    [
        "hc_head.hc_base",
        "layers.0.self_attn.sinks",
        "layers.1.attn_hc.fn",
        "layers.1.mlp.gate.tid2eid",
        "layers.1.self_attn.compressor.position_bias",
        "layers.1.self_attn.compressor.indexer.position_bias",
        "layers.2.mlp.gate.e_score_correction_bias",
        "layers.2.self_attn.compressor.kv_proj.weight",
        "layers.3.self_attn.compressor.indexer.scorer.weights_proj.weight",
    ],
)
def test_a_dropped_tensor_is_caught(tensor, cpu, tmp_path):
    weights = DEEPSEEK.weights()
    weights[f"model.{tensor}"][:] = 0
    logits = unrounded(cpu, DEEPSEEK.write(tmp_path / "m", weights))
    assert cpu.divergences(PLAIN["logits"], logits).min() > cpu.kl_limit


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("index_topk", 10),
        ("sliding_window", 131),
        ("hc_sinkhorn_iters", 2),
        ("hc_eps", 1e-6),
        ("swiglu_limit", 10),
        ("routed_scaling_factor", 1.5),
        ("rope_theta", 3e3),
        ("compress_rope_theta", 500),
        ("rope_scaling", None),
    ],
)
def test_a_misread_setting_is_caught(key, value, cpu, tmp_path):
    logits = unrounded(cpu, configured(DEEPSEEK.write(tmp_path / "m"), **{key: value}))
    assert cpu.divergences(PLAIN["logits"], logits).min() > cpu.kl_limit


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("compress_ratios", [0, 4, 2, 4]),
        ("compress_ratios", [0, 4]),
        ("sliding_window", 64),
        ("scoring_func", "sigmoid"),
        ("n_shared_experts", 2),
        ("o_groups", 3),
        ("index_head_dim", 48),
    ],
)
def test_other_settings_are_refused_by_name(key, value, cpu, tmp_path, capfd):
    cpu.assert_refuses(configured(DEEPSEEK.write(tmp_path / "m"), **{key: value}), f"'{key}'", capfd)


@pytest.mark.parametrize("expert", [-1, SHAPE.experts.count])
def test_a_table_with_an_unknown_expert_is_refused(expert, cpu, tmp_path, capfd):
    weights = DEEPSEEK.weights()
    weights["model.layers.1.mlp.gate.tid2eid"][-1, -1] = expert
    folder = write_folder(tmp_path / "m", SHAPE, weights, "F32", 1)
    model = convert_to_gguf(folder, SHAPE, tmp_path / "m.gguf", "F32")
    cpu.assert_refuses(model, "'blk.1.ffn_gate_tid2eid.weight' names an expert", capfd)
