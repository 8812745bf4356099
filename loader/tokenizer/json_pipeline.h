// Reads the steps that tokenizer.json puts around its model. Version 2.0 of the file, which tokenizers 1.0
// saves, has a piece normalizer and the model's `byte_level` in place of Metaspace and ByteLevel
// pre-tokenizers.
#pragma once

#include "absl/status/status.h"
#include "loader/files/json_field.h"
#include "loader/tokenizer/tokenizer_spec.h"

namespace iskra {

// The normalizers and the pre-tokenizer: sets the alphabet, `nfc`, `space_prefix` and `patterns`.
absl::Status ReadTextSteps(const JsonField& root, TokenizerSpec& spec);

// The post-processor: sets `opening` and `closing`. The tokens must have been read.
absl::Status ReadPostProcessor(const JsonField& root, TokenizerSpec& spec);

}  // namespace iskra
