// Linear layers with weight-only quantization (W4A16, W8A16 and the other widths): packed weights are
// dequantized in registers, multiplied by FP16 activations on the tensor cores, and summed in FP32.
//
//   out[token][row] = weights[row] . input[token]
//
// Matvec (GEMV) serves decode and Gemm prefill. Each is batch-invariant: a token's result does not depend on
// the others.
#pragma once

#include <cstdint>

#include "kernels/cuda/common/gpu.h"
#include "kernels/cuda/common/operand.h"
#include "kernels/gating.h"
#include "kernels/layout/tile.h"

namespace iskra::cuda {

// A matrix in one layout, or one for each expert, stacked.
struct PackedPart {
  const uint8_t* data = nullptr;
  const float2* affine = nullptr;  // Optional: a scale and a bias for each row of each strip.
  int layout = 0;
  TileBytes bytes;
  int strips = 0;  // Of one matrix.
  int outputs = 0;
  int first_output = 0;
};

inline constexpr int kMaxParts = 4;

// Matrices with the same input, multiplied in one launch: a fused QKV or gate-up projection.
struct PackedLinear {
  PackedPart parts[kMaxParts];
  int part_count = 0;
  int k_tiles = 0;

  ISKRA_HD const uint8_t* Strip(const PackedPart& part, int strip) const {
    return part.data + static_cast<int64_t>(strip) * part.bytes.Strip(k_tiles);
  }
};

// Gated activations are stored times this, which gives FP16 a range of 4e6 and steps no coarser than 4e-6
// near zero.
inline constexpr float kGatedScale = 0x1p-6F;

enum class Epilogue : uint8_t {
  kStore,       // values = product
  kAccumulate,  // values += product
  kGatePairs,   // output = SwiGLU or GeGLU, for strips of eight gate rows and eight up rows
};

// A fused residual add and RMSNorm, split over two Matvec launches so that it needs none of its own.
//
// The launch that accumulates the residual x also writes x * weights * scale as FP16, and each strip's sum of
// squares. It cannot know the new row's size, so the power-of-two scale follows from the row's previous RMS
// and leaves room to grow by 2^26. The next launch sums the squares and divides its products by the RMS and
// the scale.
struct SplitNorm {
  float* squares = nullptr;      // [tokens][strips], padded with zeros to whole tiles of columns.
  float* scales = nullptr;       // [tokens]
  float* inverse_rms = nullptr;  // [tokens], of the row as it was last normalized.
  float* factors = nullptr;      // [tokens]: what the products were multiplied by.
  const float* weights = nullptr;
  float weight_scale = 1;  // Brings the weights to a typical size of 1.
  float epsilon = 0;
  int columns = 0;
};

// Consecutive rows of the input, from a multiple of 8, that one expert multiplies in a grouped GEMM.
struct ExpertGroup {
  int32_t expert;
  int32_t first_row;
  int32_t rows;
};

inline constexpr int kMaxExperts = 512;
inline constexpr int kMaxActiveExperts = 16;

// The softmax top-k router of a mixture of experts (MoE).
struct Router {
  const float* logits = nullptr;  // [tokens][experts + 1]; the last is for a shared expert.
  int experts = 0;
  int active = 0;  // The top-k.
  bool renormalize = true;
};

struct ExpertChoice {
  int32_t expert;
  int32_t row;
  float weight;
};

// A grouped GEMM's work list on the device, for weights of one part.
struct ExpertWork {
  const ExpertGroup* groups = nullptr;  // Null for a dense product.
  const int32_t* count = nullptr;
  int likely_count = 0;
  int group_rows = 0;  // The most in a group.
  // Whether an earlier product has waited for the list, so that this one can read it before its own wait.
  bool settled = false;

  // Matvec only. A single token needs no list: given its logits, choice i is a group of row 8i. If the input
  // has one row, all groups read that.
  Router single_token;
  bool few_rows = false;  // Whether the step has at most kFewRows.
  // If set, they multiply the products of the input's rows, in place of 1 / input_scale.
  const float* row_factors = nullptr;
};

inline constexpr int kMatvecGroupRows = 8;

struct MatmulArgs {
  PackedLinear weights;
  Operand input;  // Its rows are the tokens.
  float input_scale = 1;
  Epilogue epilogue = Epilogue::kStore;
  float* values = nullptr;
  int stride = 0;
  Operand output;
  Gating gating;
  ExpertWork experts;

  // Matvec only. With kAccumulate it begins this norm into `output`, and otherwise it finishes it.
  SplitNorm norm;
};

void Matvec(const Gpu& gpu, const MatmulArgs& args);

// output = SwiGLU or GeGLU, for gate and up weights that cannot be interleaved. A token's `values` are its
// gate and then its up.
void GateStored(const Gpu& gpu, const float* values, int columns, const Gating& gating,
                const Operand& output);

// A block's tile of a Gemm's output (the CTA tile).
struct GemmTile {
  bool group_mma;
  int warps;
  int strips;  // Per warp.
  int tokens;
  int blocks;               // Per SM.
  int tflops;               // Measured on an H100 with Q4_K weights at full occupancy, by matmul_benchmark.
  bool for_matvec = false;  // Whether its results are Matvec's to the bit. Matvec takes it for many tokens.
};

inline constexpr GemmTile kGemmTiles[] = {
    {false, 4, 1, 64, 2, 290},       {false, 8, 1, 128, 1, 370},      {false, 8, 2, 128, 1, 380},
    {true, 4, 1, 64, 2, 360},        {true, 8, 1, 128, 1, 590},       {true, 8, 1, 256, 1, 680},
    {false, 8, 1, 64, 1, 310, true}, {true, 12, 1, 64, 1, 400, true}, {true, 8, 1, 128, 1, 560, true},
};

void Gemm(const Gpu& gpu, const MatmulArgs& args);

// The ExpertWork::group_rows with which a Gemm is fastest, if an expert gets about `mean_rows`.
int GemmGroupRows(const Gpu& gpu, int mean_rows);

// For tests and sweeps. Returns false if this GPU cannot run that entry of kGemmTiles on these weights.
bool GemmWithTile(const Gpu& gpu, const MatmulArgs& args, int tile);

}  // namespace iskra::cuda
