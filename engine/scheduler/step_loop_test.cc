// The scheduler, the cache and the drafters, against a fake device.
#include "engine/scheduler/step_loop.h"

#include <gtest/gtest.h>

#include <array>
#include <map>

#include "engine/scheduler/step_loop_fixture.h"

namespace iskra {
namespace {

TEST_P(StepLoopTest, RandomTrafficInASmallCacheLosesAndChangesNothing) {
  int64_t pauses = 0;
  int64_t cached = 0;
  for (int seed = 0; seed < 9; ++seed) {
    SCOPED_TRACE(seed);
    random_.seed(seed);
    const auto drafting = static_cast<Drafting>(seed % 3);
    Start(8 + seed / 2, drafting, 4 + Below(4));
    for (int i = 0; i < 20; ++i) {
      AddRandomRequest();
      if (Below(5) == 0) clients_[Below(clients_.size())].Cancel();
      Run(Below(30));
    }
    Run();
    for (const Client& client : clients_) {
      ASSERT_EQ(client.endings.size(), 1);
      std::vector<int32_t> expected = client.Expected();
      if (client.endings[0].reason == FinishReason::kCancelled) expected.resize(client.tokens.size());
      ASSERT_EQ(client.tokens, expected);
    }
    const EngineStats stats = loop_->stats();
    EXPECT_EQ(stats.used_cache_pages, 0);
    EXPECT_EQ(stats.accepted_tokens > 100, drafting != Drafting::kNone);
    EXPECT_EQ(stats.drafted_tokens > stats.accepted_tokens, drafting != Drafting::kNone);
    pauses += stats.pauses;
    cached += stats.cached_tokens;
  }
  EXPECT_GT(pauses, 10);
  EXPECT_GT(cached, 1000);
}

// A generation prompt ends in tokens that the next turn may drop, together with the reply.
TEST_P(StepLoopTest, ATurnComputesLittleBeforeItsFirstDifference) {
  for (int seed = 0; seed < 6; ++seed) {
    random_.seed(seed);
    Start(64, static_cast<Drafting>(seed % 3), 24);
    std::vector<int32_t> history;
    for (int turn = 0; turn < 4; ++turn) {
      const int same = static_cast<int>(history.size());
      history.resize(same + 1 + Below(80), 100 + turn);
      const std::vector<int32_t> prompt = Joined(history, std::vector<int32_t>(Below(8), 99));
      const Client& client = RunAlone(prompt, 1 + Below(150));
      EXPECT_GE(client.endings.at(0).cached_tokens, same - 128) << "seed " << seed << ", turn " << turn;
      if (Below(2) == 0) history = Joined(prompt, {client.tokens.begin(), client.tokens.end() - 1});
      RunAlone(std::vector<int32_t>(1 + Below(300), 200 + turn), Below(100));
    }
  }
}

TEST_P(StepLoopTest, PromptsThatArriveTogetherShareTheirPrefix) {
  Start(20);
  for (int i = 0; i < 3; ++i) Add({.prompt = std::vector<int32_t>(230, 7), .max_tokens = 5});
  Run();
  EXPECT_EQ(clients_[2].endings.at(0).cached_tokens, 192);
  EXPECT_EQ(loop_->stats().prompt_tokens, 230 + 38 + 38);
}

TEST_P(StepLoopTest, ANextTurnReusesWhatWasGenerated) {
  Start(20);
  const Client& first = RunAlone({1, 2}, 400);
  EXPECT_EQ(RunAlone(Joined({1, 2}, first.tokens), 5).endings.at(0).cached_tokens, 384);
}

TEST_P(StepLoopTest, ALongPromptDoesNotStallARunningStream) {
  Start(20);
  Add({.prompt = {1}, .max_tokens = 100});
  Run(5);
  observed_.phases.clear();
  Add({.prompt = std::vector<int32_t>(890, 7), .max_tokens = 1});
  Run();
  EXPECT_EQ(std::ranges::count(observed_.phases, Phase::kPrompt), 6);
  EXPECT_TRUE(std::ranges::search_n(observed_.phases, 2, Phase::kPrompt).empty());
}

TEST_P(StepLoopTest, AShortPromptPassesLongOnes) {
  Start(64, Drafting::kNone, 24);
  const Client& earlier = RunAlone(std::vector<int32_t>(700, 5), 1);
  for (int i = 0; i < 2; ++i) Add({.prompt = std::vector<int32_t>(900, i), .max_tokens = 3});
  Run(1);
  const Client& fresh = Add({.prompt = {7, 8}, .max_tokens = 1});
  const Client& next_turn = Add({.prompt = Joined(earlier.request->prompt, {7, 8}), .max_tokens = 1});
  Run(2);
  EXPECT_EQ(fresh.endings.size(), 1);
  EXPECT_EQ(next_turn.endings.size(), 1);
  EXPECT_EQ(loop_->stats().waiting, 1);
  Run();
  for (const Client& client : clients_) EXPECT_EQ(client.tokens, client.Expected());
}

TEST_P(StepLoopTest, ShortPromptsAtMostDoubleTheStepsOfLongOnes) {
  Start(64, Drafting::kNone, 24);
  for (int i = 0; i < 2; ++i) Add({.prompt = std::vector<int32_t>(900, i), .max_tokens = 1});
  for (int i = 0; i < 100; ++i) Add({.prompt = std::vector<int32_t>(20 + Below(40), 2 + i), .max_tokens = 1});
  const int steps = 2 * 900 / kLimits.prompt_rows + 1;  // And one to deliver.
  for (int i = 0; i < 2; ++i) {
    Run(steps);
    EXPECT_EQ(clients_[i].endings.size(), 1);
  }
  EXPECT_GT(loop_->stats().waiting, 0);
  Run();
  for (const Client& client : clients_) EXPECT_EQ(client.tokens, client.Expected());
}

TEST_P(StepLoopTest, PromptsOfLikeLengthKeepTheirOrder) {
  Start(64, Drafting::kNone, 24);
  for (const int length : {900, 600}) Add({.prompt = std::vector<int32_t>(length, length), .max_tokens = 1});
  Run(900 / kLimits.prompt_rows + 1);
  EXPECT_EQ(clients_[0].endings.size(), 1);
}

TEST_P(StepLoopTest, PromptsThatPassStillShareTheirPrefixes) {
  Start(64, Drafting::kNone, 24);
  Add({.prompt = std::vector<int32_t>(900, 7), .max_tokens = 1});
  const Client& beginning = Add({.prompt = std::vector<int32_t>(260, 7), .max_tokens = 1});
  for (int i = 0; i < 2; ++i) Add({.prompt = std::vector<int32_t>(170, 8), .max_tokens = 1});
  Run();
  // A state is not kept for a place that no prompt was known to part at.
  EXPECT_EQ(beginning.endings.at(0).cached_tokens, std::get<1>(GetParam()).state ? 0 : 256);
  EXPECT_EQ(clients_.back().endings.at(0).cached_tokens, 128);
}

TEST_P(StepLoopTest, AModelThatDraftsForItselfIsAlwaysRight) {
  Start(40, Drafting::kItself);
  for (int i = 0; i < 2; ++i)
    Add({.prompt = std::vector<int32_t>(120, i), .sampling = {.presence_penalty = 1}, .max_tokens = 151});
  Run();
  for (const Client& client : clients_) {
    EXPECT_GT(client.endings.at(0).drafted_tokens, 115);
    EXPECT_EQ(client.endings.at(0).accepted_tokens, client.endings.at(0).drafted_tokens);
  }
}

TEST_P(StepLoopTest, SimulatedDraftsStandAsOftenAsAsked) {
  Start(20, Drafting::kSimulated);
  EXPECT_EQ(RunAlone({1}, 900).endings.at(0).drafted_tokens, 0);
  for (int i = 0; i < 3; ++i) RunAlone({1}, 900);
  const EngineStats again = loop_->stats();
  const double mean = 0.75 + 0.5625 + 0.421875 + 0.31640625;
  EXPECT_NEAR(4 * static_cast<double>(again.accepted_tokens) / static_cast<double>(again.drafted_tokens),
              mean, 0.2);
}

TEST_P(StepLoopTest, StepsWithoutDraftsStillOverlap) {
  Start(20, Drafting::kSimulated, 12, /*adaptive=*/true);
  RunAlone({1}, 100);
  EXPECT_EQ(observed_.overlapped, std::get<0>(GetParam()) ? 99 : 0);
}

TEST_P(StepLoopTest, ACancellationTakesOneTurn) {
  Start(7);
  for (int i = 0; i < 2; ++i) Add({.prompt = std::vector<int32_t>(300, i)});
  Run(2);
  ASSERT_EQ(loop_->stats().waiting, 1);
  for (Client& client : clients_) client.generation->CancelAll();
  Run(1);
  for (const Client& client : clients_) EXPECT_EQ(client.endings.at(0).reason, FinishReason::kCancelled);
  EXPECT_EQ(loop_->stats().used_cache_pages, 0);
}

TEST_P(StepLoopTest, ADeviceErrorEndsEveryRequestWithIt) {
  Start(7);
  Add({.prompt = {1}});
  Run(3);
  observed_.failure = absl::InternalError("broken");
  Run();
  Add({.prompt = {2}});
  Run();
  for (const Client& client : clients_) EXPECT_EQ(client.endings.at(0).error, observed_.failure);
  EXPECT_TRUE(loop_->stats().failed);
}

INSTANTIATE_TEST_SUITE_P(Models, StepLoopTest,
                         testing::Combine(testing::Bool(),
                                          testing::Values(Layers{false, false}, Layers{true, false},
                                                          Layers{false, true}, Layers{true, true})));

TEST(SamplerStateTest, PenaltiesCountTheLatestTokens) {
  const GenerationRequest request{
      .prompt = {5, 6, 6, 7},
      .sampling = {.presence_penalty = 1, .repeat_last_n = 3, .logit_bias = {{5, 2}}}};
  SamplerState state(request, 0, kFakeVocab);
  const std::vector<int32_t> tokens{5, 6, 6, 7, 7};
  state.Accept(tokens);
  SampleBatch batch;
  const std::vector<int32_t> drafts{8, 5, 9, 9};
  state.AddRow(tokens, drafts, 0, 0, batch);
  state.AddRow(tokens, {}, 1, 0, batch);
  using Edits = std::map<int32_t, std::pair<int, float>>;
  std::array<Edits, 2> edits;
  for (int i = 0; const LogitEdit& edit : batch.edits)
    edits[i++ < batch.rows[0].edits ? 0 : 1][edit.token] = {edit.count, edit.bias};
  EXPECT_EQ(edits[0], (Edits{{5, {1, 2}}, {9, {2, 0}}}));
  EXPECT_EQ(edits[1], (Edits{{5, {0, 2}}, {6, {1, 0}}, {7, {2, 0}}}));
}

}  // namespace
}  // namespace iskra
