// The small kernels of learned drafters for speculative decoding; engine/layers/draft/spec.h says what they
// are for. All that they write in FP16 is cut to its range, so it is finite.
#pragma once

#include <cstdint>

#include "kernels/cuda/common/gpu.h"
#include "kernels/cuda/common/operand.h"
#include "kernels/cuda/common/row_buffer.h"
#include "kernels/sampling/sampling.h"

namespace iskra::cuda {

// Taps and a step's features are not normalized. Stored times this, they have a range of 4e6.
inline constexpr float kTapScale = 0x1p-6F;

void TapRows(const Gpu& gpu, const RowBuffer& residual, const Operand& taps, int first_column);

// `offsets` has a row for the first of each block, and one for the others.
void OffsetRows(const Gpu& gpu, const RowBuffer& residual, int rows, int block, const float* offsets);

struct ConvolutionArgs {
  const float* base = nullptr;  // [tap][column]
  RowBuffer terms;              // [row][tap][group]
  int taps = 0;
  int group = 0;
  int block = 0;
  int columns = 0;
};

// output = factor * the convolution of `input`.
void ConvolveOperand(const Gpu& gpu, const ConvolutionArgs& args, const Operand& input, float factor,
                     const Operand& output);
void AddConvolved(const Gpu& gpu, const ConvolutionArgs& args, const RowBuffer& input, int rows,
                  const RowBuffer& residual);

struct SavedRows {
  uint16_t* data = nullptr;         // [place][columns] in FP16.
  const int32_t* places = nullptr;  // One for each row.
  const float* weights = nullptr;   // Of the norm, or null for none.
  int columns = 0;
  float epsilon = 0;
};

void SaveRows(const Gpu& gpu, const Operand& taps, const SavedRows& saved);

// output = scale * [norm(residual) * weights; norm(saved)]. Lets the next kernel start only after its own
// wait, and so settles the KV cache that a drafter's earlier steps wrote, for AttendGenerated.
void JoinRows(const Gpu& gpu, const RowBuffer& residual, const float* weights, const SavedRows& saved,
              float scale, const Operand& output);

// One step of picking, with a row for each sequence.
struct StepArgs {
  RowBuffer predecessors;
  RowBuffer gates;   // Optional.
  Operand features;  // Their product.

  const float* confidence = nullptr;  // Optional. It gives `chances` from these:
  Operand normed;
  int first_output = 0;
  int hidden = 0;
  float normed_scale = 1;
  float* chances = nullptr;
};

void PrepareStep(const Gpu& gpu, const StepArgs& args);

// scores += logits. With `count`, logits below the last of that many of a row's `best` give -infinity.
void AddLogits(const Gpu& gpu, const RowBuffer& logits, int rows, const SampleResult* best, int count,
               const RowBuffer& scores);

}  // namespace iskra::cuda
