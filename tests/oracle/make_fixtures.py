"""Rewrites fixtures/ with transformers and llama.cpp, both in float32 on the CPU.

Needs torch, transformers and llama-server, which the tests themselves do not.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.oracle.cases import (
    CASES,
    FIXTURES,
    LLAMA_CPP_CASES,
    LLAMA_CPP_POSITIONS,
    LONG,
    LONG_TOKENS,
    TOKENS,
    Case,
    random_tokens,
)
from tests.oracle.divergence import pool_the_rest
from tests.support.hub import download_smollm2
from tests.support.server import running_server

# Between the router logits of the last expert chosen and the next. FP16 moves them by about 0.002.
_ROUTING_MARGIN = 0.04

# SmolLM2's whole distributions would take 39 MB, so only each position's likeliest tokens are kept.
_KEPT_TOKENS = 100
_CONVERSATION = [
    {
        "role": "user",
        "content": "A ferry leaves at 9:40 and the crossing takes 95 minutes. When does it arrive?",
    },
    {"role": "assistant", "content": "95 minutes is 1 hour and 35 minutes, so the ferry arrives at 11:15."},
    {"role": "user", "content": "Thanks! Please translate “the harbour is foggy today” into French."},
    {"role": "assistant", "content": "Le port est brumeux aujourd'hui."},
    {"role": "user", "content": "Now tell me a long story about the keeper of its lighthouse."},
]


def load_exactly(folder: Path) -> Any:
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    if any(report.values()):
        raise ValueError(f"{folder} does not set exactly the model's parameters: {report}")
    return model


def _logits(model: Any, tokens: list[int]) -> NDArray[np.float32]:
    with torch.no_grad():
        return np.asarray(model(torch.tensor([tokens])).logits[0].numpy())


def _router_logits(model: Any, tokens: list[int]) -> Any:
    """[layer, token, expert]. Gemma 4 reports none, so they are taken from its projections."""
    logits = []
    hooks = [
        module.register_forward_hook(lambda module, inputs, output: logits.append(output))
        for name, module in model.named_modules()
        if name.endswith("router.proj")
    ]
    with torch.no_grad():
        output = model(torch.tensor([tokens]), output_router_logits=True)
    for hook in hooks:
        hook.remove()
    return torch.stack(logits or output.router_logits)


def _clearly_routed_tokens(model: Any, case: Case, active: int) -> list[int]:
    tokens = random_tokens(case.shape)
    while True:
        best = _router_logits(model, tokens).topk(active + 1).values
        close = (best[..., -2] - best[..., -1] < _ROUTING_MARGIN).any(dim=0).nonzero()
        if len(close) == 0:
            return tokens
        tokens[close[0]] = (tokens[close[0]] + 1) % case.shape.vocab


def _write_transformers(case: Case, folder: Path) -> None:
    model = load_exactly(case.write(folder))
    if case.shape.experts:
        tokens = _clearly_routed_tokens(model, case, case.shape.experts.active)
        np.save(FIXTURES / f"{case.name}-tokens.npy", np.array(tokens, np.uint16))
    # Rounding to F16 adds a KL of about 3e-7.
    np.save(FIXTURES / f"{case.name}.npy", _logits(model, case.tokens()).astype(np.float16))


def _write_llama_cpp(case: Case, folder: Path, program: Path) -> None:
    exact = ["-fa", "off", "-ctk", "f32", "-ctv", "f32"]
    request = {"n_predict": 1, "n_probs": case.shape.vocab, "cache_prompt": False, "temperature": 0}
    rows = []
    with running_server(
        "-m", case.write_gguf(folder, "F32"), *exact, "-t", 1, "--offline", program=program
    ) as server:
        for position in range(TOKENS)[LLAMA_CPP_POSITIONS]:
            # A word is drawn, as part of a character would be held back with its probabilities.
            word = {"logit_bias": [[case.shape.vocab - 1, 100]]}
            reply = server.post(
                "/completion", request | word | {"prompt": case.tokens()[: position + 1]}
            ).json()
            entries = sorted(
                reply["completion_probabilities"][0]["top_logprobs"], key=lambda entry: entry["id"]
            )
            rows.append([entry["logprob"] for entry in entries])
    logits = np.array(rows)
    np.save(
        FIXTURES / f"{case.name}-llama-cpp.npy",
        (logits - logits.mean(axis=1, keepdims=True)).astype(np.float16),
    )


def _write_long(folder: Path) -> None:
    logits = _logits(load_exactly(LONG.write(folder)), random_tokens(LONG.shape, LONG_TOKENS))
    np.save(FIXTURES / "long.npy", logits[-TOKENS:].astype(np.float16))


def _write_smollm2() -> None:
    folder = download_smollm2()
    model, tokenizer = load_exactly(folder), AutoTokenizer.from_pretrained(folder)
    chat = tokenizer.apply_chat_template(_CONVERSATION, add_generation_prompt=True, return_tensors="pt")
    tokens = model.generate(**chat, do_sample=False, min_length=TOKENS, max_length=TOKENS)[0].tolist()
    assert len(tokens) == TOKENS
    logits = _logits(model, tokens)
    ids = np.argsort(-logits)[:, :_KEPT_TOKENS]
    np.savez_compressed(
        FIXTURES / "smollm2.npz",
        tokens=np.array(tokens, np.uint16),
        ids=ids.astype(np.uint16),
        logits=pool_the_rest(logits, ids).astype(np.float32),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.oracle.make_fixtures", description=__doc__)
    parser.add_argument("llama_server", type=Path, help="llama.cpp's program")
    parser.add_argument(
        "names", nargs="*", default=[*CASES, "long", "smollm2"], help="of the cases; all by default"
    )
    args = parser.parse_args()
    for name in args.names:
        if name == "smollm2":
            _write_smollm2()
            continue
        with tempfile.TemporaryDirectory() as scratch:
            if name == "long":
                _write_long(Path(scratch, "folder"))
                continue
            _write_transformers(CASES[name], Path(scratch, "folder"))
            if name in LLAMA_CPP_CASES:
                _write_llama_cpp(CASES[name], Path(scratch, "gguf"), args.llama_server)


if __name__ == "__main__":
    main()
