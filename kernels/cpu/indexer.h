// The indexer on the CPU; kernels/compressed_attention/shape.h has the mathematics.
#pragma once

#include <vector>

#include "kernels/cpu/compressed_rows.h"

namespace iskra::cpu {

// Of the entries that are finished at `position`. `queries` is the token's second projection, whose indexer
// heads are spoiled.
std::vector<float> ScoreEntries(const CompressedShape& shape, const TailRope& rope,
                                const PagedRows<_Float16>& index, int position, const float* projected,
                                float* queries);

// The numbers of the top-k entries, in order. Ties go to the earlier.
std::vector<int> TopEntries(std::span<const float> scores, int top_k);

}  // namespace iskra::cpu
