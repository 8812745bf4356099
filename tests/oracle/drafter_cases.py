"""The tiny drafters whose logits are in fixtures/. After a change here, run make_drafter_fixtures."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tests.models.drafters import Drafter, drafter_parameters, write_drafter
from tests.models.gguf_file import float_tensor
from tests.models.hf_folder import Weights
from tests.models.random_model import distribution
from tests.models.shapes import Shape
from tests.oracle.cases import CASES, Case

# Where the three sequences of engine/checks/draft_script.cc draft, and the most drafts in a round.
POSITIONS = [253, 257, 260, 262, 126, 128, 129, 134, 2, 7, 11, 14]
STEPS = 4
DRAFT_TOKENS = [int(token) for token in np.random.RandomState(1).randint(301, size=270)]

# So that every part weighs in the logits.
_DISTRIBUTIONS = {
    "markov_w1.weight": (0, 1),
    "selector_predecessor.weight": (0, 1),
    "attn_conv_base": (0.5, 0.3),
    "ffn_conv_base": (0.5, 0.3),
    "attn_conv_proj.weight": (0, 0.03),
    "ffn_conv_proj.weight": (0, 0.03),
}


@dataclass(frozen=True)
class BlockCase:
    name: str
    target: Case
    drafter: Drafter

    def weights(self) -> Weights:
        """By llama.cpp's names."""
        random = np.random.RandomState(zlib.crc32(self.name.encode()))
        return {
            parameter.name: random.normal(
                *_DISTRIBUTIONS.get(parameter.role, distribution(self.drafter.layers, parameter)),
                parameter.shape,
            ).astype(np.float32)
            for parameter in drafter_parameters(self.drafter)
        }

    def write(self, path: Path, architecture: str = "dflash") -> Path:
        weights = self.weights()
        return write_drafter(
            path,
            replace(self.drafter, architecture=architecture),
            lambda parameter: float_tensor(parameter.name, weights[parameter.name]),
        )


_LAYERS = Shape("qwen3", 2, 80, 136, 6, 2, 32, 301, rope_base=1e4)
_WINDOWS = replace(_LAYERS, sliding_window=37)

BLOCK_CASES = {
    case.name: case
    for case in (
        BlockCase(
            "dflash",
            CASES["qwen3-yarn"],
            Drafter(replace(_WINDOWS, hidden=128), 16, (0, 1), windowed=(True, False)),
        ),
        BlockCase("dspark", CASES["qwen35"], Drafter(_LAYERS, 7, (0, 2, 3), rank=24)),
        BlockCase(
            "dspark-snr", CASES["qwen35"], Drafter(_LAYERS, 4, (1, 3), rank=24, snr=True, borrows=False)
        ),
        BlockCase("dflash2", CASES["qwen35"], Drafter(_WINDOWS, 8, (1, 3), rank=24, dflash2=True)),
    )
}

MTP_CASES = {
    f"{name}-mtp": replace(CASES[name], name=f"{name}-mtp", shape=replace(CASES[name].shape, mtp=True))
    for name in ("qwen35", "qwen35moe", "qwen3next")
}
