// What the layers of a CPU executor take their memory from.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/device/planner.h"
#include "kernels/cpu/simd.h"

namespace iskra {

// A row of floats for each token. Its padding stays zero.
struct CpuRows {
  float* data = nullptr;
  int64_t stride = 0;

  float* operator[](int64_t row) const { return data + row * stride; }
  CpuRows From(int64_t row) const { return {(*this)[row], stride}; }
  CpuRows FromColumn(int64_t column) const { return {data + column, stride}; }
};

// What every model has.
struct CpuBuffers {
  CpuRows residual;
  CpuRows normed;
  CpuRows result;  // Of a sublayer.
  CpuRows cos_sin;
  CpuRows logits;
  std::vector<RopePair> rope;
  int32_t* slot_tokens = nullptr;  // A drafter has its target's.

  // A drafter's taps, which its target fills.
  CpuRows taps;
  std::span<const int> tapped_layers;
};

class CpuPlanner : public Planner {
 public:
  using Planner::Planner;

  // Only rows of one width share a name, so that their padding stays zero.
  CpuRows Rows(std::string_view name, int64_t count, int columns) {
    const int64_t stride = RoundUp(columns, cpu::kVectorFloats);
    return {Scratch<float>(absl::StrCat(name, " of ", columns), count * stride), stride};
  }

  CpuBuffers Buffers() {
    CpuBuffers buffers{.residual = Rows("residual", rows, spec.hidden),
                       .normed = Rows("normed", rows, spec.hidden),
                       .result = Rows("result", rows, spec.hidden),
                       .logits = Rows("logits", options.limits.generated_rows, spec.vocab),
                       .rope = RopePairs(),
                       .slot_tokens = Scratch<int32_t>("slot tokens", options.limits.generated_rows)};
    buffers.cos_sin = Rows("cos_sin", rows, 2 * static_cast<int>(buffers.rope.size()));
    if (spec.draft)
      buffers.taps = Rows("taps", rows, static_cast<int>(spec.draft->taps.size()) * spec.hidden);
    return buffers;
  }
};

}  // namespace iskra
