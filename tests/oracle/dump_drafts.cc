// Runs engine/checks/draft_script.h greedily, and writes a row of float32 for each draft to standard output:
// its position, step, token and chance, and then its logits, or NaNs if they cannot be read.

#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/log/check.h"
#include "base/status_macros.h"
#include "engine/checks/draft_script.h"
#include "tests/oracle/dump_flags.h"

ABSL_FLAG(std::string, drafter, "", "A GGUF file, or nothing for the model's MTP head.");

namespace iskra {
namespace {

absl::Status DumpDrafts() {
  const std::vector<int32_t> tokens = PromptFromFlags();
  QCHECK_GE(tokens.size(), kDraftScriptTokens);
  const std::string path = absl::GetFlag(FLAGS_drafter);
  ASSIGN_OR_RETURN(const auto checkpoint, CheckpointFromFlags());
  ASSIGN_OR_RETURN(const auto source,
                   OpenDraft(path, std::vector<std::string>(path.empty() ? 1 : 0, "draft-mtp"), *checkpoint));
  const auto learned = std::dynamic_pointer_cast<const LearnedSource>(source);
  QCHECK(learned != nullptr);
  ASSIGN_OR_RETURN(auto device, OpenDevice(DeviceFromFlags()));
  ASSIGN_OR_RETURN(const auto model, LoadModel(std::move(device), *checkpoint));
  ASSIGN_OR_RETURN(std::vector<ScriptedDraft> drafts, RunDraftScript(model, learned, tokens, 0));
  for (ScriptedDraft& draft : drafts) {
    std::vector<float>& row = draft.logits;
    row.resize(checkpoint->spec().vocab, NAN);
    row.insert(row.begin(), {static_cast<float>(draft.position), static_cast<float>(draft.step),
                             static_cast<float>(draft.pick.token), draft.pick.chance});
    CHECK_EQ(std::fwrite(row.data(), sizeof(float), row.size(), stdout), row.size());
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace iskra

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  QCHECK_OK(iskra::DumpDrafts());
}
