// Runs requests through the scheduler, the cache and the drafters, on a fake device.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <numeric>
#include <random>
#include <tuple>

#include "engine/draft/model_drafter.h"
#include "engine/draft/ngram_drafter.h"
#include "engine/draft/simulated_drafter.h"
#include "engine/scheduler/fake_executor.h"
#include "engine/scheduler/step_loop.h"

namespace iskra {

inline constexpr int kContext = 1000;
inline constexpr int kWindow = 70;
inline constexpr BatchLimits kLimits{.prompt_rows = 150, .generated_rows = 12, .attended = 3000};

// What the model has beside pages.
struct Layers {
  bool window;
  bool state;
};

enum class Drafting : uint8_t { kNone, kNgram, kItself, kSimulated };

// Allows the tokens whose parity is that of the sum of the earlier ones.
class ParityConstraint final : public TokenConstraint {
 public:
  bool FillMask(std::span<const int32_t> drafts, std::span<uint32_t> mask) override {
    mask[0] = std::accumulate(drafts.begin(), drafts.end(), sum_) % 2;
    return true;
  }
  void Accept(int32_t token) override { sum_ += token; }

 private:
  int sum_ = 0;
};

// Reads one choice.
struct Client {
  std::shared_ptr<const GenerationRequest> request;
  std::shared_ptr<Generation> generation;
  int choice = 0;
  std::vector<int32_t> tokens;
  std::vector<FinishEvent> endings;

  void Cancel() const { generation->Cancel(choice); }

  // By plain decoding, with no cache.
  std::vector<int32_t> Expected() const {
    std::vector<int32_t> all = request->prompt;
    SamplerState sampler(*request, choice, kFakeVocab);
    int sum = 0;
    for (uint64_t hash = HashOf(all); std::ssize(all) - std::ssize(request->prompt) < request->max_tokens;) {
      SampleBatch batch;
      sampler.AddDraftRow(all, {}, 0, 0, batch);
      all.push_back(FakeToken(hash, batch.rows[0], batch.edits, request->make_constraint ? sum % 2 : -1));
      sampler.Accept(all);
      hash = MixKey(hash, all.back());
      sum += all.back();
      if (std::ranges::count(request->stop_tokens, all.back()) > 0 || all.size() == kContext) break;
    }
    return {all.begin() + std::ssize(request->prompt), all.end()};
  }
};

inline std::vector<int32_t> Joined(std::vector<int32_t> first, const std::vector<int32_t>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The first parameter is whether the device is asynchronous.
class StepLoopTest : public testing::TestWithParam<std::tuple<bool, Layers>> {
 protected:
  void Start(int pages, Drafting drafting = Drafting::kNone, int places = 12, bool adaptive = false) {
    const auto [ahead, layers] = GetParam();
    const ExecutorOptions sizes{.vocab = kFakeVocab,
                                .window = layers.window ? kWindow : 0,
                                .pages = pages,
                                .limits = kLimits,
                                .window_pages = layers.window ? WindowSpan(kWindow) + 2 * (places - 4) : 0,
                                .states = layers.state ? places : 0,
                                .tentative_rows = 4};
    std::unique_ptr<Drafter> drafter;
    if (drafting == Drafting::kNgram) drafter = NewNgramDrafter(nullptr);
    if (drafting == Drafting::kSimulated) drafter = NewSimulatedDrafter(nullptr, 0.75F);
    if (drafting == Drafting::kItself)
      drafter = NewModelDrafter(nullptr, std::make_unique<FakeExecutor>(sizes, ahead, drafters_), sizes);
    const EngineOptions options{.max_sequences = 8, .draft = {.most_tokens = 4, .adaptive = adaptive}};
    loop_ = std::make_unique<StepLoop>(std::make_unique<FakeExecutor>(sizes, ahead, observed_), sizes,
                                       options, std::move(drafter));
    clients_.clear();
  }

  // Returns the first choice's client. The others follow it in `clients_`.
  Client& Add(GenerationRequest request) {
    const auto shared = std::make_shared<const GenerationRequest>(std::move(request));
    const auto generation = std::make_shared<Generation>(shared->choices);
    for (const std::shared_ptr<Sequence>& sequence : NewSequences(shared, generation, kContext, kFakeVocab)) {
      clients_.push_back({shared, generation, sequence->choice});
      loop_->Add(sequence);
    }
    return clients_[clients_.size() - shared->choices];
  }

  void Run(int turns = 100'000) {
    for (; turns > 0 && !loop_->idle(); --turns) loop_->Turn();
    loop_->AnnounceEndings();
    for (size_t first = 0; first < clients_.size(); first += clients_[first].request->choices) {
      for (const GenerationEvent& event : clients_[first].generation->Read({})) {
        Client& client = clients_[first + std::visit([](const auto& any) { return any.choice; }, event)];
        EXPECT_TRUE(client.endings.empty());
        if (const auto* token = std::get_if<TokenEvent>(&event)) client.tokens.push_back(token->token);
        if (const auto* ending = std::get_if<FinishEvent>(&event)) client.endings.push_back(*ending);
      }
    }
  }

  const Client& RunAlone(std::vector<int32_t> prompt, int tokens) {
    const Client& client = Add({.prompt = std::move(prompt), .max_tokens = tokens});
    Run();
    EXPECT_EQ(client.tokens, client.Expected());
    return client;
  }

  int Below(size_t limit) { return static_cast<int>(random_() % limit); }

  // Prompts have few beginnings, or go on from an earlier reply, so that much is shared.
  void AddRandomRequest() {
    std::vector<int32_t> prompt(Below(Below(4) == 0 ? 300 : 140), Below(3));
    if (!clients_.empty() && Below(3) == 0) {
      const Client& earlier = clients_[Below(clients_.size())];
      prompt = Joined(earlier.request->prompt, earlier.tokens);
      prompt.resize(std::min<size_t>(prompt.size(), 200 + Below(100)));
    }
    prompt.push_back(Below(kFakeVocab));
    GenerationRequest request{
        .prompt = prompt,
        .sampling = {.presence_penalty = static_cast<float>(Below(2)), .repeat_last_n = 3},
        .choices = Below(6) == 0 ? 2 + Below(3) : 1,
        .max_tokens = Below(200),
        .stop_tokens = {1, 2, 3, 4, 5, 6, 7, 8, 9},
        .cache_prompt = Below(4) > 0,
        .cache_scope = Below(5) == 0 ? "other" : ""};
    if (Below(4) == 0) request.make_constraint = [] { return std::make_unique<ParityConstraint>(); };
    Add(std::move(request));
  }

  std::mt19937 random_;
  Observed observed_;
  Observed drafters_;
  std::unique_ptr<StepLoop> loop_;
  std::deque<Client> clients_;
};

}  // namespace iskra
