#include "engine/scheduler/step_loop.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"

namespace iskra {
namespace {

double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

bool Any(const Sequence& /*sequence*/) { return true; }
bool IsCancelled(const Sequence& sequence) { return sequence.generation->cancelled(sequence.choice); }

}  // namespace

StepLoop::StepLoop(std::unique_ptr<Executor> executor, const ExecutorOptions& sizes,
                   const EngineOptions& options, std::unique_ptr<Drafter> drafter)
    : executor_(std::move(executor)),
      speculation_(drafter ? std::make_unique<Speculation>(std::move(drafter), options.draft, sizes.vocab)
                           : nullptr),
      scheduler_(sizes, options.max_sequences, speculation_ ? &speculation_->drafter() : nullptr) {}

void StepLoop::Add(std::shared_ptr<Sequence> sequence) {
  if (sequence->sampler.masks()) masks_->Start(sequence->sampler.masks(), {});
  scheduler_.Add(std::move(sequence));
}

void StepLoop::Turn() {
  for (const auto& sequence : scheduler_.Select(IsCancelled)) Finish(*sequence, FinishReason::kCancelled);
  if (failure_.ok()) failure_ = RunStep();
  if (failure_.ok()) return;
  launched_.reset();
  for (const auto& sequence : scheduler_.Select(Any)) Finish(*sequence, FinishReason::kError, failure_);
}

void StepLoop::CancelAll() {
  for (const auto& sequence : scheduler_.Select(Any)) Finish(*sequence, FinishReason::kCancelled);
}

// Sampling is launched after the previous tokens are known, so penalties and masks always see them, and the
// device has the forward pass to work on meanwhile.
absl::Status StepLoop::RunStep() {
  if (speculation_ && round_.passes == 0) RETURN_IF_ERROR(Draft());
  const Step step = scheduler_.Plan();
  if (step.empty() && !launched_) masks_->AwaitAny();
  if (!launched_) busy_since_ = Clock::now();
  if (!step.empty()) RETURN_IF_ERROR(executor_->Forward(step.batch));
  if (!step.empty() && speculation_) RETURN_IF_ERROR(speculation_->drafter().Follow(step.batch));
  RETURN_IF_ERROR(Deliver());
  if (!step.empty()) RETURN_IF_ERROR(Sample(step));
  return executor_->asynchronous() && step.drafts == 0 ? absl::OkStatus() : Deliver();
}

absl::Status StepLoop::Draft() {
  const Speculation::Wishes wishes = speculation_->Choose(scheduler_.running());
  if (wishes.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(Deliver());
  const Clock::time_point began = Clock::now();
  ASSIGN_OR_RETURN(round_.passes, speculation_->Draft(wishes));
  round_.draft_seconds = Seconds(Clock::now() - began);
  stats_.generation_seconds += round_.draft_seconds;
  return absl::OkStatus();
}

absl::Status StepLoop::Sample(const Step& step) {
  Launched launched{step.batch.phase};
  if (step.batch.phase == Phase::kPrompt) {
    stats_.prompt_tokens += std::ssize(step.batch.tokens);
  } else {
    launched.times = std::exchange(round_, {});
    launched.times.drafts = step.drafts;
    launched.times.load.sequences = static_cast<int>(step.batch.sequences.size());
    for (const SequenceRows& rows : step.batch.sequences) launched.times.load.depth += rows.position;
    launched.replays = step.batch.tokens.size() > step.outputs.size();
  }
  AwaitMasks(step);
  SampleBatch batch;
  for (int i = 0; i < std::ssize(step.outputs); ++i) RETURN_IF_ERROR(AddOutput(step, i, batch, launched));
  launched_ = std::move(launched);
  return executor_->Sample(batch);
}

// A row that has gone through the model cannot be sampled later, nor always be undone. So a sequence whose
// mask is late after all is paused, which changes none of its tokens, and from then on it sits out until it
// has one.
void StepLoop::AwaitMasks(const Step& step) {
  std::vector<std::shared_ptr<Sequence>> masked;
  for (const StepOutput& output : step.outputs) {
    const Sequence& sequence = *output.sequence;
    if (!output.sampled || output.drafts > 0 || sequence.finished || !sequence.sampler.masks()) continue;
    masks_->Start(sequence.sampler.masks(), sequence.drafts);
    masked.push_back(output.sequence);
  }
  for (std::shared_ptr<Sequence>& sequence : masked) {
    if (masks_->Await(*sequence->sampler.masks())) continue;
    if (!sequence->drafts.empty()) Scheduler::Verify(*sequence, 0);
    scheduler_.Pause(std::move(sequence));
  }
}

absl::Status StepLoop::AddOutput(const Step& step, int index, SampleBatch& batch, Launched& launched) {
  const StepOutput& output = step.outputs[index];
  Sequence& sequence = *output.sequence;
  if (sequence.finished || sequence.slot < 0) return absl::OkStatus();
  const GenerationRequest& request = *sequence.request;
  std::vector<float> logits;
  if (request.on_logits) {
    ASSIGN_OR_RETURN(logits, executor_->ReadLogits(index));
  }
  if (request.on_hidden && output.position == sequence.prompt_length() - 1) {
    ASSIGN_OR_RETURN(const std::vector<float> hidden, executor_->ReadHidden(index));
    request.on_hidden(hidden);
  }
  if (!output.sampled) {
    if (request.on_logits) request.on_logits(output.position, logits);
    if (output.position == sequence.max_length - 1)
      Finish(sequence, FinishReason::kLength);  // It wants none.
    return absl::OkStatus();
  }
  // The step after one with drafts reads no slot, so these rows need only slots that differ.
  const int slot = step.drafts > 0 ? index : sequence.slot;
  sequence.sampler.AddRow(sequence.tokens, std::span(sequence.drafts).first(output.drafts), index, slot,
                          batch);
  sequence.sampling = true;
  if (output.drafts == 0) launched.sampled.push_back({output.sequence});
  ++launched.sampled.back().rows;
  if (request.on_logits) launched.sampled.back().logits.push_back(std::move(logits));
  return absl::OkStatus();
}

absl::Status StepLoop::Deliver() {
  if (!launched_) return absl::OkStatus();
  Launched launched = *std::exchange(launched_, std::nullopt);
  ASSIGN_OR_RETURN(std::span<const SampleResult> results, executor_->Collect());
  const Clock::time_point began = std::exchange(busy_since_, Clock::now());
  const double seconds = launched.times.step_seconds = Seconds(busy_since_ - began);
  (launched.phase == Phase::kPrompt ? stats_.prompt_seconds : stats_.generation_seconds) += seconds;
  if (speculation_ && launched.phase == Phase::kGenerated && !launched.replays)
    speculation_->NoteTimes(launched.times);
  for (const Sampled& sampled : launched.sampled) {
    if (!sampled.sequence->finished) Deliver(sampled, results.first(sampled.rows));
    results = results.subspan(sampled.rows);
  }
  return absl::OkStatus();
}

// A draft stands where it is what the target itself samples, so the tokens are those of plain decoding.
void StepLoop::Deliver(const Sampled& sampled, std::span<const SampleResult> results) {
  Sequence& sequence = *sampled.sequence;
  int accepted = 0;
  if (sampled.rows > 1) {
    while (accepted + 1 < sampled.rows && results[accepted].token == sequence.drafts[accepted] &&
           !sequence.StopsAt(results[accepted].token)) {
      ++accepted;
    }
    speculation_->NoteVerdict(sequence, accepted);
    Scheduler::Verify(sequence, accepted);
    stats_.drafted_tokens += sampled.rows - 1;
    stats_.accepted_tokens += accepted;
  }
  for (int i = 0; i <= accepted; ++i) {
    if (sequence.request->on_logits)
      sequence.request->on_logits(static_cast<int>(sequence.tokens.size()) - 1, sampled.logits[i]);
    Deliver(sequence, results[i]);
  }
  if (!sequence.finished && sequence.sampler.sits_out()) masks_->Start(sequence.sampler.masks(), {});
}

void StepLoop::Deliver(Sequence& sequence, const SampleResult& result) {
  if (result.token == kNonFiniteLogits) {
    return Finish(sequence, FinishReason::kError,
                  absl::InternalError("the model produced non-finite logits"));
  }
  if (result.token == kNoTokenAllowed) {
    return Finish(sequence, FinishReason::kError,
                  absl::InvalidArgumentError("logit_bias and the output constraints leave no token to "
                                             "choose, or the grammar is too ambiguous to follow"));
  }
  sequence.last_token = busy_since_;
  if (std::ssize(sequence.tokens) == sequence.prompt_length()) sequence.first_token = busy_since_;
  scheduler_.Append(sequence, result.token);
  if (!sequence.request->on_hidden) ++stats_.generated_tokens;  // An embedding's token is thrown away.

  TokenEvent event{sequence.choice, result.token, result.logprob};
  event.cached_tokens = sequence.cached_tokens.value_or(0);
  for (int i = 0; i < sequence.sampler.top_logprobs(); ++i)
    event.top.push_back({result.top_tokens[i], result.top_logprobs[i]});
  sequence.generation->Push(std::move(event));

  if (sequence.StopsAt(result.token)) {
    Finish(sequence, FinishReason::kStopToken);
  } else if (sequence.length() == sequence.max_length) {
    Finish(sequence, FinishReason::kLength);
  }
}

void StepLoop::Finish(Sequence& sequence, FinishReason reason, absl::Status error) {
  sequence.finished = true;
  scheduler_.Remove(sequence);
  FinishEvent event{sequence.choice, reason, std::move(error), sequence.cached_tokens.value_or(0)};
  if (std::ssize(sequence.tokens) > sequence.prompt_length()) {
    event.prompt_seconds = Seconds(sequence.first_token - sequence.admitted);
    event.generation_seconds = Seconds(sequence.last_token - sequence.first_token);
  }
  event.drafted_tokens = sequence.drafted_tokens;
  event.accepted_tokens = sequence.accepted_tokens;
  stats_.cached_tokens += event.cached_tokens;
  endings_.emplace_back(sequence.generation, std::move(event));
}

void StepLoop::AnnounceEndings() {
  for (auto& [generation, event] : std::exchange(endings_, {})) generation->Push(std::move(event));
}

EngineStats StepLoop::stats() const {
  EngineStats stats = stats_;
  scheduler_.Describe(stats);
  stats.failed = !failure_.ok();
  return stats;
}

}  // namespace iskra
