"""Model shapes: those of published models, and tiny ones."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Llama3Scaling:
    factor: float
    original_context: int = 8192
    low_frequency: float = 1
    high_frequency: float = 4


@dataclass(frozen=True)
class LinearScaling:
    factor: float


@dataclass(frozen=True)
class YarnScaling:
    factor: float
    original_context: int
    temperature: float = 0  # Mistral 3's llama_4_scaling_beta.
    mscale_all_dim: float = 0  # Mistral 3's, with an mscale of 1.


@dataclass(frozen=True)
class Experts:
    count: int
    active: int
    shared_width: int = 0
    renormalize: bool = True


@dataclass(frozen=True)
class Delta:
    """Gated DeltaNet, in all layers but every fourth. RoPE then turns a quarter of each attention head."""

    key_heads: int
    value_heads: int
    head_dim: int = 128

    @property
    def values(self) -> int:
        return self.value_heads * self.head_dim

    @property
    def channels(self) -> int:
        return 2 * self.key_heads * self.head_dim + self.values


@dataclass(frozen=True)
class Latent:
    """What DeepSeek V4 adds, with the sizes of Flash. RoPE scaling is only for the layers that compress."""

    ratios: tuple[int, ...] = (0, 0, *(4, 128) * 20, 4)
    hashed_layers: int = 3
    turning: int = 64
    query_rank: int = 1024
    output_groups: int = 8
    output_rank: int = 1024
    index_heads: int = 64
    index_dim: int = 128
    index_kept: int = 512
    streams: int = 4
    rounds: int = 20
    stream_epsilon: float = 1e-6
    rope_base: float = 1.6e5
    expert_scale: float = 1.5
    limit: float = 10


@dataclass(frozen=True)
class Gemma:
    """Sandwich norms, and windows in all but the global layers. Shape's RoPE is that of the global ones."""

    period: int = 6  # The distance between global layers.
    window_rope_base: float = 1e4
    soft_cap: float = 0
    scale_dim: int = 0  # Gemma 3's, if it is not the size of a head.
    global_head_dim: int = 512  # This and the rest are Gemma 4's.
    global_kv_heads: int = 0  # If set, the global layers also take their values from their keys.
    shared_kv_layers: int = 0
    double_wide: bool = False  # Whether those layers' MLPs are.
    input_width: int = 0  # Of the per-layer inputs.

    def slides(self, layer: int) -> bool:
        return (layer + 1) % self.period != 0


ATTENTION_INTERVAL = 4
CONVOLUTION_TAPS = 4


@dataclass(frozen=True)
class Shape:
    family: str  # GGUF's name for the architecture.
    layers: int
    hidden: int
    feed_forward: int  # With experts, the width of one.
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    tied: bool = False
    context: int = 40960
    norm_epsilon: float = 1e-6
    rope_base: float = 1e6
    rope_scaling: Llama3Scaling | LinearScaling | YarnScaling | None = None
    sliding_window: int = 0
    full_layers: int = 0  # Qwen2 may start with layers that have no window.
    experts: Experts | None = None
    delta: Delta | None = None
    latent: Latent | None = None
    gemma: Gemma | None = None
    mtp: bool = False  # Whether a head for drafting follows the layers.

    def in_layer(self, layer: int) -> "Shape":
        """With that layer's heads and MLP, which only in Gemma 4 differ between layers."""
        if self.family != "gemma4" or not (gemma := self.gemma):
            return self
        wide = gemma.double_wide and layer >= self.layers - gemma.shared_kv_layers
        shape = replace(self, feed_forward=self.feed_forward * (2 if wide else 1))
        if gemma.slides(layer):
            return shape
        return replace(shape, head_dim=gemma.global_head_dim, kv_heads=gemma.global_kv_heads or self.kv_heads)


def _llama3(shape: Shape, factor: float) -> Shape:
    return replace(
        shape, context=131072, norm_epsilon=1e-5, rope_base=5e5, rope_scaling=Llama3Scaling(factor)
    )


def _qwen35(shape: Shape, delta: Delta) -> Shape:
    return replace(shape, context=262144, rope_base=1e7, delta=delta)


def _gpt_oss(shape: Shape) -> Shape:
    return replace(
        shape,
        context=131072,
        norm_epsilon=1e-5,
        rope_base=1.5e5,
        rope_scaling=YarnScaling(32, 4096),
        sliding_window=128,
    )


def _gemma3(shape: Shape, gemma: Gemma) -> Shape:
    return replace(
        shape, tied=True, context=131072, rope_scaling=LinearScaling(8), sliding_window=1024, gemma=gemma
    )


def _gemma4(shape: Shape, gemma: Gemma, window: int = 1024, context: int = 262144) -> Shape:
    return replace(
        shape, tied=True, context=context, sliding_window=window, gemma=replace(gemma, soft_cap=30)
    )


def _deepseek4(shape: Shape, latent: Latent) -> Shape:
    scaling = YarnScaling(16, shape.context // 16)
    return replace(shape, rope_base=1e4, rope_scaling=scaling, sliding_window=128, latent=latent)


_TINY_EXPERTS = Shape("qwen3moe", 2, 256, 256, 4, 2, 64, 1024, context=4096, experts=Experts(8, 2))
_TINY_HYBRID = Shape("qwen35", 4, 256, 256, 4, 2, 64, 1024, context=4096, delta=Delta(2, 4, 64))

SHAPES = {
    "smollm2-135m": Shape("llama", 30, 576, 1536, 9, 3, 64, 49152, tied=True, context=8192, rope_base=1e5),
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, tied=True),
    "qwen3-1.7b": Shape("qwen3", 28, 2048, 6144, 16, 8, 128, 151936, tied=True),
    "qwen3-4b": Shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, tied=True),
    "qwen3-8b": Shape("qwen3", 36, 4096, 12288, 32, 8, 128, 151936),
    "llama-3.2-3b": _llama3(Shape("llama", 28, 3072, 8192, 24, 8, 128, 128256, tied=True), 32),
    "llama-3.1-8b": _llama3(Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256), 8),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, experts=Experts(128, 8)),
    "qwen35-27b": _qwen35(Shape("qwen35", 64, 5120, 17408, 24, 4, 256, 248320), Delta(16, 48)),
    "qwen35-35b-a3b": _qwen35(
        Shape("qwen35moe", 40, 2048, 512, 16, 2, 256, 248320, experts=Experts(256, 8, 512)), Delta(16, 32)
    ),
    "gpt-oss-20b": _gpt_oss(Shape("gpt-oss", 24, 2880, 2880, 64, 8, 64, 201088, experts=Experts(32, 4))),
    "qwen3-next-80b-a3b": _qwen35(
        Shape("qwen3next", 48, 2048, 512, 16, 2, 256, 151936, experts=Experts(512, 10, 512)), Delta(16, 32)
    ),
    "gemma3-4b": _gemma3(Shape("gemma3", 34, 2560, 10240, 8, 4, 256, 262208), Gemma()),
    "gemma3-27b": _gemma3(Shape("gemma3", 62, 5376, 21504, 32, 16, 128, 262208), Gemma(scale_dim=168)),
    "gemma4-31b": _gemma4(Shape("gemma4", 60, 5376, 21504, 32, 16, 256, 262144), Gemma(global_kv_heads=4)),
    "gemma4-26b-a4b": _gemma4(
        Shape("gemma4", 30, 2816, 704, 16, 8, 256, 262144, experts=Experts(128, 8, 2112)),
        Gemma(global_kv_heads=2),
    ),
    "gemma4-e4b": _gemma4(
        Shape("gemma4", 42, 2560, 10240, 8, 2, 256, 262144),
        Gemma(shared_kv_layers=18, input_width=256),
        512,
        131072,
    ),
    "gemma4-e2b": _gemma4(
        Shape("gemma4", 35, 1536, 6144, 8, 1, 256, 262144),
        Gemma(period=5, shared_kv_layers=20, double_wide=True, input_width=256),
        512,
        131072,
    ),
    "ministral3-3b": replace(
        Shape("mistral3", 26, 3072, 9216, 32, 8, 128, 131072, tied=True, context=262144, norm_epsilon=1e-5),
        rope_scaling=YarnScaling(16, 16384, temperature=0.1, mscale_all_dim=1),
    ),
    "deepseek4-flash": _deepseek4(
        Shape("deepseek4", 43, 4096, 2048, 64, 1, 512, 129280, context=2**20, experts=Experts(256, 6, 2048)),
        Latent(),
    ),
    "tiny-deepseek4": _deepseek4(
        Shape("deepseek4", 3, 256, 256, 4, 1, 128, 1024, context=4096, experts=Experts(8, 2, 256)),
        Latent((0, 4, 128), 1, 16, 256, 2, 128, index_heads=4, index_dim=32, index_kept=16),
    ),
    "tiny-llama": Shape("llama", 2, 256, 512, 4, 2, 64, 1024, tied=True, context=4096, rope_base=1e4),
    "tiny-qwen2": Shape("qwen2", 2, 256, 512, 4, 2, 64, 1024, context=4096),
    "tiny-qwen3": Shape("qwen3", 2, 256, 512, 4, 2, 64, 1024, context=4096),
    "tiny-qwen3moe": _TINY_EXPERTS,
    "tiny-qwen35": _TINY_HYBRID,
    "tiny-qwen35-mtp": replace(_TINY_HYBRID, mtp=True),
    "tiny-qwen35moe": replace(_TINY_HYBRID, family="qwen35moe", experts=Experts(8, 2, 256)),
    "tiny-gemma4": _gemma4(
        Shape("gemma4", 4, 256, 256, 4, 2, 64, 1024),
        Gemma(period=2, global_head_dim=128, global_kv_heads=1, shared_kv_layers=2, input_width=32),
        128,
        4096,
    ),
    "tiny-gpt-oss": replace(
        _TINY_EXPERTS, family="gpt-oss", sliding_window=128, rope_scaling=YarnScaling(4, 1024)
    ),
}
