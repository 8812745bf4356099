"""The tiny models whose logits, as transformers computes them, are in fixtures/.

Weights and tokens come from numpy's RandomState, whose stream is the same in every release, so only the
logits are stored, and the tokens for models with experts. After a change here, run make_fixtures.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.models import layouts
from tests.models.convert import convert_to_gguf
from tests.models.formats import FORMATS, decode_floats, encode_floats
from tests.models.hf_folder import Weights, hf_name, is_offset_norm, write_folder
from tests.models.parameters import EXPERT_TABLE, Parameter, parameters
from tests.models.random_model import distribution
from tests.models.shapes import (
    Delta,
    Experts,
    Gemma,
    Latent,
    LinearScaling,
    Llama3Scaling,
    Shape,
    YarnScaling,
)

FIXTURES = Path(__file__).parent / "fixtures"

# Both phases cross a boundary between cache pages.
PROMPT_TOKENS = 150
TOKENS = 200
LLAMA_CPP_POSITIONS = slice(4, TOKENS, 15)  # Those whose logits are kept from llama.cpp.


@dataclass(frozen=True)
class Case:
    name: str
    shape: Shape
    dtype: str
    shards: int
    layout: layouts.Layout = layouts.stacked
    fits_gguf: bool = True  # Whether GGUF has keys for all its settings.
    gain: Callable[[Parameter], float] = lambda parameter: 1  # On the usual size of its weights.

    def weights(self) -> Weights:
        """As transformers means them, and already rounded to the dtype."""
        random = np.random.RandomState(zlib.crc32(self.name.encode()))
        weights: dict[str, NDArray[Any]] = {}
        for parameter in parameters(self.shape):
            name = hf_name(parameter)
            if parameter.role == EXPERT_TABLE and self.shape.experts:
                weights[name] = random.randint(self.shape.experts.count, size=parameter.shape).astype("<i8")
                continue
            values = random.normal(*distribution(self.shape, parameter), parameter.shape)
            values *= self.gain(parameter)
            values = (
                np.log(-values) if parameter.role == "ssm_a" else values - is_offset_norm(self.shape, name)
            )
            weights[name] = decode_floats(encode_floats(values, FORMATS[self.dtype]), FORMATS[self.dtype])
        return weights

    def tokens(self) -> list[int]:
        """With experts, make_fixtures has replaced those whose routing is so close that it could flip."""
        if self.shape.experts:
            return [int(token) for token in np.load(FIXTURES / f"{self.name}-tokens.npy")]
        return random_tokens(self.shape)

    def reference(self) -> NDArray[np.float16]:
        return np.asarray(np.load(FIXTURES / f"{self.name}.npy"))

    def write(self, folder: Path, weights: Weights | None = None) -> Path:
        published = self.layout(self.shape, weights or self.weights())
        return write_folder(folder, self.shape, published, self.dtype, self.shards)

    def write_gguf(self, folder: Path, recipe: str | None = None) -> Path:
        write_folder(folder, self.shape, self.weights(), self.dtype, self.shards)
        return convert_to_gguf(
            folder, self.shape, folder / "model.gguf", recipe or self.dtype, parts=self.shards
        )


def configured(folder: Path, **keys: Any) -> Path:
    """The folder, with these keys set in its config.json."""
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))
    return folder


def random_tokens(shape: Shape, count: int = TOKENS) -> list[int]:
    return [int(token) for token in np.random.RandomState(0).randint(shape.vocab, size=count)]


# Sizes are ragged on purpose, and the scaling lengths are short enough to matter within TOKENS positions.
_BASE = Shape("llama", 2, 80, 172, 5, 5, 16, 301, context=512, norm_epsilon=1e-5, rope_base=1e4)
_LLAMA3 = replace(_BASE, hidden=200, heads=4, kv_heads=1, head_dim=64, tied=True, rope_base=5e5)
_MISTRAL = replace(_BASE, hidden=136, feed_forward=328, heads=4, kv_heads=2, head_dim=128, sliding_window=37)
_QWEN2 = replace(_BASE, family="qwen2", hidden=224, heads=14, kv_heads=2, norm_epsilon=1e-6, rope_base=1e6)
_QWEN3 = replace(_QWEN2, family="qwen3", hidden=104, feed_forward=264, heads=2, kv_heads=1, head_dim=256)
_YARN = replace(_QWEN3, layers=3, hidden=128, heads=6, kv_heads=2, head_dim=128, rope_base=1e4, tied=True)

_WINDOWS = replace(_QWEN2, hidden=96, heads=6, sliding_window=37, full_layers=1)
_EXPERTS = replace(_QWEN3, family="qwen3moe", hidden=96, feed_forward=48, head_dim=64, experts=Experts(12, 3))
_RAW_WEIGHTS = replace(_EXPERTS, sliding_window=50, experts=Experts(5, 2, renormalize=False))
_QWEN35 = replace(
    _QWEN3,
    family="qwen35",
    layers=5,
    hidden=80,
    feed_forward=112,
    head_dim=128,
    rope_base=1e4,
    tied=True,
    delta=Delta(2, 6, 32),
)
_QWEN35_MOE = replace(
    _QWEN35,
    family="qwen35moe",
    layers=4,
    feed_forward=32,
    tied=False,
    experts=Experts(7, 2, 48),
    delta=Delta(2, 4, 64),
)
# With this base, YaRN's ramp ends on a whole number: llama.cpp rounds it, and the model's own code does not.
_GPT_OSS = replace(
    _EXPERTS,
    family="gpt-oss",
    layers=3,
    feed_forward=96,
    heads=4,
    kv_heads=2,
    sliding_window=37,
    rope_base=10766,
    rope_scaling=YarnScaling(8, original_context=64),
    experts=Experts(6, 2),
)
_GEMMA3 = replace(
    _BASE,
    family="gemma3",
    layers=3,
    hidden=104,
    feed_forward=136,
    heads=4,
    kv_heads=2,
    head_dim=64,
    tied=True,
    rope_base=3e4,
    rope_scaling=LinearScaling(4),
    sliding_window=37,
    gemma=Gemma(period=3, window_rope_base=500),
)
_GLOBAL = Gemma(period=2, window_rope_base=500, soft_cap=5, global_kv_heads=1)
_GEMMA4 = replace(_GEMMA3, family="gemma4", layers=4, rope_scaling=None, gemma=_GLOBAL)
_NARROW = replace(_GLOBAL, global_head_dim=128)
_GEMMA4_MOE = replace(_GEMMA4, layers=2, hidden=96, feed_forward=32, experts=Experts(7, 3, 80), gemma=_NARROW)
_SHARED = replace(_NARROW, period=3, global_kv_heads=0, shared_kv_layers=3, double_wide=True, input_width=24)
_MINISTRAL = replace(
    _BASE,
    family="mistral3",
    hidden=136,
    heads=4,
    kv_heads=2,
    head_dim=64,
    rope_scaling=YarnScaling(8, original_context=64, temperature=0.3, mscale_all_dim=0.7),
)
_QWEN3_NEXT = replace(_QWEN35_MOE, family="qwen3next", delta=Delta(2, 6, 32))


def _reach_limits(parameter: Parameter) -> float:
    """Those of gpt-oss's activation."""
    return {"ffn_gate_exps.weight": 4, "ffn_up_exps.weight": 4, "ffn_down_exps.weight": 0.1}.get(
        parameter.role, 1
    )


def _overflow_fp16(parameter: Parameter) -> float:
    """Gated activations reach 1e6, as do the sublayers' outputs and, after the first layer, the residual."""
    if parameter.role in ("post_attention_norm.weight", "post_ffw_norm.weight", "post_norm.weight"):
        return 5e5 if parameter.layer else 1
    if parameter.role == "layer_output_scale.weight":
        return 1 if parameter.layer else 5e5
    gains = {
        "ffn_gate": 230,
        "ffn_up": 230,
        "ffn_gate_up_exps": 230,
        "ffn_down": 20,
        "ffn_down_exps": 20,
        "attn_output": 3e4,
        "inp_gate": 0.04,
    }
    return gains.get(parameter.role.removesuffix(".weight"), 1)


CASES = {
    case.name: case
    for case in (
        Case("llama", _BASE, "F32", shards=1),
        Case(
            "llama3", replace(_LLAMA3, rope_scaling=Llama3Scaling(8, original_context=64)), "BF16", shards=2
        ),
        Case("mistral", _MISTRAL, "F16", shards=3),
        Case("qwen2", _QWEN2, "F32", shards=2),
        Case("qwen3", _QWEN3, "BF16", shards=1),
        Case(
            "qwen3-yarn", replace(_YARN, rope_scaling=YarnScaling(2, original_context=256)), "F16", shards=2
        ),
        Case("qwen2-windows", _WINDOWS, "F16", shards=1, fits_gguf=False),
        Case("qwen3moe", _EXPERTS, "BF16", shards=2, layout=layouts.separate),
        Case("qwen3moe-raw", _RAW_WEIGHTS, "F32", shards=1, layout=layouts.fused, fits_gguf=False),
        Case("qwen35", _QWEN35, "BF16", shards=1),
        Case("qwen35moe", _QWEN35_MOE, "F16", shards=2, layout=layouts.multimodal),
        Case("gpt-oss", _GPT_OSS, "BF16", shards=1, layout=layouts.fused, gain=_reach_limits),
        Case("gemma3", _GEMMA3, "BF16", shards=2),
        Case(
            "gemma3-scale",
            replace(_GEMMA3, layers=2, gemma=Gemma(period=2, scale_dim=26, soft_cap=5)),
            "F32",
            shards=1,
            fits_gguf=False,
        ),
        Case("gemma4", _GEMMA4, "BF16", shards=1),
        Case("gemma4-moe", _GEMMA4_MOE, "F16", shards=2),
        Case("gemma4-shared", replace(_GEMMA4, layers=6, gemma=_SHARED), "BF16", shards=1),
        Case(
            "gemma4-large",
            replace(_GEMMA4_MOE, layers=4, gemma=replace(_NARROW, input_width=32)),
            "BF16",
            shards=1,
            gain=_overflow_fp16,
        ),
        Case("mistral3", _MINISTRAL, "BF16", shards=1),
        Case("qwen3next", _QWEN3_NEXT, "BF16", shards=2, layout=layouts.separate),
    )
}

# llama.cpp ignores the window of a llama model.
LLAMA_CPP_CASES = [name for name, case in CASES.items() if case.fits_gguf and name != "mistral"]

# Past where a GPU's merging of split keys takes its last path. Attention is sharp, so that each key counts.
LONG = Case(
    "long",
    replace(_BASE, layers=1, hidden=32, feed_forward=16, heads=2, kv_heads=1, context=16384),
    "F32",
    shards=1,
    gain=lambda parameter: {"attn_q.weight": 5, "attn_output.weight": 2}.get(parameter.role, 1),
)
LONG_TOKENS = 9000  # Only the last TOKENS positions' logits are kept, in the usual two phases.

# It has fixtures of its own: make_deepseek_fixtures. No setting has its default.
_LATENT = Latent(
    ratios=(0, 4, 128, 4),
    hashed_layers=2,
    turning=16,
    query_rank=64,
    output_groups=2,
    output_rank=48,
    index_heads=12,
    index_dim=64,
    index_kept=9,
    streams=3,
    rounds=3,
    stream_epsilon=0.01,
    rope_base=3e3,
    expert_scale=1.8,
    limit=1.5,
)
_DEEPSEEK = replace(
    _BASE,
    family="deepseek4",
    layers=4,
    hidden=96,
    feed_forward=32,
    heads=4,
    kv_heads=1,
    head_dim=104,
    rope_base=500,
    rope_scaling=YarnScaling(8, original_context=64),
    sliding_window=130,
    experts=Experts(7, 3, 32),
    latent=_LATENT,
)
DEEPSEEK = Case("deepseek4", _DEEPSEEK, "BF16", shards=2, layout=layouts.deepseek)
DEEPSEEK_TOKENS = 280  # Each phase finishes an entry of 128.
