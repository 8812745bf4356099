// How a Matvec is partitioned among blocks, and how a block divides its shared memory.
#pragma once

#include "kernels/cuda/matmul/matmul.h"

namespace iskra::cuda {

inline constexpr int kMatvecWarps = 8;  // The consumers; also the tiles of a strip in a stage.
inline constexpr int kPassStrips = 4;   // The most that share one read of the input.
inline constexpr int kSumStride =
    kPassStrips * kTileRows / 2 + 2;            // In pairs, padded against bank conflicts.
inline constexpr int kMatvecSumsOffset = 1024;  // After the barriers. A codebook pushes it and all else back.

// Wide tiles leave room for fewer strips, in registers and in a stage.
ISKRA_HD constexpr int MaxPassStrips(TileBytes bytes) { return bytes.tile > 1536 ? 2 : kPassStrips; }

// Up to 8 tokens, two blocks fit an SM: this launch's and the next one's.
constexpr int MatvecResidentBlocks(int token_groups) { return token_groups == 1 ? 2 : 1; }

struct MatvecKind {
  int token_groups;  // Of 8 tokens (an n8 tile), which all use one dequantization of the weights.
  bool experts;
  int tflops;  // As in GemmTile.
};

inline constexpr MatvecKind kMatvecKinds[] = {
    {1, true, 80}, {1, false, 80}, {2, false, 140}, {4, false, 240}};

struct MatvecPartPlan {
  int choice;  // Its layout's place among those of the kernel.
  int first_block;
  int block_strips;  // With experts, an estimate.
  int pass_strips;
  int stages;
  int stage_bytes;
  int in_flight;  // Stages that may be on their way at once.

  int pace;  // Clock cycles between stages, while the previous kernel runs. Zero if none start then.
};

struct MatvecPlan {
  MatvecPartPlan parts[kMaxParts];
  int blocks;
  int token_runs_log2;  // Neighbouring blocks have the same strips, each for a run of the tokens.
  int block_tokens;

  int input_bytes;  // Of a stage; its strips follow.
  int factors_offset;
  int stages_offset;
  int shared_bytes;
  MemoryQueue* memory_queues;
};

// Defined once for each entry of kMatvecKinds.
template <int kKind>
void LaunchMatvec(const Gpu& gpu, const MatmulArgs& args, const MatvecPlan& plan);

}  // namespace iskra::cuda
