#include "loader/hub/repo_listing.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/files/json_file.h"
#include "loader/hub/repo_cache.h"
#include "nlohmann/json.hpp"

namespace iskra {
namespace {

using nlohmann::json;

constexpr size_t kMaxPageBytes = 16 << 20;
constexpr int kMaxPages = 200;  // Of 1000 files each.

// Sets `next_page` to the reply's link, if it has one.
absl::StatusOr<json> GetJson(const HubClient& client, const Url& url, bool in_a_hurry,
                             std::string& next_page) {
  std::string text;
  HubRequest request = {.url = url, .patience = in_a_hurry ? kHurriedPatience : std::chrono::seconds(15)};
  request.receive = [&](int64_t, std::string_view bytes) {
    text += bytes;
    return text.size() <= kMaxPageBytes ? absl::OkStatus()
                                        : absl::FailedPreconditionError("the hub's reply is too long");
  };
  RETURN_IF_ERROR(client.Retry(in_a_hurry ? 1 : 3, [&](bool&) -> absl::Status {
    text.clear();
    ASSIGN_OR_RETURN(const HubReply reply, client.Get(request));
    next_page = reply.next_page;
    return absl::OkStatus();
  }));
  absl::StatusOr<json> page = ParseJson(text);
  if (page.ok()) return page;
  return absl::FailedPreconditionError(
      absl::StrCat(url.Origin(), " did not answer with JSON, but with ", Quoted(text)));
}

std::string Text(const json& object, std::string_view key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

// Entries that could not be stored safely are passed over, so nothing can ask for them.
void AddEntry(const json& entry, RepoListing& listing) {
  RemoteFile file = {.name = Text(entry, "path")};
  const auto size = entry.find("size");
  if (Text(entry, "type") != "file" || !IsSafeFileName(file.name) || size == entry.end() ||
      !size->is_number_unsigned() || size->get<int64_t>() < 0) {
    return;
  }
  file.size = size->get<int64_t>();
  const auto lfs = entry.find("lfs");
  const bool in_lfs = lfs != entry.end() && !lfs->is_null();
  file.hash = Text(in_lfs ? *lfs : entry, "oid");
  if (!IsHash(file.hash, in_lfs ? kSha256Digits : kSha1Digits)) file.hash.clear();
  listing.files[file.name] = file;
}

}  // namespace

absl::StatusOr<RepoListing> ListRepo(const HubClient& client, const std::string& repo, bool in_a_hurry) {
  const std::string api = "api/models/" + repo;
  std::string next_page;
  ASSIGN_OR_RETURN(const json info,
                   GetJson(client, client.At(api + "/revision/main"), in_a_hurry, next_page));
  RepoListing listing = {.commit = Text(info, "sha")};
  if (!IsHash(listing.commit, kSha1Digits)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the hub names the invalid commit ", Quoted(listing.commit)));
  }
  Url url = client.At(absl::StrCat(api, "/tree/", listing.commit), "?recursive=true");
  for (int pages = 0; pages < kMaxPages; ++pages) {
    ASSIGN_OR_RETURN(const json page, GetJson(client, url, in_a_hurry, next_page));
    for (const json& entry : page) AddEntry(entry, listing);
    if (next_page.empty()) return listing;
    ASSIGN_OR_RETURN(url, url.Resolve(next_page));
  }
  return absl::FailedPreconditionError("the hub's list of files does not end");
}

}  // namespace iskra
