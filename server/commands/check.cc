// `iskra check`: reads a preset file as the router would, and loads no weights.
#include "server/commands/check.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "server/router/catalog.h"
#include "server/router/device_backend.h"
#include "server/router/sizing.h"

namespace iskra {
namespace {

void PrintWarnings(const std::vector<std::string>& warnings, std::string_view indent = "  ") {
  for (const std::string& warning : warnings) absl::PrintF("%swarning: %s\n", indent, warning);
}

// A lack of memory is only a warning: the server that will read the file may be holding it right now.
absl::Status CheckModel(const ModelInfo& model, const ModelBackend& backend, int64_t budget) {
  PrintWarnings(model.warnings);
  if (!model.error.empty()) return absl::InvalidArgumentError(model.error);
  const absl::StatusOr<std::filesystem::path> path = backend.Locate(model.settings);
  if (absl::IsInvalidArgument(path.status())) return path.status();
  if (!path.ok()) {
    absl::PrintF("  %s is not downloaded yet, so its size is unknown\n", model.settings.hf_repo);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const ModelFile> file, backend.Open(*path));
  ASSIGN_OR_RETURN(const ModelText text, file->LoadText(model.settings));
  PrintWarnings(text.warnings);
  const ModelDraft draft = file->OpenDraft(model.settings.draft);
  PrintWarnings(draft.warnings);
  const absl::StatusOr<Sizing> sizing =
      FirstSizing(*file, model.settings, draft.options, budget, /*alone=*/false);
  if (!sizing.ok()) {
    PrintWarnings({absl::StrCat("it does not fit now: ", sizing.status().message())});
    return absl::OkStatus();
  }
  if (!sizing->notice.empty()) PrintWarnings({sizing->notice});
  absl::PrintF("  needs %s\n", DescribeSizing(*sizing));
  EngineOptions least = sizing->options;
  least.cache_tokens = least.context;
  if (const int64_t bytes = file->Plan(least).total(); bytes < sizing->plan.total())
    absl::PrintF("  where other models leave less, it makes do with a smaller cache, down to %s in all\n",
                 ReadableBytes(bytes));
  return absl::OkStatus();
}

absl::Status Check(CommandLine line) {
  ServerSettings& settings = line.settings.server;
  if (!line.operands.empty()) settings.models_preset = line.operands.front();
  if (line.names_model() || (settings.models_preset.empty() && settings.models_dir.empty())) {
    return absl::InvalidArgumentError("check takes a preset file or --models-dir, and no -m or -hf");
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<const ModelBackend> backend, OpenBackend(settings));
  ASSIGN_OR_RETURN(Catalog catalog, BuildCatalog(line, *backend));
  ASSIGN_OR_RETURN(const MemoryReading memory, backend->ReadMemory());
  const int64_t budget = MemoryBudget(memory, 0, backend->device(), settings);
  std::erase_if(catalog.models, [](const ModelInfo& model) { return model.source == "cache"; });

  absl::PrintF("The memory budget on %s is %s.\n", backend->device().name, ReadableBytes(budget));
  PrintWarnings(catalog.warnings, "");
  if (!catalog.ignored_keys.empty()) {
    absl::PrintF("Accepted without effect: %s\n", absl::StrJoin(catalog.ignored_keys, ", "));
  }
  int failed = 0;
  for (const ModelInfo& model : catalog.models) {
    absl::PrintF("\n[%s]\n", model.id);
    const absl::Status status = CheckModel(model, *backend, budget);
    if (status.ok()) continue;
    ++failed;
    for (const std::string_view error : absl::StrSplit(status.message(), '\n'))
      absl::PrintF("  error: %s\n", error);
  }
  if (failed > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(failed, " of ", catalog.models.size(), " models cannot be served"));
  }
  if (!catalog.file_errors.empty())
    return absl::InvalidArgumentError(absl::StrJoin(catalog.file_errors, "\n"));
  return absl::OkStatus();
}

}  // namespace

Command CheckCommand() {
  return {.name = "check",
          .operand = "PRESETS.ini",
          .summary = "Report a preset file's problems, and the memory that each model needs.",
          .run = Check};
}

}  // namespace iskra
