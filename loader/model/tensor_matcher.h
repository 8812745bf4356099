// Finds the tensors that a model needs among those of its files, under whichever names their writer gave
// them.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "loader/files/stored_tensor.h"
#include "loader/model/family.h"
#include "loader/model/spec_builder.h"

namespace iskra {

// A spec's tensors by their names, with the shapes and the values that the forward pass takes.
using MatchedTensors = std::map<std::string, StoredTensor, std::less<>>;

class TensorMatcher {
 public:
  // The family and the files must outlive it. `path` is for messages.
  TensorMatcher(std::filesystem::path path, const Family& family, const TensorFiles& files,
                Container container);

  // Whether the decoder was saved without the wrapper that adds a head, as embedding models are.
  bool bare() const { return !body_.starts_with("model.") && !body_.ends_with("model."); }
  const StoredTensor* Find(std::string_view name) const;  // Null if absent.

  absl::StatusOr<MatchedTensors> TakeAll(const ModelSpec& spec);
  absl::StatusOr<StoredTensor> Take(const TensorSpec& tensor) {
    return tensor.take ? tensor.take(*this, tensor) : TakeAsStored(tensor);
  }
  absl::StatusOr<StoredTensor> TakeAsStored(const TensorSpec& wanted);
  absl::StatusOr<StoredTensor> TakeNorm(const TensorSpec& wanted);

  // Tensors whose names start so are known not to change results.
  void PassOver(std::string prefix) { passed_over_.push_back(std::move(prefix)); }
  // An error for the first tensor that was not taken and might change them.
  absl::Status RefuseOthers() const;

 private:
  std::string StoredName(std::string_view name) const;

  const std::filesystem::path path_;
  const Family& family_;
  const TensorFiles& files_;
  const Container container_;
  std::string_view body_ = "model.";  // What stands for "model." in the files' names.
  bool offset_norms_ = false;
  std::set<const StoredTensor*> taken_;
  std::vector<std::string> passed_over_;
};

}  // namespace iskra
