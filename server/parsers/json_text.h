// Between the text that a model writes and JSON.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace iskra {

// A set of these.
enum JsonType : uint8_t {
  kJsonString = 1,
  kJsonPadded = 2,  // The string may begin or end with whitespace, as those of an `enum` seldom do.
  kJsonInteger = 4,
  kJsonFraction = 8,
  kJsonBoolean = 16,
  kJsonNull = 32,
  kJsonArray = 64,
  kJsonObject = 128,
  kJsonText = kJsonString | kJsonPadded,
  kJsonNumber = kJsonInteger | kJsonFraction,
  kJsonAny = 255,
};

// The JSON for a value that a model wrote without quotes: itself if it is JSON of one of `types`, also in
// Python's spelling of True, False and None, and else a string.
std::string TypedValue(std::string_view text, uint8_t types);

bool IsJson(std::string_view text);

// The inside of a JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string EscapeJson(std::string_view text);

// Nothing unless `json` is a JSON string.
std::optional<std::string> UnquoteJson(std::string_view json);

}  // namespace iskra
