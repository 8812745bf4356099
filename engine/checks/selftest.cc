#include "engine/checks/selftest.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <numeric>
#include <random>
#include <ranges>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "engine/checks/draft_script.h"
#include "engine/checks/selftest_cases.h"
#include "engine/cpu/cpu_device.h"
#include "engine/layers/compressed_attention/indexer_review.h"
#include "kernels/cpu/sample.h"

namespace iskra {
namespace {

struct Twin {
  TensorFinder tensors;
  std::vector<ScriptRow> rows;
};

absl::StatusOr<std::vector<ScriptRow>> RunOnCpu(const ModelSpec& spec, const TensorFinder& tensors,
                                                const ScriptOptions& options) {
  ASSIGN_OR_RETURN(const auto model, Model::Load(OpenCpuDevice(1), spec, tensors));
  return RunScript(*model, options);
}

// A twin that follows the device's choices has to wait for them.
absl::StatusOr<Twin> RunTwin(const SelftestCase& test) {
  Twin twin{test.model.Tensors()};
  if (test.score_tolerance > 0) return twin;
  ASSIGN_OR_RETURN(twin.rows, RunOnCpu(test.model.Spec(), twin.tensors, test.options));
  return twin;
}

absl::StatusOr<CheckResult> CheckCase(const std::shared_ptr<Device>& device, const SelftestCase& test,
                                      Twin twin) {
  ASSIGN_OR_RETURN(const auto model, test.model.Load(device, twin.tensors));
  IndexerReview review(test.score_tolerance);
  ASSIGN_OR_RETURN(const std::vector<ScriptRow> rows, RunScript(*model, review.Recording(test.options)));
  if (test.score_tolerance > 0) {
    ASSIGN_OR_RETURN(twin.rows,
                     RunOnCpu(review.Attach(model->spec()), twin.tensors, review.Following(test.options)));
  }
  double worst[2] = {};  // By Phase.
  std::string failure = review.failure();
  for (const auto& [expected, row] : std::views::zip(twin.rows, rows)) {
    const double error = RelativeError(expected.values, row.values);
    double& of_phase = worst[std::to_underlying(row.phase)];
    of_phase = std::max(of_phase, error);
    if (error > test.tolerance && failure.empty())
      failure = absl::StrFormat("; first in step %d, at position %d", row.step, row.history.size() - 1);
  }
  return CheckResult{test.name, failure.empty(),
                     absl::StrFormat("error %.1e in prefill, %.1e in decode%s%s", worst[0], worst[1],
                                     review.summary(), failure)};
}

absl::StatusOr<std::vector<ScriptedDraft>> RunDrafter(const std::shared_ptr<Device>& device,
                                                      const DrafterCase& test) {
  ASSIGN_OR_RETURN(const auto target, test.target.Load(device));
  return RunDraftScript(target, RandomDrafter(test.kind, test.target),
                        RandomTokens(kDraftScriptTokens, test.target.vocab, 1), 0.7F);
}

// Rounding may swap the last of a row's candidates for the next.
double DraftError(ScriptedDraft expected, ScriptedDraft actual) {
  int swapped = 0;
  for (size_t i = 0; i < expected.logits.size(); ++i) {
    const int cut = (expected.logits[i] == -INFINITY ? 1 : 0) + (actual.logits[i] == -INFINITY ? 1 : 0);
    if (cut > 0) expected.logits[i] = actual.logits[i] = 0;
    swapped += cut % 2;
  }
  if (swapped > 4 || std::isnan(actual.pick.chance)) return INFINITY;
  return std::max<double>(std::abs(expected.pick.chance - actual.pick.chance),
                          expected.logits.empty() ? 0 : RelativeError(expected.logits, actual.logits));
}

// It may also change a pick, after which a round's drafts cannot be compared.
absl::StatusOr<CheckResult> CheckDrafter(const std::shared_ptr<Device>& device, const DrafterCase& test) {
  ASSIGN_OR_RETURN(const std::vector<ScriptedDraft> expected, RunDrafter(OpenCpuDevice(1), test));
  ASSIGN_OR_RETURN(const std::vector<ScriptedDraft> actual, RunDrafter(device, test));
  double worst = 0;
  size_t same = 0;
  bool parted = false;
  std::string failure;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (parted && expected[i].step > 0) continue;
    worst = std::max(worst, DraftError(expected[i], actual[i]));
    if (worst > test.tolerance && failure.empty())
      failure =
          absl::StrFormat("; first in draft %d after position %d", expected[i].step, expected[i].position);
    parted = expected[i].pick.token != actual[i].pick.token;
    same += parted ? 0 : 1;
  }
  return CheckResult{
      test.name, failure.empty() && 4 * same >= 3 * expected.size(),
      absl::StrFormat("error %.1e, %d of %d drafts agree%s", worst, same, expected.size(), failure)};
}

SampleBatch RandomSampling(int rows, int vocab) {
  std::mt19937 random(1);
  const auto one_of = [&]<typename T>(std::initializer_list<T> values) {
    return values.begin()[random() % values.size()];
  };
  SampleBatch batch;
  for (int i = 0; i < rows; ++i) {
    SampleRow row{.logits_row = i,
                  .slot = i,
                  .noise_key = random(),
                  .temperature = one_of({0.0F, 0.7F, 1.0F, 3.0F}),
                  .top_k = std::min(one_of({0, 0, 1, 40, 1000, 5000}), vocab - 1),
                  .top_p = one_of({1.0F, 0.95F, 0.3F}),
                  .min_p_distance = one_of({kAnyDistance, Distance(0, -3)}),
                  .repeat_penalty = 1.3F,
                  .presence_penalty = 0.5F,
                  .frequency_penalty = 0.25F,
                  .first_edit = static_cast<int32_t>(batch.edits.size()),
                  .edits = std::min(one_of({0, 5, 1500}), vocab / 3),
                  .top_logprobs = one_of({-1, 0, 1, 20})};
    for (int e = 0; e < row.edits; ++e)
      batch.edits.push_back({3 * e, e % 3, one_of({0.0F, 9.0F, -INFINITY})});
    if (i % 3 == 0) {
      row.mask = static_cast<int32_t>(batch.masks.size());
      for (int word = 0; word < CeilDiv(vocab, 32); ++word) batch.masks.push_back(i == 0 ? 0 : random());
    }
    batch.rows.push_back(row);
  }
  return batch;
}

bool SameSample(const SampleRow& row, const SampleResult& a, const SampleResult& b) {
  const auto near = [](float x, float y) { return std::abs(x - y) < 1e-4F; };
  if (a.token != b.token) return false;
  if (a.token < 0 || row.top_logprobs < 0) return true;
  return near(a.logprob, b.logprob) &&
         std::equal(a.top_tokens, a.top_tokens + row.top_logprobs, b.top_tokens) &&
         std::equal(a.top_logprobs, a.top_logprobs + row.top_logprobs, b.top_logprobs, near);
}

// The device's sampler against the CPU's, on the device's own logits.
absl::StatusOr<CheckResult> CheckSampling(const std::shared_ptr<Device>& device, int vocab) {
  constexpr int kRows = 128;
  const RandomModel random_model{.hidden = 64, .vocab = vocab};
  ASSIGN_OR_RETURN(const auto model, random_model.Load(device));
  const ExecutorOptions sizes{
      .pages = 2, .limits = {kRows, kRows, int64_t{kRows} * kRows}, .context_pages = 2};
  ASSIGN_OR_RETURN(const auto executor, model->NewExecutor(sizes));

  const std::vector<int32_t> pages{0, 1};
  Batch batch{
      Phase::kPrompt, RandomTokens(kRows, vocab, 0), {{0, kRows, 0, pages}}, std::vector<int32_t>(kRows)};
  std::iota(batch.outputs.begin(), batch.outputs.end(), 0);
  RETURN_IF_ERROR(executor->Forward(batch));
  const SampleBatch sampling = RandomSampling(kRows, vocab);
  std::vector<SampleResult> expected;
  for (const SampleRow& row : sampling.rows) {
    ASSIGN_OR_RETURN(std::vector<float> logits, executor->ReadLogits(row.logits_row));
    expected.push_back(cpu::Sample(row, sampling.edits, sampling.masks, logits));
  }
  RETURN_IF_ERROR(executor->Sample(sampling));
  ASSIGN_OR_RETURN(const std::span<const SampleResult> actual, executor->Collect());
  int same = 0;
  for (int i = 0; i < kRows; ++i) same += SameSample(sampling.rows[i], expected[i], actual[i]) ? 1 : 0;
  return CheckResult{absl::StrFormat("sampling from %d", vocab), same == kRows,
                     absl::StrFormat("%d of %d rows agree", same, kRows)};
}

}  // namespace

absl::Status RunSelftest(const std::shared_ptr<Device>& device,
                         const std::function<void(const CheckResult&)>& report, std::string_view only) {
  std::vector<SelftestCase> cases = SelftestCases();
  std::erase_if(cases, [&](const SelftestCase& test) { return test.name.find(only) == std::string::npos; });
  // The twins run ahead, one to a core. The device takes one case at a time, so that a fault names its case.
  std::deque<std::future<absl::StatusOr<Twin>>> twins;
  for (size_t started = 0; const SelftestCase& test : cases) {
    while (started < cases.size() && twins.size() <= std::thread::hardware_concurrency()) {
      twins.push_back(std::async(std::launch::async, RunTwin, std::cref(cases[started++])));
    }
    ASSIGN_OR_RETURN(const Twin twin, twins.front().get());
    twins.pop_front();
    const absl::StatusOr<CheckResult> result = CheckCase(device, test, twin);
    report(result.value_or(CheckResult{test.name, false, std::string(result.status().message())}));
    if (!absl::IsUnimplemented(result.status())) RETURN_IF_ERROR(result.status());
  }
  for (const DrafterCase& test : DrafterCases()) {
    if (test.name.find(only) == std::string::npos) continue;
    ASSIGN_OR_RETURN(const CheckResult result, CheckDrafter(device, test));
    report(result);
  }
  if (std::string_view("sampling").find(only) == std::string::npos) return absl::OkStatus();
  for (const int vocab : {333, 151'937}) {
    ASSIGN_OR_RETURN(const CheckResult result, CheckSampling(device, vocab));
    report(result);
  }
  return absl::OkStatus();
}

}  // namespace iskra
