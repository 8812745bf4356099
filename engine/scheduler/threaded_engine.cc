#include "engine/scheduler/threaded_engine.h"

#include <condition_variable>
#include <mutex>
#include <ranges>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace iskra {
namespace {

class ThreadedEngine final : public Engine {
 public:
  ThreadedEngine(std::shared_ptr<const void> owner, StepLoop loop, int context, int vocab)
      : owner_(std::move(owner)),
        context_(context),
        vocab_(vocab),
        loop_(std::move(loop)),
        stats_(loop_.stats()),
        thread_([this](const std::stop_token& stop) { Run(stop); }) {}

  absl::StatusOr<std::shared_ptr<Generation>> Submit(GenerationRequest request) override {
    RETURN_IF_ERROR(Check(request));
    const auto shared = std::make_shared<const GenerationRequest>(std::move(request));
    auto generation = std::make_shared<Generation>(shared->choices);
    const std::vector<std::shared_ptr<Sequence>> sequences =
        NewSequences(shared, generation, context_, vocab_);
    {
      const std::scoped_lock lock(mutex_);
      arrivals_.insert(arrivals_.end(), sequences.begin(), sequences.end());
      stats_.waiting += shared->choices;
    }
    arrived_.notify_one();
    return generation;
  }

  EngineStats stats() const override {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  absl::Status CheckTokens(std::string_view field, auto&& tokens) const {
    for (const int32_t token : tokens) {
      if (token < 0 || token >= vocab_) {
        return absl::InvalidArgumentError(
            absl::StrCat(field, ": token ", token, " is outside the vocabulary of ", vocab_));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Check(const GenerationRequest& request) const {
    if (request.prompt.empty()) return absl::InvalidArgumentError("prompt: it has no tokens");
    if (request.choices < 1) return absl::InvalidArgumentError("n: it must be at least 1");
    if (request.max_tokens < 0) return absl::InvalidArgumentError("max_tokens: it must not be negative");
    if (std::ssize(request.prompt) >= context_) {
      return absl::OutOfRangeError(absl::StrCat("prompt: its ", request.prompt.size(),
                                                " tokens leave no room in a context of ", context_));
    }
    RETURN_IF_ERROR(CheckTokens("prompt", request.prompt));
    return CheckTokens("logit_bias", std::views::keys(request.sampling.logit_bias));
  }

  void Run(const std::stop_token& stop) {
    for (bool stopping = false; !stopping;) {
      std::unique_lock lock(mutex_);
      arrived_.wait(lock, stop, [&] { return !arrivals_.empty() || !loop_.idle(); });
      stopping = stop.stop_requested();
      for (std::shared_ptr<Sequence>& sequence : std::exchange(arrivals_, {})) loop_.Add(std::move(sequence));
      lock.unlock();

      stopping ? loop_.CancelAll() : loop_.Turn();

      lock.lock();
      stats_ = loop_.stats();
      stats_.waiting += static_cast<int>(arrivals_.size());
      lock.unlock();
      loop_.AnnounceEndings();
    }
  }

  const std::shared_ptr<const void> owner_;
  const int context_;
  const int vocab_;
  StepLoop loop_;

  mutable std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<std::shared_ptr<Sequence>> arrivals_;
  EngineStats stats_;

  std::jthread thread_;  // Last, so that it is joined first.
};

}  // namespace

std::unique_ptr<Engine> StartThreadedEngine(std::shared_ptr<const void> owner, StepLoop loop, int context,
                                            int vocab) {
  return std::make_unique<ThreadedEngine>(std::move(owner), std::move(loop), context, vocab);
}

}  // namespace iskra
