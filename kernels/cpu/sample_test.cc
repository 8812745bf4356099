// The sampler against probabilities worked out by hand. The CUDA sampler is held to this one by the selftest.
#include "kernels/cpu/sample.h"

#include <gmock/gmock.h>

#include <vector>

namespace iskra::cpu {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

std::vector<float> Logits() { return {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)}; }

SampleResult SampleOnce(const SampleRow& row, const std::vector<LogitEdit>& edits = {},
                        const std::vector<uint32_t>& masks = {}, std::vector<float> logits = Logits()) {
  return Sample(row, edits, masks, logits);
}

// Four standard deviations of 20,000 draws are at most 0.014.
void ExpectFrequencies(SampleRow row, const std::vector<double>& expected) {
  constexpr int kDraws = 20'000;
  std::vector<double> frequencies(expected.size());
  for (int i = 0; i < kDraws; ++i) {
    row.noise_key = MixKey(1, i);
    frequencies[SampleOnce(row).token] += 1.0 / kDraws;
  }
  EXPECT_THAT(frequencies, Pointwise(DoubleNear(0.014), expected));
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(frequencies[i] == 0, expected[i] == 0);
}

TEST(SampleTest, FollowsTheSoftmaxAtItsTemperature) {
  ExpectFrequencies({.temperature = 1}, {0.1, 0.4, 0.2, 0.3});
  ExpectFrequencies({.temperature = 0.5}, {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0});
  ExpectFrequencies({.temperature = 0}, {0, 1, 0, 0});
}

TEST(SampleTest, CutsComeInOrderAndBeforeTheTemperature) {
  ExpectFrequencies({.temperature = 1, .top_k = 3}, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0});
  ExpectFrequencies({.temperature = 1, .top_p = 0.75}, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0});
  ExpectFrequencies({.temperature = 1, .top_k = 3, .top_p = 0.75}, {0, 4 / 7.0, 0, 3 / 7.0});
  ExpectFrequencies({.temperature = 0.5, .min_p_distance = Distance(0, std::log(0.6F))},
                    {0, 16 / 25.0, 0, 9 / 25.0});
  ExpectFrequencies({.temperature = 1, .top_p = 0}, {0, 1, 0, 0});
}

TEST(SampleTest, PenaltiesLowerLogitsOfEitherSign) {
  const SampleRow row{.repeat_penalty = 2, .presence_penalty = 0.5, .frequency_penalty = 0.25};
  EXPECT_EQ(Edited(3, {.count = 2, .bias = 1}, row), 1);
  EXPECT_EQ(Edited(-1, {.count = 1}, row), -2.75);
  EXPECT_EQ(Edited(3, {.count = 0, .bias = 1}, row), 4);
}

TEST(SampleTest, LogprobsAreTheModelsOwn) {
  const SampleResult result = SampleOnce({.edits = 1, .top_logprobs = 2}, {{.token = 0, .bias = 9}});
  EXPECT_EQ(result.token, 0);
  EXPECT_NEAR(result.logprob, std::log(0.1), 1e-6);
  EXPECT_EQ(result.top_tokens[1], 3);
  EXPECT_NEAR(result.top_logprobs[1], std::log(0.3), 1e-6);
}

TEST(SampleTest, ObeysAMaskAndReportsWhatCannotBeSampled) {
  EXPECT_EQ(SampleOnce({.mask = 0}, {}, {0b0101}).token, 2);
  EXPECT_EQ(SampleOnce({.mask = 0}, {}, {0}).token, kNoTokenAllowed);
  EXPECT_EQ(SampleOnce({}, {}, {}, {1, NAN}).token, kNonFiniteLogits);
}

}  // namespace
}  // namespace iskra::cpu
