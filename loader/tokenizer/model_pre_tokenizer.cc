#include "loader/tokenizer/model_pre_tokenizer.h"

#include <algorithm>
#include <array>

#include "absl/strings/strip.h"

namespace iskra {
namespace {

constexpr std::array kQwen35Types = {"qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text",
                                     "qwen4_exp"};
constexpr std::array kQwen35Architectures = {"qwen35", "qwen35moe", "qwen4exp"};
// Their type counts only where no class is named.
constexpr std::array kQwen3Types = {"qwen3", "qwen3_moe", "qwen3_next"};

}  // namespace

const PreTokenizer* PreTokenizerOfFolder(std::string_view model_type, std::string_view tokenizer_class) {
  if (std::ranges::contains(kQwen35Types, model_type)) return FindPreTokenizer("qwen35");
  absl::ConsumeSuffix(&tokenizer_class, "Fast");
  if (model_type == "qwen2" || tokenizer_class == "Qwen2Tokenizer" ||
      (tokenizer_class.empty() && std::ranges::contains(kQwen3Types, model_type))) {
    return FindPreTokenizer("qwen2");
  }
  return tokenizer_class == "Qwen3_5Tokenizer" ? FindPreTokenizer("qwen35") : nullptr;
}

const PreTokenizer* PreTokenizerOfGguf(std::string_view architecture, std::string_view name) {
  const bool mislabelled = name == "qwen2" && std::ranges::contains(kQwen35Architectures, architecture);
  return FindPreTokenizer(mislabelled ? "qwen35" : name);
}

}  // namespace iskra
