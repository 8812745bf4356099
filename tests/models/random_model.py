"""GGUF files with random weights, for tests and for measuring speed. Their text is nonsense.

Weights are drawn as stored blocks and never quantized, and large matrices repeat one stock of blocks, so that
writing a model costs little more than copying it. Byte and control tokens get small logits: greedy output is
ASCII words, and runs to its token limit.
"""

import math
from pathlib import Path

import numpy as np

from tests.models.formats import Bytes, Format, random_blocks
from tests.models.gguf_file import Tensor, float_tensor, integer_tensor
from tests.models.parameters import EXPERT_TABLE, Parameter, is_head
from tests.models.recipes import write_model
from tests.models.shapes import Shape
from tests.models.vocabulary import FIRST_WORD, TOKENIZER_CONFIG, tokenizer_metadata, word_tokenizer

# A prime above the row count of any one matrix, so that its rows start at different blocks of the stock.
_STOCK_BLOCKS = 300_007

_OWN_DISTRIBUTIONS = {
    "attn_sinks.weight": (2, 1),
    "ssm_a": (-1, 0.15),  # With the next, memories of a few to some hundred tokens.
    "ssm_dt.bias": (-3, 1),
    "exp_probs_b.bias": (0, 0.1),
    **{f"{mix}_scale.weight": (1, 0.3) for mix in ("hc_attn", "hc_ffn", "output_hc")},
    **{f"{mix}_base.weight": (0, 1) for mix in ("hc_attn", "hc_ffn", "output_hc")},
    **{f"{owner}_compressor_ape.weight": (0, 1) for owner in ("attn", "indexer")},
}


def _gemma_distributions(shape: Shape, parameter: Parameter) -> dict[str, tuple[float, float]]:
    """Its norms, and not its matrices, set the size of what a sublayer adds."""
    added = min(1, 2 / math.sqrt(shape.layers))
    sizes = {
        "post_attention_norm.weight": added / 2,  # Neighbours share much of it.
        "post_ffw_norm.weight": 2 * added,
        "post_norm.weight": added,
        "attn_k_norm.weight": 1 / math.sqrt(parameter.shape[-1]) if shape.family == "gemma4" else 1,
        "ffn_gate_inp.scale": math.sqrt(shape.hidden),
        **dict.fromkeys(("pre_ffw_norm_2.weight", "post_ffw_norm_1.weight", "post_ffw_norm_2.weight"), 1),
    }
    return {role: (size, size / 5) for role, size in sizes.items()} | {
        "output_norm.weight": (0, 1),  # Or with the scaled embedding as the head, each token predicts itself.
        "layer_output_scale.weight": (1, 0.1),
        "ffn_down_exps.scale": (1, 0.3),
        "per_layer_token_embd.weight": (0, 1 / math.sqrt(parameter.shape[-1] / shape.layers)),
    }


def distribution(shape: Shape, parameter: Parameter) -> tuple[float, float]:
    """A mean and a deviation that keep activations near 1 and give logits a deviation near 2."""
    own = _gemma_distributions(shape, parameter) if shape.gemma else _OWN_DISTRIBUTIONS
    if parameter.role in own:
        return own[parameter.role]
    # What all tokens share must stay small, or they share their experts too.
    if parameter.role.endswith(".bias"):
        return 0, 1 / shape.layers if shape.experts else 0.5
    if parameter.role.endswith("norm.weight"):
        return 1, 0.1
    unit = 1 / math.sqrt(parameter.shape[-1])
    if is_head(shape, parameter):
        return 0, 2 * unit
    if parameter.role == "token_embd.weight":
        return 0, 1
    if parameter.role.startswith(("attn_output.", "attn_output_b.", "ssm_out.", "ffn_down")):
        return 0, unit * min(1, 2 / math.sqrt(shape.layers))  # Or a deep model would forget its input.
    return 0, unit


class RandomWeights:
    """Makes a model's tensors. Equal seeds and equal calls give equal bytes."""

    def __init__(self, shape: Shape, seed: int) -> None:
        self._shape = shape
        self._rng = np.random.default_rng(seed)
        self._stocks: dict[tuple[Format, float], Bytes] = {}

    def tensor(self, parameter: Parameter, format: Format) -> Tensor:
        if parameter.role == EXPERT_TABLE and (experts := self._shape.experts):
            ranked = self._rng.random((self._shape.vocab, experts.count), np.float32).argsort()
            return integer_tensor(parameter.name, ranked[:, : experts.active].copy())
        mean, deviation = distribution(self._shape, parameter)
        if not parameter.quantizable:
            return float_tensor(parameter.name, self._rng.normal(mean, deviation, parameter.shape))
        rows, row_blocks = math.prod(parameter.shape[:-1]), parameter.shape[-1] // format.block_values
        quiet_rows = FIRST_WORD if is_head(self._shape, parameter) else 0
        pieces = self._blocks(format, quiet_rows * row_blocks, deviation / 8)
        pieces += self._blocks(format, (rows - quiet_rows) * row_blocks, deviation)
        return Tensor(parameter.name, parameter.shape, format, pieces)

    def _blocks(self, format: Format, count: int, deviation: float) -> list[Bytes]:
        if count < _STOCK_BLOCKS // 20:
            return [random_blocks(format, count, deviation, self._rng)]
        if (format, deviation) not in self._stocks:
            self._stocks[format, deviation] = random_blocks(format, _STOCK_BLOCKS, deviation, self._rng)
        stock = self._stocks[format, deviation]
        first = int(self._rng.integers(len(stock)))
        end = first + count
        return [stock[max(first - lap, 0) : end - lap] for lap in range(0, end, len(stock))]


def write_random_model(path: Path, shape: Shape, recipe: str, seed: int = 0, parts: int = 1) -> Path:
    """Returns the file to load."""
    own = {"llama": "llama-bpe", "gpt-oss": "gpt-4o", "deepseek4": "joyai-llm", "mistral3": "tekken"}
    pre_tokenizer = "qwen35" if shape.family.startswith("qwen35") else own.get(shape.family, "qwen2")
    metadata = tokenizer_metadata(word_tokenizer(shape.vocab), TOKENIZER_CONFIG, pre_tokenizer)
    return write_model(path, shape, recipe, metadata, RandomWeights(shape, seed).tensor, parts)
