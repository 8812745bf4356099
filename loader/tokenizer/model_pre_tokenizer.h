// The pre-tokenizer that a model's type implies. Tools that save a tokenizer again often write another's:
// Qwen3.5 is published under Qwen2's tokenizer class, whose pattern cuts at every combining mark.
#pragma once

#include <string_view>

#include "loader/tokenizer/pre_tokenizers.h"

namespace iskra {

// The one that transformers builds in place of what tokenizer.json says, or null where it follows the file.
// `tokenizer_class` may be empty.
const PreTokenizer* PreTokenizerOfFolder(std::string_view model_type, std::string_view tokenizer_class);

// The one for tokenizer.ggml.pre, or null for an unknown name.
const PreTokenizer* PreTokenizerOfGguf(std::string_view architecture, std::string_view name);

}  // namespace iskra
