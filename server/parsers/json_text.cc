#include "server/parsers/json_text.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace iskra {
namespace {

using Json = nlohmann::ordered_json;

uint8_t TypeOfJson(std::string_view json) {
  switch (json.front()) {
    case '"':
      return kJsonString;
    case 't':
    case 'f':
      return kJsonBoolean;
    case 'n':
      return kJsonNull;
    case '[':
      return kJsonArray;
    case '{':
      return kJsonObject;
    default:
      return json.find_first_of(".eE") == std::string_view::npos ? kJsonInteger : kJsonFraction;
  }
}

}  // namespace

std::string TypedValue(std::string_view text, uint8_t types) {
  const std::string_view trimmed = absl::StripAsciiWhitespace(text);
  std::string_view json = trimmed;
  for (const auto& [python, spelling] : {std::pair("True", "true"), {"False", "false"}, {"None", "null"}}) {
    if (json == python) json = spelling;
  }
  // 2.0 is an integer too, unless it can be a string.
  if ((types & (kJsonInteger | kJsonString)) == kJsonInteger) types |= kJsonFraction;
  // Quotes around a string are part of it.
  if (IsJson(json) && (TypeOfJson(json) & types & ~kJsonString) != 0) return std::string(json);
  const bool listed = (types & (kJsonString | kJsonPadded)) == kJsonString;
  return absl::StrCat("\"", EscapeJson(listed ? trimmed : text), "\"");
}

// The library skips a byte order mark, and takes a zero byte for the end.
bool IsJson(std::string_view text) {
  return !text.starts_with('\xEF') && !text.contains('\0') && Json::accept(text);
}

std::string EscapeJson(std::string_view text) {
  const std::string quoted = Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  return quoted.substr(1, quoted.size() - 2);
}

std::optional<std::string> UnquoteJson(std::string_view json) {
  if (!json.starts_with('"')) return std::nullopt;
  const Json value = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

}  // namespace iskra
