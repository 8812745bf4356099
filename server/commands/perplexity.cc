// `iskra perplexity`: how well a model predicts a text, alone or against a reference.
#include "server/commands/perplexity.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "engine/checks/text_score.h"
#include "engine/runtime.h"
#include "loader/files/file.h"
#include "loader/model/checkpoint_text.h"
#include "server/router/device_backend.h"
#include "server/router/sizing.h"
#include "server/settings/values.h"

namespace iskra {
namespace {

constexpr int kUsualChunkTokens = 512;  // llama-perplexity's.
constexpr int kLeastChunkTokens = 4;

struct PerplexityOptions {
  std::string file;
  std::string reference;
  int chunks = std::numeric_limits<int>::max();
};

using Chunks = std::vector<std::vector<int32_t>>;

// As llama-perplexity cuts them: a BOS, if the model takes one, replaces each chunk's first token.
absl::StatusOr<Chunks> ReadChunks(const PerplexityOptions& options, const Checkpoint& checkpoint, int size) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(options.file));
  ASSIGN_OR_RETURN(const Tokenizer tokenizer, LoadTokenizer(checkpoint));
  const std::vector<int32_t> tokens = tokenizer.Encode(absl::StripSuffix(text, "\n"), {.add_special = true});
  if (std::ssize(tokens) < size) {
    return FileError(options.file, absl::StrCat("the text has ", tokens.size(),
                                                " tokens, but one chunk takes ", size, "; lower ctx-size"));
  }
  Chunks chunks;
  for (auto first = tokens.begin(); tokens.end() - first >= size && std::ssize(chunks) < options.chunks;
       first += size) {
    chunks.emplace_back(first, first + size);
    if (tokens.front() == tokenizer.bos()) chunks.back().front() = tokens.front();
  }
  return chunks;
}

// Null if none is asked for.
absl::StatusOr<std::shared_ptr<const Checkpoint>> OpenReference(const PerplexityOptions& options,
                                                                const Checkpoint& checkpoint,
                                                                const Chunks& chunks) {
  if (options.reference.empty()) return nullptr;
  ASSIGN_OR_RETURN(std::shared_ptr<const Checkpoint> reference, Checkpoint::Open(options.reference));
  ASSIGN_OR_RETURN(const Chunks own,
                   ReadChunks(options, *reference, static_cast<int>(chunks.front().size())));
  if (reference->spec().vocab == checkpoint.spec().vocab && own == chunks) return reference;
  return FileError(options.reference,
                   "the reference has another vocabulary than the model, or splits the text differently");
}

void PrintScore(const TextScore& score) {
  const auto print_perplexity = [](std::string_view label, const RunningMean& loss) {
    const double perplexity = std::exp(loss.mean());
    absl::PrintF("%-21s %.4f +/- %.4f\n", label, perplexity, perplexity * loss.standard_error());
  };
  absl::PrintF("%-21s %d\n", "tokens scored", score.loss.count());
  print_perplexity("perplexity", score.loss);
  if (score.divergence.count() == 0) return;
  print_perplexity("reference perplexity", score.reference_loss);
  absl::PrintF("%-21s %.3g +/- %.2g\n", "mean KL divergence", score.divergence.mean(),
               score.divergence.standard_error());
  absl::PrintF("%-21s %.2f +/- %.2f %%\n", "top-1 agreement", 100 * score.agreement.mean(),
               100 * score.agreement.standard_error());
}

absl::Status MeasurePerplexity(const PerplexityOptions& options, const Settings& settings) {
  if (options.file.empty()) return absl::InvalidArgumentError("name a text with --file");
  EngineOptions engine_options = OneContextOptions(settings.model, kUsualChunkTokens);
  if (engine_options.context < kLeastChunkTokens) {
    return absl::InvalidArgumentError(absl::StrCat("ctx-size must be at least ", kLeastChunkTokens));
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, PrepareDevice(settings.server));
  ASSIGN_OR_RETURN(const std::filesystem::path path, FetchNamedModel(settings));
  ASSIGN_OR_RETURN(const std::shared_ptr<const Checkpoint> checkpoint, Checkpoint::Open(path));
  ASSIGN_OR_RETURN(const Chunks chunks, ReadChunks(options, *checkpoint, engine_options.context));
  ASSIGN_OR_RETURN(const std::shared_ptr<const Checkpoint> other,
                   OpenReference(options, *checkpoint, chunks));

  ASSIGN_OR_RETURN(std::shared_ptr<const Model> model, LoadModel(device, *checkpoint));
  ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, StartEngine(model, engine_options));
  std::unique_ptr<Engine> reference;
  if (other != nullptr) {
    if (other->identity() != checkpoint->identity()) {
      ASSIGN_OR_RETURN(model, LoadModel(device, *other));
    }
    engine_options.cache_types = {};
    ASSIGN_OR_RETURN(reference, StartEngine(model, engine_options));
  }

  TextScore score;
  for (size_t i = 0; i < chunks.size(); ++i) {
    RETURN_IF_ERROR(ScoreChunk(chunks[i], *engine, reference.get(), score));
    absl::FPrintF(stderr, "after chunk %d of %d on %s: %.4f\n", i + 1, chunks.size(), Describe(*device).name,
                  std::exp(score.loss.mean()));
  }
  PrintScore(score);
  return absl::OkStatus();
}

}  // namespace

Command PerplexityCommand() {
  const auto options = std::make_shared<PerplexityOptions>();
  return {.name = "perplexity",
          .summary = "Measure a model's quality on a text.",
          .options =
              {
                  {"--file -f", "", "FILE",
                   "The text, which is cut into chunks of ctx-size tokens (default: 512).",
                   Text(Into(options->file))},
                  {"--chunks", "", "N", "The most chunks to score (default: all).",
                   Integer(Into(options->chunks), 1)},
                  {"--reference", "", "MODEL",
                   "Also give KL divergence and top-1 agreement against this model, with an F16 cache.",
                   Text(Into(options->reference))},
              },
          .run = [options](const CommandLine& line) { return MeasurePerplexity(*options, line.settings); }};
}

}  // namespace iskra
