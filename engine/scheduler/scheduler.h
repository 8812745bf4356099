// Decides what each step computes. It never touches a device.
//
// A step is all prompt rows or all generated rows, and the two kinds alternate while both have work.
// Sequences start in the order of their priority, once their whole prompt fits. Those that fit pass those
// that do not, and much shorter prompts pass the one being computed, in half of each step.
//
// A paused sequence loses its pages and waits again. The one with the lowest priority is paused when a
// running one needs a page and there is none. A waiting one that lacks room takes it from requests with more
// choices running, and after a while from those that have passed it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/api/engine.h"
#include "engine/cache/cache.h"
#include "engine/device/batch.h"
#include "engine/scheduler/request_queue.h"
#include "engine/scheduler/sequence.h"

namespace iskra {

// Whose logits a batch's output is.
struct StepOutput {
  std::shared_ptr<Sequence> sequence;
  int position = 0;
  bool sampled = false;  // Whether a token comes from them.
  int drafts = 0;        // How many of the sequence's come before that token.
};

struct Step {
  Batch batch;
  std::vector<StepOutput> outputs;
  int drafts = 0;

  bool empty() const { return batch.tokens.empty(); }
};

class Scheduler {
 public:
  // The drafter, which may be null, is told of the sequences that stop.
  Scheduler(const ExecutorOptions& options, int max_sequences, Drafter* drafter);

  void Add(std::shared_ptr<Sequence> sequence) { queue_.Add(std::move(sequence)); }
  bool idle() const { return queue_.empty(); }

  // The next step, which may be empty. The tokens of at most one earlier step may still be unknown, if it had
  // no drafts. Drafts that a step of generated rows has no room for are dropped.
  Step Plan();

  // Withdraws a sequence's drafts after the first `accepted`. Append must follow for those, and one more
  // token.
  static void Verify(Sequence& sequence, int accepted);

  // Gives a sequence the token that was sampled for it.
  void Append(Sequence& sequence, int32_t token);

  // Makes a running sequence wait again, without its pages.
  void Pause(std::shared_ptr<Sequence> sequence);

  // Drops a sequence, and leaves its pages to the prefix index.
  void Remove(Sequence& sequence);
  std::vector<std::shared_ptr<Sequence>> Select(absl::FunctionRef<bool(const Sequence&)> wanted) const {
    return queue_.Select(wanted);
  }

  const std::vector<std::shared_ptr<Sequence>>& running() const { return queue_.running(); }

  // Sets the fields that describe the queues and the cache.
  void Describe(EngineStats& stats) const;

 private:
  // What prompts may still add to a step. A deep row may cost several of the budget.
  struct PromptRoom {
    int budget = 0;
    int outputs = 0;

    bool open() const { return budget > 0 && outputs > 0; }
  };

  enum class Admission : uint8_t { kAdmitted, kNoRoom, kNextStep };

  void PlanPrompts(Step& step);
  void PlanShortPrompts(Sequence& first, PromptRoom& room, Step& step);
  Sequence* FirstPrompt();
  bool AwaitsPrefix(const Sequence& sequence) const;
  bool AddPromptRows(const std::shared_ptr<Sequence>& sequence, PromptRoom& room, Step& step);
  void PlanGenerated(Step& step);
  void AddRows(const std::shared_ptr<Sequence>& sequence, int rows, Step& step);

  bool AdmitNext();
  Admission Admit(std::shared_ptr<Sequence> sequence);
  bool Barred(const Sequence& sequence) const;
  int SparePages(const Sequence& sequence) const;

  void MakeRoom();
  std::vector<std::shared_ptr<Sequence>> Rivals(const Sequence& sequence) const;
  void Displace(const std::shared_ptr<Sequence>& sequence, std::vector<std::shared_ptr<Sequence>> rivals);
  void ReserveOrPause();
  void Stop(Sequence& sequence);

  const BatchLimits limits_;
  Drafter* const drafter_;
  Cache cache_;
  std::vector<int> free_slots_;
  RequestQueue queue_;
  Priority refused_;  // In this step, AdmitNext is done with the line up to here.

  // A waiting sequence that only those who passed it keep out, or null. Nobody else may pass it.
  const Sequence* claimant_ = nullptr;
  int64_t claim_step_ = 0;

  Phase last_phase_ = Phase::kGenerated;
  int64_t steps_ = 0;
  int64_t pauses_ = 0;
};

}  // namespace iskra
