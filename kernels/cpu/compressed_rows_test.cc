#include "kernels/cpu/compressed_rows.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

namespace iskra::cpu {
namespace {

// Each format's magnitudes, in the order of their codes.
const std::vector<float> kE2M1 = {0, 0.5, 1, 1.5, 2, 3, 4, 6};

std::vector<float> E4M3() {
  std::vector<float> values(127);
  for (int code = 0; code < 127; ++code)
    values[code] = code < 8 ? std::ldexp(code, -9) : std::ldexp(8 + code % 8, code / 8 - 10);
  return values;
}

// By search: the least scale that will do, and then the nearest code, or of two the even one.
void RoundBySearch(const std::vector<float>& magnitudes, std::span<float> group) {
  float scale = 0x1p-40F;
  for (const float value : group) {
    while (std::abs(value) > scale * magnitudes.back()) scale *= 2;
  }
  for (float& value : group) {
    const auto error = [&](size_t code) {
      return std::abs(double{magnitudes[code]} * scale - std::abs(value));
    };
    size_t best = 0;
    for (size_t code = 1; code < magnitudes.size(); ++code) {
      if (error(code) < error(best) || (error(code) == error(best) && code % 2 == 0)) best = code;
    }
    value = std::copysign(magnitudes[best] * scale, value);
  }
}

// Few bits, so that ties and peaks of exactly the largest magnitude are common, and sums are exact.
std::vector<float> CoarseValues(int count, int spread, std::mt19937& random) {
  const int exponent = static_cast<int>(random() % 12) - 8;
  std::vector<float> values(count);
  for (float& value : values)
    value = std::ldexp(static_cast<int>(random() % 61) - 30, exponent - static_cast<int>(random() % spread));
  return values;
}

TEST(LatentRoundingTest, KeysGoToE4M3InGroupsOf64ButForTheirEnds) {
  std::mt19937 random(1);
  const std::vector<float> frequencies(4);
  for (int round = 0; round < 200; ++round) {
    std::vector<float> key = CoarseValues(64 + 64 + 24 + 8, 18, random);
    std::vector<float> expected = key;
    for (const int first : {0, 64, 128})
      RoundBySearch(E4M3(), std::span(expected).subspan(first, first < 128 ? 64 : 24));
    RoundKey({frequencies}, key);
    ASSERT_EQ(key, expected) << round;
  }
}

TEST(LatentRoundingTest, IndexRowsAreTransformedAndGoToE2M1InGroupsOf32) {
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    std::vector<float> row = CoarseValues(64, 1, random);
    std::vector<float> expected(64);
    for (unsigned i = 0; i < 64; ++i) {
      for (unsigned j = 0; j < 64; ++j) expected[i] += (std::popcount(i & j) % 2 == 0 ? row[j] : -row[j]) / 8;
    }
    for (const int first : {0, 32}) RoundBySearch(kE2M1, std::span(expected).subspan(first, 32));
    RoundIndexRow(row);
    ASSERT_EQ(row, expected) << round;
  }
}

TEST(LatentRoundingTest, TinyGroupsKeepTheLeastScale) {
  std::vector<float> values = {0, 0x1p-31F, 0x1p-33F};
  RoundInGroups(kKeyRounding, values);
  EXPECT_EQ(values, (std::vector<float>{0, 0x1p-31F, 0}));
  std::vector<float> zeros(32);
  RoundIndexRow(zeros);
  EXPECT_EQ(zeros, std::vector<float>(32));
}

}  // namespace
}  // namespace iskra::cpu
