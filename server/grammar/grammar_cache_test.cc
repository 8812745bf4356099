#include "server/grammar/grammar_cache.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>

#include "loader/tokenizer/test_tokenizer.h"
#include "server/grammar/grammar_matcher.h"
#include "server/grammar/reply_grammar.h"
#include "server/parsers/parser_options.h"

namespace iskra {
namespace {

TEST(GrammarCacheTest, ReusesAGrammarOnlyWithinItsScope) {
  const Tokenizer tokenizer = TestTokenizer();
  GrammarCache cache;
  const auto compile = [&](const char* scope) {
    const ReplyDemands demands{.gbnf = R"(root ::= "yes")", .cache_scope = scope};
    return CompileReplyGrammar(demands, {}, tokenizer, cache, {}).value().grammar->gbnf.grammar;
  };
  const auto first = compile("a");
  EXPECT_NE(compile("b"), first);
  EXPECT_NE(compile(""), first);
  EXPECT_EQ(compile("a"), first);
}

TEST(GrammarCacheTest, RequestsThatComeTogetherCompileOnceUnlessTheFirstLeaves) {
  constexpr int kRequests = 12;
  GrammarCache cache;
  std::atomic<int> runs = 0;
  std::atomic<int> served = 0;
  std::latch waiting(kRequests - 1);
  const auto request = [&] {
    bool counted = false;
    const WorkBudget budget{.check = [&] {
      if (!std::exchange(counted, true)) waiting.count_down();
      return absl::OkStatus();
    }};
    served += cache
                  .Get("key", budget,
                       [&]() -> absl::StatusOr<GrammarCache::Compiled> {
                         if (++runs > 1) return GrammarCache::Compiled();
                         waiting.wait();
                         return absl::CancelledError();
                       })
                  .ok();
  };
  std::vector<std::jthread> threads;
  for (int i = 0; i < kRequests; ++i) threads.emplace_back(request);
  threads.clear();
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(served, kRequests - 1);
}

}  // namespace
}  // namespace iskra
