// What requests may learn from each other, and how long they keep each other waiting.
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "engine/scheduler/step_loop_fixture.h"

namespace iskra {
namespace {

std::vector<int32_t> Repeated(int32_t token, int count) { return std::vector<int32_t>(count, token); }

TEST_P(StepLoopTest, ScopesShareNoPrefix) {
  Start(64, Drafting::kNone, 24);
  const auto add = [&](const char* scope) -> const Client& {
    return Add({.prompt = Repeated(7, 230), .max_tokens = 2, .cache_scope = scope});
  };
  for (const char* scope : {"a", "b"}) add(scope);
  Run();
  for (const char* scope : {"", "ab", "a", "b"}) add(scope);
  Run();
  std::vector<int> cached;
  for (const Client& client : clients_) cached.push_back(client.endings.at(0).cached_tokens);
  EXPECT_EQ(cached, (std::vector{0, 0, 0, 0, 192, 192}));
}

TEST_P(StepLoopTest, AnUncachedPromptIsSharedByItsChoicesAlone) {
  Start(64, Drafting::kNone, 24);
  Add({.prompt = Repeated(7, 230), .choices = 12, .max_tokens = 5, .cache_prompt = false});
  Add({.prompt = Repeated(7, 230), .max_tokens = 5, .cache_prompt = false});
  Run();
  EXPECT_EQ(loop_->stats().prompt_tokens, 230 + 11 * 38 + 230);
  EXPECT_EQ(RunAlone(Repeated(7, 230), 1).endings.at(0).cached_tokens, 0);
}

TEST_P(StepLoopTest, UncachedPromptsLeaveNothingThatDisplacesCachedOnes) {
  Start(12);
  RunAlone(Repeated(1, 230), 1);
  for (int i = 0; i < 8; ++i) {
    Add({.prompt = Repeated(2 + i, 230), .choices = 1 + i % 2, .max_tokens = 40, .cache_prompt = false});
    Run();
  }
  EXPECT_EQ(RunAlone(Repeated(1, 230), 1).endings.at(0).cached_tokens, 192);
}

TEST_P(StepLoopTest, ADraftModelReusesAPrefixOnlyWithinItsScope) {
  Start(64, Drafting::kItself, 24);
  const auto drafter_reads_it_all = [&](const char* scope, bool cache_prompt) {
    drafters_.phases.clear();
    Add({.prompt = Repeated(7, 700), .max_tokens = 5, .cache_prompt = cache_prompt, .cache_scope = scope});
    Run();
    return std::ranges::count(drafters_.phases, Phase::kPrompt) > 700 / kLimits.prompt_rows;
  };
  EXPECT_TRUE(drafter_reads_it_all("a", false));
  EXPECT_TRUE(drafter_reads_it_all("a", true));
  EXPECT_TRUE(drafter_reads_it_all("b", true));
  EXPECT_TRUE(drafter_reads_it_all("a", false));
  EXPECT_FALSE(drafter_reads_it_all("a", true));
}

TEST_P(StepLoopTest, SimulatedDraftsComeOnlyFromTheSameScope) {
  Start(20, Drafting::kSimulated);
  const auto drafts = [&](const char* scope, bool cache_prompt) {
    const Client& client =
        Add({.prompt = {1}, .max_tokens = 20, .cache_prompt = cache_prompt, .cache_scope = scope});
    Run();
    return client.endings.at(0).drafted_tokens > 0;
  };
  EXPECT_FALSE(drafts("a", false));
  EXPECT_FALSE(drafts("a", true));
  EXPECT_FALSE(drafts("b", true));
  EXPECT_FALSE(drafts("a", false));
  EXPECT_TRUE(drafts("a", true));
}

// With 64 pages the choices take every slot, and with 9 every page.
TEST_P(StepLoopTest, AShortRequestDoesNotWaitForAnothersChoices) {
  for (const int pages : {64, 9}) {
    for (const int head_start : {0, 30, 150}) {
      SCOPED_TRACE(testing::Message() << pages << " pages, after " << head_start);
      Start(pages, Drafting::kNone, 24);
      Add({.prompt = Repeated(1, 70), .choices = 128, .max_tokens = 300});
      Run(head_start);
      const Client& small = Add({.prompt = Repeated(2, 100), .max_tokens = 8});
      Run(16);
      EXPECT_EQ(small.tokens, small.Expected());
    }
  }
}

TEST_P(StepLoopTest, RequestsWithManyPromptsOrChoicesGetEqualShares) {
  Start(64, Drafting::kNone, 24);
  GenerationRequest many_prompts{.max_tokens = 150};
  for (int i = 0; i < 8; ++i) {
    many_prompts.prompt = {i};
    Add(many_prompts);
  }
  Run(10);
  Add({.prompt = {9}, .choices = 8, .max_tokens = 150});
  Run(60);
  EXPECT_EQ(loop_->stats().pauses, 4);
  EXPECT_EQ(std::count_if(clients_.begin() + 8, clients_.end(),
                          [](const Client& client) { return !client.tokens.empty(); }),
            4);
  Run();
  EXPECT_EQ(loop_->stats().pauses, 4);
  for (const Client& client : clients_) EXPECT_EQ(client.tokens, client.Expected());
}

TEST_P(StepLoopTest, RequestsTakeTurnsWhereOneChoiceFits) {
  Start(7, Drafting::kNone, 24);
  Add({.prompt = Repeated(1, 380), .choices = 20, .max_tokens = 10, .cache_prompt = false});
  const Client& other = Add({.prompt = Repeated(2, 380), .max_tokens = 10});
  Run(32);
  EXPECT_EQ(other.tokens, other.Expected());
}

TEST_P(StepLoopTest, WhatFitsPassesAPromptThatDoesNot) {
  Start(16, Drafting::kNone, 24);
  Add({.prompt = Repeated(1, 130), .max_tokens = 200});
  const Client& large = Add({.prompt = Repeated(2, 900), .max_tokens = 1});
  Run(20);
  const Client& small = Add({.prompt = {3}, .max_tokens = 8});
  Run(12);
  EXPECT_EQ(small.tokens, small.Expected());
  EXPECT_TRUE(large.tokens.empty());
  Run();
  EXPECT_EQ(loop_->stats().pauses, 0);
}

// Those that pass are many and short, or share a prefix and never end.
TEST_P(StepLoopTest, ThoseThatPassAPromptDoNotStarveIt) {
  for (const int tokens : {40, 800}) {
    SCOPED_TRACE(tokens);
    Start(16, Drafting::kNone, 24);
    Add({.prompt = Repeated(1, 130), .max_tokens = 50});
    const Client& large = Add({.prompt = Repeated(2, 960), .max_tokens = 1});
    for (int i = 0; i < 25; ++i) {
      Add({.prompt = Repeated(3, 130), .max_tokens = tokens});
      Run(10);
    }
    EXPECT_FALSE(clients_[2].tokens.empty());
    EXPECT_EQ(large.tokens, large.Expected());
    EXPECT_EQ(loop_->stats().pauses > 0, tokens == 800);
  }
}

TEST_P(StepLoopTest, ARequestThatIsCancelledNoLongerKeepsOthersOut) {
  Start(16, Drafting::kNone, 24);
  Add({.prompt = Repeated(1, 130), .max_tokens = 10});
  const Client& large = Add({.prompt = Repeated(2, 960), .max_tokens = 1});
  Add({.prompt = Repeated(3, 130)});
  Run(40);
  const Client& small = Add({.prompt = {4}, .max_tokens = 1});
  Run(5);
  EXPECT_TRUE(small.tokens.empty());
  large.Cancel();
  Run(5);
  EXPECT_EQ(small.tokens, small.Expected());
}

}  // namespace
}  // namespace iskra
