#include "engine/draft/model_drafter.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "engine/cache/cache.h"

namespace iskra {
namespace {

// All streams wait while the model catches up, so a long prompt takes several rounds.
constexpr int kCatchUpTokens = 2048;

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(std::shared_ptr<const void> owner, std::unique_ptr<Executor> executor,
               const ExecutorOptions& options)
      : owner_(std::move(owner)),
        executor_(std::move(executor)),
        limits_(options.limits),
        vocab_(options.vocab),
        cache_(options),
        tables_(options.limits.generated_rows) {}

  absl::Status Propose(std::span<DraftJob> jobs) override {
    RETURN_IF_ERROR(CatchUp(jobs));
    Pass pass = FirstPass(jobs);
    std::vector<DraftJob*> sampling;
    for (int ahead = 0; !pass.jobs.empty(); ++ahead) {
      RETURN_IF_ERROR(executor_->Forward(pass.batch));
      RETURN_IF_ERROR(Collect(sampling));
      RETURN_IF_ERROR(Sample(pass.jobs));
      sampling = std::move(pass.jobs);
      pass = NextPass(sampling, ahead);
    }
    return Collect(sampling);
  }

  void Release(const DraftContext& context) override { cache_.Release(tables_[context.slot]); }

 private:
  struct Pass {
    Batch batch{.phase = Phase::kGenerated};
    std::vector<DraftJob*> jobs;  // One for each output.

    void AddOutput(DraftJob& job) {
      batch.outputs.push_back(static_cast<int32_t>(batch.tokens.size()) - 1);
      jobs.push_back(&job);
    }
  };

  CacheTable& TableOf(const DraftJob& job) { return tables_[job.context.slot]; }
  int Unread(const DraftJob& job) {
    return static_cast<int>(job.context.tokens.size()) - TableOf(job).position;
  }

  bool Admit(const DraftJob& job) {
    if (!TableOf(job).pages.empty()) return true;
    const DraftContext& context = job.context;
    const int length = static_cast<int>(context.tokens.size());
    return cache_.Admit(
        TableOf(job), context.tokens, length - 1, length, 0,
        context.cache_scope ? CacheScope::Shared(*context.cache_scope) : CacheScope::Private(0));
  }

  void Read(const DraftJob& job, int rows, Batch& batch) {
    CacheTable& table = TableOf(job);
    const std::span<const int32_t> tokens = job.context.tokens.subspan(table.position, rows);
    batch.sequences.emplace_back(cache_.Advance(table, rows)).first_row =
        static_cast<int>(batch.tokens.size());
    for (const int32_t token : tokens) batch.tokens.push_back(token < vocab_ ? token : 0);
    cache_.Commit(table, job.context.tokens);
  }

  // Reads as prompts what is too long for the first pass.
  absl::Status CatchUp(std::span<DraftJob> jobs) {
    const int share = std::min(kMostDraftTokens + 1, limits_.generated_rows / std::max<int>(jobs.size(), 1));
    for (int read = 0; read < kCatchUpTokens;) {
      cache_.BeginStep();
      Batch batch;
      for (const DraftJob& job : jobs) {
        const int room = limits_.prompt_rows - static_cast<int>(batch.tokens.size());
        if (room == 0 || !Admit(job) || Unread(job) <= share) continue;
        const int rows = cache_.Reserve(TableOf(job), std::min(room, Unread(job) - 1));
        if (rows > 0) Read(job, rows, batch);
      }
      if (batch.tokens.empty()) break;
      RETURN_IF_ERROR(executor_->Forward(batch));
      RETURN_IF_ERROR(executor_->Sample({}));
      RETURN_IF_ERROR(executor_->Collect().status());
      read += static_cast<int>(batch.tokens.size());
    }
    return absl::OkStatus();
  }

  Pass FirstPass(std::span<DraftJob> jobs) {
    Pass pass;
    int64_t attended = 0;
    for (DraftJob& job : jobs) {
      const int rows = Unread(job);
      const int64_t cost = rows * (std::ssize(job.context.tokens) + job.wanted);
      if (TableOf(job).pages.empty() || rows == 0 ||
          std::ssize(pass.batch.tokens) + rows > limits_.generated_rows ||
          attended + cost > limits_.attended || cache_.Reserve(TableOf(job), rows) < rows) {
        continue;
      }
      attended += cost;
      Read(job, rows, pass.batch);
      pass.AddOutput(job);
    }
    return pass;
  }

  // Reads the drafts that are being sampled, each of which has `ahead` drafts before it.
  Pass NextPass(const std::vector<DraftJob*>& jobs, int ahead) {
    Pass pass;
    for (DraftJob* job : jobs) {
      if (job->wanted <= ahead + 1) continue;
      const std::optional<SequenceRows> row = cache_.LookAhead(TableOf(*job), ahead);
      if (!row) continue;
      pass.batch.sequences.emplace_back(*row).first_row = static_cast<int>(pass.batch.tokens.size());
      pass.batch.tokens.push_back(TokenOfSlot(job->context.slot));
      pass.AddOutput(*job);
    }
    return pass;
  }

  absl::Status Sample(const std::vector<DraftJob*>& jobs) {
    SampleBatch batch;
    for (const DraftJob* job : jobs) {
      job->add_row(job->drafts, static_cast<int>(batch.rows.size()), batch);
      KeepWithinVocabulary(vocab_, batch);
    }
    return executor_->Sample(batch);
  }

  // For the batch's last row, which was made for the target's vocabulary.
  static void KeepWithinVocabulary(int vocab, SampleBatch& batch) {
    SampleRow& row = batch.rows.back();
    if (row.top_k >= vocab) row.top_k = 0;
    const auto outside = [&](const LogitEdit& edit) { return edit.token < 0 || edit.token >= vocab; };
    batch.edits.erase(std::remove_if(batch.edits.begin() + row.first_edit, batch.edits.end(), outside),
                      batch.edits.end());
    row.edits = static_cast<int32_t>(batch.edits.size()) - row.first_edit;
  }

  absl::Status Collect(const std::vector<DraftJob*>& jobs) {
    if (jobs.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::span<const SampleResult> results, executor_->Collect());
    for (size_t i = 0; i < jobs.size(); ++i) jobs[i]->drafts.push_back(results[i].token);
    return absl::OkStatus();
  }

  const std::shared_ptr<const void> owner_;
  const std::unique_ptr<Executor> executor_;
  const BatchLimits limits_;
  const int vocab_;
  Cache cache_;
  std::vector<CacheTable> tables_;  // By slot.
};

}  // namespace

std::unique_ptr<Drafter> NewModelDrafter(std::shared_ptr<const void> owner,
                                         std::unique_ptr<Executor> executor, const ExecutorOptions& options) {
  return std::make_unique<ModelDrafter>(std::move(owner), std::move(executor), options);
}

}  // namespace iskra
