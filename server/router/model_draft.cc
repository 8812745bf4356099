#include "server/router/model_draft.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "engine/runtime.h"
#include "loader/files/file.h"
#include "loader/hub/choose_files.h"
#include "loader/model/checkpoint_text.h"
#include "server/router/model_folder.h"

namespace iskra {
namespace {

// Sizes of one family differ in the ids that they leave unused, and in the names of reserved control tokens.
absl::Status CheckSameTokens(const Checkpoint& draft, const Checkpoint& target) {
  ASSIGN_OR_RETURN(const Tokenizer own, LoadTokenizer(draft));
  ASSIGN_OR_RETURN(const Tokenizer targets, LoadTokenizer(target));
  for (int32_t token = 0; token < own.size(); ++token) {
    const std::string_view text = own.TokenBytes(token);
    const std::string_view wanted = targets.TokenBytes(token);
    if (text == wanted || text.empty() || wanted.empty() ||
        (own.IsControl(token) && targets.IsControl(token)))
      continue;
    return FileError(draft.path(), absl::StrCat("its vocabulary is another: token ", token, " is ",
                                                Quoted(text), " and the model's is ", Quoted(wanted)));
  }
  return absl::OkStatus();
}

class DraftSearch {
 public:
  DraftSearch(const DraftSettings& settings, const Checkpoint& target, DraftLocator locate, ModelDraft& draft)
      : settings_(settings), target_(target), locate_(locate), draft_(draft) {
    std::ranges::copy_if(settings.types, std::back_inserter(types_),
                         [](const std::string& type) { return type.starts_with("draft-"); });
    for (const GgufKind kind : kUsualDrafters) {
      if (Allows(DrafterWord(kind))) kinds_.push_back(kind);
    }
  }

  absl::Status Run() {
    if (!settings_.model.empty()) return Open(settings_.model);
    if (!settings_.hf_repo.empty()) return OpenFromNamedRepo();
    return types_.empty() ? absl::OkStatus() : OpenFromModel();
  }

 private:
  bool Allows(std::string_view word) const {
    return types_.empty() || std::ranges::contains(types_, absl::StrCat("draft-", word));
  }

  // An empty path is the model's own head.
  absl::Status Open(const std::filesystem::path& path) {
    draft_.path = path;
    const std::vector<std::string> types =
        path.empty() && types_.empty() ? std::vector<std::string>{"draft-mtp"} : types_;
    ASSIGN_OR_RETURN(auto source, OpenDraft(path, types, target_));
    if (const auto small_model = Checkpoint::Open(path); small_model.ok())
      RETURN_IF_ERROR(CheckSameTokens(**small_model, target_));
    draft_.options.source = std::move(source);
    return absl::OkStatus();
  }

  absl::Status OpenFromHub(const std::string& repo, bool small_model) {
    const HubModel wanted = {.repo = repo, .draft = HubDraft{target_.path(), kinds_, small_model}};
    const absl::StatusOr<std::filesystem::path> path = locate_(wanted);
    if (path.ok()) return Open(*path);
    draft_.missing = wanted;
    return path.status();
  }

  // A model's own repository may offer nothing but the head inside the model.
  absl::Status OpenFromNamedRepo() {
    const absl::Status status = OpenFromHub(settings_.hf_repo, Allows("simple"));
    const std::pair<std::string, std::string> name = absl::StrSplit(settings_.hf_repo, ':');
    const bool own = absl::EqualsIgnoreCase(name.first, RepoOfCachedModel(target_.path())) &&
                     KindOfQuant(name.second) == GgufKind::kModel;
    return draft_.missing && own && Open({}).ok() ? absl::OkStatus() : status;
  }

  // Inside the model, beside it, or in the repository that it came from.
  absl::Status OpenFromModel() {
    absl::Status inside = Open({});
    if (inside.ok() || kinds_.empty()) return inside;
    const std::filesystem::path beside = FindDrafterBeside(target_.path(), kinds_);
    if (!beside.empty()) return Open(beside);
    const std::string repo = RepoOfCachedModel(target_.path());
    if (!repo.empty()) return OpenFromHub(repo, /*small_model=*/false);
    return absl::NotFoundError(
        absl::StrCat(inside.message(), ", and no such drafter for it lies beside the model"));
  }

  const DraftSettings& settings_;
  const Checkpoint& target_;
  DraftLocator locate_;
  ModelDraft& draft_;
  std::vector<std::string> types_;  // Those that need a drafter.
  std::vector<GgufKind> kinds_;
};

}  // namespace

ModelDraft OpenModelDraft(const DraftSettings& settings, const Checkpoint& target, DraftLocator locate) {
  if (!settings.enabled()) return {};
  ModelDraft draft{{.most_tokens = std::min(settings.max_tokens, kMostDraftTokens),
                    .simulated_acceptance = settings.simulated_acceptance}};
  draft.options.ngram =
      std::ranges::any_of(settings.types, [](const std::string& type) { return type.starts_with("ngram-"); });
  if (const absl::Status status = DraftSearch(settings, target, locate, draft).Run(); !status.ok())
    draft.warnings.push_back(absl::StrCat("the draft cannot work: ", status.message()));
  return draft;
}

}  // namespace iskra
