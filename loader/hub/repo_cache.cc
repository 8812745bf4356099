#include "loader/hub/repo_cache.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <functional>
#include <system_error>
#include <tuple>

#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "loader/files/file.h"

namespace iskra {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";

// Stops without an exception at what cannot be read.
template <typename Iterator>
std::vector<fs::path> Entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (Iterator entry(folder, error); !error && entry != Iterator(); entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

std::string ReadRef(const fs::path& path) {
  return std::string(absl::StripAsciiWhitespace(ReadTextFile(path).value_or("")));
}

// `create` makes the new entry under another name, and says whether it could.
absl::Status Replace(const fs::path& path, const fs::path& staging_folder,
                     const std::function<bool(const fs::path&)>& create) {
  RETURN_IF_ERROR(CreateParentFolders(path));
  const fs::path staged = staging_folder / absl::StrCat(absl::Hex(absl::BitGen()()), ".incomplete");
  if (create(staged) && rename(staged.c_str(), path.c_str()) == 0) return absl::OkStatus();
  const int error = errno;
  unlink(staged.c_str());
  return absl::ErrnoToStatus(error == 0 ? EIO : error, absl::StrCat("cannot write ", path.string()));
}

}  // namespace

bool IsRepoName(std::string_view repo) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return std::ranges::count(repo, '/') == 1 && std::ranges::all_of(repo, allowed) && IsSafeFileName(repo) &&
         repo.find("--") == std::string_view::npos;
}

bool IsSafeFileName(std::string_view name) {
  for (const std::string_view part : absl::StrSplit(name, '/')) {
    if (part.empty() || part == "." || part == ".." || part.size() > 255) return false;
  }
  return name.size() <= 1024 && std::ranges::none_of(name, absl::ascii_iscntrl);
}

bool IsHash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

RepoCache::RepoCache(const fs::path& cache, std::string_view repo)
    : folder_(cache / absl::StrCat(kFolderPrefix, absl::StrReplaceAll(repo, {{"/", "--"}}))),
      locks_(cache / ".locks" / folder_.filename()) {}

std::vector<fs::path> RepoCache::Snapshots() const {
  const std::string main = ReadRef(folder_ / "refs/main");
  std::set<std::string> claimed;
  for (const std::string& ref : FileNamesIn(folder_ / "refs"))
    claimed.insert(ReadRef(folder_ / "refs" / ref));
  std::vector<std::tuple<bool, fs::file_time_type, fs::path>> ranked;
  for (const fs::path& snapshot : Entries<fs::directory_iterator>(folder_ / "snapshots")) {
    const std::string commit = snapshot.filename().string();
    std::error_code error;
    if (commit == main || !claimed.contains(commit)) {
      ranked.emplace_back(commit == main, fs::last_write_time(snapshot, error), snapshot);
    }
  }
  std::ranges::sort(ranked, std::greater());
  std::vector<fs::path> snapshots;
  for (const auto& [is_main, time, snapshot] : ranked) snapshots.push_back(snapshot);
  return snapshots;
}

absl::Status RepoCache::Link(const std::string& commit, const std::string& name,
                             const std::string& hash) const {
  const fs::path link = Snapshot(commit) / name;
  const fs::path target = Blob(hash).lexically_relative(link.parent_path());
  return Replace(link, folder_,
                 [&](const fs::path& staged) { return symlink(target.c_str(), staged.c_str()) == 0; });
}

absl::Status RepoCache::SetMainCommit(const std::string& commit) const {
  if (ReadRef(folder_ / "refs/main") == commit) return absl::OkStatus();
  return Replace(folder_ / "refs/main", folder_, [&](const fs::path& staged) {
    return (std::ofstream(staged) << commit << std::flush).good();
  });
}

std::vector<std::string> CachedRepos(const fs::path& cache) {
  std::vector<std::string> repos;
  for (const fs::path& folder : Entries<fs::directory_iterator>(cache)) {
    if (std::string repo = RepoOfFolder(folder); !repo.empty()) repos.push_back(std::move(repo));
  }
  return repos;
}

std::string RepoOfFolder(const fs::path& folder) {
  const std::string name = folder.filename().string();
  if (!name.starts_with(kFolderPrefix)) return "";
  const std::string repo = absl::StrReplaceAll(name.substr(kFolderPrefix.size()), {{"--", "/"}});
  return IsRepoName(repo) ? repo : "";
}

std::set<std::string> FileNamesIn(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::path& path : Entries<fs::recursive_directory_iterator>(folder)) {
    std::error_code error;
    if (fs::is_regular_file(path, error)) names.insert(path.lexically_relative(folder).string());
  }
  return names;
}

absl::Status CreateParentFolders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot create ", path.parent_path().string()));
}

}  // namespace iskra
