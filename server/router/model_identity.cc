#include "server/router/model_identity.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "loader/files/gguf.h"

namespace iskra {
namespace {

// A model card or a log in the folder is no part of the model.
constexpr std::array<std::string_view, 3> kModelExtensions = {".safetensors", ".json", ".jinja"};

std::string FileStamp(const std::filesystem::path& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return path;
  return absl::StrCat(info.st_dev, ":", info.st_ino, ":", info.st_size, ":", info.st_mtim.tv_sec, ".",
                      info.st_mtim.tv_nsec);
}

// Pooling and further templates are one folder down.
std::string FolderStamp(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  constexpr auto kOptions =
      fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
  std::set<std::string> stamps;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, kOptions, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    const fs::path& path = entry->path();
    const bool hidden = path.filename().string().starts_with('.');
    if (hidden || entry.depth() == 1) entry.disable_recursion_pending();
    if (!hidden && std::ranges::contains(kModelExtensions, path.extension().string()))
      stamps.insert(absl::StrCat(path.lexically_relative(folder).string(), "=", FileStamp(path)));
  }
  return absl::StrJoin(stamps, " ");
}

}  // namespace

std::string ModelIdentity(const std::filesystem::path& path) {
  if (std::error_code error; std::filesystem::is_directory(path, error)) return FolderStamp(path);
  std::string identity = FileStamp(path);
  if (path.extension() == ".safetensors") {
    absl::StrAppend(&identity, " ", FolderStamp(path.has_parent_path() ? path.parent_path() : "."));
  } else if (const std::optional<GgufSplitName> split = GgufSplitName::Parse(path.filename().string())) {
    for (int part = 2; part <= split->parts; ++part)
      absl::StrAppend(&identity, " ", FileStamp(path.parent_path() / split->NameOfPart(part)));
  }
  return identity;
}

ModelSources IdentifySources(const std::filesystem::path& path, const ModelSettings& settings) {
  return {.model = ModelIdentity(path), .chat_template = FileStamp(settings.prompt.chat_template_file)};
}

ModelSources CurrentSources(const ModelSettings& settings, const ModelBackend& backend) {
  const std::filesystem::path path = backend.Locate(settings).value_or("");
  ModelSources sources = IdentifySources(path, settings);
  if (!settings.draft.enabled()) return sources;
  if (const auto file = backend.Open(path); file.ok())
    sources.draft = ModelIdentity((*file)->OpenDraft(settings.draft).path);
  return sources;
}

}  // namespace iskra
