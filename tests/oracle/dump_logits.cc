// Writes the logits that follow each given token to standard output, as float32 [tokens, vocabulary].
// The prompt goes through the prefill path and the continuation through the decode path.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/log/check.h"
#include "absl/status/status.h"
#include "base/status_macros.h"
#include "engine/api/wait.h"
#include "engine/model/model.h"
#include "engine/runtime.h"
#include "loader/formats/format.h"
#include "tests/oracle/dump_flags.h"

ABSL_FLAG(std::vector<std::string>, continuation, {}, "Token ids that the model is made to generate");
ABSL_FLAG(bool, rounded, true,
          "Whether DeepSeek V4 rounds its cache and indexer, which transformers does not");
ABSL_FLAG(bool, parameters, false, "Only read the model's header, and print how many parameters it uses");
ABSL_FLAG(bool, formats, false, "Only list the stored formats: name, GGUF type, block values, block bytes");

namespace iskra {
namespace {

// Allows only the next of the given tokens, and any token after the last.
class ForcedTokens : public TokenConstraint {
 public:
  explicit ForcedTokens(std::span<const int32_t> tokens) : rest_(tokens) {}

  bool FillMask(std::span<const int32_t> drafts, std::span<uint32_t> mask) override {
    if (rest_.size() <= drafts.size()) return false;
    const int32_t token = rest_[drafts.size()];
    std::ranges::fill(mask, 0);
    mask[token / 32] = 1U << (token % 32);
    return true;
  }

  void Accept(int32_t token) override {
    if (rest_.empty()) return;
    CHECK_EQ(token, rest_.front());
    rest_ = rest_.subspan(1);
  }

 private:
  std::span<const int32_t> rest_;
};

absl::Status DumpLogits() {
  const std::vector<int32_t> prompt = PromptFromFlags();
  const std::vector<int32_t> continuation = ParseTokens(absl::GetFlag(FLAGS_continuation));
  const int context = static_cast<int>(prompt.size() + continuation.size()) + kPageTokens;
  int next_position = 0;

  ASSIGN_OR_RETURN(const auto checkpoint, CheckpointFromFlags());
  ASSIGN_OR_RETURN(auto device, OpenDevice(DeviceFromFlags()));
  ModelSpec spec = checkpoint->spec();
  for (BlockSpec& block : spec.blocks) {
    if (auto* attention = std::get_if<CompressedAttentionSpec>(&block.sublayer))
      attention->shape.rounded = absl::GetFlag(FLAGS_rounded);
  }
  ASSIGN_OR_RETURN(auto model, Model::Load(std::move(device), spec, FinderOf(checkpoint->tensors())));
  ASSIGN_OR_RETURN(const auto engine,
                   StartEngine(std::move(model), {.context = context, .cache_tokens = context}));

  GenerationRequest request;
  request.prompt = prompt;
  request.max_tokens =
      static_cast<int>(continuation.size()) + 1;  // The last one's logits need one more step.
  request.make_constraint = [&] { return std::make_unique<ForcedTokens>(continuation); };
  request.score_prompt = true;
  request.on_logits = [&](int position, std::span<const float> logits) {
    CHECK_EQ(position, next_position++);
    CHECK_EQ(std::fwrite(logits.data(), sizeof(float), logits.size(), stdout), logits.size());
  };
  ASSIGN_OR_RETURN(const auto generation, engine->Submit(std::move(request)));
  return WaitForFinish(*generation);
}

absl::Status CountParameters() {
  ASSIGN_OR_RETURN(const auto checkpoint, CheckpointFromFlags());
  std::cout << checkpoint->parameters() << '\n';
  return absl::OkStatus();
}

void ListFormats() {
  for (const Format& format : AllFormats()) {
    if (format.gguf_type == kNoGgufType) continue;
    std::cout << format.name << ' ' << format.gguf_type << ' ' << format.block_values << ' '
              << format.block_bytes << '\n';
  }
}

}  // namespace
}  // namespace iskra

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  if (absl::GetFlag(FLAGS_formats)) {
    iskra::ListFormats();
  } else if (absl::GetFlag(FLAGS_parameters)) {
    QCHECK_OK(iskra::CountParameters());
  } else {
    QCHECK_OK(iskra::DumpLogits());
  }
}
