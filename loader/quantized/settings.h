// What a folder says about its quantization, as far as the tensors themselves do not tell.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace iskra {

enum class QuantizationMethod : uint8_t {
  kNone,
  kFp8,
  kMxfp4,
  kCompressedTensors,
  kModelOpt,
  kGptq,
  kAwq,
  kMlx
};

struct QuantizationScheme {
  bool integer = true;
  int bits = 0;
  int block_rows = 1;  // The rows and the columns under one scale.
  int group = 0;       // 0 for all columns.
  bool symmetric = false;
  bool ordered = false;  // Whether a tensor gives each column's group.
};

struct QuantizationSettings {
  QuantizationMethod method = QuantizationMethod::kNone;
  std::vector<QuantizationScheme> schemes;              // A layer has the one that its tensors fit.
  std::map<std::string, QuantizationScheme> by_module;  // MLX names the exceptions to its one scheme.
  bool zeros_less_one = false;
  bool any_width = false;  // AutoRound packs codes of 5 to 7 bits as GPTQ packs those of 3.
};

// From config.json, hf_quant_config.json or quantize_config.json. Refuses by name what iskra cannot compute.
absl::StatusOr<QuantizationSettings> ReadQuantizationSettings(const std::filesystem::path& folder);

}  // namespace iskra
