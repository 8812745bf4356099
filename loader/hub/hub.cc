#include "loader/hub/hub.h"

#include <map>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/files/safetensors.h"
#include "loader/hub/choose_files.h"
#include "loader/hub/gguf_names.h"
#include "loader/hub/hub_client.h"
#include "loader/hub/repo_cache.h"
#include "loader/hub/repo_listing.h"
#include "loader/hub/snapshot.h"
#include "loader/model/checkpoint.h"
#include "loader/model/drafters/stored_drafter.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

namespace fs = std::filesystem;

struct Wanted {
  std::string repo;
  std::string quant;
  std::string file;
  std::optional<HubDraft> draft;
};

absl::StatusOr<Wanted> ParseWanted(const HubModel& model) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(model.repo, absl::MaxSplits(':', 1));
  if (!IsRepoName(parts.first)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(model.repo), " is not a repository's name: write org/repo or org/repo:quant"));
  }
  return Wanted{parts.first, parts.second == "latest" ? "" : parts.second, model.file, model.draft};
}

// The name of the file that `target` is, or is a copy of. Empty if there is none.
std::string NameOfCopy(const fs::path& target, const Snapshot& snapshot) {
  std::error_code error;
  const uintmax_t size = fs::file_size(target, error);
  for (const std::string& name : snapshot.names()) {
    if (fs::path(name).filename() == target.filename() && std::cmp_equal(snapshot.SizeOf(name), size))
      return name;
  }
  return "";
}

absl::Status NoDrafter(const HubDraft& draft) {
  const std::string kinds = absl::StrJoin(
      draft.kinds, " or ", [](std::string* out, GgufKind kind) { out->append(DrafterWord(kind)); });
  return absl::NotFoundError(absl::StrCat("there is no ", kinds, kinds.empty() ? "" : " ",
                                          "drafter for the model",
                                          draft.small_model ? ", only the model itself" : ""));
}

absl::StatusOr<FileChoice> ChooseDraft(const Wanted& wanted, const HubDraft& draft, Snapshot& snapshot,
                                       GgufJudge judge) {
  const std::string itself = NameOfCopy(draft.target, snapshot);
  const WantedDrafter drafter = {draft.kinds, itself.empty() ? draft.target.filename().string() : itself,
                                 HiddenSizeOfModel(draft.target), wanted.quant};
  ASSIGN_OR_RETURN(const std::string name, ChooseDrafter(snapshot.names(), drafter, judge));
  if (!name.empty()) return ChooseFiles(snapshot.names(), "", name, judge);
  // In the model's own repository, only a quantization that the user names can be the smaller model.
  const bool own = !itself.empty() || absl::EqualsIgnoreCase(RepoOfCachedModel(draft.target), wanted.repo);
  if (!own && wanted.quant.empty() && snapshot.names().contains("config.json")) {
    RETURN_IF_ERROR(snapshot.Provide("config.json"));
    const std::string_view word = SafetensorsDrafterWord(snapshot.folder()).value_or("");
    if (std::ranges::contains(draft.kinds, word, DrafterWord))
      return ChooseSafetensors(snapshot.names(), /*drafter=*/true);
  }
  if (!draft.small_model || (own && wanted.quant.empty())) return NoDrafter(draft);
  ASSIGN_OR_RETURN(FileChoice choice, ChooseFiles(snapshot.names(), wanted.quant, "", judge));
  if (choice.names.front() == itself) return NoDrafter(draft);
  return choice;
}

// Provides each file of the model, and gives the path to open.
absl::StatusOr<fs::path> Gather(const Wanted& wanted, Snapshot& snapshot) {
  const auto judge = [&](const std::string& name) { return snapshot.Summarize(name); };
  const bool seeks_draft = wanted.draft && KindOfQuant(wanted.quant) == GgufKind::kModel;
  ASSIGN_OR_RETURN(const FileChoice choice,
                   seeks_draft ? ChooseDraft(wanted, *wanted.draft, snapshot, judge)
                               : ChooseFiles(snapshot.names(), wanted.quant, wanted.file, judge));
  if (choice.gguf && snapshot.remote()) {
    ASSIGN_OR_RETURN(const GgufSummary summary, judge(choice.names.front()));
    RETURN_IF_ERROR(summary.usable);
  }
  const fs::path& folder = snapshot.folder();
  for (const std::string& name : choice.names) {
    RETURN_IF_ERROR(snapshot.Provide(name));
    if (name == "config.json" && !choice.drafter) RETURN_IF_ERROR(Checkpoint::CheckConfig(folder));
  }
  if (choice.names.back() == kSafetensorsIndex) {
    ASSIGN_OR_RETURN(const std::vector<std::string> shards, ReadShardNames(folder / kSafetensorsIndex));
    for (const std::string& shard : shards) {
      if (!snapshot.names().contains(shard))
        return absl::NotFoundError(absl::StrCat("the shard ", Quoted(shard), " is missing"));
      RETURN_IF_ERROR(snapshot.Provide(shard));
    }
  }
  return choice.gguf ? folder / choice.names.front() : folder;
}

// The error is that of the best snapshot.
absl::StatusOr<fs::path> FindInCache(const Wanted& wanted, const fs::path& cache) {
  absl::Status status;
  for (const fs::path& folder : RepoCache(cache, wanted.repo).Snapshots()) {
    Snapshot snapshot(folder);
    absl::StatusOr<fs::path> path = Gather(wanted, snapshot);
    if (path.ok()) return path;
    status.Update(path.status());
  }
  return absl::NotFoundError(absl::StrCat("offline, and the cache ", cache.string(), " does not hold it",
                                          status.ok() ? "" : ": ", status.message()));
}

absl::StatusOr<fs::path> Download(const Wanted& wanted, const HubOptions& options,
                                  const std::function<bool()>& cancelled, bool in_a_hurry) {
  ASSIGN_OR_RETURN(const HubClient client, HubClient::Create(options, cancelled));
  ASSIGN_OR_RETURN(const RepoListing listing, ListRepo(client, wanted.repo, in_a_hurry));
  Snapshot snapshot(client, wanted.repo, listing, in_a_hurry);
  ASSIGN_OR_RETURN(fs::path path, Gather(wanted, snapshot));
  // Last, so that a broken update leaves the old model in use.
  RETURN_IF_ERROR(RepoCache(options.cache, wanted.repo).SetMainCommit(listing.commit));
  return path;
}

// Each model goes by a name that FetchModel resolves to it: its quant, or its whole stem where that is taken.
void AddCachedModels(const std::string& repo, Snapshot snapshot, std::map<std::string, fs::path>& models) {
  for (const std::string& name : snapshot.names()) {
    if (!IsFirstGgufPart(name) || snapshot.Summarize(name)->kind != GgufKind::kModel) continue;
    const std::string stem = StemOfName(name);
    for (const std::string& quant : {QuantOfName(absl::StripSuffix(stem, "-imatrix")), stem}) {
      if (Gather({repo, quant}, snapshot).value_or("") != snapshot.folder() / name) continue;
      models.emplace(absl::StrCat(repo, ":", quant), snapshot.folder() / name);
      break;
    }
  }
  if (Gather({repo}, snapshot).value_or("") == snapshot.folder()) models.emplace(repo, snapshot.folder());
}

}  // namespace

absl::StatusOr<fs::path> FetchModel(const HubModel& model, const HubOptions& options,
                                    const std::function<bool()>& cancelled) {
  ASSIGN_OR_RETURN(const Wanted wanted, ParseWanted(model));
  absl::StatusOr<fs::path> cached = FindInCache(wanted, options.cache);
  if (options.offline) return InFile(wanted.repo, cached);
  absl::StatusOr<fs::path> fetched = Download(wanted, options, cancelled, cached.ok());
  if (fetched.ok() || !cached.ok() || absl::IsCancelled(fetched.status()))
    return InFile(wanted.repo, fetched);
  spdlog::warn("{}: using the cached copy, as an update failed: {}", wanted.repo, fetched.status().message());
  return cached;
}

std::vector<CachedModel> ListCachedModels(const fs::path& cache) {
  std::map<std::string, fs::path> models;
  for (const std::string& repo : CachedRepos(cache)) {
    for (const fs::path& folder : RepoCache(cache, repo).Snapshots())
      AddCachedModels(repo, Snapshot(folder), models);
  }
  std::vector<CachedModel> list;
  list.reserve(models.size());
  for (const auto& [name, path] : models) list.push_back({name, path});
  return list;
}

std::string RepoOfCachedModel(const fs::path& path) {
  for (fs::path folder = path; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "snapshots") return RepoOfFolder(folder.parent_path());
  }
  return "";
}

}  // namespace iskra
