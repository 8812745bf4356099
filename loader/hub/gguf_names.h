// What the names of GGUF files say. They only hint at a file's kind, which its header decides.
#pragma once

#include <string>
#include <string_view>

#include "loader/files/gguf_kind.h"

namespace iskra {

// A whole file, or the first part of a split one.
bool IsFirstGgufPart(std::string_view name);

// "m-Q8_0" for "Q8_0/m-Q8_0-00001-of-00002.gguf".
std::string StemOfName(std::string_view name);

// "Q4_K_XL" for "Qwen3-8B-UD-q4_k_xl-00001-of-00002.gguf": the end of the stem, after its last '-' or '.'.
std::string QuantOfName(std::string_view name);

// The stem without its quant, which all quantizations of one model share.
std::string BaseOfName(std::string_view name);

// Whether `quant` is in the name as a whole word, so that F16 does not find BF16, nor Q6_K find Q6_K_XL.
bool MentionsQuant(std::string_view name, std::string_view quant);

GgufKind KindOfName(std::string_view name);

}  // namespace iskra
