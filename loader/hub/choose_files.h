// Which files of a repository or folder make up the model that a user asked for, and which is its drafter.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "loader/hub/gguf_summary.h"

namespace iskra {

// Looks into the file of this name. That may take a download, so names decide which files come first.
using GgufJudge = absl::FunctionRef<absl::StatusOr<GgufSummary>(const std::string& name)>;

struct FileChoice {
  bool gguf = false;
  // The parts of a GGUF model in order; or the settings, tokenizer and templates of a safetensors model, with
  // model.safetensors or the index of its shards last.
  std::vector<std::string> names;
  bool drafter = false;  // In safetensors.
};

absl::StatusOr<FileChoice> ChooseSafetensors(const std::set<std::string>& names, bool drafter);

// `file` wins over `quant`. With neither, it is Q4_K_M, else Q8_0, else the first GGUF model, else
// safetensors. A quant such as "dspark" or "dspark-Q4_1" chooses among the drafters of that kind.
absl::StatusOr<FileChoice> ChooseFiles(const std::set<std::string>& names, std::string_view quant,
                                       std::string_view file, GgufJudge judge);

// The kind that a quant such as "dspark-Q4_1" begins with, or else kModel.
GgufKind KindOfQuant(std::string_view quant);

// The first GGUF file of this kind that has `quant`, which may be empty. Empty if there is none.
absl::StatusOr<std::string> FindGguf(const std::set<std::string>& names, GgufKind kind,
                                     std::string_view quant, GgufJudge judge);

struct WantedDrafter {
  std::span<const GgufKind> kinds;  // The preferred one first.
  std::string model;                // The target's name, with its folder if it is among the names.
  int64_t hidden = 0;               // The target's, if it is known.
  std::string quant;                // Empty for the target's.
};

// The drafter that lies nearest to the model, has the most of its name, and has the nearest number of bits,
// in that order. Empty if there is none.
absl::StatusOr<std::string> ChooseDrafter(const std::set<std::string>& names, const WantedDrafter& wanted,
                                          GgufJudge judge);

}  // namespace iskra
