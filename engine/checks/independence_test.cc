// Output does not depend on load: a request's logits are the same to the bit, whatever else the engine does,
// and with or without drafts.
#include <algorithm>
#include <cstring>
#include <latch>
#include <map>
#include <set>

#include "engine/checks/random_drafter.h"
#include "engine/checks/random_model.h"
#include "engine/checks/test_devices.h"
#include "engine/draft/draft_source.h"

namespace iskra {
namespace {

constexpr int kVocab = 333;
const SamplingParams kSeeded{.temperature = 1, .top_k = 50, .top_p = 0.9F, .repeat_penalty = 1.1F, .seed = 5};

struct Outcome {
  std::map<int, std::vector<float>> logits;       // By position.
  std::vector<std::pair<int32_t, float>> tokens;  // With their logprobs.
  FinishEvent finish;
};

class LoadedDraft final : public DraftSource {
 public:
  explicit LoadedDraft(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  MemoryPlan Plan(const Device& /*device*/, const EngineOptions& /*options*/) const override { return {}; }
  absl::StatusOr<std::unique_ptr<Drafter>> Start(const std::shared_ptr<const Model>& /*target*/,
                                                 Executor& /*executor*/,
                                                 const EngineOptions& options) const override {
    return StartSmallModel(model_, options);
  }

 private:
  std::shared_ptr<const Model> model_;
};

// Notes a row of a learned drafter's own logits in each round.
class WatchedDraft final : public DraftSource {
 public:
  explicit WatchedDraft(std::shared_ptr<const LearnedSource> source) : source_(std::move(source)) {}

  MemoryPlan Plan(const Device& /*device*/, const EngineOptions& /*options*/) const override { return {}; }
  absl::StatusOr<std::unique_ptr<Drafter>> Start(const std::shared_ptr<const Model>& target,
                                                 Executor& executor,
                                                 const EngineOptions& options) const override {
    return source_->StartObserved(target, executor, options, [this](auto /*picks*/, ModelExecutor& own) {
      rounds_.push_back(own.ReadLogits(0).value());
      return absl::OkStatus();
    });
  }

  // The engine must be idle.
  std::vector<std::vector<float>> TakeRounds() const { return std::exchange(rounds_, {}); }

 private:
  std::shared_ptr<const LearnedSource> source_;
  mutable std::vector<std::vector<float>> rounds_;
};

// Drafts nothing. For a single stream, notes how many drafts stood between one round and the next.
class AcceptanceWatch final : public DraftSource {
 public:
  explicit AcceptanceWatch(std::set<int64_t>& lengths) : lengths_(lengths) {}

  MemoryPlan Plan(const Device& /*device*/, const EngineOptions& /*options*/) const override { return {}; }
  absl::StatusOr<std::unique_ptr<Drafter>> Start(const std::shared_ptr<const Model>& /*target*/,
                                                 Executor& /*executor*/,
                                                 const EngineOptions& /*options*/) const override {
    return std::make_unique<Watcher>(lengths_);
  }

 private:
  struct Watcher final : Drafter {
    explicit Watcher(std::set<int64_t>& noted) : lengths(noted) {}

    absl::Status Propose(std::span<DraftJob> jobs) override {
      const int64_t before = std::exchange(tokens, std::ssize(jobs.front().context.tokens));
      if (before > 0) lengths.insert(tokens - before - 1);
      return absl::OkStatus();
    }
    void Release(const DraftContext& /*context*/) override { tokens = 0; }

    std::set<int64_t>& lengths;
    int64_t tokens = 0;
  };

  std::set<int64_t>& lengths_;
};

RandomModel ModelNamed(std::string_view name) {
  if (name.ends_with("compressed")) return RandomCompressed();
  if (name.ends_with("hybrid")) return WithExperts(RandomHybrid(), {8, 2}, 64, 64);
  if (name.ends_with("windowed")) return WithExperts(RandomWindowed(100), {8, 2}, 64);
  if (name.ends_with("sandwich")) {
    RandomModel model = WithExperts(RandomSandwich(), {8, 2}, 64, 64);
    model.expert_norms = true;
    return model;
  }
  RandomModel model = WithHeads(InFormats({}, {"Q4_K", "Q6_K", "Q2_0", "Q8_0", "BF16"}), 6, 2, 128);
  model.attention.qk_norms = true;
  return model;
}

class IndependenceTest : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    const auto model = ModelNamed(GetParam()).Load(device_);
    ASSERT_TRUE(model.ok()) << model.status();
    model_ = *model;
  }

  static EngineOptions Roomy() { return {.context = 1024, .cache_tokens = 32768, .least_sequences = 80}; }
  std::unique_ptr<Engine> Start(const EngineOptions& options) const {
    return StartEngine(model_, options).value();
  }

  static void SubmitOther(Engine& engine, int index, int prompt, int tokens) {
    EXPECT_TRUE(
        engine.Submit({.prompt = RandomTokens(prompt, kVocab, 100 + index), .max_tokens = tokens}).ok());
  }

  Outcome Run(Engine& engine, const std::function<void()>& after_submitting = [] {}) const {
    Outcome outcome;
    GenerationRequest request = request_;
    request.sampling.logprobs = true;
    request.on_logits = [&](int position, std::span<const float> logits) {
      EXPECT_TRUE(outcome.logits.try_emplace(position, logits.begin(), logits.end()).second);
    };
    const auto generation = *engine.Submit(request);
    after_submitting();
    while (true) {
      for (const GenerationEvent& event : generation->Read(std::chrono::seconds(1))) {
        if (const auto* finish = std::get_if<FinishEvent>(&event)) {
          EXPECT_EQ(finish->reason, FinishReason::kLength) << finish->error;
          outcome.finish = *finish;
          return outcome;
        }
        outcome.tokens.emplace_back(std::get<TokenEvent>(event).token, std::get<TokenEvent>(event).logprob);
      }
    }
  }

  Outcome RunAlone() const { return Run(*Start(Roomy())); }

  // Submits a request that holds the engine until the latch is released.
  static std::shared_ptr<std::latch> Hold(Engine& engine, GenerationRequest request) {
    const auto released = std::make_shared<std::latch>(1);
    request.on_logits = [released](int /*position*/, std::span<const float> /*logits*/) { released->wait(); };
    EXPECT_TRUE(engine.Submit(request).ok());
    return released;
  }

  // An older request grows into the pages of ours. It holds the engine until ours is there, or ours might
  // find no room and only wait.
  Outcome RunPaused(Engine& engine, int older_tokens) const {
    const auto submitted =
        Hold(engine, {.prompt = RandomTokens(60, kVocab, 100), .max_tokens = older_tokens});
    Outcome outcome = Run(engine, [&] { submitted->count_down(); });
    EXPECT_GT(engine.stats().pauses, 0);
    return outcome;
  }

  void ExpectSame(const Outcome& outcome, const Outcome& alone) const {
    EXPECT_EQ(outcome.tokens, alone.tokens);
    ASSERT_EQ(outcome.logits.size(), request_.max_tokens);
    for (const auto& [position, logits] : alone.logits) {
      ASSERT_EQ(std::memcmp(logits.data(), outcome.logits.at(position).data(), kVocab * sizeof(float)), 0)
          << "position " << position;
    }
  }

  // Greedy and seeded, among 16 streams and then alone. Returns the least share of drafts that stood.
  double ExpectSameWithDrafts(DraftingOptions draft,
                              const std::vector<std::pair<int32_t, float>>& bias = {}) {
    draft.most_tokens = 4;
    draft.adaptive = false;
    double least = 1;
    for (const SamplingParams& sampling : {SamplingParams{}, kSeeded}) {
      request_ = {.prompt = RandomTokens(110, kVocab, 1), .sampling = sampling, .max_tokens = 40};
      request_.sampling.logit_bias = bias;
      const Outcome plain = RunAlone();
      const auto engine =
          Start({.context = 256, .cache_tokens = 8192, .least_sequences = 24, .draft = draft});
      if (draft.simulated_acceptance) Run(*engine);
      for (const int others : {15, 0}) {
        const Outcome outcome = Run(*engine, [&] {
          for (int i = 0; i < others; ++i) SubmitOther(*engine, i, 1 + i, 12);
        });
        ExpectSame(outcome, plain);
        EXPECT_GT(outcome.finish.drafted_tokens, 0);
        least = std::min(least, 1.0 * outcome.finish.accepted_tokens / outcome.finish.drafted_tokens);
      }
    }
    return least;
  }

  // Its tokens cross a page and a split of the keys.
  GenerationRequest request_{.prompt = RandomTokens(490, kVocab, 1), .sampling = kSeeded, .max_tokens = 100};
  std::shared_ptr<const Model> model_;
};

TEST_P(IndependenceTest, AmongAHundredStreams) {
  const auto engine = Start(Roomy());
  const auto submit_fifty = [&, index = 0]() mutable {
    for (const int end = index + 50; index < end; ++index)
      SubmitOther(*engine, index, 1 + index % 37, 20 + index / 2);
  };
  std::function<void()> more = submit_fifty;
  more();
  const Outcome outcome = Run(*engine, more);
  ExpectSame(outcome, RunAlone());
}

TEST_P(IndependenceTest, WithThreeChunkSizes) {
  const Outcome alone = RunAlone();
  for (const int chunk : {7, 100, 333}) {
    SCOPED_TRACE(chunk);
    EngineOptions options = Roomy();
    options.chunk_tokens = chunk;
    ExpectSame(Run(*Start(options)), alone);
  }
}

TEST_P(IndependenceTest, WhileShortPromptsPassIt) {
  const auto engine =
      Start({.context = 1024, .cache_tokens = 8192, .chunk_tokens = 48, .least_sequences = 16});
  const Outcome outcome = Run(*engine, [&] {
    for (int i = 0; i < 8; ++i) SubmitOther(*engine, i, 5 + 11 * i, 2);
  });
  ExpectSame(outcome, RunAlone());
}

TEST_P(IndependenceTest, AfterAPrefixHit) {
  const auto engine = Start(Roomy());
  const Outcome alone = Run(*engine);
  const Outcome again = Run(*engine);
  EXPECT_EQ(again.finish.cached_tokens, 448);
  ExpectSame(again, alone);
}

// Chunks of 48 put the rest of the first prompt and the end of the second in one step. A first request holds
// the engine until both are there. A wrong entry would stay in the cache, so each try has a prompt of its
// own.
TEST_P(IndependenceTest, WithAPrefixThatIsFilledInTheSameStep) {
  const EngineOptions options{
      .context = 256, .cache_tokens = 8192, .chunk_tokens = 48, .least_sequences = 16};
  const auto shared = Start(options);
  const auto alone = Start(options);
  for (int attempt = 0; attempt < (GetParam().starts_with("cpu") ? 2 : 100); ++attempt) {
    request_ = {.prompt = RandomTokens(attempt % 2 == 0 ? 72 : 134, kVocab, 1000 + attempt), .max_tokens = 2};
    const auto submitted = Hold(*shared, {.prompt = {1}, .max_tokens = 1});
    const auto first = shared->Submit(request_).value();
    const Outcome second = Run(*shared, [&] { submitted->count_down(); });
    if (!GetParam().ends_with("hybrid")) {  // Its states resume only at checkpoints.
      EXPECT_EQ(second.finish.cached_tokens, attempt % 2 == 0 ? 64 : 128);
    }
    ExpectSame(second, Run(*alone));
  }
}

TEST_P(IndependenceTest, AfterAPause) {
  ExpectSame(RunPaused(*Start({.context = 768, .cache_tokens = 768}), 700), RunAlone());
}

TEST_P(IndependenceTest, WithDraftsOfEveryAcceptedLength) {
  EXPECT_GT(ExpectSameWithDrafts({.simulated_acceptance = 0.75F}), 0.2);
}

TEST_P(IndependenceTest, SimulatedAcceptanceGivesEveryLength) {
  request_ = {.prompt = RandomTokens(10, kVocab, 1), .max_tokens = 120};
  std::set<int64_t> lengths;
  const auto engine = Start({.context = 256,
                             .cache_tokens = 256,
                             .draft = {.source = std::make_shared<AcceptanceWatch>(lengths),
                                       .most_tokens = 4,
                                       .adaptive = false,
                                       .simulated_acceptance = 0.75F}});
  const Outcome undrafted = Run(*engine);
  ExpectSame(Run(*engine), undrafted);
  EXPECT_EQ(lengths, (std::set<int64_t>{0, 1, 2, 3, 4}));
}

// With three tokens to choose from, n-grams recur.
TEST_P(IndependenceTest, WithNgramDrafts) {
  ExpectSameWithDrafts({.ngram = true}, {{1, 50}, {2, 50}, {3, 50}});
}

TEST_P(IndependenceTest, WithDraftsOfItsOwn) {
  EXPECT_GE(ExpectSameWithDrafts({.source = std::make_shared<LoadedDraft>(model_)}), 0.8);
}

TEST_P(IndependenceTest, WithDraftsOfAModelWithOtherPadding) {
  const RandomModel small{.layers = 1, .vocab = GetParam().ends_with("dense") ? kVocab - 40 : kVocab + 5};
  ExpectSameWithDrafts({.source = std::make_shared<LoadedDraft>(small.Load(device_).value())});
}

// With three tokens to choose from, random drafts stand now and then.
TEST_P(IndependenceTest, WithLearnedDrafts) {
  using enum RandomDrafterKind;
  for (const RandomDrafterKind kind : {kDflash, kDspark, kDflash2, kMtp}) {
    SCOPED_TRACE(static_cast<int>(kind));
    ExpectSameWithDrafts({.source = RandomDrafter(kind, ModelNamed(GetParam()))},
                         {{1, 50}, {2, 50}, {3, 50}});
  }
}

// Verification would hide a gap in a drafter's cache.
TEST_P(IndependenceTest, LearnedDraftsStayAfterAPrefixHitAndAPause) {
  request_ = {.prompt = RandomTokens(110, kVocab, 1), .max_tokens = 40};
  for (const RandomDrafterKind kind : {RandomDrafterKind::kDspark, RandomDrafterKind::kMtp}) {
    const auto source = std::make_shared<WatchedDraft>(RandomDrafter(kind, ModelNamed(GetParam())));
    const EngineOptions options{.context = 256,
                                .cache_tokens = 256,
                                .draft = {.source = source, .most_tokens = 2, .adaptive = false}};
    auto engine = Start(options);
    Run(*engine);
    const auto alone = source->TakeRounds();
    EXPECT_EQ(Run(*engine).finish.cached_tokens, 64);
    EXPECT_TRUE(source->TakeRounds() == alone);

    engine = Start(options);
    RunPaused(*engine, 190);  // Ours ends after the older request.
    EXPECT_EQ(source->TakeRounds().back(), alone.back());
  }
}

using LimitsTest = DeviceTest;

TEST_P(LimitsTest, AModelPastThemIsRefusedByNameBeforeItsTensorsAreRead) {
  RandomModel residuals = RandomCompressed();
  residuals.hyper_connections->count = 5;
  const RandomModel experts = WithExperts({}, {513, 2}, 64);
  const auto unread = [](const TensorSpec& /*tensor*/) {
    ADD_FAILURE();
    return MatrixSource();
  };
  for (const auto& [model, cause] : {std::pair(residuals, "streams is 5"), {experts, "experts is 513"}}) {
    const absl::Status status = model.Load(device_, unread).status();
    EXPECT_NE(status.message().find(cause), std::string_view::npos) << status;
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, LimitsTest, testing::Values("cuda"), DeviceName);

INSTANTIATE_TEST_SUITE_P(Devices, IndependenceTest,
                         testing::Values("cpu_dense", "cpu_hybrid", "cpu_windowed", "cpu_compressed",
                                         "cpu_sandwich", "cuda_dense", "cuda_hybrid", "cuda_windowed",
                                         "cuda_compressed", "cuda_sandwich", "portable_dense",
                                         "portable_hybrid", "portable_windowed", "portable_compressed",
                                         "portable_sandwich"),
                         DeviceName);

}  // namespace
}  // namespace iskra
