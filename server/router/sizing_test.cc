#include "server/router/sizing.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "server/router/fake_backend.h"

namespace iskra {
namespace {

// The model has 10 GiB of weights, and 8,192 tokens of its cache take 1 GiB.
Sizing SizingWith(std::string_view flags, int budget_gib, bool alone = true) {
  const FakeBackend machine;
  return FirstSizing(*machine.Open("a-10").value(), FakeCommandLine(flags).settings.model, {},
                     budget_gib * kFakeGiB, alone)
      .value();
}

TEST(SizingTest, TheCacheIsTheSameWithAShorterContext) {
  for (const bool alone : {false, true}) {
    for (int budget = 11; budget < 200; budget += 1 + budget / 8) {
      const Sizing plain = SizingWith("", budget, alone);
      EXPECT_LE(plain.plan.total(), budget * kFakeGiB);
      for (const int context : {100, 4096, plain.options.context}) {
        const Sizing bounded = SizingWith(absl::StrCat("-c ", context), budget, alone);
        EXPECT_EQ(bounded.options.context, context);
        EXPECT_EQ(bounded.options.cache_tokens, plain.options.cache_tokens)
            << budget << " GiB, -c " << context;
      }
    }
  }
}

TEST(SizingTest, CacheRamIsTheRoomBeyondOneContext) {
  EXPECT_EQ(SizingWith("-c 8192 --cache-ram 0", 80).options.cache_tokens, 8192);
  EXPECT_EQ(SizingWith("-c 8192 --cache-ram 2048", 80).options.cache_tokens, 3 * 8192);
  EXPECT_EQ(SizingWith("--cache-ram 0", 80).options.cache_tokens, FakeBackend::kTrainedContext);
  EXPECT_EQ(SizingWith("--cache-ram -1", 80).plan.total(), SizingWith("", 80).plan.total());
  const Sizing most = SizingWith("-c 8192 --cache-ram 61440", 71);
  EXPECT_EQ(most.plan.total(), 71 * kFakeGiB);
  EXPECT_EQ(most.notice, "");
}

TEST(SizingTest, TheRoomBeyondOneContextComesOnlyFromWhatIsFree) {
  const Sizing lowered = SizingWith("-c 8192 --cache-ram 2147483647", 14);
  EXPECT_EQ(lowered.plan.total(), 14 * kFakeGiB);
  EXPECT_THAT(lowered.notice, testing::HasSubstr("cache-ram is lowered"));

  const FakeBackend machine;
  const auto file = machine.Open("a-10").value();
  const ModelSettings settings = FakeCommandLine("-c 8192").settings.model;
  const Sizing least = LeastSizing(*file, settings, {}, 80 * kFakeGiB, /*alone=*/false).value();
  EXPECT_EQ(least.plan.total(), 11 * kFakeGiB);
  for (const int64_t spare : {0, 1, 2})
    EXPECT_EQ(WithSpareCache(*file, settings, least, 80 * kFakeGiB, spare * kFakeGiB).plan.total(),
              (11 + spare) * kFakeGiB);
}

}  // namespace
}  // namespace iskra
