// One repository's place in the cache, laid out as huggingface_hub does it:
//   models--ORG--REPO/blobs/HASH              a file's contents
//   models--ORG--REPO/snapshots/COMMIT/NAME   a relative link to the blob
//   models--ORG--REPO/refs/main               the commit
//   .locks/models--ORG--REPO/HASH.lock        held with flock while the blob is written
#pragma once

#include <cstddef>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace iskra {

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

// What users and servers say goes into paths only after these checks.
bool IsRepoName(std::string_view repo);
bool IsSafeFileName(std::string_view name);
bool IsHash(std::string_view text, size_t digits);

class RepoCache {
 public:
  RepoCache(const std::filesystem::path& cache, std::string_view repo);

  std::filesystem::path Blob(const std::string& hash) const { return folder_ / "blobs" / hash; }
  std::filesystem::path Lock(const std::string& hash) const { return locks_ / (hash + ".lock"); }
  std::filesystem::path Snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // The main branch's snapshot, then those that no other branch claims, newest first. A file that was fetched
  // before the branch moved on is in one of these.
  std::vector<std::filesystem::path> Snapshots() const;

  // Other processes see either the old state or the new one.
  absl::Status Link(const std::string& commit, const std::string& name, const std::string& hash) const;
  absl::Status SetMainCommit(const std::string& commit) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

std::vector<std::string> CachedRepos(const std::filesystem::path& cache);

// Empty unless `folder` is named like a repository's.
std::string RepoOfFolder(const std::filesystem::path& folder);

// The files below `folder`, relative to it. A link without a target is left out.
std::set<std::string> FileNamesIn(const std::filesystem::path& folder);

absl::Status CreateParentFolders(const std::filesystem::path& path);

}  // namespace iskra
