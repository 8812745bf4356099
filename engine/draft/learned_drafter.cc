#include "engine/draft/learned_drafter.h"

#include <algorithm>
#include <vector>

#include "base/status_macros.h"
#include "engine/model/cache_sizes.h"

namespace iskra {
namespace {

// A draft that is less likely than this to stand is not worth its row.
constexpr float kLeastChance = 0.1F;

// Where an MTP head keeps the hidden states that later rows start from: zeros, then a place for each row of a
// batch, for each page's last position, and for each slot the last rows of two steps.
class HiddenPlaces {
 public:
  HiddenPlaces(const ExecutorOptions& target, int rows)
      : pages_at_(1 + rows),
        slots_at_(pages_at_ + target.pages),
        tail_(target.tentative_rows + 1),
        slots_(target.limits.generated_rows) {}

  int size() const { return slots_at_ + 2 * tail_ * static_cast<int>(slots_.size()); }
  static int OfRow(int row) { return 1 + row; }

  // Of the state before a sequence's next row.
  int Before(int slot, std::span<const int32_t> pages, int position) const {
    if (position == 0) return 0;
    if (position % kPageTokens == 0) return pages_at_ + pages[position / kPageTokens - 1];
    return OfSlot(slot, position - 1);
  }

  void Place(const SequenceRows& sequence, Batch& batch) {
    int before = Before(sequence.slot, sequence.pages, sequence.position);
    slots_[sequence.slot] ^= 1;
    for (int i = 0; i < sequence.rows; ++i) {
      const int next = sequence.position + i + 1;
      const bool lasts = next % kPageTokens == 0 || i >= sequence.rows - tail_;
      batch.recalled.push_back(before);
      before = lasts ? Before(sequence.slot, sequence.pages, next) : OfRow(sequence.first_row + i);
      batch.saved.push_back(before);
    }
  }

 private:
  int OfSlot(int slot, int position) const {
    return slots_at_ + (2 * slot + slots_[slot]) * tail_ + position % tail_;
  }

  int pages_at_;
  int slots_at_;
  int tail_;
  std::vector<int> slots_;  // Which of its two steps was the latest.
};

struct LearnedSizes {
  LearnedSizes(const Device& device, const ModelSpec& spec, const EngineOptions& options)
      : target(ExecutorOptionsFor(device, spec, options)),
        own(target),
        places(target, std::max(target.limits.prompt_rows, target.limits.generated_rows)) {
    const int block = spec.draft->block;
    BatchLimits& limits = own.limits;
    limits.prompt_rows = std::max(limits.prompt_rows, limits.generated_rows);
    limits.generated_rows = std::max(std::min(limits.generated_rows, 64), block);
    limits.attended = int64_t{std::max(block, 4)} * (target.pages + 1) * kPageTokens;
    // Each sequence of a round has a spare page, for rows that the target has none for yet.
    own.pages = own.window_pages = target.pages + limits.generated_rows / std::max(block, 1);
    own.batches = block > 0 ? 1 : options.draft.most_tokens;
    own.places = block > 0 ? 0 : places.size();
  }

  ExecutorOptions target;  // Its pages and limits are the target's.
  ExecutorOptions own;
  HiddenPlaces places;
};

class LearnedDrafter final : public Drafter {
 public:
  LearnedDrafter(std::shared_ptr<const Model> model, std::unique_ptr<ModelExecutor> executor,
                 LearnedSizes sizes, bool adaptive, LearnedSource::Observer observer)
      : model_(std::move(model)),
        executor_(std::move(executor)),
        sizes_(std::move(sizes)),
        adaptive_(adaptive),
        observer_(std::move(observer)) {}

  int Longest() const override {
    return draft_.block > 0 ? draft_.block - draft_.first_draft_row : sizes_.own.batches;
  }
  int Passes(int tokens) const override { return draft_.block > 0 ? 1 : tokens; }

  absl::Status Follow(const Batch& batch) override {
    const bool many = std::ssize(batch.tokens) > limits_.generated_rows;
    Batch own{.phase = many ? Phase::kPrompt : batch.phase,
              .tokens = batch.tokens,
              .sequences = batch.sequences,
              .cache_only = true};
    for (SequenceRows& sequence : own.sequences) {
      sequence.window_pages = sequence.pages;
      if (draft_.block == 0) sizes_.places.Place(sequence, own);
    }
    return executor_->Forward(own);
  }

  absl::Status Propose(std::span<DraftJob> jobs) override {
    const int rows = std::max(draft_.block, 1);
    while (!jobs.empty()) {
      int64_t attended = 0;
      int count = 0;
      for (; count < std::ssize(jobs) && (count + 1) * rows <= limits_.generated_rows; ++count) {
        attended += int64_t{rows} * (PositionOf(jobs[count]) + kPageTokens);
        if (attended > limits_.attended) break;
      }
      RETURN_IF_ERROR(RunRound(jobs.first(count)));
      jobs = jobs.subspan(count);
    }
    return absl::OkStatus();
  }

  void Release(const DraftContext& /*context*/) override {}

 private:
  static int PositionOf(const DraftJob& job) { return static_cast<int>(job.context.tokens.size()) - 1; }
  static int32_t Previous(const DraftJob& job, int step) {
    return step == 0 ? job.context.tokens.back() : TokenOfSlot(job.context.slot);
  }

  absl::Status RunRound(std::span<DraftJob> jobs) {
    const int steps = std::min(std::ranges::max_element(jobs, {}, &DraftJob::wanted)->wanted, Longest());
    std::vector<std::vector<int32_t>> pages;
    for (const DraftJob& job : jobs) {
      const int spare = sizes_.target.pages + static_cast<int>(pages.size());
      pages.emplace_back(job.pages.begin(), job.pages.end()).push_back(spare);
    }
    std::vector<Batch> batches;
    if (draft_.block > 0) batches.push_back(Blocks(jobs, pages, steps));
    for (int step = 0; step < steps && draft_.block == 0; ++step) batches.push_back(Rows(jobs, pages, step));
    ASSIGN_OR_RETURN(const std::vector<PickedToken> picks,
                     executor_->Draft(batches, Samples(jobs, steps, batches[0].outputs.size())));
    for (size_t i = 0; i < jobs.size(); ++i) {
      float chance = 1;
      // The first draft always stays, so that the policy learns what the drafter is worth.
      for (int step = 0; step < std::min(steps, jobs[i].wanted); ++step) {
        const PickedToken& pick = picks[step * jobs.size() + i];
        chance *= pick.chance;
        if (adaptive_ && step > 0 && chance < kLeastChance) break;
        jobs[i].drafts.push_back(pick.token);
      }
    }
    return observer_ ? observer_(picks, *executor_) : absl::OkStatus();
  }

  Batch Blocks(std::span<const DraftJob> jobs, std::span<const std::vector<int32_t>> pages, int steps) const {
    Batch batch{Phase::kGenerated};
    for (int i = 0; i < std::ssize(jobs); ++i) {
      batch.sequences.push_back({.first_row = i * draft_.block,
                                 .rows = draft_.block,
                                 .position = PositionOf(jobs[i]),
                                 .pages = pages[i],
                                 .window_pages = pages[i],
                                 .causal = draft_.causal});
      batch.tokens.push_back(jobs[i].context.tokens.back());
      batch.tokens.insert(batch.tokens.end(), draft_.block - 1, draft_.mask_token);
    }
    for (int step = 0; step < steps; ++step) {
      for (int i = 0; i < std::ssize(jobs); ++i) {
        batch.outputs.push_back(i * draft_.block + draft_.first_draft_row + step);
        batch.previous.push_back(Previous(jobs[i], step));
      }
    }
    return batch;
  }

  Batch Rows(std::span<const DraftJob> jobs, std::span<const std::vector<int32_t>> pages, int step) const {
    Batch own{Phase::kGenerated};
    for (int i = 0; i < std::ssize(jobs); ++i) {
      const int position = PositionOf(jobs[i]);
      own.sequences.push_back({i, 1, position + step, pages[i], pages[i]});
      own.tokens.push_back(Previous(jobs[i], step));
      own.outputs.push_back(i);
      own.saved.push_back(HiddenPlaces::OfRow(i));
      own.recalled.push_back(step > 0 ? HiddenPlaces::OfRow(i)
                                      : sizes_.places.Before(jobs[i].context.slot, pages[i], position));
    }
    return own;
  }

  // The host does not see the drafts in time, so in the penalties the latest token stands in for them.
  static SampleBatch Samples(std::span<const DraftJob> jobs, int steps, size_t batch_outputs) {
    SampleBatch samples;
    for (int step = 0; step < steps; ++step) {
      for (const DraftJob& job : jobs) {
        job.add_row(std::vector(step, job.context.tokens.back()),
                    static_cast<int>(samples.rows.size() % batch_outputs), samples);
      }
    }
    return samples;
  }

  const std::shared_ptr<const Model> model_;
  const std::unique_ptr<ModelExecutor> executor_;
  LearnedSizes sizes_;
  const DraftSpec& draft_ = *model_->spec().draft;
  const BatchLimits& limits_ = sizes_.own.limits;
  const bool adaptive_;
  const LearnedSource::Observer observer_;
};

}  // namespace

MemoryPlan LearnedSource::Plan(const Device& device, const EngineOptions& options) const {
  MemoryPlan plan = device.PlanExecutor(spec_, LearnedSizes(device, spec_, options).own).memory;
  plan.weights = WeightBytes(device, spec_, tensors_);
  return plan;
}

absl::StatusOr<std::unique_ptr<Drafter>> LearnedSource::StartObserved(
    const std::shared_ptr<const Model>& target, Executor& executor, const EngineOptions& options,
    Observer observer) const {
  ASSIGN_OR_RETURN(auto model, Model::Load(target->shared_device(), spec_, tensors_, {}, target.get()));
  LearnedSizes sizes(target->device(), spec_, options);
  ASSIGN_OR_RETURN(std::unique_ptr<ModelExecutor> own, model->NewExecutor(sizes.own, &executor));
  return std::make_unique<LearnedDrafter>(std::move(model), std::move(own), std::move(sizes),
                                          options.draft.adaptive, std::move(observer));
}

}  // namespace iskra
