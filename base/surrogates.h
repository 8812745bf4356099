// JavaScript cuts strings between the halves of a surrogate pair, and then writes the half that is left as an
// escape. JSON allows that, but no UTF-8 stands for it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace iskra {

// `json` with \ufffd for each such escape, or nothing if it has none.
std::optional<std::string> ReplaceLoneSurrogates(std::string_view json);

}  // namespace iskra
