#include "engine/draft/simulated_drafter.h"

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/status_macros.h"

namespace iskra {
namespace {

constexpr size_t kRememberedReplies = 256;

class SimulatedDrafter final : public Drafter {
 public:
  SimulatedDrafter(std::unique_ptr<Drafter> drafter, float acceptance)
      : drafter_(std::move(drafter)), acceptance_(acceptance) {}

  int Longest() const override { return drafter_ ? drafter_->Longest() : kMostDraftTokens; }
  int Passes(int tokens) const override { return drafter_ ? drafter_->Passes(tokens) : 1; }
  bool Promising(const DraftContext& context) override { return !Continuation(context).empty(); }

  absl::Status Propose(std::span<DraftJob> jobs) override {
    if (drafter_) RETURN_IF_ERROR(drafter_->Propose(jobs));
    for (DraftJob& job : jobs) {
      const std::span<const int32_t> known = Continuation(job.context);
      job.drafts.assign(known.begin(), known.begin() + std::min<int64_t>(job.wanted, std::ssize(known)));
      for (int32_t& token : job.drafts) {
        const float uniform = static_cast<float>(MixKey(0, draws_++) >> 40) * 0x1p-24F;
        if (uniform >= acceptance_) token = token > 0 ? token - 1 : 1;
      }
    }
    return absl::OkStatus();
  }

  absl::Status Follow(const Batch& batch) override {
    return drafter_ ? drafter_->Follow(batch) : absl::OkStatus();
  }

  void Release(const DraftContext& context) override {
    if (context.cache_scope && Continuation(context).empty())
      texts_.push_front({std::string(*context.cache_scope), {context.tokens.begin(), context.tokens.end()}});
    if (texts_.size() > kRememberedReplies) texts_.pop_back();
    expected_.erase(context.slot);
    if (drafter_) drafter_->Release(context);
  }

 private:
  // A prompt with its reply.
  struct Text {
    std::string scope;
    std::vector<int32_t> tokens;
  };

  std::span<const int32_t> Continuation(const DraftContext& context) {
    const auto [entry, added] = expected_.try_emplace(context.slot);
    std::vector<int32_t>& expected = entry->second;
    if (added) {
      const auto prompt = context.tokens.first(context.prompt_length);
      const auto text = std::ranges::find_if(texts_, [&](const Text& earlier) {
        return earlier.scope == context.cache_scope &&
               std::ranges::mismatch(prompt, earlier.tokens).in1 == prompt.end();
      });
      if (text != texts_.end()) expected = text->tokens;
    }
    return std::span(expected).subspan(std::min(expected.size(), context.tokens.size()));
  }

  const std::unique_ptr<Drafter> drafter_;
  const float acceptance_;
  uint64_t draws_ = 0;
  std::deque<Text> texts_;                                   // The latest first.
  absl::flat_hash_map<int, std::vector<int32_t>> expected_;  // By slot.
};

}  // namespace

std::unique_ptr<Drafter> NewSimulatedDrafter(std::unique_ptr<Drafter> drafter, float acceptance) {
  return std::make_unique<SimulatedDrafter>(std::move(drafter), acceptance);
}

}  // namespace iskra
