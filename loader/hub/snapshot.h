// The files of one commit of a repository: those that the cache has, or all that the hub has.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "loader/hub/gguf_summary.h"
#include "loader/hub/hub_client.h"
#include "loader/hub/repo_listing.h"

namespace iskra {

class Snapshot {
 public:
  explicit Snapshot(std::filesystem::path folder);
  // `client` must outlive it. `in_a_hurry` is as for ListRepo.
  Snapshot(const HubClient& client, std::string repo, RepoListing listing, bool in_a_hurry);

  const std::filesystem::path& folder() const { return folder_; }
  const std::set<std::string>& names() const { return names_; }
  bool remote() const { return client_ != nullptr; }

  // These take one of `names`.
  int64_t SizeOf(const std::string& name) const;
  absl::StatusOr<GgufSummary> Summarize(const std::string& name);  // Fails only if the hub does.
  absl::Status Provide(const std::string& name) const;             // Afterwards it is in `folder`.

 private:
  absl::StatusOr<GgufHeader> ReadPart(const std::string& name) const;

  std::filesystem::path folder_;
  std::set<std::string> names_;
  std::map<std::string, GgufSummary> summaries_;
  const HubClient* client_ = nullptr;
  std::string repo_;
  RepoListing listing_;
  bool in_a_hurry_ = false;
};

}  // namespace iskra
