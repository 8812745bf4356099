// Computes token masks on other threads, so that a slow one holds up only its own sequence.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "engine/api/request.h"

namespace iskra {

// One choice's constraint, and its masks for the next step. From Start until it is ready it belongs to the
// filler, and else to the engine's thread.
class MaskJob {
 public:
  MaskJob(std::unique_ptr<TokenConstraint> constraint, int vocab, int64_t request);

  bool started() const { return started_; }
  bool ready() const { return started_ && done_; }

  // Whether a step should wait for it. Each token earns some waiting, and each mask uses some up. Otherwise
  // its sequence sits out every step until the mask is ready.
  bool awaited() const { return awaited_; }

  // The mask after so many of the drafts. It is empty if every token is allowed.
  std::span<const uint32_t> mask(size_t drafts) const { return masks_[drafts]; }

  // A token has been sampled, which makes the masks stale.
  void Accept(int32_t token);

 private:
  friend class MaskFiller;
  using Clock = std::chrono::steady_clock;

  void Run();

  const std::unique_ptr<TokenConstraint> constraint_;
  const size_t words_;
  const int64_t request_;
  std::vector<int32_t> accepted_;  // The constraint has yet to see these.
  std::vector<int32_t> drafts_;
  std::vector<std::vector<uint32_t>> masks_;
  bool started_ = false;
  std::atomic<bool> done_ = false;
  bool awaited_ = false;
  Clock::time_point began_;
  Clock::duration took_{};
  Clock::duration credit_;
};

class MaskFiller {
 public:
  // Does nothing if the job has been started since its last token.
  void Start(const std::shared_ptr<MaskJob>& job, std::span<const int32_t> drafts);

  // Waits for a job as long as its credit lasts. Returns whether it is ready, and else it is not awaited
  // again.
  bool Await(MaskJob& job);

  // Waits until any job ends, but only briefly.
  void AwaitAny();

 private:
  struct Request {
    int threads = 0;  // Counting those in `due_`.
    std::deque<std::weak_ptr<MaskJob>> waiting;
  };

  void Work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable finished_;
  std::map<int64_t, Request> requests_;
  std::deque<int64_t> due_;  // Each stands for a thread that is to work through that request's jobs.
  size_t busy_threads_ = 0;
  std::vector<std::jthread> threads_;  // Last, so that they are joined first.
};

}  // namespace iskra
