"""auto-round 0.17.0. A small Llama is rounded to nearest and exported whole."""

import importlib
import json
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import safetensors.torch
import torch
import transformers

from tests.quantized.fixture import Fixture
from tests.quantized.writers import MODEL, Fixtures, Tensors, in_config, make_fixture, random_weight

auto_round = importlib.import_module("auto_round")
awq = importlib.import_module("auto_round.export.formats.awq.utils")
_READERS = {
    "auto_round": importlib.import_module("auto_round_extension.torch.qlinear_torch"),
    "auto_round:auto_gptq": importlib.import_module("auto_round_extension.torch.qlinear_torch_zp"),
}


def _dequantize(packing: str, parts: Tensors, shape: tuple[int, ...], bits: int, group: int) -> Any:
    parts = parts | {"scales": parts["scales"].float()}
    if "awq" in packing:
        return awq.dequantize_gemm(parts["qweight"], parts["qzeros"], parts["scales"], bits, group).T
    layer = _READERS[packing].QuantLinear(bits, group, shape[1], shape[0], False, scale_dtype=torch.float32)
    layer.load_state_dict(parts)
    return layer._dequantize().T


def _fixture(format: str, sym: bool, layers: dict[str, dict[str, int]]) -> Fixture:
    """`layers` has the exceptions to 4 bits in groups of 32, by the ends of their names."""
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_key_value_heads": 1}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(num_hidden_layers=1, vocab_size=64, **sizes)
    )
    for module, shape in MODEL.items():
        model.get_submodule(module).weight.data = random_weight(module, shape)
    options = {
        "iters": 0,
        "disable_opt_rtn": True,
        "bits": 4,
        "group_size": 32,
        "sym": sym,
        "device_map": "cpu",
    }
    layer_config = {name: dict(own) for name, own in layers.items()}
    rounder = auto_round.AutoRound(model.half(), mock.MagicMock(), layer_config=layer_config, **options)
    with tempfile.TemporaryDirectory() as folder:
        rounder.quantize_and_save(folder, format=format)
        config = next(Path(folder).rglob("config.json"))
        settings = json.loads(config.read_text())["quantization_config"]
        stored = safetensors.torch.load(config.with_name("model.safetensors").read_bytes())
    tensors: Tensors = {}
    values: Tensors = {}
    for module, shape in MODEL.items():
        own = {name: tensor for name, tensor in stored.items() if name.startswith(module)}
        parts = {name.rpartition(".")[2]: tensor for name, tensor in own.items()}
        if "qweight" in parts:
            scheme = settings | layers.get(module.rpartition(".")[2], {})
            values[f"{module}.weight"] = _dequantize(
                settings["packing_format"], parts, shape, scheme["bits"], scheme["group_size"]
            )
            tensors |= own
    return make_fixture(in_config(settings), tensors, values)


def fixtures() -> Fixtures:
    mixed = {
        "q_proj": {"bits": 8},
        "k_proj": {"bits": 2, "group_size": 64},
        "v_proj": {"bits": 3},
        "o_proj": {"bits": 16},
        "gate_proj": {"group_size": 64},
        "up_proj": {"bits": 6, "group_size": -1},
    }
    yield "autoround-model", _fixture("auto_round", True, mixed)
    yield (
        "autoround-asymmetric",
        _fixture("auto_round", False, {"q_proj": {"bits": 8}, "k_proj": {"bits": 5}}),
    )
    yield "autoround-awq", _fixture("auto_round:auto_awq", False, {"q_proj": {"group_size": 64}})
