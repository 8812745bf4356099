#include "engine/cache/cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "absl/strings/escaping.h"

namespace iskra {
namespace {

// Whole pages, each filled with one token.
std::vector<int32_t> Pages(std::initializer_list<int32_t> fills) {
  std::vector<int32_t> tokens;
  for (const int32_t fill : fills) tokens.insert(tokens.end(), kPageTokens, fill);
  return tokens;
}

// Runs a prompt to its end, and returns how many of its pages came from the cache.
int Visit(Cache& cache, const std::vector<int32_t>& tokens) {
  CacheTable table;
  const int length = static_cast<int>(tokens.size());
  if (!cache.Admit(table, tokens, length, length, 0)) return -1;
  const int reused = table.position / kPageTokens;
  while (table.position < length) {
    cache.Advance(table, cache.Reserve(table, std::min(length - table.position, 300)));
    cache.Commit(table, tokens);
    cache.BeginStep();
  }
  cache.Release(table);
  return reused;
}

TEST(CacheTest, ReusesOnlyACommonPrefix) {
  Cache cache({.pages = 16});
  EXPECT_EQ(Visit(cache, Pages({1, 2, 3})), 0);
  EXPECT_EQ(Visit(cache, Pages({1, 2, 3})), 3);
  EXPECT_EQ(Visit(cache, Pages({1, 9, 3})), 1);
  EXPECT_EQ(Visit(cache, Pages({2, 3})), 0);
  EXPECT_EQ(cache.used_pages(), 0);
}

TEST(CacheTest, ForgetsTheEndOfTheOldestPrefixFirst) {
  Cache cache({.pages = 5});
  Visit(cache, Pages({1, 2}));
  Visit(cache, Pages({3, 4}));
  Visit(cache, Pages({5, 6}));
  EXPECT_EQ(Visit(cache, Pages({3, 4})), 2);
  EXPECT_EQ(Visit(cache, Pages({1, 2})), 1);
}

TEST(CacheTest, SharedPagesCountOnceAndStayUntilTheLastUserLeaves) {
  Cache cache({.pages = 4});
  const std::vector<int32_t> tokens = Pages({1, 2});
  CacheTable first;
  CacheTable second;
  ASSERT_TRUE(cache.Admit(first, tokens, 128, 130, 0));
  cache.Advance(first, 128);
  cache.Commit(first, tokens);
  ASSERT_TRUE(cache.Admit(second, tokens, 128, 130, 0));
  EXPECT_EQ(cache.used_pages(), 4);
  EXPECT_EQ(cache.Reserve(second, 65), 64);
  cache.Release(first);
  EXPECT_EQ(cache.used_pages(), 3);
  EXPECT_EQ(cache.Reserve(second, 65), 65);
}

TEST(CacheTest, ARefusalChangesNothing) {
  Cache cache({.pages = 3});
  Visit(cache, Pages({1, 2}));
  CacheTable table;
  EXPECT_FALSE(cache.Admit(table, Pages({1, 2}), 128, 192, 1));
  EXPECT_TRUE(table.pages.empty());
  EXPECT_EQ(Visit(cache, Pages({1, 2})), 2);
}

TEST(CacheTest, ASharedBeginningGetsASnapshotOnceTwoPromptsHaveParted) {
  Cache cache({.pages = 32, .states = 8});
  EXPECT_EQ(Visit(cache, Pages({1, 2, 3, 4, 4, 4})), 0);
  EXPECT_EQ(Visit(cache, Pages({1, 2, 3, 5, 5, 5})), 0);
  EXPECT_EQ(Visit(cache, Pages({1, 2, 3, 6, 6, 6})), 3);
  EXPECT_EQ(Visit(cache, Pages({1, 2, 3, 5, 5, 7})), 5);
}

TEST(CacheTest, AnEditResumesFromAnIntervalsCheckpoint) {
  for (const ExecutorOptions& options :
       {ExecutorOptions{.window = 100, .pages = 200, .window_pages = 16},
        ExecutorOptions{.window = 100, .pages = 200, .window_pages = 16, .states = 8}}) {
    Cache cache(options);
    std::vector<int32_t> tokens(3900, 1);
    Visit(cache, tokens);
    tokens[2100] = 2;
    EXPECT_EQ(Visit(cache, tokens) * kPageTokens, 2048);
  }
}

// The digests are Python's: hashlib.sha256(b"\0key"), and then of b"\2", the digest before and 64 tokens.
TEST(CacheTest, NamesAreChainedSha256Digests) {
  const NamedPrompt prompt(CacheScope::Shared("key"), Pages({1, 2}), 0);
  const PageName& name = prompt.names.at(1);
  EXPECT_EQ(absl::BytesToHexString(std::string(name.begin(), name.end())),
            "601d16fd6f6489fb1074eaf8a247bb604762d65aa83dc0359d0fa0827e6bcce8");
}

TEST(CacheTest, LookingAgainCostsNoMoreForALongPrompt) {
  for (const ExecutorOptions& options :
       {ExecutorOptions{.pages = 1200}, ExecutorOptions{.pages = 1200, .states = 8},
        ExecutorOptions{.window = 100, .pages = 1200, .window_pages = 16}}) {
    Cache cache(options);
    std::vector<int32_t> tokens(size_t{1000} * kPageTokens, 1);
    Visit(cache, tokens);
    tokens.resize(size_t{990} * kPageTokens);
    tokens.resize(size_t{1100} * kPageTokens, 2);
    NamedPrompt waiting(CacheScope::Shared(""), tokens, 1100 * kPageTokens);
    CacheTable other;
    ASSERT_TRUE(cache.Admit(other, Pages({3}), 0, 150 * kPageTokens, 0));
    const int position = cache.ResumePosition(waiting);
    EXPECT_GE(position, 960 * kPageTokens);

    const int64_t before = cache.lookups();
    EXPECT_EQ(cache.ResumePosition(waiting), position);
    EXPECT_FALSE(cache.HasRoom(waiting, waiting.length, 0));
    EXPECT_LT(cache.lookups() - before, 30);
  }
}

TEST(CacheTest, AWaitingPromptFollowsWhatIsCachedAndOverwritten) {
  std::mt19937 random;
  Cache cache({.pages = 24});
  const std::vector<int32_t> tokens(size_t{20} * kPageTokens, 0);
  NamedPrompt waiting(CacheScope::Shared(""), tokens, 20 * kPageTokens);
  for (int i = 0; i < 200; ++i) {
    const size_t length = 1 + random() % tokens.size();
    Visit(cache, std::vector<int32_t>(length, static_cast<int32_t>(random() % 3)));
    NamedPrompt fresh(CacheScope::Shared(""), tokens, 20 * kPageTokens);
    ASSERT_EQ(cache.ResumePosition(waiting), cache.ResumePosition(fresh));
  }
}

TEST(CacheTest, PagesThatTablesShareComeFreeWithTheLast) {
  Cache cache({.pages = 6});
  const std::vector<int32_t> tokens = Pages({1, 2, 3});
  CacheTable first;
  CacheTable second;
  ASSERT_TRUE(cache.Admit(first, tokens, 192, 193, 0));
  cache.Advance(first, 192);
  cache.Commit(first, tokens);
  ASSERT_TRUE(cache.Admit(second, tokens, 192, 193, 0));
  NamedPrompt waiting(CacheScope::Shared(""), Pages({4}), 0);
  const std::vector<const CacheTable*> both{&first, &second};
  const auto releases = [&](int pages) {
    return cache.ReleasesForRoom(waiting, pages * kPageTokens, 0, both);
  };
  EXPECT_EQ(releases(1), 0);
  EXPECT_EQ(releases(2), 1);
  EXPECT_EQ(releases(3), 2);
  EXPECT_EQ(releases(7), std::nullopt);
  EXPECT_EQ(cache.used_pages(), 5);
}

}  // namespace
}  // namespace iskra
