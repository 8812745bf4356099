// `iskra bench`: prefill, decode and batched decode rates.
#include "server/commands/bench.h"

#include <cstdio>
#include <memory>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "engine/checks/benchmark.h"
#include "server/router/device_backend.h"
#include "server/router/model_draft.h"
#include "server/router/sizing.h"
#include "server/settings/sampling_defaults.h"
#include "server/settings/values.h"

namespace iskra {
namespace {

constexpr int kBatchedDepth = 512;
constexpr int kMostTokens = 1 << 20;
constexpr int kMostSequences = 1024;

struct BenchOptions {
  std::vector<int> prefill{512, 4096};
  int decode = 128;
  std::vector<int> depths{0};
  std::vector<int> batches{8, 32, 64};
  int repeats = 3;
  bool sampled = false;
  int logprobs = -1;
  bool fixed_drafts = false;
  bool json = false;
};

Setter Counts(std::vector<int>& counts, int min, int max) {
  return Parsed(Into(counts), [=](std::string_view text) -> absl::StatusOr<std::vector<int>> {
    std::vector<int> parsed;
    for (const std::string& item : ParseList(text)) {
      ASSIGN_OR_RETURN(const int64_t count, ParseInteger(item, min, max));
      parsed.push_back(static_cast<int>(count));
    }
    return parsed;
  });
}

std::vector<std::pair<std::string_view, Workload>> Workloads(const BenchOptions& options) {
  std::vector<std::pair<std::string_view, Workload>> workloads;
  workloads.reserve(options.prefill.size() + options.depths.size() + options.batches.size());
  for (const int tokens : options.prefill) workloads.emplace_back("prefill", Workload{.prefill = tokens});
  for (const int depth : options.depths)
    workloads.emplace_back("decode", Workload{.depth = depth, .decode = options.decode});
  for (const int sequences : options.batches) {
    workloads.emplace_back(
        "batched", Workload{.sequences = sequences, .depth = kBatchedDepth, .decode = options.decode});
  }
  return workloads;
}

absl::Status Bench(const BenchOptions& options, const Settings& settings) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, PrepareDevice(settings.server));
  ASSIGN_OR_RETURN(const std::filesystem::path path, FetchNamedModel(settings));
  ASSIGN_OR_RETURN(const std::shared_ptr<const Checkpoint> checkpoint, Checkpoint::Open(path));
  RETURN_IF_ERROR(CheckKernels(*device, *checkpoint));
  ASSIGN_OR_RETURN(const double bandwidth, ReadBytesPerSecond(*device));
  ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model, LoadModel(device, *checkpoint));
  EngineOptions engine = OneContextOptions(settings.model, checkpoint->spec().context);
  const ModelDraft draft = OpenModelDraft(settings.model.draft, *checkpoint, [&](const HubModel& wanted) {
    return FetchFromHub(wanted, settings.server);
  });
  if (!draft.warnings.empty()) return absl::InvalidArgumentError(draft.warnings.front());
  engine.draft = draft.options;
  engine.draft.adaptive = !options.fixed_drafts;
  SamplingParams sampling = options.sampled ? ResolveSampling(settings.model.sampling, {}) : SamplingParams{};
  sampling.logprobs = options.logprobs >= 0;
  sampling.top_logprobs = options.logprobs;

  if (!options.json) {
    absl::PrintF("%s reads %.0f GB/s.\n\n%-8s %7s %7s %9s %10s %10s%s\n", Describe(*device).name,
                 bandwidth / 1e9, "test", "tokens", "depth", "sequences", "tokens/s", "bandwidth",
                 engine.draft.enabled() ? " tokens/step" : "");
  }
  for (const auto& [test, workload] : Workloads(options)) {
    ASSIGN_OR_RETURN(const Rate measured, MeasureRate(model, engine, workload, sampling, options.repeats));
    const auto [rate, per_step] = measured;
    // A prompt has to read the weights only once.
    const double passes = rate / (workload.prefill > 0 ? workload.prefill : workload.sequences * per_step);
    const double share =
        passes * static_cast<double>(DecodeStepBytes(*checkpoint, workload, engine.cache_types)) / bandwidth;
    const int tokens = workload.prefill + workload.decode;
    if (options.json) {
      absl::PrintF(R"({"test":"%s","tokens":%d,"depth":%d,"sequences":%d,"tokens_per_second":%.1f,)"
                   R"("bandwidth_share":%.4f,"tokens_per_step":%.3f})"
                   "\n",
                   test, tokens, workload.depth, workload.sequences, rate, share, per_step);
    } else {
      absl::PrintF("%-8s %7d %7d %9d %10.1f %9.0f%%%s\n", test, tokens, workload.depth, workload.sequences,
                   rate, 100 * share, engine.draft.enabled() ? absl::StrFormat(" %11.2f", per_step) : "");
    }
    std::fflush(stdout);
  }
  return absl::OkStatus();
}

}  // namespace

Command BenchCommand() {
  const auto options = std::make_shared<BenchOptions>();
  return {
      .name = "bench",
      .summary = "Measure a model's speed.",
      .options =
          {
              {"--prefill", "", "N,...", "Prompt lengths to time (default: 512,4096).",
               Counts(options->prefill, 1, kMostTokens)},
              {"--decode", "", "N", "Tokens to generate per sequence (default: 128).",
               Integer(Into(options->decode), 1, kMostTokens)},
              {"--depth", "", "N,...", "Tokens before a single stream's (default: 0).",
               Counts(options->depths, 0, kMostTokens)},
              {"--batch", "", "N,...",
               "Sequences to decode together, after 512 tokens each (default: 8,32,64).",
               Counts(options->batches, 1, kMostSequences)},
              {"--repeat", "", "N", "Runs to take the median of (default: 3).",
               Integer(Into(options->repeats), 1, 1000)},
              {"--sampled", "", "", "Sample as the server would, rather than greedily.",
               Switch(Into(options->sampled))},
              {"--logprobs", "", "N", "Compute logprobs, with N alternatives.",
               Integer(Into(options->logprobs), 0, kMaxTopLogprobs)},
              {"--fixed-drafts", "", "", "Always draft --spec-draft-n-max tokens, whether that pays or not.",
               Switch(Into(options->fixed_drafts))},
              {"--json", "", "", "Print one line of JSON per measurement.", Switch(Into(options->json))},
          },
      .run = [options](const CommandLine& line) { return Bench(*options, line.settings); }};
}

}  // namespace iskra
