#include "engine/draft/draft_source.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "engine/draft/learned_drafter.h"
#include "engine/draft/model_drafter.h"
#include "engine/draft/ngram_drafter.h"
#include "engine/draft/simulated_drafter.h"
#include "engine/model/cache_sizes.h"
#include "loader/files/file.h"
#include "loader/files/gguf.h"
#include "loader/files/gguf_header.h"
#include "loader/files/gguf_kind.h"
#include "loader/model/drafters/stored_drafter.h"
#include "loader/model/model_files.h"

namespace iskra {
namespace {

class SmallModelSource final : public DraftSource {
 public:
  explicit SmallModelSource(std::shared_ptr<const Checkpoint> checkpoint)
      : checkpoint_(std::move(checkpoint)) {}

  MemoryPlan Plan(const Device& device, const EngineOptions& options) const override {
    const ModelSpec& spec = checkpoint_->spec();
    MemoryPlan plan = device.PlanExecutor(spec, SmallModelOptions(device, spec, options)).memory;
    plan.weights = WeightBytes(device, spec, FinderOf(checkpoint_->tensors()));
    return plan;
  }

  absl::StatusOr<std::unique_ptr<Drafter>> Start(const std::shared_ptr<const Model>& target,
                                                 Executor& /*executor*/,
                                                 const EngineOptions& options) const override {
    ASSIGN_OR_RETURN(auto model, Model::Load(target->shared_device(), checkpoint_->spec(),
                                             FinderOf(checkpoint_->tensors())));
    return StartSmallModel(std::move(model), options);
  }

 private:
  const std::shared_ptr<const Checkpoint> checkpoint_;
};

absl::StatusOr<std::shared_ptr<const DraftSource>> OpenSmallModel(const std::filesystem::path& path,
                                                                  const Checkpoint& target) {
  ASSIGN_OR_RETURN(std::shared_ptr<const Checkpoint> draft, Checkpoint::Open(path));
  RETURN_IF_ERROR(CheckDraftVocabulary(path, draft->spec().vocab, target.spec()));
  return std::make_shared<const SmallModelSource>(std::move(draft));
}

absl::StatusOr<std::shared_ptr<const DraftSource>> AsSource(absl::StatusOr<StoredDrafter> read) {
  RETURN_IF_ERROR(read.status());
  const auto stored = std::make_shared<const StoredDrafter>(*std::move(read));
  return std::make_shared<const LearnedSource>(
      stored->spec, [stored](const TensorSpec& tensor) { return FinderOf(stored->tensors)(tensor); });
}

absl::StatusOr<std::string> DraftType(const std::filesystem::path& path) {
  if (NamesSafetensors(path)) {
    ASSIGN_OR_RETURN(const std::string_view word, SafetensorsDrafterWord(path));
    return absl::StrCat("draft-", word.empty() ? "simple" : word);
  }
  ASSIGN_OR_RETURN(const GgufHeader header, ReadJoinedGgufHeader(path));
  const std::string_view word = DrafterWord(KindOfGguf(header));
  return absl::StrCat("draft-", word.empty() ? "simple" : word);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const DraftSource>> OpenDraftSource(const std::filesystem::path& path,
                                                                   std::span<const std::string> types,
                                                                   const Checkpoint& target) {
  if (path.empty() && std::ranges::count(types, "draft-mtp") > 0)
    return AsSource(ReadMtpHead(target.path(), target.spec()));
  if (path.empty()) return absl::InvalidArgumentError("this spec-type needs model-draft or hf-repo-draft");
  ASSIGN_OR_RETURN(const std::string type, DraftType(path));
  if (!types.empty() && std::ranges::count(types, type) == 0) {
    return FileError(path, absl::StrCat("its type is ", type, ", which spec-type does not list"));
  }
  if (type == "draft-simple") return OpenSmallModel(path, target);
  if (type == "draft-mtp") return AsSource(ReadMtpHead(path, target.spec()));
  if (type == "draft-dflash" || type == "draft-dspark")
    return AsSource(ReadBlockDrafter(path, target.spec()));
  return FileError(path, absl::StrCat("its type is ", type, ", which iskra lacks"));
}

ExecutorOptions SmallModelOptions(const Device& device, const ModelSpec& spec, EngineOptions options) {
  options.draft = {};
  return ExecutorOptionsFor(device, spec, options);
}

absl::StatusOr<std::unique_ptr<Drafter>> StartSmallModel(std::shared_ptr<const Model> model,
                                                         const EngineOptions& options) {
  const ExecutorOptions sizes = SmallModelOptions(model->device(), model->spec(), options);
  ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, model->NewExecutor(sizes));
  return NewModelDrafter(std::move(model), std::move(executor), sizes);
}

absl::StatusOr<std::unique_ptr<Drafter>> StartDrafter(const std::shared_ptr<const Model>& target,
                                                      Executor& executor, const EngineOptions& options) {
  const DraftingOptions& draft = options.draft;
  std::unique_ptr<Drafter> drafter;
  if (draft.source != nullptr) {
    ASSIGN_OR_RETURN(drafter, draft.source->Start(target, executor, options));
  }
  if (draft.ngram) drafter = NewNgramDrafter(std::move(drafter));
  if (draft.simulated_acceptance)
    drafter = NewSimulatedDrafter(std::move(drafter), *draft.simulated_acceptance);
  return drafter;
}

}  // namespace iskra
