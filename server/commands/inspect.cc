// `iskra inspect`: what a model's files hold, and what it needs in memory.
#include "server/commands/inspect.h"

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/model/checkpoint.h"
#include "loader/model/describe.h"
#include "server/router/device_backend.h"
#include "server/router/sizing.h"

namespace iskra {
namespace {

absl::Status Inspect(const CommandLine& line) {
  Settings settings = line.settings;
  if (!line.operands.empty()) settings.model.model = line.operands.front();
  ASSIGN_OR_RETURN(const std::shared_ptr<const ModelBackend> backend, OpenBackend(settings.server));
  ASSIGN_OR_RETURN(const std::filesystem::path path, FetchNamedModel(settings));
  ASSIGN_OR_RETURN(const std::shared_ptr<const Checkpoint> checkpoint, Checkpoint::Open(path));
  absl::PrintF("%s\n", DescribeCheckpoint(*checkpoint));

  ASSIGN_OR_RETURN(const std::shared_ptr<const ModelFile> file, backend->Open(path));
  const ModelDraft draft = file->OpenDraft(settings.model.draft);
  for (const std::string& warning : draft.warnings) absl::PrintF("warning: %s\n", warning);
  ASSIGN_OR_RETURN(const MemoryReading memory, backend->ReadMemory());
  const DeviceInfo& device = backend->device();
  const absl::StatusOr<Sizing> sizing = FirstSizing(
      *file, settings.model, draft.options, MemoryBudget(memory, 0, device, settings.server), /*alone=*/true);
  if (!sizing.ok()) {
    absl::PrintF("On %s it does not fit now: %s.\n", device.name, sizing.status().message());
  } else {
    if (!sizing->notice.empty()) absl::PrintF("warning: %s\n", sizing->notice);
    absl::PrintF("On %s it needs %s.\n", device.name, DescribeSizing(*sizing));
  }
  const MemoryPlan plan = file->Plan(OneContextOptions(settings.model, file->meta().trained_context));
  absl::PrintF("Each token of cache takes %s.\n", ReadableBytes(plan.cache_per_token));
  return absl::OkStatus();
}

}  // namespace

Command InspectCommand() {
  return {.name = "inspect",
          .operand = "[MODEL]",
          .summary = "Show what a model holds and the memory that it needs.",
          .run = Inspect};
}

}  // namespace iskra
