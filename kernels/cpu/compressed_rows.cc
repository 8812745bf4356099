#include "kernels/cpu/compressed_rows.h"

#include <algorithm>
#include <cmath>

namespace iskra::cpu {

void TailRope::Turn(int position, int head_dim, std::span<float> heads) const {
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    const float angle = static_cast<float>(position) * frequencies[pair];
    const float cosine = std::cos(angle) * magnitude;
    const float sine = std::sin(angle) * magnitude;
    for (size_t i = head_dim - 2 * (frequencies.size() - pair); i < heads.size(); i += head_dim) {
      const float first = heads[i];
      heads[i] = first * cosine - heads[i + 1] * sine;
      heads[i + 1] = heads[i + 1] * cosine + first * sine;
    }
  }
}

void RoundInGroups(const GroupRounding& rounding, std::span<float> values) {
  for (size_t first = 0; first < values.size(); first += rounding.group) {
    const auto group = values.subspan(first, std::min<size_t>(rounding.group, values.size() - first));
    float peak = 0;
    for (const float value : group) peak = std::max(peak, std::abs(value));
    const float scale = rounding.Scale(peak);
    for (float& value : group) value = rounding.Round(value, scale);
  }
}

void RoundKey(const TailRope& rope, std::span<float> key) {
  RoundInGroups(kKeyRounding, key.first(key.size() - 2 * rope.frequencies.size()));
}

void RoundIndexRow(std::span<float> row) {
  for (size_t bit = 1; bit < row.size(); bit *= 2) {
    for (size_t i = bit; i < row.size(); i = (i + 1) | bit) {
      const float sum = row[i - bit] + row[i];
      row[i] = row[i - bit] - row[i];
      row[i - bit] = sum;
    }
  }
  const float factor = 1 / std::sqrt(static_cast<float>(row.size()));
  for (float& value : row) value *= factor;
  RoundInGroups(kIndexRounding, row);
}

void CacheRow(std::span<const float> values, _Float16* row) {
  std::ranges::transform(values, row,
                         [](float value) { return static_cast<_Float16>(CacheableValue(value)); });
}

}  // namespace iskra::cpu
