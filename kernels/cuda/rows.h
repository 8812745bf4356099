// Kernels that work on one token's row at a time: embedding, RMSNorm and logit soft-capping. Before their
// waits they read only weights, and the `sources` that the host wrote.
#pragma once

#include <cstdint>

#include "kernels/cuda/common/row_buffer.h"
#include "kernels/cuda/matmul/matmul.h"
#include "kernels/cuda/transform.h"
#include "kernels/rope_pair.h"

namespace iskra::cuda {

// output = RMSNorm(residual) * weights * scale. Rows and weights are padded with zeros to `stride`, a whole
// tile.
struct NormArgs {
  float* residual = nullptr;
  int columns = 0;
  int stride = 0;
  const float* weights = nullptr;
  float scale = 1;
  float epsilon = 0;
  Operand output;
  float* inverse_rms = nullptr;  // [output rows], written.
};

// Output row i is made from row sources[i], or from row i if `sources` is null.
void Normalize(const Gpu& gpu, const NormArgs& args, const int32_t* sources);

// The widest row that AddNormalized takes.
inline constexpr int kMaxPostNormColumns = 8192;

// A sublayer's result on its way through a sandwich norm. It has the residual's stride, and zeros for
// padding.
struct PostNormArgs {
  const float* result = nullptr;
  const float* weights = nullptr;
  const float* scale = nullptr;  // One number; null for 1.
};

// residual = (residual + RMSNorm(result) * weights) * scale, which is then normalized.
void AddNormalized(const Gpu& gpu, const PostNormArgs& post, const NormArgs& norm);

// logits = cap * tanh(logits / cap)
void SoftCap(const Gpu& gpu, const RowBuffer& logits, int rows, float cap);

struct EmbedArgs {
  PackedLinear table;
  Transform transform;
  float scale = 1;
  float* scratch = nullptr;         // For a transform: as large as the residual.
  const int32_t* tokens = nullptr;  // A negative entry t stands for slot_tokens[~t].
  const int32_t* slot_tokens = nullptr;
  const int32_t* positions = nullptr;
  const RopePair* rope = nullptr;
  int pairs = 0;
  float2* cos_sin = nullptr;  // [rows][pairs]: the step's RoPE table, which every layer uses.
};

// Sets each row of the residual to its token's exact embedding, and normalizes it if the norm has weights.
void Embed(const Gpu& gpu, const EmbedArgs& args, const NormArgs& norm);

}  // namespace iskra::cuda
