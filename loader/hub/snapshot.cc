#include "loader/hub/snapshot.h"

#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/hub/download.h"
#include "loader/hub/remote_header.h"
#include "loader/hub/repo_cache.h"

namespace iskra {

Snapshot::Snapshot(std::filesystem::path folder) : folder_(std::move(folder)), names_(FileNamesIn(folder_)) {}

Snapshot::Snapshot(const HubClient& client, std::string repo, RepoListing listing, bool in_a_hurry)
    : folder_(RepoCache(client.options().cache, repo).Snapshot(listing.commit)),
      client_(&client),
      repo_(std::move(repo)),
      listing_(std::move(listing)),
      in_a_hurry_(in_a_hurry) {
  for (const auto& [name, file] : listing_.files) names_.insert(name);
}

int64_t Snapshot::SizeOf(const std::string& name) const {
  std::error_code error;
  return remote() ? listing_.files.at(name).size
                  : static_cast<int64_t>(std::filesystem::file_size(folder_ / name, error));
}

absl::StatusOr<GgufSummary> Snapshot::Summarize(const std::string& name) {
  if (const auto known = summaries_.find(name); known != summaries_.end()) return known->second;
  if (!remote()) return summaries_[name] = SummarizeGguf(folder_ / name);
  const absl::StatusOr<GgufHeader> joined =
      ReadJoinedGgufHeader(name, [&](const std::filesystem::path& part) { return ReadPart(part); });
  if (!joined.ok() && !absl::IsInvalidArgument(joined.status())) return joined.status();
  return summaries_[name] = SummarizeGguf(name, joined);
}

absl::StatusOr<GgufHeader> Snapshot::ReadPart(const std::string& name) const {
  if (!names_.contains(name)) return FileError(name, "there is no such file");
  const RemoteFile& file = listing_.files.at(name);
  for (const auto& path : {folder_ / name, RepoCache(client_->options().cache, repo_).Blob(file.hash)}) {
    const absl::StatusOr<std::shared_ptr<const File>> cached = File::Open(path);
    if (cached.ok() && (*cached)->size() == file.size) return ReadGgufHeader(**cached);
  }
  const Url url = client_->At(absl::StrCat(repo_, "/resolve/", listing_.commit, "/", name));
  return ReadRemoteHeader(*client_, url, file, in_a_hurry_);
}

absl::Status Snapshot::Provide(const std::string& name) const {
  if (!remote()) return absl::OkStatus();
  return InFile(name, DownloadFile(*client_, repo_, listing_.commit, listing_.files.at(name)));
}

}  // namespace iskra
