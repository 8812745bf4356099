#include "loader/model/checkpoint.h"

#include <ranges>
#include <utility>

#include "base/status_macros.h"
#include "loader/model/model_reader.h"

namespace iskra {

absl::StatusOr<std::shared_ptr<const Checkpoint>> Checkpoint::Open(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(ModelFiles files, OpenModelFiles(path));
  ModelReader reader(files);
  RETURN_IF_ERROR(reader.Build());
  std::shared_ptr<Checkpoint> checkpoint(new Checkpoint);
  ASSIGN_OR_RETURN(checkpoint->tensors_, reader.matcher.TakeAll(reader.spec));
  RETURN_IF_ERROR(reader.matcher.RefuseOthers());
  checkpoint->path_ = files.path;
  checkpoint->spec_ = std::move(reader.spec);
  checkpoint->gguf_ = std::move(files.gguf);
  checkpoint->identity_ = std::move(files.identity);
  checkpoint->headless_ = reader.headless();
  checkpoint->has_cache_scales_ = files.has_cache_scales;
  return checkpoint;
}

absl::Status Checkpoint::CheckConfig(const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(ModelFiles files, OpenModelConfig(folder));
  return ModelReader(files).Build();
}

int64_t Checkpoint::parameters() const {
  int64_t total = 0;
  for (const StoredTensor& tensor : tensors_ | std::views::values) total += tensor.rows() * tensor.columns();
  return total;
}

int64_t Checkpoint::bytes() const {
  int64_t total = 0;
  for (const StoredTensor& tensor : tensors_ | std::views::values) total += tensor.bytes();
  return total;
}

}  // namespace iskra
