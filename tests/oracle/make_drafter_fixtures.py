"""Rewrites the drafters' fixtures, in float32 on the CPU. Needs torch, transformers and DeepSpec's source.

Targets and the MTP layer are transformers'. A block drafter's layers and its Markov and confidence heads are
DeepSpec's. Log-SNR conditioning and DFlash2's convolutions and selector, which neither has, are written here.
"""

import argparse
import copy
import importlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import linear, pad, silu
from transformers import AutoModelForCausalLM, Qwen3Config
from transformers.modeling_layers import MtpLayer

from tests.models import layouts
from tests.models.drafters import (
    CANDIDATES,
    CONVOLUTION_GROUP,
    CONVOLUTION_TAPS,
    SNR_FEATURES,
    Drafter,
    drafter_parameters,
    safetensors_name,
)
from tests.oracle.cases import FIXTURES, Case
from tests.oracle.drafter_cases import BLOCK_CASES, DRAFT_TOKENS, MTP_CASES, POSITIONS, STEPS, BlockCase

type Tensors = dict[str, torch.Tensor]
# Gives the logits and the chance of each greedy draft after the token at a position.
type Round = Callable[[int], Iterator[tuple[torch.Tensor, float]]]

_TOKENS = torch.tensor([DRAFT_TOKENS])
_MTP_NAMES = {
    "layers.0.": "mtp_block.",
    "fc.": "eh_proj.",
    "pre_fc_norm_embedding.": "enorm.",
    "pre_fc_norm_hidden.": "hnorm.",
    "norm.": "post_norm.",
}


def _target(case: Case) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        folder = case.write(Path(scratch, "model"))
        return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


def _deepspec_model(drafter: Drafter, weights: Tensors, target: Any) -> Any:
    shape = drafter.layers
    config = Qwen3Config(
        vocab_size=shape.vocab,
        hidden_size=shape.hidden,
        intermediate_size=shape.feed_forward,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.kv_heads,
        head_dim=shape.head_dim,
        rope_parameters={"rope_type": "default", "rope_theta": shape.rope_base},
        attn_implementation="eager",
        target_layer_ids=list(drafter.taps),
        block_size=drafter.block,
        mask_token_id=drafter.mask_token,
        num_anchors=1,
        markov_rank=drafter.rank if drafter.markov else 0,
        markov_head_type="vanilla",
        enable_confidence_head=drafter.markov,
        confidence_head_with_markov=True,
    )
    model = importlib.import_module("deepspec.modeling.dspark.qwen3.modeling").Qwen3DSparkModel(config)
    plain = replace(drafter, rank=drafter.rank if drafter.markov else 0, dflash2=False, snr=False)
    names = {part.name: safetensors_name(part) for part in drafter_parameters(plain)}
    borrowed = {
        "embed_tokens.weight": target.get_input_embeddings().weight,
        "lm_head.weight": target.lm_head.weight,
    }
    model.load_state_dict(
        borrowed | {names[name]: values for name, values in weights.items() if name in names}
    )
    return model.eval()


def _add_window(attention: Any, window: int) -> None:
    def mask(_module: Any, args: Any, kwargs: Any) -> Any:
        seen, rows = kwargs["target_hidden_states"].shape[1], kwargs["hidden_states"].shape[1]
        distances = torch.arange(seen, seen + rows)[:, None] - torch.arange(seen + rows)
        return args, kwargs | {"attention_mask": torch.where(distances < window, 0, -torch.inf)[None, None]}

    attention.register_forward_pre_hook(mask, with_kwargs=True)


def _add_convolution(norm: Any, sublayer: Any, base: torch.Tensor, projection: torch.Tensor) -> None:
    kernels: list[torch.Tensor] = []

    def convolve(rows: torch.Tensor) -> torch.Tensor:
        kernel, length = kernels.pop(0), rows.shape[1]
        shifted = torch.stack(
            [pad(rows[0], (0, 0, tap, 0))[:length] for tap in range(CONVOLUTION_TAPS)], dim=1
        )
        return (kernel * shifted).sum(dim=1)[None]

    def before(_module: Any, _args: Any, normed: torch.Tensor) -> torch.Tensor:
        terms = linear(normed[0], projection).unflatten(1, (2, CONVOLUTION_TAPS, -1))
        kernels.extend((base + terms.repeat_interleave(CONVOLUTION_GROUP, dim=-1)).unbind(dim=1))
        return convolve(normed)

    def after(_module: Any, _args: Any, output: Any) -> Any:
        return (convolve(output[0]), None) if isinstance(output, tuple) else convolve(output)

    norm.register_forward_hook(before)
    sublayer.register_forward_hook(after)


def _snr_offsets(weights: Tensors, block: int) -> torch.Tensor:
    times = torch.tensor([1000.0] + [0.0] * (block - 1), dtype=torch.float64)
    angles = times[:, None] * 1e4 ** -(torch.arange(0, SNR_FEATURES, 2, dtype=torch.float64) / SNR_FEATURES)
    features = torch.cat([angles.sin(), angles.cos()], dim=1).float()
    inner = silu(linear(features, weights["log_snr_fc1.weight"], weights["log_snr_fc1.bias"]))
    return linear(inner, weights["log_snr_fc2.weight"], weights["log_snr_fc2.bias"])


def _select(
    weights: Tensors, logits: torch.Tensor, hidden: torch.Tensor, previous: torch.Tensor
) -> torch.Tensor:
    best = logits.topk(CANDIDATES)
    query = weights["selector_predecessor.weight"][previous] * linear(
        hidden, weights["selector_hidden.weight"]
    )
    scores = best.values + weights["selector_successor.weight"][best.indices] @ query
    return torch.full_like(logits, -torch.inf).scatter(0, best.indices, scores)


def _block_round(case: BlockCase) -> Round:
    drafter, target = case.drafter, _target(case.target)
    weights = {name: torch.tensor(values) for name, values in case.weights().items()}
    model = _deepspec_model(drafter, weights, target)
    for i, layer in enumerate(model.layers):
        if drafter.layers.sliding_window and (not drafter.windowed or drafter.windowed[i]):
            _add_window(layer.self_attn, drafter.layers.sliding_window)
        parts = {
            "attn": (layer.input_layernorm, layer.self_attn),
            "ffn": (layer.post_attention_layernorm, layer.mlp),
        }
        for part, modules in parts.items() if drafter.dflash2 else ():
            name = f"blk.{i}.{part}_conv"
            _add_convolution(*modules, weights[f"{name}_base"], weights[f"{name}_proj.weight"])
    states = target(_TOKENS, output_hidden_states=True).hidden_states
    taps = importlib.import_module("deepspec.modeling.dspark.common").extract_context_feature(
        states, drafter.taps
    )

    def draft(position: int) -> Iterator[tuple[torch.Tensor, float]]:
        previous = _TOKENS[0, position]
        embedded = model.embed_tokens(torch.tensor([[previous] + [drafter.mask_token] * (drafter.block - 1)]))
        rows = model._forward_backbone(
            position_ids=torch.arange(position + drafter.block)[None],
            noise_embedding=embedded + (_snr_offsets(weights, drafter.block) if drafter.snr else 0),
            target_hidden_states=taps[:, :position],
        )[0]
        for hidden in rows[0 if drafter.markov else 1 :][:STEPS]:
            logits, chance = model.compute_logits(hidden), 1.0
            if drafter.dflash2:
                logits = _select(weights, logits, hidden, previous)
            if drafter.markov:
                logits = model.sample_draft_token_step(logits[None], prev_token_ids=previous[None])[1][0]
                chance = float(model.predict_confidence_step(hidden, previous).sigmoid())
            yield logits, chance
            previous = logits.argmax()

    return draft


def _mtp_round(case: Case) -> Round:
    target = _target(case)
    decoder, config = target.model, copy.deepcopy(target.model.config)
    config.layer_types = ["full_attention"]
    layer = MtpLayer(config, type(decoder.layers[0]), type(decoder.norm), 0).eval()
    published = layouts.fused(case.shape, case.weights())
    layer.load_state_dict(
        {
            name.replace(f"mtp.{old}", new): torch.tensor(values)
            for name, values in published.items()
            for old, new in _MTP_NAMES.items()
            if name.startswith(f"mtp.{old}")
        }
    )
    # As in llama.cpp, the first token is paired with zeros.
    before = pad(decoder(_TOKENS).last_hidden_state, (0, 0, 1, 0))

    def draft(position: int) -> Iterator[tuple[torch.Tensor, float]]:
        tokens, states = _TOKENS[:, : position + 1], before[:, : position + 1]
        for length in range(position + 1, position + 1 + STEPS):
            positions = torch.arange(length)[None]
            causal = torch.full((1, 1, length, length), -torch.inf).triu(1)
            axes = positions if case.shape.family == "qwen3next" else positions.expand(3, 1, -1)
            turns = decoder.rotary_emb(states, axes)
            hidden = layer(decoder.embed_tokens(tokens), states, turns, causal, positions, None)[:, -1:]
            logits = target.lm_head(hidden)
            yield logits[0, 0], 1.0
            tokens, states = torch.cat([tokens, logits.argmax(-1)], dim=1), torch.cat([states, hidden], dim=1)

    return draft


def _save(name: str, draft: Round) -> None:
    rounds = [list(draft(position)) for position in POSITIONS]
    logits = np.array([[logits.numpy() for logits, _ in steps] for steps in rounds])
    np.savez_compressed(
        FIXTURES / f"{name}.npz",
        logits=logits.astype(np.float16),
        tokens=logits.argmax(axis=-1).astype(np.uint16),
        chances=np.array([[chance for _, chance in steps] for steps in rounds], np.float32),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.oracle.make_drafter_fixtures", description=__doc__)
    parser.add_argument("deepspec", help="a checkout of github.com/deepseek-ai/DeepSpec")
    sys.path.append(parser.parse_args().deepspec)
    with torch.no_grad():
        for name, block_case in BLOCK_CASES.items():
            _save(name, _block_round(block_case))
        for name, case in MTP_CASES.items():
            _save(name, _mtp_round(case))


if __name__ == "__main__":
    main()
