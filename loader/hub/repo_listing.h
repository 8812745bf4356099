// What a repository's main branch holds.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "loader/hub/hub_client.h"

namespace iskra {

struct RemoteFile {
  std::string name;  // Passes IsSafeFileName.
  int64_t size = 0;
  std::string hash;  // SHA-256 for a file in LFS, else Git's SHA-1 of a blob. Empty if the hub withholds it.
};

struct RepoListing {
  std::string commit;
  std::map<std::string, RemoteFile> files;
};

inline constexpr std::chrono::seconds kHurriedPatience{2};

// `in_a_hurry` gives up after one short try, for a caller that has the cache to fall back on.
absl::StatusOr<RepoListing> ListRepo(const HubClient& client, const std::string& repo, bool in_a_hurry);

}  // namespace iskra
