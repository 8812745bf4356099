// The serving loop: takes the scheduler's steps to an executor, and the sampled tokens to their callers.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/device/executor.h"
#include "engine/scheduler/scheduler.h"
#include "engine/scheduler/speculation.h"

namespace iskra {

class StepLoop {
 public:
  // The drafter may be null.
  StepLoop(std::unique_ptr<Executor> executor, const ExecutorOptions& sizes, const EngineOptions& options,
           std::unique_ptr<Drafter> drafter);

  void Add(std::shared_ptr<Sequence> sequence);
  bool idle() const { return scheduler_.idle() && !launched_; }

  // Launches a step, and delivers the tokens of the one before while it runs. Drafts need the latest
  // tokens, so a step that has any overlaps with no other. After a device error every sequence ends with that
  // error.
  void Turn();

  // Ends every sequence as cancelled.
  void CancelAll();

  // Tells callers of the sequences that have ended. It is a call of its own so that the owner can first
  // publish stats() that count them.
  void AnnounceEndings();

  EngineStats stats() const;

 private:
  struct Sampled {
    std::shared_ptr<Sequence> sequence;
    int rows = 0;                            // One, and one for each draft.
    std::vector<std::vector<float>> logits;  // Of each, for on_logits.
  };

  struct Launched {
    Phase phase;
    std::vector<Sampled> sampled;
    RoundTimes times;
    bool replays = false;
  };

  absl::Status RunStep();
  absl::Status Draft();
  absl::Status Sample(const Step& step);
  void AwaitMasks(const Step& step);
  absl::Status AddOutput(const Step& step, int index, SampleBatch& batch, Launched& launched);
  absl::Status Deliver();
  void Deliver(const Sampled& sampled, std::span<const SampleResult> results);
  void Deliver(Sequence& sequence, const SampleResult& result);
  void Finish(Sequence& sequence, FinishReason reason, absl::Status error = absl::OkStatus());

  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Speculation> speculation_;  // Null without a drafter.
  Scheduler scheduler_;
  RoundTimes round_;  // The drafting for the next step of generated rows.
  std::unique_ptr<MaskFiller> masks_ = std::make_unique<MaskFiller>();
  std::optional<Launched> launched_;  // The step whose tokens have not been collected.
  Clock::time_point busy_since_;
  std::vector<std::pair<std::shared_ptr<Generation>, FinishEvent>> endings_;
  absl::Status failure_;
  EngineStats stats_;
};

}  // namespace iskra
