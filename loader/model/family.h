// The model families. Each is a file in families/ and a row of the list in family.cc.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace iskra {

class ModelReader;

struct Family {
  std::string_view name;        // Also the architecture in GGUF.
  std::string_view model_type;  // In config.json. With `nested`, "_text" may follow.
  // Adds the blocks. The reader has the usual embedding already, and adds the head afterwards.
  void (*build)(ModelReader& model) = nullptr;
  // Optional. Adds the blocks of an MTP head to the present layer.
  void (*build_mtp)(ModelReader& model) = nullptr;

  // What transformers assumes where config.json is silent.
  int context = 32768;
  double norm_epsilon = 1e-6;
  bool tied = false;

  bool nested = false;        // Its settings may stand under text_config.
  bool offset_norms = false;  // In transformers, norms multiply by 1 + their weights.
  // A tensor that has one of these words between the dots of its name serves something else, such as images.
  std::string_view other_parts;
  // A tensor's name in the makers' own safetensors, from that in transformers.
  std::string (*own_name)(std::string_view name) = nullptr;

  // Whether a tensor is known not to change the results for text.
  bool PassesOver(std::string_view tensor) const;
};

// The error names `value` as that of `key`, and lists what is supported.
absl::StatusOr<const Family*> FindFamily(std::string_view Family::* column, std::string_view key,
                                         std::string_view value);

}  // namespace iskra
