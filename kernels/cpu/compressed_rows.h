// What the CPU's kernels of kernels/compressed_attention/shape.h have in common: rows on pages, RoPE and
// rounding.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/attention_shape.h"
#include "kernels/compressed_attention/rounding.h"
#include "kernels/compressed_attention/shape.h"
#include "kernels/cpu/simd.h"

namespace iskra::cpu {

// One sequence's view of [page][a row for every `ratio` tokens][padded row].
template <typename Value>
struct PagedRows {
  int dim = 0;
  int ratio = 1;
  std::span<const int32_t> pages;
  Value* data = nullptr;

  int stride() const { return RoundUp(dim, kVectorFloats); }
  int64_t PageValues() const { return dim > 0 ? int64_t{CeilDiv(kPageKeys, ratio)} * stride() : 0; }
  Value* At(int position) const {
    return data + pages[position / kPageKeys] * PageValues() +
           int64_t{position % kPageKeys / ratio} * stride();
  }
};

struct TailRope {
  std::span<const float> frequencies;
  float magnitude = 1;

  // Rotates the ends of the heads, which lie in a row. A negative position undoes that.
  void Turn(int position, int head_dim, std::span<float> heads) const;
};

void RoundInGroups(const GroupRounding& rounding, std::span<float> values);
// Each is the whole rounding of its kind of row.
void RoundKey(const TailRope& rope, std::span<float> key);
void RoundIndexRow(std::span<float> row);

void CacheRow(std::span<const float> values, _Float16* row);

}  // namespace iskra::cpu
