#include "server/router/model_folder.h"

#include <algorithm>
#include <array>
#include <optional>
#include <system_error>

#include "absl/strings/match.h"
#include "loader/files/file.h"
#include "loader/files/gguf.h"
#include "loader/hub/choose_files.h"

namespace iskra {
namespace {

namespace fs = std::filesystem;

enum class FileKind : uint8_t { kOther, kGguf, kSafetensors, kProjector, kDraft };

std::vector<fs::path> VisibleEntries(const fs::path& folder, std::error_code& error) {
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

// Empty for a file, and for a folder that cannot be read.
std::vector<fs::path> VisibleEntries(const fs::path& folder) {
  std::error_code ignored;
  return VisibleEntries(folder, ignored);
}

FileKind KindOf(const fs::path& path) {
  const std::string name = path.filename();
  if (IsGgufModelName(name)) return FileKind::kGguf;
  if (name.ends_with(".safetensors")) return FileKind::kSafetensors;
  if (!name.ends_with(".gguf")) return FileKind::kOther;
  if (absl::StrContainsIgnoreCase(name, "mmproj")) return FileKind::kProjector;
  const bool draft = std::ranges::any_of(std::array{"mtp-", "dflash-", "dspark-"}, [&](const char* prefix) {
    return absl::StartsWithIgnoreCase(name, prefix);
  });
  return draft ? FileKind::kDraft : FileKind::kOther;
}

FoundModel InSubfolder(const fs::path& folder, const std::vector<fs::path>& files) {
  const auto first = [&](FileKind kind) {
    const auto found = std::ranges::find(files, kind, KindOf);
    return found == files.end() ? fs::path() : *found;
  };
  FoundModel found{folder.filename(), first(FileKind::kGguf), first(FileKind::kProjector),
                   first(FileKind::kDraft)};
  if (found.model.empty() && !first(FileKind::kSafetensors).empty()) found.model = folder;
  return found;
}

FoundModel AsFile(const fs::path& path) {
  if (KindOf(path) != FileKind::kGguf) return {};
  const std::optional<GgufSplitName> split = GgufSplitName::Parse(path.filename().string());
  return {split ? split->stem : path.stem().string(), path};
}

}  // namespace

absl::StatusOr<std::vector<FoundModel>> ScanModelFolder(const fs::path& folder) {
  std::error_code error;
  const std::vector<fs::path> entries = VisibleEntries(folder, error);
  if (error) return FileError(folder, error.message());
  std::vector<FoundModel> models;
  for (const fs::path& entry : entries) {
    const std::vector<fs::path> files = VisibleEntries(entry);
    FoundModel found = files.empty() ? AsFile(entry) : InSubfolder(entry, files);
    if (!found.model.empty()) models.push_back(std::move(found));
  }
  return models;
}

}  // namespace iskra
