#include "engine/scheduler/mask_filler.h"

#include <algorithm>
#include <utility>

namespace iskra {
namespace {

using std::chrono::milliseconds;

// A usual mask takes well under a millisecond, and the first in a new kind of string takes several.
constexpr milliseconds kCreditPerToken{2};
constexpr milliseconds kMostCredit{60};
constexpr milliseconds kLeastAwaitedCredit{40};
constexpr milliseconds kMostDebt{1000};
constexpr milliseconds kIdleWait{2};

// Every request has threads of its own, so that none queues behind another's slow masks.
int ThreadsPerRequest() {
  static const int kThreads = std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 2, 1, 8);
  return kThreads;
}

}  // namespace

MaskJob::MaskJob(std::unique_ptr<TokenConstraint> constraint, int vocab, int64_t request)
    : constraint_(std::move(constraint)),
      words_((vocab + 31) / 32),
      request_(request),
      credit_(kMostCredit) {}

void MaskJob::Accept(int32_t token) {
  accepted_.push_back(token);
  started_ = false;
  credit_ = std::clamp<Clock::duration>(credit_ + kCreditPerToken - std::exchange(took_, {}), -kMostDebt,
                                        kMostCredit);
  awaited_ = credit_ >= kLeastAwaitedCredit;
}

void MaskJob::Run() {
  const bool first = masks_.empty();
  for (const int32_t token : std::exchange(accepted_, {})) constraint_->Accept(token);
  masks_.resize(drafts_.size() + 1);
  for (size_t i = 0; i < masks_.size(); ++i) {
    masks_[i].resize(words_);
    if (!constraint_->FillMask(std::span(drafts_).first(i), masks_[i])) masks_[i].clear();
  }
  if (!first) took_ = Clock::now() - began_;  // No step waits for the first.
}

void MaskFiller::Start(const std::shared_ptr<MaskJob>& job, std::span<const int32_t> drafts) {
  if (std::exchange(job->started_, true)) return;
  job->done_ = false;
  job->drafts_.assign(drafts.begin(), drafts.end());
  job->began_ = MaskJob::Clock::now();
  const std::scoped_lock lock(mutex_);
  Request& request = requests_[job->request_];
  request.waiting.push_back(job);
  if (request.threads == ThreadsPerRequest()) return;
  ++request.threads;
  due_.push_back(job->request_);
  if (++busy_threads_ > threads_.size())
    threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  queued_.notify_one();
}

bool MaskFiller::Await(MaskJob& job) {
  std::unique_lock lock(mutex_);
  if (finished_.wait_until(lock, job.began_ + job.credit_, [&] { return job.ready(); })) return true;
  job.awaited_ = false;
  job.credit_ = -kMostDebt;
  return false;
}

void MaskFiller::AwaitAny() {
  std::unique_lock lock(mutex_);
  if (busy_threads_ > 0) finished_.wait_for(lock, kIdleWait);
}

void MaskFiller::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [&] { return !due_.empty(); })) {
    const auto entry = requests_.find(due_.front());
    due_.pop_front();
    for (auto& waiting = entry->second.waiting; !waiting.empty() && !stop.stop_requested();) {
      std::shared_ptr<MaskJob> job = waiting.front().lock();
      waiting.pop_front();
      if (job == nullptr) continue;  // Its sequence has ended.
      lock.unlock();
      job->Run();
      lock.lock();
      job->done_ = true;
      lock.unlock();
      finished_.notify_all();
      job.reset();  // Which may free a large matcher.
      lock.lock();
    }
    if (--entry->second.threads == 0) requests_.erase(entry);
    --busy_threads_;
  }
}

}  // namespace iskra
