"""The names and sizes of a shape's tensors, as GGUF has them."""

from dataclasses import dataclass

from tests.models.shapes import ATTENTION_INTERVAL, CONVOLUTION_TAPS, Delta, Experts, Gemma, Latent, Shape

EXPERT_TABLE = "ffn_gate_tid2eid.weight"

type Extents = dict[str, tuple[int, ...]]


def _attention_tensors(shape: Shape) -> Extents:
    queries, keys = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    return {
        "attn_q.weight": (2 * queries if shape.delta else queries, shape.hidden),
        "attn_k.weight": (keys, shape.hidden),
        "attn_v.weight": (keys, shape.hidden),
        "attn_output.weight": (shape.hidden, queries),
    }


def _attention_extras(shape: Shape) -> Extents:
    queries, keys = shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim
    tensors: Extents = {}
    if shape.family in ("qwen2", "gpt-oss"):
        tensors |= {"attn_q.bias": (queries,), "attn_k.bias": (keys,), "attn_v.bias": (keys,)}
    if shape.family == "gpt-oss":
        tensors |= {"attn_output.bias": (shape.hidden,), "attn_sinks.weight": (shape.heads,)}
    if shape.family.startswith(("qwen3", "gemma")):
        tensors |= {"attn_q_norm.weight": (shape.head_dim,), "attn_k_norm.weight": (shape.head_dim,)}
    return tensors


def _delta_tensors(shape: Shape, delta: Delta) -> Extents:
    hidden = shape.hidden
    gates = (
        {"ssm_ba.weight": 2} if shape.family == "qwen3next" else {"ssm_beta.weight": 1, "ssm_alpha.weight": 1}
    )
    return {
        "attn_qkv.weight": (delta.channels, hidden),
        "attn_gate.weight": (delta.values, hidden),
        **{role: (count * delta.value_heads, hidden) for role, count in gates.items()},
        "ssm_conv1d.weight": (delta.channels, CONVOLUTION_TAPS),
        "ssm_a": (delta.value_heads,),
        "ssm_dt.bias": (delta.value_heads,),
        "ssm_norm.weight": (delta.head_dim,),
        "ssm_out.weight": (hidden, delta.values),
    }


def _gated_tensors(suffix: str, hidden: int, width: int, *stack: int) -> Extents:
    sizes = {"gate": (width, hidden), "up": (width, hidden), "down": (hidden, width)}
    return {f"ffn_{part}{suffix}.weight": (*stack, *size) for part, size in sizes.items()}


def _feed_forward_tensors(shape: Shape) -> Extents:
    if not shape.experts:
        return _gated_tensors("", shape.hidden, shape.feed_forward)
    tensors: Extents = {"ffn_gate_inp.weight": (shape.experts.count, shape.hidden)}
    tensors |= _gated_tensors("_exps", shape.hidden, shape.feed_forward, shape.experts.count)
    if shape.family == "gpt-oss":
        tensors |= {role.replace(".weight", ".bias"): size[:-1] for role, size in tensors.items()}
    if shape.experts.shared_width:
        tensors |= _gated_tensors("_shexp", shape.hidden, shape.experts.shared_width)
    if shape.experts.shared_width and not shape.latent:
        tensors["ffn_gate_inp_shexp.weight"] = (shape.hidden,)
    return tensors


def _mix_tensors(name: str, shape: Shape, streams: int, parts: int) -> Extents:
    mixes = streams if parts == 1 else (2 + streams) * streams
    sizes = {"fn": (mixes, streams * shape.hidden), "scale": (parts,), "base": (mixes,)}
    return {f"{name}_{part}.weight": size for part, size in sizes.items()}


def _compressor_tensors(owner: str, hidden: int, dim: int, ratio: int) -> Extents:
    width = 2 * dim if ratio == 4 else dim
    sizes = {"kv": (width, hidden), "gate": (width, hidden), "ape": (ratio, width), "norm": (dim,)}
    return {f"{owner}_compressor_{part}.weight": size for part, size in sizes.items()}


def _latent_tensors(shape: Shape, latent: Latent, experts: Experts, layer: int) -> Extents:
    queries, ranks = shape.heads * shape.head_dim, latent.output_groups * latent.output_rank
    tensors: Extents = {
        "attn_q_a.weight": (latent.query_rank, shape.hidden),
        "attn_q_a_norm.weight": (latent.query_rank,),
        "attn_q_b.weight": (queries, latent.query_rank),
        "attn_kv.weight": (shape.head_dim, shape.hidden),
        "attn_kv_a_norm.weight": (shape.head_dim,),
        "attn_sinks.weight": (shape.heads,),
        "attn_output_a.weight": (ranks, queries // latent.output_groups),
        "attn_output_b.weight": (shape.hidden, ranks),
        **_mix_tensors("hc_attn", shape, latent.streams, 3),
        **_mix_tensors("hc_ffn", shape, latent.streams, 3),
    }
    if ratio := latent.ratios[layer]:
        tensors |= _compressor_tensors("attn", shape.hidden, shape.head_dim, ratio)
    if ratio == 4:
        tensors |= _compressor_tensors("indexer", shape.hidden, latent.index_dim, ratio)
        tensors["indexer.attn_q_b.weight"] = (latent.index_heads * latent.index_dim, latent.query_rank)
        tensors["indexer.proj.weight"] = (latent.index_heads, shape.hidden)
    if layer < latent.hashed_layers:
        return tensors | {EXPERT_TABLE: (shape.vocab, experts.active)}
    return tensors | {"exp_probs_b.bias": (experts.count,)}


def _gemma_tensors(shape: Shape, gemma: Gemma, layer: int) -> Extents:
    """As in published files, layers that share a KV cache keep the matrices that would fill it."""
    hidden, experts = shape.hidden, shape.experts
    norms = ["attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"]
    tensors = _attention_tensors(shape) | _attention_extras(shape)
    tensors |= _gated_tensors("", hidden, experts.shared_width if experts else shape.feed_forward)
    if gemma.global_kv_heads and not gemma.slides(layer):
        del tensors["attn_v.weight"]
    if experts:
        norms += ["pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"]
        tensors |= {
            "ffn_gate_inp.weight": (experts.count, hidden),
            "ffn_gate_inp.scale": (hidden,),
            "ffn_gate_up_exps.weight": (experts.count, 2 * shape.feed_forward, hidden),
            "ffn_down_exps.weight": (experts.count, hidden, shape.feed_forward),
            "ffn_down_exps.scale": (experts.count,),
        }
    if gemma.input_width:
        norms.append("post_norm")
        tensors |= {
            "inp_gate.weight": (gemma.input_width, hidden),
            "proj.weight": (hidden, gemma.input_width),
        }
    if shape.family == "gemma4":
        tensors["layer_output_scale.weight"] = (1,)
    return tensors | {f"{norm}.weight": (hidden,) for norm in norms}


def _per_layer_input_tensors(shape: Shape, width: int) -> Extents:
    return {
        "per_layer_token_embd.weight": (shape.vocab, shape.layers * width),
        "per_layer_model_proj.weight": (shape.layers * width, shape.hidden),
        "per_layer_proj_norm.weight": (width,),
    }


def _layer_tensors(shape: Shape, layer: int) -> Extents:
    if shape.gemma:
        return _gemma_tensors(shape.in_layer(layer), shape.gemma, layer)
    extras: Extents = {}
    if shape.delta and (layer + 1) % ATTENTION_INTERVAL:
        mixer = _delta_tensors(shape, shape.delta)
    elif shape.latent and shape.experts:
        mixer = _latent_tensors(shape, shape.latent, shape.experts, layer)
    else:
        mixer, extras = _attention_tensors(shape), _attention_extras(shape)
    norm = "post_attention_norm" if shape.delta or shape.family == "gpt-oss" else "ffn_norm"
    vector = (shape.hidden,)
    return {
        "attn_norm.weight": vector,
        **mixer,
        f"{norm}.weight": vector,
        **_feed_forward_tensors(shape),
        **extras,
    }


@dataclass(frozen=True)
class Parameter:
    role: str  # As GGUF names it within a layer: "attn_q.weight".
    layer: int | None
    shape: tuple[int, ...]
    mtp: bool = False
    gemma: bool = False  # Whose tensors have names of their own in safetensors.

    @property
    def name(self) -> str:
        return self.role if self.layer is None else f"blk.{self.layer}.{self.role}"

    @property
    def quantizable(self) -> bool:
        """As in published files, vectors, biases, routers, convolutions and tables are left alone."""
        exempt = self.role.endswith(
            (".bias", "gate_inp.weight", "conv1d.weight", "_ape.weight", EXPERT_TABLE)
        )
        return len(self.shape) > 1 and not exempt


def _mtp_tensors(shape: Shape) -> Extents:
    norms = {f"nextn.{name}.weight": (shape.hidden,) for name in ("enorm", "hnorm", "shared_head_norm")}
    fusion = {"nextn.eh_proj.weight": (shape.hidden, 2 * shape.hidden)}
    return {**_layer_tensors(shape, ATTENTION_INTERVAL - 1), **fusion, **norms} if shape.mtp else {}


def parameters(shape: Shape) -> list[Parameter]:
    tables = ["token_embd.weight"] if shape.tied else ["token_embd.weight", "output.weight"]
    others = _mix_tensors("output_hc", shape, shape.latent.streams, 1) if shape.latent else {}
    if shape.gemma and shape.gemma.input_width:
        others |= _per_layer_input_tensors(shape, shape.gemma.input_width)
    return [
        *(Parameter(role, None, (shape.vocab, shape.hidden)) for role in tables),
        Parameter("output_norm.weight", None, (shape.hidden,)),
        *(Parameter(role, None, extents) for role, extents in others.items()),
        *(
            Parameter(role, layer, extents, gemma=shape.gemma is not None)
            for layer in range(shape.layers)
            for role, extents in _layer_tensors(shape, layer).items()
        ),
        *(Parameter(role, shape.layers, extents, mtp=True) for role, extents in _mtp_tensors(shape).items()),
    ]


def is_head(shape: Shape, parameter: Parameter) -> bool:
    """Whether this matrix makes the logits."""
    return parameter.role == ("token_embd.weight" if shape.tied else "output.weight")
