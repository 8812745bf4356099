// What the CPU and CUDA kernels of Gated DeltaNet (linear attention; arXiv:2412.06464) agree on.
//
// A token's projection is q and k (key_heads each), v and z (value_heads each), all of head_dim floats, and
// then b and a, one float per value head. [q|k|v] goes through a causal conv1d of kDeltaTaps tokens per
// channel, the last tap on the token itself, and then SiLU. q and k are L2-normalized, by sqrt(their squares
// + 1e-6), and q is also divided by sqrt(head_dim). Each value head has an FP32 recurrent state S, to which a
// token applies the gated delta rule:
//
//   S *= exp(rate * softplus(a + time_bias));  S += k (sigmoid(b) * (v - S'k))'
//   out = RMSNorm(S'q) * silu(z)
//
// In a checkpoint's terms, rate is -exp(A_log) and time_bias is dt_bias. Prefill is recurrent like decode,
// one token at a time, so chunk boundaries change nothing.
#pragma once

#include "kernels/layout/host_device.h"

namespace iskra {

inline constexpr int kDeltaTaps = 4;

struct DeltaShape {
  int key_heads = 0;
  int value_heads = 0;
  int head_dim = 0;
  bool tiled_heads = false;
  float norm_epsilon = 0;

  ISKRA_HD int KeyHead(int value_head) const {
    return tiled_heads ? value_head % key_heads : value_head / (value_heads / key_heads);
  }
  ISKRA_HD int outputs() const { return value_heads * head_dim; }

  // Where the parts of a projection start.
  ISKRA_HD int k_at() const { return key_heads * head_dim; }
  ISKRA_HD int v_at() const { return 2 * k_at(); }
  ISKRA_HD int z_at() const { return v_at() + outputs(); }
  ISKRA_HD int b_at() const { return z_at() + outputs(); }
  ISKRA_HD int a_at() const { return b_at() + value_heads; }
  ISKRA_HD int projected() const { return a_at() + value_heads; }
};

}  // namespace iskra
