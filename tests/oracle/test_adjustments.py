"""GGUF files with `.scale` tensors or PrismML's rotation, against the plain weights that they stand for."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

from tests.models.formats import F32, FORMATS, decode_floats
from tests.models.gguf_file import float_tensor, write_gguf
from tests.models.metadata import shape_metadata
from tests.models.parameters import parameters
from tests.models.random_model import RandomWeights
from tests.models.shapes import SHAPES, Delta
from tests.oracle.cases import random_tokens
from tests.support.dequantize import dequantize

HYBRID = replace(SHAPES["tiny-qwen35"], vocab=301, context=512, delta=Delta(2, 6, 64))
EXPERTS = replace(SHAPES["tiny-qwen3moe"], vocab=301, context=512, layers=1)
BLOCK = 128
HADAMARD = reduce(np.kron, [np.array([[1, 1], [1, -1]]) / np.sqrt(2)] * 7)


def write(path, shape, weights, metadata=None):
    tensors = [float_tensor(name, values) for name, values in weights.items()]
    return write_gguf(path, shape_metadata(shape) | (metadata or {}), tensors)


def plain_weights(shape):
    random = RandomWeights(shape, seed=2)
    tensors = [random.tensor(parameter, F32) for parameter in parameters(shape)]
    return {t.name: decode_floats(np.concatenate(t.pieces), F32).reshape(t.shape) for t in tensors}


def rotate(shape, weights, grouped):
    """As Bonsai 2 is stored: every matrix but the small gates of the recurrent layers."""
    names = [p.name for p in parameters(shape) if p.quantizable and not p.role.startswith(("ssm_a", "ssm_b"))]
    rng = np.random.default_rng(3)
    signs = {width: rng.choice([-1, 1], width) for width in sorted({weights[n].shape[1] for n in names})}
    rotated = {}
    for name in names:
        matrix, (rows, width) = weights[name], weights[name].shape
        if grouped and name.endswith("ssm_out.weight"):
            heads = matrix.reshape(rows, -1, shape.delta.key_heads, shape.delta.head_dim)
            matrix = heads.swapaxes(1, 2).reshape(rows, width)
        rotated[name] = ((matrix * signs[width]).reshape(-1, BLOCK) @ HADAMARD).reshape(rows, width)
    keys = {
        "version": 2 if shape.tied else 1,
        "tied_output": shape.tied,
        "block_size": BLOCK,
        "transform": "normalized-sylvester-walsh-hadamard",
        "axis": "input-last-dimension",
        "sign_mode": "explicit",
        "sign_widths": [np.int32(width) for width in signs],
        "sign_values": [np.int32(sign) for sign in np.concatenate(list(signs.values()))],
        "weight_names": [name for name in names if name != "token_embd.weight"],
        "inverse_weight_names": ["token_embd.weight"],
        "gdn_v_grouped": grouped,
    }
    return weights | rotated, {f"prism.hadamard.{key}": value for key, value in keys.items()}


@pytest.mark.parametrize(("tied", "grouped"), [(False, True), (True, False)])
def test_rotated_weights_compute_the_plain_model(tied, grouped, cpu, device, tmp_path):
    shape = replace(HYBRID, tied=tied)
    weights, tokens = plain_weights(shape), random_tokens(shape)
    reference = cpu.logits(write(tmp_path / "plain.gguf", shape, weights), tokens)
    rotated = write(tmp_path / "rotated.gguf", shape, *rotate(shape, weights, grouped))
    device.assert_close(reference, device.logits(rotated, tokens))


def test_a_misread_head_order_is_caught(cpu, tmp_path):
    weights, tokens = plain_weights(HYBRID), random_tokens(HYBRID)
    reference = cpu.logits(write(tmp_path / "plain.gguf", HYBRID, weights), tokens)
    rotated, keys = rotate(HYBRID, weights, grouped=True)
    wrong = write(tmp_path / "wrong.gguf", HYBRID, rotated, keys | {"prism.hadamard.gdn_v_grouped": False})
    assert cpu.divergences(reference, cpu.logits(wrong, tokens)).min() > cpu.kl_limit


def test_nvfp4_is_multiplied_by_its_scale_tensors(cpu, tmp_path):
    random, rng = RandomWeights(EXPERTS, seed=4), np.random.default_rng(5)
    stored, plain = [], {}
    for parameter in parameters(EXPERTS):
        tensor = random.tensor(parameter, FORMATS["NVFP4"] if parameter.quantizable else F32)
        stored.append(tensor)
        plain[tensor.name] = dequantize(np.concatenate(tensor.pieces), tensor.format).reshape(tensor.shape)
        if parameter.quantizable:
            scales = rng.uniform(0.5, 1.5, tensor.shape[:-2] or 1).astype(np.float32)
            stored.append(float_tensor(tensor.name.replace(".weight", ".scale"), scales))
            plain[tensor.name] = (plain[tensor.name] * scales[:, None, None]).reshape(tensor.shape)
    tokens = random_tokens(EXPERTS)
    reference = cpu.logits(write(tmp_path / "plain.gguf", EXPERTS, plain), tokens)
    scaled = write_gguf(tmp_path / "scaled.gguf", shape_metadata(EXPERTS), stored)
    cpu.assert_close(reference, cpu.logits(scaled, tokens))
