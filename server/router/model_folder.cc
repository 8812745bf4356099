#include "server/router/model_folder.h"

#include <algorithm>
#include <map>
#include <set>
#include <system_error>

#include "loader/files/file.h"
#include "loader/hub/choose_files.h"
#include "loader/hub/gguf_names.h"

namespace iskra {
namespace {

namespace fs = std::filesystem;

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

// Each search gives an empty path if it finds nothing.
class GgufFolder {
 public:
  explicit GgufFolder(fs::path folder) : folder_(std::move(folder)) {
    for (const fs::path& file : VisibleEntries(folder_)) names_.insert(file.filename());
  }

  bool HasSafetensors() const {
    return std::ranges::any_of(names_,
                               [](const std::string& name) { return name.ends_with(".safetensors"); });
  }

  fs::path Find(GgufKind kind) const { return PathOf(FindGguf(names_, kind, "", *this)); }

  fs::path FindDrafter(const fs::path& model, std::span<const GgufKind> kinds) const {
    const std::string name = model.filename();
    const int64_t hidden = names_.contains(name) ? (*this)(name).hidden : HiddenSizeOfModel(model);
    return PathOf(ChooseDrafter(names_, {kinds, name, hidden}, *this));
  }

  // As a GgufJudge.
  GgufSummary operator()(const std::string& name) const {
    if (!summaries_.contains(name)) summaries_[name] = SummarizeGguf(folder_ / name);
    return summaries_[name];
  }

 private:
  fs::path PathOf(const absl::StatusOr<std::string>& name) const {
    return name.value_or("").empty() ? fs::path() : folder_ / *name;
  }

  fs::path folder_;
  std::set<std::string> names_;
  mutable std::map<std::string, GgufSummary> summaries_;
};

FoundModel InSubfolder(const fs::path& path) {
  const GgufFolder folder(path);
  fs::path model = folder.Find(GgufKind::kModel);
  if (model.empty() && folder.HasSafetensors()) model = path;
  if (model.empty()) return {};
  return {path.filename(), model, folder.Find(GgufKind::kProjector),
          folder.FindDrafter(model, kUsualDrafters)};
}

FoundModel AsFile(const fs::path& path) {
  if (!IsFirstGgufPart(path.native()) || SummarizeGguf(path).kind != GgufKind::kModel) return {};
  return {StemOfName(path.native()), path};
}

}  // namespace

absl::StatusOr<std::vector<FoundModel>> ScanModelFolder(const fs::path& folder) {
  std::error_code error;
  const std::vector<fs::path> entries = VisibleEntries(folder, error);
  if (error) return FileError(folder, error.message());
  std::vector<FoundModel> models;
  for (const fs::path& entry : entries) {
    FoundModel found = fs::is_directory(entry, error) ? InSubfolder(entry) : AsFile(entry);
    if (!found.model.empty()) models.push_back(std::move(found));
  }
  return models;
}

fs::path FindDrafterBeside(const fs::path& model, std::span<const GgufKind> kinds) {
  std::error_code error;
  const fs::path parent = model.has_parent_path() ? model.parent_path() : ".";
  return GgufFolder(fs::is_directory(model, error) ? model : parent).FindDrafter(model, kinds);
}

}  // namespace iskra
